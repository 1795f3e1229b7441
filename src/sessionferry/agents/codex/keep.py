"""Archiving and restoring Codex's threads. A fork takes along the start of the rollouts that it goes on from."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest

import msgspec
from msgspec.structs import replace

from sessionferry.agents import keeping
from sessionferry.agents.codex import database, store
from sessionferry.agents.codex.parts import Threads, rows_of
from sessionferry.agents.codex.records import RECORD
from sessionferry.agents.codex.rewriting import Rewriter, Rewritten, shifted
from sessionferry.agents.codex.store import Rollout
from sessionferry.agents.keeping import Arrival, Kept, Placed, PlacedFile, parents_first
from sessionferry.agents.kit import sql
from sessionferry.agents.parts import Parts, StoredRow
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Source
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY, Damage, dig, list_at
from sessionferry.storage.jsonl import encode_lines, lines
from sessionferry.storage.patches import Patch, Patches

_IN_THE_SIDEBAR = ("project_id", "thread_section_id", "section_position", "section_entered_at_ms")
"""They name projects and sections, which stay on their machine."""
_PROJECTION = "thread_history_projection_state"


class Keeper(keeping.Keeper):
    def bases(self) -> dict[str, str]:
        return {"store": self._root, "databases": store.database_folders(self.env, self._root)[0]}

    def parent_id(self, source: Source) -> str | None:
        return self._threads.parent_of(source.id) or None

    def collect(self, source: Source) -> Kept:
        threads = self._threads
        family, live = threads.with_subagents(source.id), threads.live(source.id)
        files = sorted((file for id in family for file in threads.files[id]), key=lambda file: file != live)
        inherited = self._inherited(files)
        parts = Parts(
            base=self._root,
            conversations=[threads.touched(id) for id in family],
            files=[file.path for file in files],
            rows=[row for id in family for row in self._state_rows.get(id, ())],
            depends_on=list(dict.fromkeys(base.thread_id for base in inherited)),
        )
        kept = Kept(parts=parts, excerpts=self._excerpts(family))
        for base, end in inherited.items():
            kept.shared_files[base.path] = _end_of_ordinal(base.path, end)
        with suppress(SessionsError):  # It is only a cache.
            self._add_screen_rows(kept, files, inherited)
        return kept

    def place(self, arrival: Arrival) -> Placed:
        theirs, ours, placed = Threads(arrival.unpacked.env, arrival.source.root), self._threads, Placed()
        family = theirs.with_subagents(arrival.source.id)
        own = [file for id in family for file in theirs.files[id]]
        for id in family:
            database.require_known_format(theirs.live(id).path, theirs.headers.get(theirs.live(id).id))
        rewriter, written = Rewriter(theirs), {}
        planned = _rollouts_among(arrival.planned) if arrival.kept.shared_files else {}
        for file in dict.fromkeys(base for each in own for base in reversed(theirs.ancestry(each.id))):
            path = ours.rollouts[file.id].path if file.id in ours.rollouts else self.here(arrival, file.path)
            there = planned.get(file.id) or (PlacedFile(path, path) if file.id in ours.rollouts else None)
            if file not in own and there:
                rewriter.done[file.id] = Rewritten(_line_by_line(file, there), 0)
                continue
            rewriter.rewrite({file.id: arrival.relocation})
            written[file.id] = PlacedFile(file.path, path, rewriter.done[file.id].patches, is_shared=file not in own)
        live = theirs.live(arrival.source.id)
        placed.files = [file for id, file in written.items() if id != live.id] + [written[live.id]]
        for path in database.writable_copies(self.env, self._root):
            placed.rows += self._thread_rows(arrival, theirs, rewriter, path, written)
        self._place_screen_rows(arrival, rewriter, [file.id for file in own], placed)
        names = {id: theirs.name(id) for id in family if theirs.name(id) != ours.name(id)}
        placed.changes.steps += database.index_name(self.env, self._root, names)
        placed.changes.locks += [store.lock_path(self._root, id) for id in family if id in ours.files]
        return placed

    @cached_property
    def _root(self) -> str:
        return store.home(self.env)

    @cached_property
    def _threads(self) -> Threads:
        return Threads(self.env, self._root)

    @cached_property
    def _state_rows(self) -> dict[str, list[StoredRow]]:
        """By thread. None from a damaged database: Codex itself builds a new one from the rollouts."""
        found = defaultdict(list)
        with suppress(SessionsError):
            for path in store.databases(self.env, self._root)[:1]:
                for thread_id, row in rows_of(self._root, path, None):
                    found[thread_id].append(row)
        return found

    @cached_property
    def _imports(self) -> dict[str, object]:
        records = list_at(ANY.read_or(os.path.join(self._root, store.IMPORTS)), "records")
        return {str(dig(record, "imported_thread_id")): record for record in records}

    def _inherited(self, files: list[Rollout]) -> dict[Rollout, int]:
        """Other threads' rollouts, each with the ordinal before which these files inherit from it."""
        threads, ends = self._threads, dict[Rollout, int]()
        for file in (each for own in files for each in threads.ancestry(own.id)):
            base = threads.headers[file.id].history_base if file.id in threads.headers else None
            if base and (rollout := threads.rollouts.get(base.rollout_id)) and rollout not in files:
                ends[rollout] = max(ends.get(rollout, 0), base.end_ordinal_exclusive)
        return ends

    def _excerpts(self, family: list[str]) -> dict[str, bytes]:
        names = [{"id": id, "thread_name": name} for id in family if (name := self._threads.name(id))]
        imports = [self._imports[id] for id in family if id in self._imports]
        found = {store.NAMES: encode_lines(names), store.IMPORTS: imports and msgspec.json.encode({"records": imports})}
        return {os.path.join(self._root, name): content for name, content in found.items() if content}

    def _add_screen_rows(self, kept: Kept, files: list[Rollout], inherited: dict[Rollout, int]) -> None:
        """Codex fills that cache for the rollout that it resumes, but never for a base."""
        for path in store.databases(self.env, self._root, store.SCREEN_DATABASE)[:1]:
            bases = {base.id: (end, kept.shared_files[base.path]) for base, end in inherited.items()}
            for id, row in rows_of(self._root, path, [*(file.id for file in files), *bases]):
                if id not in bases:
                    kept.parts.rows.append(row)
                elif row.table == _PROJECTION and row.values["next_rollout_ordinal"] > bases[id][0]:
                    reached = {"next_rollout_ordinal": bases[id][0], "next_rollout_byte_offset": bases[id][1]}
                    kept.shared_rows.append(replace(row, values=row.values | reached))
                elif row.values.get("rollout_ordinal", 0) < bases[id][0]:
                    kept.shared_rows.append(row)
            with sqlite.reading(path) as opened:
                kept.version_rows = sql.whole_tables(opened, path, ["_sqlx_migrations"])

    def _thread_rows(
        self, arrival: Arrival, theirs: Threads, rewriter: Rewriter, path: str, written: dict[str, PlacedFile]
    ) -> Iterator[StoredRow]:
        """Codex lists a rollout that has no row only when it builds the database anew."""
        rows = [row for row in arrival.kept.parts.rows if not _is_screen(row)]
        registered = {row.key["id"]: row.key | row.values for row in rows if row.table == "threads"}
        with sqlite.reading(path) as opened:
            for id in theirs.with_subagents(arrival.source.id):
                rollout = written[theirs.live(id).id].path
                row = registered.get(id) or theirs.row_from_rollout(id) | {"id": id, "name": theirs.name(id) or None}
                row = {name: value for name, value in row.items() if name not in _IN_THE_SIDEBAR}
                row |= rewriter.thread_columns(row, arrival.relocation) | {"rollout_path": rollout.removesuffix(".zst")}
                row |= {"archived": 1} if store.is_archived(rollout) else {"archived": 0, "archived_at": None}
                inserted = database.insert_thread(opened, path, row)
                yield StoredRow(path, "threads", inserted.key, inserted.values)
            tables = sqlite.tables(opened) - {"threads"}
        yield from (replace(row, database=path) for row in rows if row.table in tables)

    def _place_screen_rows(self, arrival: Arrival, rewriter: Rewriter, own_ids: list[str], placed: Placed) -> None:
        kept, existing = arrival.kept, store.databases(self.env, self._root, store.SCREEN_DATABASE)
        shifts: dict[str, Callable[[int], int]] = {id: done.patches.offset_map() for id, done in rewriter.done.items()}

        def moved(rows: list[StoredRow], path: str) -> list[StoredRow]:
            return [
                replace(row, database=path, values=row.values | shifted(row.values, shifts[row.key["thread_id"]]))
                for row in parents_first(list(filter(_is_screen, rows)))
            ]

        for path in existing or [os.path.join(self.bases()["databases"], store.SCREEN_DATABASE)]:
            placed.rows += moved(kept.parts.rows, path)
            placed.shared_rows += moved(kept.shared_rows, path)
            if existing:
                placed.old_rows += (replace(row, database=path) for _, row in rows_of(self._root, path, own_ids))
            elif kept.version_rows:
                placed.new_databases[path] = kept.version_rows[0].database


