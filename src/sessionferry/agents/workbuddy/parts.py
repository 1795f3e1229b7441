"""What a WorkBuddy conversation consists of, and which workspace it belongs to."""

from __future__ import annotations

import os
from collections.abc import Mapping

from sessionferry import paths
from sessionferry.agents.kit.project_folders import SUFFIX, ProjectFolders, Transcript, records_with
from sessionferry.agents.parts import Parts
from sessionferry.agents.workbuddy import AGENT, layout, store
from sessionferry.agents.workbuddy.editions import edition_of
from sessionferry.agents.workbuddy.records import RECORD
from sessionferry.agents.workbuddy.registration import listed_folders, registry_of
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Source
from sessionferry.storage.decoding import ANY, text_at

BACKUPS = "file-history/{id}"
ARTIFACTS = "artifact-index/{id}.json"


class Folders(ProjectFolders):
    """Images are shared between conversations, and so are nobody's part."""

    agent = AGENT
    beside = ("", ".meta.json", ".file-rollback.ndjson")
    by_id = (BACKUPS, ARTIFACTS, "tasks/{id}", "todos/{id}.json")
    never_copied = ("changes-index/{id}.json", "changes-detail/{id}")
    memory = "memory"
    finds_notes_by_name = True

    def __init__(self, env: Environment, root: str, listed: Mapping[str, str]) -> None:
        """`listed` has the folder that the app's database gives for each conversation."""
        super().__init__(env, root)
        self.label = edition_of(env, root).label
        self.listed = listed

    def slug(self, workspace: str) -> str:
        return layout.project_id(workspace)

    def look_at(self, path: str) -> Transcript:
        records = (RECORD.decode_or(line) for line in records_with(path, b'"cwd"'))
        named = (record.cwd or text_at(record.meta, "cwd") for record in records if record)
        recorded = next(filter(None, named), "") or text_at(ANY.read_or(layout.meta_path(path)), "cwd")
        listed = self.listed.get(os.path.basename(path).removesuffix(SUFFIX), "")
        return Transcript(path, recorded, layout.workspace_of(path, recorded, listed))

    def conversations_in(self, folder: str) -> list[Touched]:
        """With the tasks that have only a row."""
        rows = {key: self.touched(key, cwd) for key, cwd in self.listed.items() if paths.is_within(cwd, folder)}
        filed = super().conversations_in(folder)
        ids = {each.id for each in filed}
        return filed + [row for key, row in rows.items() if key not in ids]


def parts(env: Environment, source: Source) -> Parts:
    with registry_of(source.root) as registry:
        found = Folders(env, source.root, listed_folders(registry)).parts(source)
        found.rows = registry.rows_of(source.id) if registry else []
    return found


def conversations_in(env: Environment, folder: str) -> list[Touched]:
    return [each for root in store.roots(env) for each in Folders(env, root, listed_in(root)).conversations_in(folder)]


def listed_in(root: str) -> Mapping[str, str]:
    """Transcripts can be found without a database, and a change to them reports the broken one."""
    try:
        with registry_of(root) as registry:
            return listed_folders(registry)
    except SessionsError as error:
        if error.code is not Code.UNREADABLE:
            raise
        return {}
