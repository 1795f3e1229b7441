"""Claude Code."""

from sessionferry.agents.interface import Agent

AGENT = Agent(
    name="claude",
    label="Claude Code",
    package=__name__,
    parser_version=4,
    tested_versions=("2.1.358",),
    session_keys=("entrypoint", "agentType"),
)
