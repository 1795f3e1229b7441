"""Which bytes of a rollout change when its folder or its id does, and where that leaves each byte offset."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from sessionferry.agents.codex import database
from sessionferry.agents.codex.parts import Threads
from sessionferry.agents.codex.records import RECORD
from sessionferry.agents.codex.store import Rollout
from sessionferry.agents.kit import sql
from sessionferry.engine.steps import InsertRow, RowChange, Step
from sessionferry.environment import Environment
from sessionferry.paths import Relocation
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import Damage
from sessionferry.storage.fields import FieldRewriter, Rules, only_text
from sessionferry.storage.jsonl import lines
from sessionferry.storage.patches import Patch, Patches

_POLICY_FOLDERS = ("writable_roots.*", "entries.*.path.path", "file_system.entries.*.path.path")
_POLICIES = ("sandbox_policy", "permission_profile", "file_system_sandbox_policy")
_FOLDERS = (
    "cwd",
    "workspace_roots.*",
    "runtime_workspace_roots.*",
    *(f"{policy}.{folders}" for policy in _POLICIES for folders in _POLICY_FOLDERS),
)
_SETTINGS = {
    "session_meta": "payload",
    "turn_context": "payload",
    "thread_settings_applied": "payload.thread_settings",
}
"""The records that say where a thread works. Others that have a `cwd` tell where something once ran."""
_MAY_BE_SETTINGS = re.compile(rb'"type"\s*:\s*"(?:' + "|".join(_SETTINGS).encode() + rb')"')

_PARENT_IN_SOURCE = "subagent.thread_spawn.parent_thread_id"
_THREAD_IDS = (
    *("thread_id", "session_id", "forked_from_id", "parent_thread_id", f"source.{_PARENT_IN_SOURCE}"),
    *("sender_thread_id", "receiver_thread_id", "new_thread_id"),
    *("item.agent_thread_id", "item.sender_thread_id", "item.receiver_thread_ids.*"),
    *("retained_context.message_retention.thread_id", "resume_metadata.dynamic_tools.thread_id"),
    *("latest_token_usage_record.thread_id", "latest_token_usage_record.session_id"),
)
_MAY_NAME_THREAD = re.compile(rb'thread_ids?"|"session_id"|"forked_from_id"')


class Rewritten(Struct):
    patches: Patches
    size: int
    """Up to the end of the last whole line."""


class Rewriter:
    """Works out patches ancestors first, because a fork's header holds a byte offset into its base."""

    def __init__(self, threads: Threads, new_ids: Mapping[str, str] | None = None) -> None:
        self.done: dict[str, Rewritten] = {}
        self._threads = threads
        self._new_ids = new_ids or {}
        self._new_id = only_text(lambda old: self._new_ids.get(old, old))

    def rewrite(self, relocations: Mapping[str, Relocation | None]) -> None:
        """For these rollout ids. Without a relocation, only the offset into the base follows."""
        for rollout_id in relocations:
            for rollout in reversed(self._threads.ancestry(rollout_id)):
                if rollout.id in relocations and rollout.id not in self.done:
                    self.done[rollout.id] = self._rewrite(rollout, relocations[rollout.id])

    def _rewrite(self, rollout: Rollout, relocation: Relocation | None) -> Rewritten:
        move = only_text(relocation.apply if relocation else str)
        settings = {kind: FieldRewriter({f"{at}.{name}": move for name in _FOLDERS}) for kind, at in _SETTINGS.items()}
        ids = FieldRewriter({f"payload.{name}": self._new_id for name in _THREAD_IDS})
        header: FieldRewriter | None = FieldRewriter(self._header_rules(rollout))
        patches: list[Patch] = []
        size = 0
        for offset, line in lines(rollout.path, Damage()):
            if line.endswith(b"\n"):
                size = offset + len(line)
            elif self._new_ids:  # A copy ends before a line that is still being written.
                break
            if kind := _settings_kind(line):
                patches += settings[kind].patches(line, offset)
            if self._new_ids and _MAY_NAME_THREAD.search(line):
                patches += ids.patches(line, offset)
            if header and kind == "session_meta":
                patches += header.patches(line, offset)
                header = None
                if relocation is None:
                    break
            elif self._new_ids and kind == "session_meta":
                patches += FieldRewriter({"payload.id": self._new_id}).patches(line, offset)
        return Rewritten(Patches.of(patches), size)

    def _header_rules(self, rollout: Rollout) -> Rules:
        rules = {"payload.id": self._new_id, "payload.history_base.thread_id": self._new_id}
        base = self.done.get(self._threads.base_of(rollout.id) or "")
        return rules | ({"payload.history_base.end_byte_offset": _offsets(base.patches)} if base else {})

    def move_screen_cache(self, env: Environment) -> list[Step]:
        """Codex's cache of what it draws holds byte offsets too. Emptying it would hide a fork's inherited turns."""
        shifts = {id: _offsets(done.patches) for id, done in self.done.items() if done.patches}

        def changes(opened: sqlite.Database, table: str, key: list[str]) -> list[RowChange]:
            if not any(map(_is_offset, sqlite.columns(opened, table))):
                return []
            rows = sql.rows_with(opened, table, "thread_id", shifts)
            return [
                change
                for row in rows
                for change in sql.updates(table, row, key, shifted(row, shifts[row["thread_id"]]))
            ]

        return database.change_screen_cache(env, self._threads.root, changes)

    def copy_screen_cache(self, env: Environment) -> list[Step]:
        """Codex fills the cache for the rollout that it resumes, but never for a base."""
        bases = {base for id in self.done if (base := self._threads.base_of(id)) and base in self.done}
        shifts = {id: _offsets(self.done[id].patches) for id in bases}

        def changes(opened: sqlite.Database, table: str, key: list[str]) -> list[RowChange]:
            # An earlier copy under the same id may have been opened, and then undone.
            left_behind = sql.rows_with(opened, table, "thread_id", [self._new_ids[id] for id in self.done])
            copies = (
                row | shifted(row, shifts[row["thread_id"]]) | {"thread_id": self._new_ids[row["thread_id"]]}
                for row in sql.rows_with(opened, table, "thread_id", bases)
            )
            return [
                *(sql.deletion(table, row, key) for row in left_behind),
                *(InsertRow(table, *sql.split(row, key), watched=()) for row in copies),
            ]

        return database.change_screen_cache(env, self._threads.root, changes)

    def thread_columns(self, row: sqlite.Row, relocation: Relocation) -> sqlite.Row:
        """The columns of a `threads` row that follow the folder and the ids."""
        move = only_text(relocation.apply)
        in_json = {"sandbox_policy": dict.fromkeys(_POLICY_FOLDERS, move), "source": {_PARENT_IN_SOURCE: self._new_id}}
        return {"cwd": move(row["cwd"])} | {
            name: FieldRewriter(rules).rewrite(row[name].encode()).decode()
            for name, rules in in_json.items()
            if isinstance(row.get(name), str)
        }


def _settings_kind(line: bytes) -> str | None:
    record = RECORD.decode_or(line.replace(b"\0", b"")) if _MAY_BE_SETTINGS.search(line) else None
    kind = record and (record.payload.type if record.type == "event_msg" else record.type)
    return kind if isinstance(kind, str) and kind in _SETTINGS else None


def _offsets(patches: Patches) -> Callable[[Any], Any]:
    shift = patches.offset_map()
    return lambda value: shift(value) if type(value) is int else value


def _is_offset(column: str) -> bool:
    return column.endswith("byte_offset")


def shifted(row: sqlite.Row, shift: Callable[[Any], Any]) -> sqlite.Row:
    return {name: shift(value) for name, value in row.items() if _is_offset(name)}
