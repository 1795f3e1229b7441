"""WorkBuddy, and its engine CodeBuddy Code. To learn how an agent is read, go from `store` to `records` to `read`."""

from sessionferry.agents.interface import Agent

AGENT = Agent(
    name="workbuddy",
    label="WorkBuddy",
    package=__name__,
    parser_version=3,
    tested_versions=("2.163.0",),
    conversation_variables=("CODEBUDDY_SESSION_ID",),
)
