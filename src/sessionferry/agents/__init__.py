"""The registry of agents. Nothing above this package knows one by name."""

from __future__ import annotations

from sessionferry.agents import claude, codex, copilot, cursor, gemini, kimi, opencode, pi, qwen, workbuddy
from sessionferry.agents.interface import Agent
from sessionferry.errors import Code, failure

_PACKAGES = (claude, codex, opencode, workbuddy, cursor, pi, gemini, qwen, kimi, copilot)
AGENTS: dict[str, Agent] = {package.AGENT.name: package.AGENT for package in _PACKAGES}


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
