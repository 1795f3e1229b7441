"""The mover for `projects/SLUG/ID.jsonl`, over every agent that uses it, with the links that people make."""

import json
from pathlib import Path, PurePosixPath

import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Agent
from sessionferry.agents.kit.project_copies import Rewriter, plan_migration
from sessionferry.agents.kit.project_folders import ProjectFolders
from sessionferry.agents.kit.project_renames import Renaming
from sessionferry.agents.moving import Migration, Rename
from sessionferry.agents.parts import plan_deletion
from sessionferry.engine.plan import Changes
from sessionferry.model import Source
from sessionferry.paths import Relocation
from tests.support.cli import refusal, result
from tests.support.homes import snapshot
from tests.support.plans import apply_changes
from tests.support.world import World

NOTES = {"MEMORY.md": "- [Cents](cents.md)\n", "cents.md": "Prices are in cents.\n"}


class Shop:
    """One agent's conversation in `old`, which is going to be `new`."""

    def __init__(self, env, home, agent):
        self.env, self.agent, self.world = env, AGENTS[agent], World(home)
        self.old, self.new = self.world.shop, home / "work/store"
        self.reference = self.world.start(agent)
        self.projects = self.world.path(self.reference).parent.parent

    def project(self, workspace):
        return Path(self.agent.mover().history_folder(self.env, str(self.projects.parent), str(workspace)))

    def memory(self, workspace):
        return self.project(workspace) / "memory"

    def notes(self, workspace):
        return {path.name: path.read_text() for path in self.memory(workspace).iterdir()}

    def transcripts(self, workspace):
        """What the agent itself would list there."""
        return sorted(f"{self.agent.name}:{path.stem}" for path in self.project(workspace).glob("*.jsonl"))

    def rename(self, *options):
        return result("rename", self.old, self.new, "--yes", *options)

    def mend(self):
        self.old.rename(self.new)
        return self.rename("--history-only")

    def plan_again(self):
        rename = Rename(relocation=Relocation(str(self.old), str(self.new)), folder_now=str(self.new))
        return self.agent.mover().plan_rename(self.env, rename)


@pytest.fixture(params=["claude", "workbuddy"])
def shop(request, env, home):
    return Shop(env, home, request.param)


def write(folder, notes=NOTES):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in notes.items():
        (folder / name).write_text(text, newline="")
    return folder


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize("real", ["old", "new", "third"])
@pytest.mark.parametrize("linked", ["folder", "notes"])
def test_memory_that_both_ends_share_is_not_compared_with_itself_and_removed(shop, home, real, linked):
    places = {"old": shop.memory(shop.old), "new": shop.memory(shop.new), "third": home / "notes"}
    target = write(places.pop(real))
    for place in places.values():  # With a third place, the new end leads there by way of the old.
        for name in NOTES if linked == "notes" else [""]:
            link(place / name, target / name)
        target = place if real == "third" else target
    before = snapshot(shop.projects)

    shop.mend()

    assert shop.notes(shop.new) == NOTES
    assert shop.transcripts(shop.new) == [shop.reference]
    assert shop.plan_again() == Changes()
    result("undo", "--yes")
    assert snapshot(shop.projects) == before


def test_one_linked_note_survives_a_merge_of_the_others(shop):
    write(shop.memory(shop.old))
    write(shop.memory(shop.new), {"own.md": "Own\n"})
    link(shop.memory(shop.new) / "prices.md", shop.memory(shop.old) / "cents.md")
    shop.mend()
    assert shop.notes(shop.new) == NOTES | {"own.md": "Own\n", "prices.md": NOTES["cents.md"]}
    assert shop.plan_again() == Changes()


@pytest.mark.parametrize("way", ["rename", "moved by hand", "moved and opened"])
def test_memory_that_is_linked_into_the_workspace_goes_along_as_a_link(shop, way):
    link(shop.memory(shop.old), write(shop.old / "notes"))
    if way == "moved and opened":
        shop.memory(shop.new).mkdir(parents=True)
    before = snapshot(shop.projects)

    shop.rename() if way == "rename" else shop.mend()

    assert shop.memory(shop.new).resolve() == shop.new / "notes"
    assert shop.notes(shop.new) == NOTES
    assert not shop.project(shop.old).exists()
    result("undo", "--yes")
    assert snapshot(shop.projects) == before


@pytest.mark.parametrize("has_moved", [False, True])
def test_memory_that_is_linked_into_the_workspace_is_merged_and_stays_there(shop, has_moved):
    link(shop.memory(shop.old), write(shop.old / "notes"))
    write(shop.memory(shop.new), {"own.md": "Own\n"})
    shop.mend() if has_moved else shop.rename()
    assert shop.notes(shop.new) == NOTES | {"own.md": "Own\n"}
    assert snapshot(shop.new / "notes") == {name: text.encode() for name, text in NOTES.items()}


def test_a_copy_does_not_write_into_the_originals_linked_memory(shop):
    link(shop.memory(shop.old), write(shop.old / "notes"))
    shop.rename("--keep-source")
    assert shop.notes(shop.new) == NOTES
    (shop.memory(shop.new) / "cents.md").write_text("Changed")
    assert shop.notes(shop.old) == NOTES


def test_memory_is_not_written_through_a_link_that_leads_nowhere(shop, home):
    write(shop.memory(shop.old))
    link(shop.memory(shop.new), home / "unplugged/notes")
    assert refusal("rename", shop.old, shop.new, "--yes") == "collision"


