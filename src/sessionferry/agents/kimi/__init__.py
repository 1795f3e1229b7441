"""Kimi Code, and the store of the retired Kimi CLI, which is only read. Go from `store` to `read` to `messages`."""

from sessionferry.agents.interface import Agent

AGENT = Agent(name="kimi", label="Kimi Code", package=__name__, parser_version=1, tested_versions=("2.1.0",))
