"""Writing the snapshots of changed conversations, and of their workspaces' notes."""

from __future__ import annotations

import errno
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from itertools import chain

from msgspec import Struct

from sessionferry.agents import AGENTS
from sessionferry.agents.keeping import Keeper, Kept, own_files
from sessionferry.agents.parts import Parts
from sessionferry.archive import snapshots
from sessionferry.archive.folder import MEMORY, Archive, Shelf, scratch_folder
from sessionferry.archive.packing import Packer, machine_of
from sessionferry.archive.seen import Copy, Seen, key_of
from sessionferry.archive.snapshots import Manifest
from sessionferry.engine import disk
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.links import Link, Links
from sessionferry.model import UNNUMBERED, Source
from sessionferry.notices import notice
from sessionferry.operations.backup.results import BackupResult, Skipped
from sessionferry.operations.backup.superseding import Candidate, Verdict, judge, judge_notes
from sessionferry.operations.backup.surveying import Family, notes_have_changed, notes_stamp
from sessionferry.operations.restore.results import former_workspaces
from sessionferry.privacy.ancestry import Ancestry
from sessionferry.progress import Progress

_MAY_BE_EMPTY_BYTES = 8 << 10
_WRITERS = 4
"""Compressing, hashing and waiting for the disk all leave Python to other threads."""
_ABOUT_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


class _Job(Struct):
    family: Family
    manifest: Manifest
    memory: str | None
    written: Future[tuple[str, str]]


