"""GitHub Copilot CLI. A conversation is a folder, whose `events.jsonl` is replayed in order."""

from sessionferry.agents.interface import Agent

AGENT = Agent(
    name="copilot",
    label="Copilot CLI",
    package=__name__,
    parser_version=1,
    tested_versions=("1.0.102",),
    conversation_variables=("COPILOT_AGENT_SESSION_ID",),
)
