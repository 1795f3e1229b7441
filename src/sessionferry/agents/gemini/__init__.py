"""Google's Gemini CLI. To learn how it is read, go from `store` to `log` to `turns` to `read`."""

from sessionferry.agents.interface import Agent

AGENT = Agent(
    name="gemini",
    label="Gemini CLI",
    package=__name__,
    parser_version=1,
    tested_versions=("0.72.0",),
    presence_variable="GEMINI_CLI",
)
