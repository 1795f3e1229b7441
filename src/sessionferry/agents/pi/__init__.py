"""Pi. A conversation is one file, whose entries form a tree."""

from sessionferry.agents.interface import Agent

AGENT = Agent(
    name="pi",
    label="Pi",
    package=__name__,
    parser_version=1,
    tested_versions=("1.11.0",),
    conversation_variables=("PI_SESSION_ID",),
)
