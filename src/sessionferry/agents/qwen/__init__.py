"""Alibaba's Qwen Code. Its messages are those of Gemini CLI, from which it descends, but its store is its own."""

from sessionferry.agents.interface import Agent

AGENT = Agent(
    name="qwen",
    label="Qwen Code",
    package=__name__,
    parser_version=1,
    tested_versions=("0.24.4",),
    conversation_variables=("QWEN_CODE_SESSION_ID",),
)
