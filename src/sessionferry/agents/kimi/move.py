"""Renaming a workspace and copying a conversation: its folder goes under another key, and names its new place."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from hashlib import md5
from pathlib import Path

import msgspec

from sessionferry import paths
from sessionferry.agents.kimi import AGENT, parts, records, retired_store, store
from sessionferry.agents.kit.project_copies import document_patches, id_is_taken
from sessionferry.agents.kit.project_folders import files_in, is_same_file
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.engine import disk
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import (
    CopyFile,
    CopyTree,
    CreateFile,
    EditSharedFile,
    MovePath,
    PatchFile,
    RemoveEmptyFolder,
    RemovePath,
    RenameKey,
    ReplaceValue,
    SharedEdit,
    Step,
)
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.notices import notice
from sessionferry.storage.decoding import ANY, list_at, text_at
from sessionferry.storage.fields import FieldRewriter, only_text, patch_lines
from sessionferry.storage.files import entries
from sessionferry.storage.jsonl import whole_records
from sessionferry.storage.patches import Patch, Patches

_TRUST = "workspace-trust"


class Route:
    """One conversation's way from its folder to another, and what that makes of its files."""

    def __init__(self, folder: str, target: str, relocation: paths.Relocation) -> None:
        self.folder, self.target, self._relocation = folder, target, relocation
        self.id, self._key = os.path.basename(target), os.path.basename(os.path.dirname(target))
        self._old_key = os.path.basename(os.path.dirname(folder))
        moved, cited = only_text(relocation.apply), only_text(self._cited)
        self._wire = FieldRewriter(
            {
                "workspaceId": lambda _: self._key,  # With the old one, a resume fails.
                "systemPrompt": only_text(self._prompt),
                **dict.fromkeys(("cwd", "environmentDisclosure.cwd", "agentsMdPaths.*"), moved),
                **dict.fromkeys(("event.result.output", "message.message.content.*.text", "contextSummary"), cited),
            }
        )
        self._state = {
            "id": lambda _: self.id,
            "agents.*.homedir": only_text(lambda path: os.path.join(target, store.AGENTS, paths.folder_name(path))),
            **dict.fromkeys(("cwd", "workDir", "custom.cwd", "additionalDirs.*"), moved),
        }

    def patches(self, file: str, end: int | None = None) -> Patches:
        if file == os.path.join(self.folder, store.STATE):
            return document_patches(file, self._state)
        if not (file.endswith(store.WIRE) and store.folder_of_wire(file) == self.folder):
            return Patches()
        parts.require_known_protocol(file)
        return patch_lines(file, self._line_patches, end)

    def _line_patches(self, line: bytes, offset: int) -> list[Patch]:
        is_content = line.startswith((b'{"type":"context.append_', b'{"type":"llm.', b'{"type":"agent.'))
        return [] if is_content and self._old_key.encode() not in line else self._wire.patches(line, offset)

    def _prompt(self, text: str) -> str:
        """Kimi Code never writes it anew, so it would go on telling the model of the old folder."""
        return re.sub(
            r"(?<=directory is `)[^`]+|(?<=Path: ).+|(?<=From: ).+(?= -->)",
            lambda path: self._relocation.apply(path[0]),
            text,
        )

    def _cited(self, text: str) -> str:
        """Where the model is told to look for spilled output and for turns before a summary. A fork has copies."""
        key = re.escape(self._old_key)
        place = rf"(?<=output_path: ).*?{key}[/\\][^/\\\n]+|(?<=append-only\):\n  ).*?{key}[/\\][^/\\\n]+"
        return re.sub(place, lambda _: self.target, text)

    def moves(self) -> Changes:
        files = [os.path.join(self.folder, store.STATE), *_wires(self.folder)]
        changes = Changes(steps=[PatchFile(file, patches) for file in files if (patches := self.patches(file))])
        if is_same_file(self.folder, self.target):
            return changes
        if os.path.lexists(self.target):
            raise failure(
                Code.COLLISION,
                "kimi_in_two_places",
                "Kimi Code has one conversation in two places: {one} and {other}",
                "Move the one that you do not want out of the store, then try again.",
                one=self.folder,
                other=self.target,
            )
        if disk.same_disk(os.path.dirname(self.folder), os.path.dirname(self.target)):
            changes.steps.append(MovePath(self.folder, self.target))
        else:
            changes.steps.append(CopyTree(self.folder, self.target, keep_times=True))
            changes.deletions.append(RemovePath(self.folder, self.target))
        return changes

    def copies(self, root: str, workspace: str, title: str | None = None) -> Changes:
        steps: list[Step] = []
        state_path, wires = os.path.join(self.folder, store.STATE), set(_wires(self.folder))
        for file in files_in(self.folder):
            copy = self.target + file.removeprefix(self.folder)
            if file in wires:
                size, line_break = whole_records(file)
                steps.append(CopyFile(file, copy, self.patches(file, size), size, line_break))
            elif file != state_path and not paths.is_within(file, os.path.join(self.folder, "logs")):
                steps.append(CopyTree(file, copy))
        state = ANY.decode(self.patches(state_path).apply_to(Path(state_path).read_bytes()))
        state |= {"cwd": workspace, "forkedFrom": os.path.basename(self.folder)}
        state |= {"title": title, "titleKind": "custom", "isCustomTitle": True} if title else {}
        steps.append(CreateFile(os.path.join(self.target, store.STATE), msgspec.json.encode(state)))
        steps.append(parts.index_mark(root, self.id))
        new = parts.touched(root, self.id, workspace)
        return Changes(steps=steps, touched=[msgspec.structs.replace(new, is_new=True, copy_of=state["forkedFrom"])])


