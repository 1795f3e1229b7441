"""Claude Code."""

from sessionferry.agents.interface import Agent

AGENT = Agent(
    name="claude",
    label="Claude Code",
    package=__name__,
    parser_version=4,
    tested_versions=("2.1.358",),
    conversation_variables=("CLAUDE_CODE_SESSION_ID",),
    session_keys=("entrypoint", "agentType"),
)
