"""A conversation's counterparts in the other agents."""

from __future__ import annotations

from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from sessionferry.find.listing import last_own_turn_ms
from sessionferry.index.access import consult
from sessionferry.index.database import Index
from sessionferry.links import Links, Member
from sessionferry.operations.handoff.results import Counterpart


def counterparts(env: Environment, agent: str, session_id: str) -> list[Counterpart]:
    """The conversation itself first, then the current counterpart in each other agent. Empty if it has none."""
    start, links = Member(agent, session_id), Links(env)
    members = [start, *(route.member for name in AGENTS for route in links.routes(start, name)[:1])]

    def query(index: Index, _: list[str]) -> list[Counterpart]:
        entries = {Member(each.agent, each.id): each for each in index.entries({member.agent for member in members})}
        found = [entries[member] for member in members if member in entries]
        newest = max(found, key=lambda entry: last_own_turn_ms(index, entry), default=None)
        return [Counterpart(each.agent, each.id, each.updated_ms or None, each is newest) for each in found]

    found = consult(env, {member.agent for member in members}, query) if len(members) > 1 else []
    return found if len(found) > 1 else []