def _wires(folder: str) -> list[str]:
    found = (os.path.join(agent.path, store.WIRE) for agent in entries(os.path.join(folder, store.AGENTS)))
    return sorted(filter(os.path.isfile, found))


def history_folder(env: Environment, root: str, workspace: str) -> str:
    return parts.history_folder(root, workspace)


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    folder, root, workspace = parts.own_folder(migration.source), migration.source.root, migration.workspace
    session_id = f"session_{migration.id_seed}"
    if any(os.path.lexists(os.path.join(key.path, session_id)) for key in entries(os.path.join(root, store.SESSIONS))):
        raise id_is_taken(session_id)
    if not records.state_of(folder):
        template, hint = "{path} is damaged.", "Hand it off: `sessions open ID --to kimi --new --cwd FOLDER`"
        raise failure(Code.UNREADABLE, "kimi_damaged_state", template, hint, path=os.path.join(folder, store.STATE))
    relocation = paths.Relocation(records.workspace_of(folder) or workspace, workspace)
    route = Route(folder, os.path.join(parts.history_folder(root, workspace), session_id), relocation)
    changes, wire = (
        route.copies(root, workspace, migration.title),
        route.target + migration.source.path.removeprefix(folder),
    )
    changes.summary.append(
        notice("copy_transcript", "{agent}: copy the conversation to {path}", agent=AGENT.label, path=wire)
    )
    return Migrated(id=session_id, path=wire, changes=changes)


