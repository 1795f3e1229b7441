"""Where a workspace's conversations lie, and what each consists of."""

from __future__ import annotations

import os
import re

from sessionferry.agents.kit.project_folders import ProjectFolders, Transcript
from sessionferry.agents.parts import Parts, newer_format
from sessionferry.agents.pi import AGENT, store
from sessionferry.agents.pi.records import VERSION, header_of
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.storage.decoding import number_at, text_at
from sessionferry.storage.files import entries


class Folders(ProjectFolders):
    """A folder named like a transcript goes with it: an extension keeps its subagents there."""

    agent = AGENT
    projects = store.SESSIONS

    def slug(self, workspace: str) -> str:
        return "--" + re.sub(r"[/\\:]", "-", re.sub(r"\A[/\\]", "", workspace)) + "--"

    def look_at(self, path: str) -> Transcript:
        workspace = text_at(header_of(path), "cwd")
        return Transcript(
            path, workspace, workspace, store.parent_id(path), prefix=store.time_prefix(os.path.basename(path))
        )

    def transcripts_named(self, session_id: str) -> list[str]:
        found = (entry for folder in self.all_folders() for entry in entries(folder))
        return [
            each.path for each in found if each.name.endswith(store.SUFFIX) and store.id_in(each.name) == session_id
        ]


class _FlatFolder(Folders):
    """The root is itself the one project folder of all workspaces."""

    projects = os.pardir

    def folder_of(self, workspace: str) -> str:
        return self.root

    def all_folders(self) -> list[str]:
        return [self.root]

    def folders_near(self, *workspaces: str) -> list[str]:
        return [self.root]


def folders_in(env: Environment, root: str) -> Folders:
    return (_FlatFolder if root == store.flat_folder(env) else Folders)(env, root)


def require_known_version(path: str) -> None:
    if (version := number_at(header_of(path), "version")) > VERSION:
        raise newer_format(AGENT, path, version)


def parts(env: Environment, source: Source) -> Parts:
    return folders_in(env, source.root).parts(source)


def conversations_in(env: Environment, folder: str) -> list[Touched]:
    return [each for root in store.roots(env) for each in folders_in(env, root).conversations_in(folder)]
