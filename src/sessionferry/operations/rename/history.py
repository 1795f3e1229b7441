"""The history's side of a rename: what the agents have in a folder, and what the journal says of earlier renames."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Agent
from sessionferry.agents.moving import Rename
from sessionferry.engine.journal import operations
from sessionferry.engine.plan import Changes, Touched
from sessionferry.environment import Environment
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.operations.copies import identities


class RenameOptions(Struct, frozen=True, kw_only=True):
    """What was asked, with both paths as the agents record them."""

    old: str
    new: str
    alias: str | None = None
    """Another spelling of `old` that has history too."""
    keep_source: bool = False
    history_only: bool = False
    sha256: bool = False
    leave: frozenset[str] = frozenset()
    undoes: str | None = None
    """The operation that this one reverses."""


class RenameDetails(Struct, rename="camel", omit_defaults=True):
    """Stored in the journal."""

    rename: RenameOptions
    already_there: list[str]
    """The conversations that NEW had before, which an undo must not take to OLD."""
    undoes: str | None = None


class PastRename(Struct):
    relocation: paths.Relocation
    time_ms: int
    keeps_source: bool


def renames(env: Environment) -> list[PastRename]:
    """Those that were carried out, oldest first. One that was undone is followed by its opposite."""
    found = []
    for operation in reversed(operations(env)):
        if operation.kind == "rename" and operation.status == "done":
            asked = operation.details_as(RenameDetails).rename
            for old in filter(None, (asked.old, asked.alias)):
                found.append(PastRename(paths.Relocation(old, asked.new), operation.started_ms, asked.keep_source))
    return found


def relocations(env: Environment, with_copies: bool = False) -> list[paths.Relocation]:
    return [each.relocation for each in renames(env) if with_copies or not each.keeps_source]


def movable_agents(env: Environment) -> Iterator[Agent]:
    return (agent for agent in AGENTS.values() if agent.can_move and agent.store.roots(env))


def plan_history(env: Environment, wanted: Rename) -> Changes:
    changes = Changes()
    for agent in movable_agents(env):
        changes.extend(agent.mover().plan_rename(env, wanted))
    return changes


def conversations_in(env: Environment, folder: str) -> list[Touched]:
    return [each for agent in movable_agents(env) for each in agent.inventory().conversations_in(env, folder)]


def sources_in(env: Environment, folder: str) -> list[Source]:
    there = {(each.agent, each.id) for each in conversations_in(env, folder)}
    return [each for each in all_sources(env, {agent for agent, _ in there}) if (each.agent, each.id) in there]


def already_copied(env: Environment, old: str, new: str) -> frozenset[str]:
    """Ids of the old folder's conversations of which one conversation in the new folder has every turn."""
    copies = [(each.agent, identities([each])) for each in sources_in(env, new)]
    holders: dict[tuple[str, str | None], list[set[str]]] = {}
    for agent, turns in copies:
        for identity in turns or [None]:
            holders.setdefault((agent, identity), []).append(turns)

    def is_copied(source: Source) -> bool:
        turns = identities([source])
        return any(turns <= held for held in holders.get((source.agent, min(turns, default=None)), []))

    return frozenset(each.id for each in sources_in(env, old) if is_copied(each)) if copies else frozenset()