@pytest.mark.parametrize("is_relative", [False, True])
@pytest.mark.parametrize("renamed", ["the link", "the folder"])
def test_two_workspaces_go_on_sharing_a_linked_project_folder(shop, renamed, is_relative):
    other = shop.world.folder("work/twin")
    real, alias = shop.project(shop.old), shop.project(other)
    write(real / "memory")
    link(alias, real.name if is_relative else real)
    both = sorted([shop.reference, shop.world.start(shop.agent.name, "two", other)])
    if renamed == "the link":
        shop.old, other = other, shop.old
    before = snapshot(shop.projects)

    shop.rename()

    assert shop.transcripts(shop.new) == shop.transcripts(other) == both
    assert shop.notes(shop.new) == shop.notes(other) == NOTES
    assert sorted(shop.world.conversations_in(shop.new) + shop.world.conversations_in(other)) == both
    assert shop.world.conversations_in(shop.old) == []
    assert shop.plan_again() == Changes()
    result("undo", "--yes")
    assert snapshot(shop.projects) == before


@pytest.mark.parametrize("linked", ["new to old", "old to new", "transcript"])
def test_history_that_was_mended_with_a_link_can_be_mended_properly(shop, linked):
    old, new = shop.project(shop.old), shop.project(shop.new)
    write(old / "memory")
    if linked == "transcript":
        link(new / shop.world.path(shop.reference).name, shop.world.path(shop.reference))
    elif linked == "new to old":
        link(new, old)
    else:
        link(old, old.rename(new))

    shop.mend()

    assert shop.world.conversations_in(shop.new) == shop.transcripts(shop.new) == [shop.reference]
    assert shop.notes(shop.new) == NOTES
    assert shop.plan_again() == Changes()


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_project_folder_that_is_linked_into_the_workspace(shop, has_moved):
    link(shop.project(shop.old), shop.project(shop.old).rename(shop.old / ".history"))
    shop.mend() if has_moved else shop.rename()
    assert shop.project(shop.new).resolve() == shop.new / ".history"
    assert shop.world.conversations_in(shop.new) == [shop.reference]


def test_a_linked_project_folder_gives_only_its_own_to_a_folder_with_history(shop):
    other = shop.world.folder("work/twin")
    write(shop.memory(shop.old))
    link(shop.project(other), shop.project(shop.old))
    theirs, there = (shop.world.start(shop.agent.name, "two", each) for each in (other, shop.new))
    shop.rename()
    assert shop.transcripts(shop.new) == sorted([shop.reference, there])
    assert shop.transcripts(other) == [theirs]
    assert shop.notes(shop.new) == shop.notes(other) == NOTES


def test_copying_the_history_twice_copies_it_once(shop, home):
    shop.old = PurePosixPath(
        {"claude": "/home/dev/work/shop_api", "workbuddy": "/home/dev/code/shop-api"}[shop.agent.name]
    )
    write(shop.memory(shop.old))
    rename = Rename(relocation=Relocation(str(shop.old), str(shop.new)), folder_now=str(shop.new), keep_source=True)
    first = shop.agent.mover().plan_rename(shop.env, rename)
    apply_changes(shop.env, first, "rename")
    (shop.memory(shop.new) / "cents.md").write_text("Now in euros.\n")
    copied = frozenset(each.copy_of for each in first.touched if each.id)

    again = Rename(relocation=rename.relocation, folder_now=rename.folder_now, keep_source=True, leave=copied)

    assert len(copied) == len(shop.transcripts(shop.new)) > 1
    assert shop.agent.mover().plan_rename(shop.env, again) == Changes()


def test_the_conversations_in_a_folder_are_those_that_its_rename_touches(shop):
    below = shop.world.start(shop.agent.name, "two", shop.world.folder("work/shop/src"))
    shop.world.start(shop.agent.name, "three", shop.world.folder("work/shop-docker"))
    (shop.project(shop.old) / "empty.jsonl").touch()
    found = shop.agent.inventory().conversations_in(shop.env, str(shop.old))
    assert {f"{each.agent}:{each.id}" for each in found} == {shop.reference, below, f"{shop.agent.name}:empty"}
    assert set(found) == {each for each in shop.plan_again().touched if each.id}


class PlainFolders(ProjectFolders):
    agent = Agent(name="plain", label="Plain", package="plain", parser_version=1)
    by_id = ("todos/{id}.json",)

    def slug(self, workspace):
        return f"-{workspace.replace('/', '-')}--"


class PlainRewriter(Rewriter):
    def closing_records(self, title):
        return [{"title": title}] if title else []


def test_an_agent_with_nothing_special_only_declares_its_store(env, home):
    def record(session_id, workspace):
        return json.dumps({"sessionId": session_id, "cwd": workspace}).encode() + b"\n"

    def stored():
        return {name: content for name, content in snapshot(root).items() if content != "folder"}

    root = home / ".plain"
    folders = PlainFolders(env, str(root))
    write(root / "projects/--w-a-src--", {"one.jsonl": record("one", "/w/a/src").decode()})
    write(root / "todos", {"one.json": "[]"})

    rename = Rename(relocation=Relocation("/w/a", "/w/b"), folder_now="/w/a")
    apply_changes(env, Renaming(folders, rename, PlainRewriter).plan(), "rename")
    assert stored() == {"projects/--w-b-src--/one.jsonl": record("one", "/w/b/src"), "todos/one.json": b"[]"}

    source = Source("plain", "one", str(root / "projects/--w-b-src--/one.jsonl"), str(root), "")
    migration = Migration(source=source, workspace="/w/c", id_seed="two", title="Hi")
    apply_changes(env, plan_migration(folders, migration, PlainRewriter).changes, "migrate")
    apply_changes(env, plan_deletion(folders.parts(source)), "migrate")
    assert stored() == {
        "projects/--w-c--/two.jsonl": record("two", "/w/c") + b'{"title":"Hi"}\n',
        "todos/two.json": b"[]",
    }
