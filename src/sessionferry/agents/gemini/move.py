"""Renaming a workspace and copying a conversation.

No log names its workspace, so a rename rewrites the project folder's markers and no more. Only where the new
workspace has a project folder already do the files go there.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from sessionferry.agents.gemini import AGENT, parts, program, store
from sessionferry.agents.gemini.parts import Folders, spelled
from sessionferry.agents.gemini.records import used_at
from sessionferry.agents.kit import memory
from sessionferry.agents.kit.genai_setup import TRUST, plan_folder_keys
from sessionferry.agents.kit.hashed_folders import project_hash
from sessionferry.agents.kit.project_copies import document_patches, id_is_taken
from sessionferry.agents.kit.project_folders import files_in, in_two_places, is_same_file
from sessionferry.agents.kit.times import iso
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import CopyFile, CopyTree, EditSharedFile, MovePath, PatchFile, RenameKey, Step
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.notices import notice
from sessionferry.storage.fields import Rules, only_text, patch_lines, root_start
from sessionferry.storage.files import entries
from sessionferry.storage.jsonl import encode_lines, whole_records
from sessionferry.storage.patches import Patch, Patches


def plan_rename(env: Environment, rename: Rename) -> Changes:
    changes, moved = Changes(), rename.relocation.apply
    going = [each for each in parts.conversations(env) if moved(parts.workspace_of(each)) != parts.workspace_of(each)]
    for root in store.roots(env):
        folders, here = Folders(env, root), [each for each in going if each.root == root]
        changes.extend(
            _plan_copies(folders, rename, here) if rename.keep_source else _Moving(folders, rename).plan(here)
        )
        changes.extend(plan_folder_keys(AGENT.label, [os.path.join(root, TRUST)], rename))
    return changes


class _Moving:
    def __init__(self, folders: Folders, rename: Rename) -> None:
        self._folders, self._rename = folders, rename
        self._changes = Changes()
        self._keys: list[RenameKey] = []
        self._taken: set[str] = set()

    def plan(self, conversations: list[Source]) -> Changes:
        folders, changes, moved = self._folders, self._changes, self._rename.relocation.apply
        in_use = set(folders.slugs.values())
        shared = {parts.workspace_of(each) for each in conversations if each.id in self._rename.leave}
        conversations = [each for each in conversations if each.id not in self._rename.leave]
        for old in sorted(shared):
            self._part(old, [each for each in conversations if parts.workspace_of(each) == old])
        # The outer workspace first, since an inner one may be about to take its path.
        for folder, old in sorted(folders.owners.items(), key=lambda each: (store.is_hashed(each[0]), len(each[1]))):
            if (new := moved(old)) == old or old in shared:
                continue
            is_spare = os.path.basename(folder) not in in_use and folders.key(new) in folders.slugs
            if is_spare and store.is_hashed(folder):  # What the agent has copied to the slug stays recognisable.
                self._merge(folder, self._hashed(new))
            elif self._has_other_folder(new, folder):
                changes.steps += folders.claim(new)
                self._merge(folder, folders.folder_of(new))
            else:
                self._relabel(folder, old, new)
        if self._keys:
            changes.steps.append(EditSharedFile(os.path.join(folders.root, store.REGISTRY), "json", tuple(self._keys)))
        if changes.steps:
            changes.touched += [*map(parts.touched, conversations), folders.touched(None, self._rename.relocation.old)]
            count, label = len(conversations), AGENT.label
            changes.summary.append(
                notice("move_transcripts", "{agent}: move {count:conversation}", agent=label, count=count)
            )
            changes.warnings += program.retention(folders.env, folders.root).warnings(it.path for it in conversations)
        return changes

    def _part(self, old: str, going: list[Source]) -> None:
        """Where some conversations stay, so does the project folder, and the others go file by file."""
        folders, new = self._folders, self._rename.relocation.apply(old)
        self._changes.steps += folders.claim(new) if going else []
        for source in going:
            own = parts.parts(folders.env, source)
            for file in reversed(own.files):
                projects, slug, below = file.split(os.sep, 2)
                is_current = os.path.join(source.root, projects, slug) == store.project_folder(source)
                path = os.path.join(folders.folder_of(new) if is_current else self._hashed(new), below)
                if os.path.lexists(path):
                    raise in_two_places(AGENT.label, own.absolute(file), path)
                self._changes.steps.append(MovePath(own.absolute(file), path))
        self._changes.extend(_plan_memory(folders, old, new, self._rename))

    def _hashed(self, workspace: str) -> str:
        return os.path.join(self._folders.root, "tmp", project_hash(workspace))

    def _has_other_folder(self, workspace: str, folder: str) -> bool:
        has_any = self._folders.key(workspace) in self._folders.slugs or os.path.isdir(self._hashed(workspace))
        return has_any and not is_same_file(self._folders.folder_of(workspace), folder)

    def _relabel(self, folder: str, old: str, new: str) -> None:
        folders, steps, slug = self._folders, self._changes.steps, os.path.basename(folder)
        markers = (os.path.join(folders.root, base, slug, store.MARKER) for base in ("history", "tmp"))
        for marker in filter(os.path.isfile, markers):
            if (content := Path(marker).read_bytes()) != (wanted := os.fsencode(spelled(new))):
                steps.append(PatchFile(marker, Patches.of([Patch(0, content, wanted)]), len(content)))
        keys = [path for path, each in folders.registered.items() if each == slug]
        self._keys += [RenameKey(("projects",), path, spelled(new)) for path in keys]
        if store.is_hashed(folder) and not keys and folder != self._hashed(new):  # Early versions look there.
            steps.append(MovePath(folder, self._hashed(new)))
            slug = project_hash(new)
        folders.slugs.pop(folders.key(old), None)
        folders.slugs[folders.key(new)] = slug
        if not store.marked_owner(folder):
            steps += folders.claim(new, is_occupied=True)

    def _merge(self, source: str, target: str, is_project_folder: bool = True) -> None:
        """What both have, such as the history of prompts, stays behind."""
        for entry in sorted(entries(source), key=lambda entry: entry.name):
            path = os.path.join(target, entry.name)
            is_taken = os.path.lexists(path) or path in self._taken
            if is_same_file(entry.path, path) or entry.name == store.MARKER:
                continue
            if is_project_folder and entry.name == Folders.memory:
                self._changes.extend(memory.plan_move(self._folders, entry.path, path, self._rename))
            elif entry.is_dir() and (os.path.isdir(path) or entry.name == "chats"):
                self._merge(entry.path, path, is_project_folder=False)
            elif not is_taken:
                self._taken.add(path)
                self._changes.steps.append(MovePath(entry.path, path))
            elif os.path.basename(source) == "chats":
                raise in_two_places(AGENT.label, entry.path, path)


def _plan_copies(folders: Folders, rename: Rename, conversations: list[Source]) -> Changes:
    changes, moved = Changes(), rename.relocation.apply
    for old in sorted({owner for owner in folders.owners.values() if moved(owner) != owner}):
        changes.extend(_plan_memory(folders, old, moved(old), rename))
    for source in conversations:
        if source.id not in rename.leave:
            changes.extend(_copy(folders, source, moved(parts.workspace_of(source)), folders.env.new_uuid()).changes)
    if count := len(changes.touched):
        changes.summary.append(
            notice("copy_transcripts", "{agent}: copy {count:conversation}", agent=AGENT.label, count=count)
        )
    return changes


def _plan_memory(folders: Folders, old: str, new: str, rename: Rename | None = None) -> Changes:
    if not os.path.isdir(notes := os.path.join(folders.folder_of(old), "memory")):
        return Changes()
    changes = memory.plan_copy(folders, notes, os.path.join(folders.folder_of(new), "memory"), rename)
    return replace(changes, steps=[*folders.claim(new), *changes.steps])


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    source, workspace = migration.source, migration.workspace
    parts.parts(env, source)  # Refuses what cannot go by itself.
    folders, old = Folders(env, source.root), parts.workspace_of(source)
    if parts.is_taken(os.path.join(folders.folder_of(workspace), "chats"), migration.id_seed) or any(
        each.id == migration.id_seed for each in parts.conversations(env)
    ):
        raise id_is_taken(migration.id_seed)
    changes = _plan_memory(folders, old, workspace) if migration.copy_memory and old else Changes()
    copy = _copy(folders, source, workspace, migration.id_seed, migration.title)
    changes.extend(copy.changes)
    changes.summary.append(
        notice("copy_transcript", "{agent}: copy the conversation to {path}", agent=AGENT.label, path=copy.path)
    )
    return replace(copy, changes=changes)


def _copy(folders: Folders, source: Source, workspace: str, new_id: str, title: str | None = None) -> Migrated:
    """Its subagents get new ids too, since their side files are named by those."""
    ids = {source.id: new_id} | {each: folders.env.new_uuid() for each in parts.subagent_ids(source)}
    origin, folder = store.project_folder(source), folders.folder_of(workspace)
    steps, now, rules = folders.claim(workspace), folders.env.now_ms(), locating_rules(workspace, ids)
    for old, new in ids.items():
        for part, place in zip(parts.side_places(origin, [old]), parts.side_places(folder, [new]), strict=False):
            is_chats = os.path.basename(os.path.dirname(part)) == "chats"
            for file in files_in(part) if os.path.exists(part) else ():
                stem, suffix = os.path.splitext(os.path.basename(file))
                if is_chats and stem in ids and suffix in store.SUFFIXES:
                    steps.append(dated_copy(file, os.path.join(place, ids[stem] + suffix), rules, now))
                else:
                    steps.append(CopyTree(file, place + file.removeprefix(part)))
    for file in reversed(parts.files_read(source)):
        stem, suffix = os.path.splitext(os.path.basename(file))
        path = os.path.join(folder, "chats", f"{stem.rpartition('-')[0]}-{new_id[:8]}{suffix}")
        steps.append(dated_copy(file, path, rules, now - (file != source.path), title))
    touched = replace(folders.touched(new_id, workspace), is_new=True, copy_of=source.id)
    return Migrated(id=new_id, path=path, changes=Changes(steps=list[Step](steps), touched=[touched]))


def locating_rules(workspace: str, ids: Mapping[str, str]) -> Rules:
    fields = ("sessionId", "$set.sessionId", "toolCalls.*.agentId", "messages.*.toolCalls.*.agentId")
    rules = dict.fromkeys(fields if ids else (), only_text(lambda old: ids.get(old, old)))
    return rules | ({"projectHash": only_text(lambda _: project_hash(workspace))} if workspace else {})


def dated_copy(file: str, path: str, rules: Rules, time_ms: int, title: str | None = None) -> CopyFile:
    """It counts as used at this time, or the agent might delete it for age at once."""
    if file.endswith(".jsonl"):
        size, line_break = whole_records(file)
        closing = encode_lines([used_at(time_ms, **({"summary": title} if title else {}))])
        return CopyFile(file, path, patch_lines(file, rules, size), size, line_break + closing)
    patches = list(document_patches(file, {**rules, "lastUpdated": lambda _: iso(time_ms)}))
    if title:
        # Of two equal keys the later one counts.
        content = Path(file).read_bytes()
        if (end := content.rfind(b"}")) > root_start(content):
            patches.append(Patch(end, b"}", b',"summary": ' + json.encode(title) + b"}"))
    return CopyFile(file, path, Patches.of(patches))


def history_folder(env: Environment, root: str, workspace: str) -> str | None:
    return Folders(env, root).folder_of(workspace)
