"""WorkBuddy."""

from sessionferry.agents.interface import Agent

AGENT = Agent(
    name="workbuddy",
    label="WorkBuddy",
    package=__name__,
    parser_version=1,
    tested_versions=("2.163.0",),
)