class Copier:
    """Counts into `result`. Trouble with one conversation costs only that one."""

    def __init__(self, env: Environment, archive: Archive, seen: Seen, result: BackupResult) -> None:
        self._env, self._archive, self._seen, self._result = env, archive, seen, result
        self._packer_of = cache(lambda agent: Packer(AGENTS[agent].keeper(env)))
        self._shelves: dict[tuple[str, ...], Shelf] = {}
        self._notes: dict[bytes, str] = {}
        self._superseded: list[str] = []

    def copy(self, families: list[Family], notes: dict[bytes, str], progress: Progress) -> None:
        """`notes` has the folders of the unchanged conversations' notes, each with its agent."""
        families, result = list(filter(self._is_wanted, families)), self._result
        if result.dry_run:
            result.updated = sum(each.source.id in self._shelf(each.source.agent).snapshots for each in families)
            result.added = len(families) - result.updated
            return
        self._notes |= notes
        try:
            self._copy_conversations(families, progress)
            for folder, agent in self._notes.items():
                if notes_have_changed(self._archive, self._seen, agent, folder):
                    with self._alone(agent, MEMORY):
                        self._copy_notes(agent, folder)
        finally:
            for shelf in self._shelves.values():
                self._clear_hidden(shelf)
                disk.sync_folder(shelf.folder)
            for path in self._superseded:  # Only now is what supersedes it certain to be on the disk.
                disk.remove(path)
            self._seen.save(self._env)

    def _copy_conversations(self, families: list[Family], progress: Progress) -> None:
        total, done, jobs = sum(map(_size, families)), 0, deque[_Job]()
        with ThreadPoolExecutor(_WRITERS) as pool:
            for number, family in enumerate(families, 1):
                with self._alone(family.source.agent, family.source.id):
                    jobs.append(self._begin(family, pool))
                while jobs and (len(jobs) > 4 * _WRITERS or jobs[0].written.done() or number == len(families)):
                    job = jobs.popleft()
                    with self._alone(job.manifest.agent, job.manifest.id):
                        self._finish(job)
                    progress.update("Backing up", done := done + _size(job.family), total)
        progress.update("Backing up", total, total)

    def _is_wanted(self, family: Family) -> bool:
        with suppress(OSError, SessionsError):
            if not family.subagents and (self._is_empty(family.source) or self._is_with_its_parent(family.source)):
                self._seen.conversations[key_of(family.source)] = Copy(family.stamps)
                return False
        return True

    def _is_empty(self, source: Source) -> bool:
        if source.size > _MAY_BE_EMPTY_BYTES or source.id in self._shelf(source.agent).snapshots:
            return False
        conversation = AGENTS[source.agent].reader().open(source)
        turns = chain(conversation.history(), conversation.rewound())
        return all(turn.kind in UNNUMBERED for turn in turns) and not conversation.damage.places

    def _is_with_its_parent(self, source: Source) -> bool:
        """A subagent that its agent left behind when it deleted the conversation."""
        shelf, parent_id = self._shelf(source.agent), self._packer_of(source.agent).keeper.parent_id(source)
        manifests = map(snapshots.manifest_of, shelf.paths(parent_id or ""))
        is_held = (source.id in it.subagents and it.made_ms >= os.path.getmtime(source.path) * 1000 for it in manifests)
        return parent_id in shelf.forgotten or any(is_held)

    def _begin(self, family: Family, pool: ThreadPoolExecutor) -> _Job:
        source, packer = family.source, self._packer_of(family.source.agent)
        kept = _without(_collect(packer.keeper, source), [_collect(packer.keeper, each) for each in family.private])
        workspaces = {each.id: each.workspace for each in kept.parts.conversations}
        copy_of, is_other_side = self._copies.get(source.reference, (None, False))
        manifest = Manifest(
            agent=source.agent,
            id=source.id,
            made_ms=self._env.now_ms(),
            origin=packer.origin,
            workspace=workspaces[source.id],
            former_workspaces=sorted(self._former_workspaces.get(source.reference, ())),
            transcript=packer.name_of(source.path),
            subagents={each.id: workspaces.get(each.id, "") for each in family.subagents},
            size=_size(family),
            depends_on=kept.parts.depends_on,
            memory=kept.memory and packer.memory_id(kept.memory),
            databases=packer.databases(kept),
            links=self._links_into.get(source.reference, []),
            originals=self._originals(source),
            copy_of=copy_of,
            is_other_side=is_other_side,
        )
        folder = self._shelf(source.agent).folder
        return _Job(family, manifest, kept.memory, pool.submit(snapshots.write, folder, manifest, packer.members(kept)))

    def _finish(self, job: _Job) -> None:
        family, result, shelf = job.family, self._result, self._shelf(job.manifest.agent)
        new, earlier = Candidate(job.manifest, *job.written.result()), shelf.paths(job.manifest.id)
        as_before = family.earlier if family.earlier and family.earlier.stamps == family.stamps else None
        verdict = judge(new, earlier, as_before is not None, scratch_folder(self._env))
        if as_before and (made_of_this := os.path.join(shelf.folder, as_before.snapshot)) in verdict.damaged:
            verdict.superseded.append(made_of_this)
        memory = os.fsencode(job.memory or "")
        copy = Copy(family.stamps, *self._settle(shelf, verdict), memory, verdict.holds_more)
        self._seen.conversations[key_of(family.source)] = copy
        if memory:
            self._notes[memory] = job.manifest.agent
        result.added += not earlier
        result.updated += bool(earlier and verdict.new)
        result.unchanged += not verdict.new
        if verdict.has_shrunk:
            template = "{id} has lost turns since it was archived, so the fuller copy stays."
            hint = "`sessions restore {id}` brings them back."
            result.notices.append(notice("conversation_shrank", template, hint, id=family.source.reference))

    def _copy_notes(self, agent: str, folder: bytes) -> None:
        packer, shelf, path = self._packer_of(agent), self._shelf(agent, MEMORY), os.fsdecode(folder)
        stamps = notes_stamp(path)
        manifest = Manifest(
            agent=agent,
            id=packer.memory_id(path),
            made_ms=self._env.now_ms(),
            origin=packer.origin,
            workspace="",
            transcript=packer.name_of(path),
        )
        new = Candidate(manifest, *snapshots.write(shelf.folder, manifest, packer.notes(path)))
        self._seen.memories[folder] = Copy(stamps, *self._settle(shelf, judge_notes(new, shelf.paths(manifest.id))))

    def _settle(self, shelf: Shelf, verdict: Verdict) -> tuple[str, int]:
        """Returns the name and the size of the snapshot that holds it all."""
        if new := verdict.new:
            disk.patiently(os.replace, new.hidden, new.path)
            names = [os.path.basename(path) for path in shelf.paths(new.manifest.id) if path not in verdict.superseded]
            shelf.snapshots[new.manifest.id] = [os.path.basename(new.path), *names]
        self._superseded += (path for path in verdict.superseded if path != verdict.holder)
        return os.path.basename(verdict.holder), os.path.getsize(verdict.holder)

    def _shelf(self, *below: str) -> Shelf:
        if below not in self._shelves:
            shelf = self._archive.shelf(*below)
            if not self._result.dry_run:
                disk.make_folders(shelf.folder)
            self._shelves[below] = shelf
        return self._shelves[below]

    def _clear_hidden(self, shelf: Shelf) -> None:
        """This machine's unwanted snapshots, and those of a backup that was killed."""
        prefix = snapshots.hidden_prefix(machine_of(self._env))
        for name in os.listdir(shelf.folder):
            if name.startswith(prefix):
                disk.patiently(os.unlink, os.path.join(shelf.folder, name))

    @contextmanager
    def _alone(self, agent: str, session_id: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) and self._is_about_the_archive(error):
                raise
            self._result.skipped.append(Skipped.by(agent, session_id, error))

    def _is_about_the_archive(self, error: OSError) -> bool:
        is_refused_there = isinstance(error, PermissionError) and str(error.filename).startswith(self._archive.path)
        return is_refused_there or error.errno in _ABOUT_THE_DISK

    @cached_property
    def _links_into(self) -> dict[str, list[Link]]:
        found: dict[str, list[Link]] = {}
        for link in Links(self._env).stored:
            found.setdefault(str(link.target), []).append(link)
        return found

    @cached_property
    def _copies(self) -> dict[str, tuple[str, bool]]:
        records = Links(self._env).copies()
        return {copy: (original, each.are_other_sides) for each in records for copy, original in each.originals.items()}

    @cached_property
    def _former_workspaces(self) -> dict[str, set[str]]:
        return former_workspaces(self._env)

    @cached_property
    def _ancestry(self) -> Ancestry:
        return Ancestry(self._env)

    def _originals(self, source: Source) -> dict[str, str]:
        """So that on another machine too, it is private if one of them is."""
        line = [source.reference]
        for reference in line:
            line += sorted(self._ancestry.recorded(reference).difference(line))
        return {each: self._ancestry.last_workspaces.get(each, "") for each in line[1:]}


