"""The registry of agents. Nothing above this package knows one by name."""

from __future__ import annotations

from sessionferry.agents import claude, codex, cursor, opencode, workbuddy
from sessionferry.agents.interface import Agent
from sessionferry.errors import Code, failure

AGENTS: dict[str, Agent] = {
    agent.name: agent for agent in (claude.AGENT, codex.AGENT, opencode.AGENT, workbuddy.AGENT, cursor.AGENT)
}


def agent_named(name: str) -> Agent:
    if name not in AGENTS:
        raise failure(
            Code.USAGE,
            "no_such_agent",
            "There is no agent called {name!r}.",
            "Choose from {agents}.",
            name=name,
            agents=list(AGENTS),
        )
    return AGENTS[name]