def _is_screen(row: StoredRow) -> bool:
    return row.database.endswith(store.SCREEN_DATABASE)


def _rollouts_among(files: Mapping[str, PlacedFile]) -> dict[str, PlacedFile]:
    named = ((Rollout.named(path, os.path.basename(path)), file) for path, file in files.items())
    return {rollout.id: file for rollout, file in named if rollout}


def _end_of_ordinal(path: str, end: int) -> int:
    """By ordinal, since other tools leave the byte offset stale when they edit a base."""
    size = 0
    for offset, line in lines(path, Damage()):
        record = RECORD.decode_or(line)
        if record and (record.ordinal or 0) >= end:
            break
        size = offset + len(line)
    return size


def _line_by_line(base: Rollout, there: PlacedFile) -> Patches:
    """Stand-ins that shift each offset in an archived base to the same line of the base that is here."""
    shift, patches = there.patches.offset_map(), []
    for (offset, line), here in zip_longest(
        lines(base.path, Damage()), lines(there.source, Damage()), fillvalue=(0, b"")
    ):
        if not line:
            break
        if _time_of(line) != _time_of(here[1]):
            raise failure(
                Code.CHANGED,
                "codex_other_base",
                "It is a fork of {id}, which has other turns here.",
                "`sessions open ID --to codex --new` makes a copy that stands alone.",
                id=base.thread_id,
            )
        growth = shift(here[0] + len(here[1])) - shift(here[0]) - len(line)
        patches += [Patch(offset, bytes(max(-growth, 0)), bytes(max(growth, 0)))] if growth else []
    return Patches.of(patches)


def _time_of(line: bytes) -> object:
    record = RECORD.decode_or(line)
    return record and (record.timestamp, record.ordinal)
