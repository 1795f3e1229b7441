"""Cursor."""

from sessionferry.agents.interface import Agent

AGENT = Agent(
    name="cursor",
    label="Cursor",
    package=__name__,
    parser_version=3,
    session_keys=("chatId", "jsonlPath", "metaJsonPath", "storeDbPath", "mode"),
)
