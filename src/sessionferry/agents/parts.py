"""What a conversation consists of in its store, so that deleting and checking one are written once."""

from __future__ import annotations

import os
from typing import Any

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents.interface import Agent, Contract
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import ChangeRows, DeleteRow, RemovePath
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Source


class StoredRow(Struct, frozen=True):
    database: str
    table: str
    key: dict[str, Any]
    values: dict[str, Any]
    """The rest of the row."""


class Parts(Struct, kw_only=True):
    """All that belongs to one conversation and its subagents, and to no other. Paths are relative to `base`."""

    base: str
    """The store's root, or its folder if the root is a database."""
    conversations: list[Touched]
    """Itself, then each subagent that the agent knows by an id of its own."""
    files: list[str] = []
    """Files and folders that exist, first the one by which the agent lists it."""
    rows: list[StoredRow] = []
    """Each ahead of the rows that it refers to."""
    depends_on: list[str] = []
    """Ids of the conversations from which it reads its earlier turns, as some agents' forks do."""
    needed_by: list[str] = []
    """Ids of the other conversations that depend on it in that way."""
    locks: list[str] = []
    """The agent's own lock files for it."""

    def absolute(self, part: str) -> str:
        return os.path.normpath(os.path.join(self.base, part))


class Inventory(Contract):
    """The defaults suit a store with one file for each conversation."""

    def parts(self, env: Environment, source: Source) -> Parts:
        """Raises UNSUPPORTED for what cannot go by itself, and UNKNOWN_SCHEMA if there might be more to it."""
        workspace = self.agent.reader().open(source).info.workspace
        itself = Touched(agent=source.agent, root=source.root, id=source.id, workspace=workspace)
        return Parts(base=source.root, conversations=[itself], files=[os.path.relpath(source.path, source.root)])

    def conversations_in(self, env: Environment, folder: str) -> list[Touched]:
        """Those of the folder and its subfolders, empty ones too, under the ids that a rename's `touched` has."""
        reader = self.agent.reader()
        found = [
            Touched(agent=each.agent, root=each.root, id=each.id, workspace=reader.open(each).info.workspace)
            for each in self.agent.store.discover(env, DiscoveryCache())
        ]
        return [each for each in found if paths.is_within(each.workspace, folder)]


def plan_deletion(parts: Parts, successor: str | None = None) -> Changes:
    """Rows go first, so that a listed conversation is never incomplete. `successor` is the file of its copy."""
    if parts.needed_by:
        raise failure(
            Code.HAS_DEPENDENTS,
            "fork_depends_on_it",
            "The conversation {fork} is a fork of {id} and reads its earlier turns from it.",
            "Leave out --delete-source, or delete the fork in its agent first.",
            fork=parts.needed_by[0],
            id=parts.conversations[0].id,
        )
    changes = Changes(touched=list(parts.conversations), locks=[parts.absolute(lock) for lock in parts.locks])
    for database in dict.fromkeys(row.database for row in parts.rows):
        rows = (DeleteRow(row.table, row.key, row.values) for row in parts.rows if row.database == database)
        changes.deletions.append(ChangeRows(parts.absolute(database), tuple(rows)))
    changes.deletions += [RemovePath(parts.absolute(file), successor) for file in parts.files]
    return changes


def newer_format(agent: Agent, path: str, version: object) -> SessionsError:
    """What a writer or a mover raises for a transcript whose own header is newer than it knows."""
    template = "{path} is in version {version} of {agent}'s format, which is only read."
    hint = "Update sessionferry."
    return failure(
        Code.UNKNOWN_SCHEMA, "newer_transcript", template, hint, path=path, version=version, agent=agent.label
    )
