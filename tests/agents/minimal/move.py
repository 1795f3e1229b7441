"""Renaming a workspace and copying a conversation. The kit does both, given the fields that locate one."""

from sessionferry.agents.kit import project_copies
from sessionferry.agents.kit.project_renames import Renaming
from sessionferry.engine.plan import Changes
from tests.agents.minimal.parts import Folders
from tests.agents.minimal.records import Record
from tests.agents.minimal.store import root_of


class Rewriter(project_copies.Rewriter):
    workspace_fields = ("cwd",)
    id_fields = ("sessionId",)

    def closing_records(self, title):
        return [Record("title", text=title)] if title else []


def plan_rename(env, rename):
    return Renaming(Folders(env, root_of(env)), rename, Rewriter).plan(Changes())


def plan_migration(env, migration):
    return project_copies.plan_migration(Folders(env, migration.source.root), migration, Rewriter)
