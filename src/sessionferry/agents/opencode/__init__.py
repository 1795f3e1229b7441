"""OpenCode."""

from sessionferry.agents.interface import Agent

AGENT = Agent(
    name="opencode",
    label="OpenCode",
    package=__name__,
    parser_version=3,
    tested_versions=("1.19.5", "2.2.5"),
    conversation_variables=("OPENCODE_SESSION_ID",),  # 1.x sets none.
    presence_variable="OPENCODE",
)
