"""The smallest agent that does everything, to start a new one from. `docs/adding-an-agent.md` walks through it.

It keeps `~/.minimal/projects/SLUG/ID.jsonl`, with one record for each prompt, reply, call and result.
"""

from sessionferry.agents.interface import Agent

AGENT = Agent(name="minimal", label="Minimal", package=__name__, parser_version=1)
