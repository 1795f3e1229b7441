"""What becomes of each archived conversation: it is missing, behind, in step, or has gone on in both places."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.agents.keeping import Arrival
from sessionferry.archive.comparing import Turns, versions
from sessionferry.archive.folder import Archive, scratch_folder
from sessionferry.archive.mapping import Mapping
from sessionferry.archive.packing import machine_of
from sessionferry.archive.seen import Seen, key_of, stamp_of
from sessionferry.archive.snapshots import Manifest, manifest_of
from sessionferry.archive.unpacking import Unpacked
from sessionferry.engine.plan import Changes
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, explain, failure
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.operations.backup.results import Skipped
from sessionferry.operations.restore.extras import Extras
from sessionferry.operations.restore.other_side import copy_apart
from sessionferry.operations.restore.results import Restored, digest_of, summary_of, warnings_of
from sessionferry.operations.restore.writing import Writes
from sessionferry.progress import Progress


class Planner:
    def __init__(self, env: Environment, archive: Archive, mapping: Mapping, trusts_last_backup: bool) -> None:
        self.changes = Changes()
        self.written: list[Restored] = []
        self.unchanged = 0
        self.skipped: list[Skipped] = []
        self._unpacked: list[Unpacked] = []
        """The steps read from these, so they last until `close`."""
        self.extras = Extras(env, archive, self._unpacked)
        self._env, self._mapping, self._machine = env, mapping, machine_of(env)
        self._seen, self._trusts_last_backup = Seen.of(env, archive.path), trusts_last_backup
        self._keeper_of = cache(lambda agent: AGENTS[agent].keeper(env))
        self._shelf_of = cache(archive.shelf)
        self._stored_in = cache(self._stored)
        self._writes = Writes()
        self._waiting: dict[tuple[str, str], None] = {}
        self._taken: set[tuple[str, str]] = set()
        self._arrived: dict[str, Turns] = {}

    def close(self) -> None:
        for unpacked in self._unpacked:
            unpacked.delete()

    def plan(self, wanted: list[tuple[str, str]], failed: list[Skipped], progress: Progress) -> None:
        """`wanted` has agents and ids. The `failed` ones were tried before, and are left out."""
        self.skipped += failed
        self._taken.update((each.provider, each.session_id) for each in failed)
        self._waiting = dict.fromkeys(wanted)
        for done, (agent, session_id) in enumerate(wanted, 1):
            self._add(agent, session_id)
            progress.update("Comparing", done, len(wanted))
        self.changes.extend(self.extras.plan(self._keeper_of))
        self.changes.summary[:0] = summary_of(self.written)
        self.changes.warnings += warnings_of(self.written)

    def _add(self, agent: str, session_id: str) -> None:
        """Trouble with one conversation costs only that one."""
        snapshots = self._shelf_of(agent).paths(session_id)
        if (agent, session_id) in self._taken or not snapshots:
            return
        self._taken.add((agent, session_id))
        present, written = self._stored_in(agent).by_id.get(session_id), False
        if present and self.extras.has_notes(agent):
            self._want_notes(present, snapshots)
        if present and (self._is_mirrored(present, snapshots) or not AGENTS[agent].can_write):
            self.unchanged += 1
            return
        if not AGENTS[agent].can_write:
            self.skipped.append(Skipped.by(agent, session_id, _source_only(agent, session_id)))
            return
        found, errors = versions(snapshots, agent, scratch_folder(self._env))
        for unpacked, turns in found:
            try:
                self._add_what_it_builds_on(unpacked.manifest)
                written |= self._add_version(unpacked, unpacked.source(), turns)
            except Exception as error:
                errors.append(explain(error))
                break
        if written:
            self.changes.warnings += (error.notice for error in errors)
        elif errors:
            self.skipped.append(Skipped.by(agent, session_id, errors[-1]))
        else:
            self.unchanged += 1

    def _want_notes(self, present: Source, snapshots: list[str]) -> None:
        """Notes can be missing where no turn is. What cannot be read is reported with its conversation."""
        with suppress(OSError, SessionsError):
            copy = self._seen.holding(present)
            folder = os.fsdecode(copy.memory) if copy else self._keeper_of(present.agent).collect(present).memory
            for path in snapshots:
                self.extras.want_notes(folder, manifest_of(path))

    def _add_what_it_builds_on(self, manifest: Manifest) -> None:
        for base in manifest.depends_on:
            self._add(manifest.agent, base)
        if (original := (manifest.agent, (manifest.copy_of or "").partition(":")[2])) in self._waiting:
            self._add(*original)

    def _add_version(self, unpacked: Unpacked, source: Source, turns: Turns, beside: str | None = None) -> bool:
        """Returns whether anything is written."""
        ours = self._turns_here(source.agent, source.id)
        if ours is None:
            is_needless = beside is None and self._is_here_as_original(unpacked.manifest, turns)
            return not is_needless and self._write(unpacked, source, turns, beside)
        new, is_ahead = ours.lacks(turns), bool(turns.lacks(ours)) or source.reference in self._arrived
        if new and is_ahead:
            copy = copy_apart(unpacked, source, turns, parted_at=new[0])
            if (copy.agent, copy.id) in self._waiting:  # It may have been archived since, and have gone on.
                self._add(copy.agent, copy.id)
            return self._add_version(unpacked, copy, Turns(copy), beside or source.id)
        if is_ahead:
            return False
        if new or self._was_retitled_elsewhere(unpacked, source, turns, ours):
            return self._write(unpacked, source, turns, beside, ours)
        with suppress(SessionsError):  # It has all its turns, so nothing needs to be said if this cannot be done.
            return self._write(unpacked, source, turns, beside, ours, only_additions=True)
        return False

    def _write(
        self,
        unpacked: Unpacked,
        source: Source,
        turns: Turns,
        beside: str | None,
        ours: Turns | None = None,
        only_additions: bool = False,
    ) -> bool:
        manifest, keeper = unpacked.manifest, self._keeper_of(source.agent)
        recorded = turns.info.workspace or manifest.workspace
        relocation = self._relocation(manifest, recorded, ours.info.workspace if ours else None)
        theirs = unpacked.agent.keeper(unpacked.env)
        arrival = Arrival(
            source=source,
            kept=theirs.collect(source),
            unpacked=theirs,
            workspace=relocation.apply(recorded),
            relocation=relocation,
            bases=manifest.origin.bases,
            present=self._stored_in(source.agent).by_id.get(source.id),
            is_from_here=manifest.origin.machine == self._machine,
            planned=self._writes.planned,
        )
        placed = keeper.place(arrival)
        if not (steps := self._writes.plan(keeper, arrival, unpacked.path, placed, only_additions)):
            return False
        self.changes.steps += steps
        self.changes.extend(replace(placed.changes, steps=[]) if only_additions else placed.changes)
        root = arrival.present.root if arrival.present else keeper.here(arrival, source.root)
        self.changes.touched += (
            replace(each, root=root, workspace=relocation.apply(each.workspace), is_new=arrival.present is None)
            for each in arrival.kept.parts.conversations
        )
        self.written.append(
            Restored(
                provider=source.agent,
                session_id=source.id,
                action="updated" if arrival.present else "restored",
                workspace_path=arrival.workspace,
                former_workspaces=sorted({recorded, *manifest.former_workspaces} - {arrival.workspace, ""}),
                other_side_of=beside,
                snapshot=unpacked.path,
                turns=digest_of(turns),
            )
        )
        self.extras.note(manifest, self.written[-1], root)
        self.extras.want_notes(placed.memory, manifest)
        self._arrived[source.reference] = turns
        self._unpacked.append(unpacked)
        return True

    def _relocation(self, manifest: Manifest, recorded: str, now: str | None) -> paths.Relocation:
        """One that is here already stays in its workspace. Agents record a folder with its links resolved."""
        relocation = self._mapping.relocation(recorded, manifest.origin.home, manifest.made_ms)
        mapped = relocation.apply(recorded)
        wanted = now or (os.path.realpath(mapped) if mapped != recorded and os.path.isdir(mapped) else mapped)
        return relocation if paths.is_same(mapped, wanted) else paths.Relocation(recorded, wanted)

    def _turns_here(self, agent: str, session_id: str) -> Turns | None:
        present = self._stored_in(agent).by_id.get(session_id)
        return self._arrived.get(f"{agent}:{session_id}") or (Turns(present) if present else None)

    def _is_here_as_original(self, manifest: Manifest, turns: Turns) -> bool:
        """The other machine's copy of this machine's side."""
        original = manifest.is_other_side and self._turns_here(
            manifest.agent, (manifest.copy_of or "").partition(":")[2]
        )
        return isinstance(original, Turns) and not original.lacks(turns)

    def _was_retitled_elsewhere(self, unpacked: Unpacked, source: Source, turns: Turns, ours: Turns) -> bool:
        """Here it is as it was at the last backup, whose snapshot another has since superseded."""
        copy = self._seen.holding(self._stored_in(source.agent).by_id[source.id])
        is_superseded = copy and (copy.holds_more or not copy.is_in_place(os.path.dirname(unpacked.path)))
        return bool(is_superseded) and turns.info.title != ours.info.title

    def _is_mirrored(self, present: Source, snapshots: list[str]) -> bool:
        """Whether the last backup saw it as it is, and left just that in the archive."""
        copy = self._seen.holding(present) if self._trusts_last_backup else None
        if copy is None or copy.holds_more or list(map(os.path.basename, snapshots)) != [copy.snapshot]:
            return False
        return copy.stamps.items() <= self._stored_in(present.agent).stamps.items()

    def _stored(self, agent: str) -> _Stored:
        sources = all_sources(self._env, [agent])
        return _Stored({each.id: each for each in sources}, {key_of(each): stamp_of(each) for each in sources})


class _Stored(Struct):
    by_id: dict[str, Source]
    stamps: dict[int, int]


def _source_only(agent: str, session_id: str) -> SessionsError:
    return failure(
        Code.UNSUPPORTED,
        "restore_source_only",
        "Nothing is ever written into {agent}, so its conversations stay in the archive.",
        "They are searched and shown from there. To go on with this one: sessions open {id} --to AGENT",
        agent=AGENTS[agent].label,
        id=session_id,
    )
