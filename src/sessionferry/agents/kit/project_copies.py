"""Copying a conversation between project folders, and what a copy or a move makes of its records."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents.kit import memory
from sessionferry.agents.kit.project_folders import SUFFIX, ProjectFolders, Transcript, files_in
from sessionferry.agents.moving import Migrated, Migration
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import CopyFile, CopyTree, Step
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.notices import notice
from sessionferry.storage.fields import FieldRewriter, Rules, only_text, patch_lines
from sessionferry.storage.files import is_link
from sessionferry.storage.jsonl import encode_lines, whole_records
from sessionferry.storage.patches import Patch, Patches


class Route(Struct, frozen=True):
    """Where one conversation goes, under the same id (a move) or another (a copy)."""

    original: Transcript
    id: str
    workspace: str
    folder: str

    @property
    def path(self) -> str:
        return os.path.join(self.folder, self.original.inner, self.original.prefix + self.id + SUFFIX)


class Batch(Struct, frozen=True):
    """All that moves in one operation: a fork's records cite the files of its original."""

    relocation: paths.Relocation
    routes: Mapping[str, Route]
    """By the original's id."""
    memory_slugs: Mapping[str, str]
    """From the old to the new name of each project folder that may hold memory."""
    is_migration: bool = False


class Rewriter:
    """What one conversation's records become. An agent's subclass names its fields (see `storage.fields`)."""

    workspace_fields: Sequence[str] = ("cwd",)
    id_fields: Sequence[str] = ("sessionId",)

    def __init__(self, folders: ProjectFolders, batch: Batch, route: Route) -> None:
        self.folders = folders
        self.batch = batch
        self.route = route

    def new_workspace(self, recorded: str) -> str:
        return self.batch.relocation.apply(recorded)

    def new_id(self, recorded: str) -> str:
        route = self.route_of(recorded)
        return route.id if route else recorded

    def route_of(self, session_id: str) -> Route | None:
        return self.route if session_id == self.route.original.id else self.batch.routes.get(session_id)

    def rules(self) -> Rules:
        rules = dict.fromkeys(self.workspace_fields, only_text(self.new_workspace))
        if self.route.id != self.route.original.id:
            rules |= dict.fromkeys(self.id_fields, only_text(self.new_id))
        return rules

    @cached_property
    def fields(self) -> FieldRewriter:
        return FieldRewriter(self.rules())

    def patches(self, path: str, end: int | None) -> Patches:
        """For any of the conversation's files, up to `end`."""
        return patch_lines(path, self.record_patches, end) if path.endswith(SUFFIX) else Patches()

    def record_patches(self, line: bytes, offset: int) -> list[Patch]:
        return self.fields.patches(line, offset)

    def closing_records(self, title: str | None) -> Sequence[object]:
        """What is added to the end of a copy: its new title, at least."""
        raise NotImplementedError

    def is_copied(self, path: str, title: str | None) -> bool:
        return True

    def more_steps(self) -> list[Step]:
        """Asked once all of the conversation's files have been through `patches`."""
        return []


def document_patches(path: str, rules: Rules) -> Patches:
    """For a side file that is one JSON document."""
    return Patches.of(FieldRewriter(rules).patches(Path(path).read_bytes()))


def plan_migration(folders: ProjectFolders, migration: Migration, rewriter: type[Rewriter]) -> Migrated:
    original, workspace = folders.conversation(migration.source), migration.workspace
    route = Route(original, migration.id_seed, workspace, folders.folder_of(workspace))
    if folders.transcripts_named(route.id) or folders.files_by_id(route.id):
        raise id_is_taken(route.id)
    relocation = paths.Relocation(original.workspace or workspace, workspace)
    old_owner, new_owner = folders.memory_owner(relocation.old), folders.memory_owner(workspace)
    batch = Batch(relocation, {original.id: route}, {folders.slug(old_owner): folders.slug(new_owner)}, True)
    changes = Changes(touched=[touched_copy(folders, route)])
    if migration.copy_memory and folders.memory:
        source, target = (os.path.join(folders.folder_of(each), folders.memory) for each in (old_owner, new_owner))
        changes.extend(memory.plan_copy(folders, source, target))
    changes.steps += copy_steps(rewriter(folders, batch, route), migration.title)
    changes.summary.append(
        notice("copy_transcript", "{agent}: copy the conversation to {path}", agent=folders.label, path=route.path)
    )
    return Migrated(id=route.id, path=route.path, changes=changes)


def id_is_taken(session_id: str) -> SessionsError:
    hint = "Give another --session-id, or none."
    return failure(Code.EXISTS, "transcript_id_taken", "The id {id} is taken.", hint, id=session_id)


def touched_copy(folders: ProjectFolders, route: Route) -> Touched:
    return replace(folders.touched(route.id, route.workspace), is_new=True, copy_of=route.original.id)


def copy_steps(rewriter: Rewriter, title: str | None = None) -> list[Step]:
    """File by file: a copied folder that then gained `more_steps` would look edited to an undo."""
    folders, route, original = rewriter.folders, rewriter.route, rewriter.route.original
    stem = route.path.removesuffix(SUFFIX)
    places = {folders.path_by_id(each, original.id): folders.path_by_id(each, route.id) for each in folders.by_id}
    sides = folders.side_places(original.stem, original.base, original.id)
    places |= zip(sides, folders.side_places(stem, route.folder, route.id), strict=True)
    for subagent in folders.subagents_beside(original):  # Its name may be taken beside the copy, but not below it.
        places[subagent.path] = os.path.join(stem, "subagents", os.path.basename(subagent.path))
    steps = [
        _copy_file(rewriter, file, place + file.removeprefix(part))
        for part, place in places.items()
        if os.path.exists(part)
        for file in files_in(part)
        if rewriter.is_copied(file, title)
    ]
    last = _copy_file(rewriter, original.path, route.path, encode_lines(rewriter.closing_records(title)))
    return [*steps, *rewriter.more_steps(), last]


def _copy_file(rewriter: Rewriter, source: str, path: str, closing: bytes = b"") -> Step:
    if not os.path.isfile(source):
        return CopyTree(source, path)
    if source.endswith(SUFFIX):
        size, line_break = whole_records(source)
        return CopyFile(source, path, rewriter.patches(source, size), size, line_break + closing)
    patches = rewriter.patches(source, None)
    return CopyFile(source, path, patches) if patches or is_link(source) else CopyTree(source, path)