def plan_rename(env: Environment, rename: Rename) -> Changes:
    root, relocation, changes = store.root_of(env), rename.relocation, Changes()
    found = parts.folders_in(root, relocation.old)
    going = {folder: workspace for folder, workspace in found.items() if os.path.basename(folder) not in rename.leave}
    routes = []
    for folder, workspace in going.items():
        session_id = f"session_{env.new_uuid()}" if rename.keep_source else os.path.basename(folder)
        arrived = relocation.apply(workspace)
        routes.append(route := Route(folder, os.path.join(parts.history_folder(root, arrived), session_id), relocation))
        if rename.keep_source:
            changes.extend(route.copies(root, arrived))
        else:
            changes.extend(route.moves())
            changes.steps.append(parts.index_mark(root, session_id))
            changes.touched.append(parts.touched(root, session_id, workspace))
    if count := len(routes):
        copying = notice("copy_transcripts", "{agent}: copy {count:conversation}", agent=AGENT.label, count=count)
        moving = notice("move_transcripts", "{agent}: move {count:conversation}", agent=AGENT.label, count=count)
        changes.summary.append(copying if rename.keep_source else moving)
    if own := [*_settings(root, rename, going), *([] if rename.keep_source else _lists(root, rename, routes, going))]:
        changes.steps += own
        changes.summary.append(notice("kimi_settings", "Kimi Code: carry over the folder's trust and prompt history"))
    if changes.steps and not rename.keep_source:
        changes.touched.append(parts.touched(root, None, relocation.old))
        changes.deletions += _emptied(routes)
    retired = list_at(ANY.read_or(os.path.join(store.retired_root(env), retired_store.WORKSPACES)), "work_dirs")
    if any(relocation.covers(text_at(each, "path")) for each in retired):
        template = "The retired Kimi CLI's store is only read, so its conversations stay with {path}"
        changes.warnings.append(notice("kimi_retired_stays", template, path=relocation.old))
    return changes


def _emptied(routes: list[Route]) -> Iterator[Step]:
    leaving = {route.folder for route in routes}
    for old, new in {os.path.dirname(route.folder): os.path.dirname(route.target) for route in routes}.items():
        if leaving >= {entry.path for entry in entries(old)} and not (os.path.islink(old) or is_same_file(old, new)):
            yield RemoveEmptyFolder(old, new)


def _settings(root: str, rename: Rename, going: dict[str, str]) -> Iterator[Step]:
    """The files that are named after a workspace. What the new place has already stays."""
    relocation = rename.relocation
    trusted = {entry.path: text_at(ANY.read_or(entry.path), "root") for entry in entries(os.path.join(root, _TRUST))}
    named = {relocation.old, *going.values(), *trusted.values(), *parts.known_workspaces(root).values()}
    pairs: dict[str, str] = {}
    for workspace in sorted(filter(relocation.covers, named)):
        pairs |= zip(_own_files(root, workspace), _own_files(root, relocation.apply(workspace)), strict=True)
    for old, new in pairs.items():
        if os.path.isfile(old) and not os.path.lexists(new):
            patches = document_patches(old, {"root": only_text(relocation.apply)}) if old in trusted else Patches()
            if rename.keep_source:
                yield CopyFile(old, new, patches)
            else:
                if patches:
                    yield PatchFile(old, patches)
                yield MovePath(old, new)


def _own_files(root: str, workspace: str) -> list[str]:
    trust_key = parts.hashed_key(workspace.lower() if paths.is_windows_path(workspace) else workspace)
    prompts = md5(workspace.encode(errors="replace"), usedforsecurity=False).hexdigest() + ".jsonl"
    names = {_TRUST: trust_key, "file-history": parts.key_of(root, workspace), "user-history": prompts}
    return [os.path.join(root, folder, name) for folder, name in names.items()]


def _lists(root: str, rename: Rename, routes: list[Route], going: dict[str, str]) -> Iterator[Step]:
    """The web interface takes its workspaces from these two."""
    apply, known = rename.relocation.apply, parts.known_workspaces(root)
    edits: list[SharedEdit] = []
    for key, path in known.items():
        if rename.relocation.covers(path) and (new_key := parts.key_of(root, apply(path))) not in known:
            edits += [ReplaceValue("workspaces.*.root", path, apply(path)), RenameKey(("workspaces",), key, new_key)]
    if edits:
        yield EditSharedFile(os.path.join(root, parts.WORKSPACES), "json", tuple(edits))
    if routes and not rename.leave and os.path.isfile(index := os.path.join(root, store.INDEX)):
        # On Windows it may have either slash.
        pairs = {
            it.folder.replace(os.sep, slash): it.target.replace(os.sep, slash)
            for it in routes
            for slash in (os.sep, "/")
        }
        edits = [ReplaceValue("sessionDir", old, new) for old, new in pairs.items()]
        edits += [ReplaceValue("workDir", path, apply(path)) for path in sorted(set(going.values()))]
        yield EditSharedFile(index, "jsonl", tuple(edits))
