"""Codex."""

from sessionferry.agents.interface import Agent

AGENT = Agent(
    name="codex",
    label="Codex",
    package=__name__,
    parser_version=4,
    tested_versions=("0.177.3",),
    conversation_variables=("CODEX_SESSION_ID", "CODEX_THREAD_ID"),
    session_keys=(
        "threadId",
        "rolloutPath",
        "stateDbPath",
        "source",
        "threadSource",
        "parentThreadId",
        "agentRole",
        "agentNickname",
    ),
)
