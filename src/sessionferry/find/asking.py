"""When an agent searches, its store already holds the question, which matches better than any answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from sessionferry.find.copies import P
from sessionferry.find.selection import Filters, Selection
from sessionferry.model import USER

T = TypeVar("T")

_RECENT_MS = 10 * 60_000


def named_conversations(env: Environment) -> dict[str, tuple[str, str]]:
    """By variable, the agent and id of each conversation that this process was started from."""
    return {
        variable: (agent.name, id_)
        for agent in AGENTS.values()
        for variable in agent.conversation_variables
        if (id_ := env.variables.get(variable, "").strip())
    }


def without_question(env: Environment, filters: Filters, selection: Selection, found: list[P]) -> list[P]:
    """Leaves out the calling agent's last prompt and all since, unless just that conversation was asked for."""
    named = set(named_conversations(env).values())
    for agent in AGENTS.values():
        if env.variables.get(agent.presence_variable) and agent.name not in dict(named):
            # It gives no id, but it has just written the question down.
            recent = (each for each in selection.index.entries([agent.name]) if each.updated_ms >= _since_ms(env))
            named.update([(each.agent, each.id) for each in recent if not each.is_subagent][:1])
    if not named or filters.session_id:
        return found
    rows = {row for row, entry in selection.entries.items() if (entry.agent, entry.id) in named}
    prompts = (hit for hit in selection.index.every_turn(rows, ["prompts"]) if hit.turn.kind == USER)
    asked_at = {hit.row: hit.turn.index for hit in sorted(prompts, key=lambda hit: hit.turn.index)}
    return [each for each in found if each.row not in asked_at or each.turn.index < asked_at[each.row]]


def _since_ms(env: Environment) -> int:
    return env.now_ms() - _RECENT_MS


def recent_last(env: Environment, found: Iterable[T], time_of: Callable[[T], int | None]) -> list[T]:
    """For a caller that is an agent, but does not say which conversation it is in."""
    since_ms = _since_ms(env)
    return sorted(found, key=lambda each: (time_of(each) or 0) >= since_ms)
