"""Where a workspace's conversations lie, and what each consists of."""

from __future__ import annotations

import os

from msgspec.structs import replace

from sessionferry.agents.kit.project_folders import ProjectFolders, Transcript
from sessionferry.agents.parts import Parts
from sessionferry.agents.qwen import AGENT, store
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.model import Source


class Folders(ProjectFolders):
    agent = AGENT
    inner = (store.CHATS, store.ARCHIVE)
    beside = (store.RUNTIME, store.LEDGER, ".worktree.json", ".pr.json")
    within = (f"{store.SUBAGENTS}/{{id}}",)
    by_id = ("file-history/{id}", "todos/{id}.json", "plans/{id}.md")
    never_copied = ("debug/{id}.txt",)
    memory = "memory"

    def slug(self, workspace: str) -> str:
        return store.slug(workspace)

    def look_at(self, path: str) -> Transcript:
        found = super().look_at(path)
        return replace(found, workspace=store.workspace_of(path, found.recorded), parent_id=store.parent_id(path))

    def parts(self, source: Source) -> Parts:
        if not source.path.endswith(store.EARLY_SUFFIX):
            return super().parts(source)
        workspace = AGENT.reader().open(source).info.workspace
        early = Touched(agent=AGENT.name, root=source.root, id=source.id, workspace=workspace)
        return Parts(base=source.root, conversations=[early], files=[os.path.relpath(source.path, source.root)])

    def memory_owner(self, workspace: str) -> str:
        """The nearest folder with a `.git`, which in a linked worktree is that worktree."""
        folder = workspace
        while os.path.isabs(folder) and not os.path.exists(os.path.join(folder, ".git")):
            folder = "" if folder == os.path.dirname(folder) else os.path.dirname(folder)
        return folder if os.path.isabs(folder) else workspace


def parts(env: Environment, source: Source) -> Parts:
    return Folders(env, source.root).parts(source)


def conversations_in(env: Environment, folder: str) -> list[Touched]:
    return [each for root in store.roots(env) for each in Folders(env, root).conversations_in(folder)]