def _size(family: Family) -> int:
    return sum(each.size for each in (family.source, *family.subagents))


def _collect(keeper: Keeper, source: Source) -> Kept:
    try:
        return keeper.collect(source)
    except SessionsError as error:
        if error.code is not Code.UNSUPPORTED or not keeper.parent_id(source):
            raise
    # A subagent by itself, which has outlived its conversation or is to be left out of it.
    workspace = keeper.agent.reader().open(source).info.workspace
    itself = Touched(agent=source.agent, root=source.root, id=source.id, workspace=workspace)
    return Kept(parts=Parts(base=source.root, conversations=[itself], files=[source.path]))


def _without(kept: Kept, private: list[Kept]) -> Kept:
    if private:
        files = {file for each in private for file in own_files(each.parts)}
        stems = tuple(os.path.splitext(file)[0] + "." for file in files)  # With what lies beside it, such as its task.
        rows = {repr(row) for each in private for row in each.parts.rows}
        kept.parts.files = [file for file in own_files(kept.parts) if not file.startswith(stems)]
        kept.parts.rows = [row for row in kept.parts.rows if repr(row) not in rows]
        cited = {file for each in private for file in each.shared_files}
        kept.shared_files = {file: size for file, size in kept.shared_files.items() if file not in cited}
    return kept
