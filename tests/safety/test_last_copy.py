"""Nothing deletes the last copy, whatever has happened since the plan and wherever links lead."""

import os
import shutil
from pathlib import Path

import pytest

from sessionferry.engine import steps
from sessionferry.engine.plan import Changes
from sessionferry.errors import SessionsError
from tests.support.cli import refusal, result, sessions
from tests.support.homes import snapshot
from tests.support.plans import apply_changes, undo_changes
from tests.support.world import WRITERS, story_of

COPYING = {
    "keep-source": lambda world, original, target: ["rename", world.shop, "~/copy", "--keep-source", "--yes"],
    "migrate": lambda world, original, target: ["migrate", original, world.folder("copy")],
    "hand-off": lambda world, original, target: ["open", original, "--to", target, "--cwd", world.folder("copy")],
}


@pytest.mark.parametrize("how", COPYING)
@pytest.mark.parametrize("agent", WRITERS)
def test_a_copy_whose_original_was_deleted_is_not_undone(world, agent, how):
    original = world.start(agent)
    sessions(*COPYING[how](world, original, "codex" if agent == "claude" else "claude"))
    assert result("undo", "--dry-run")["steps"]
    world.delete(original)
    before = snapshot(world.home)
    assert refusal("undo", "--yes") == "would_lose_work"
    assert snapshot(world.home) == before
    (copy,) = world.conversations_in(world.home / "copy")
    assert world.story(copy) == story_of("one")


@pytest.mark.parametrize("how", COPYING)
def test_nor_one_whose_original_was_cut_short(world, how):
    original = world.start("claude")
    sessions(*COPYING[how](world, original, "codex"))
    path = world.path(original)
    path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])
    assert refusal("undo", "--yes") == "would_lose_work"


def test_nor_a_folder_whose_original_has_become_a_link_to_it(world):
    world.write("work/shop/notes.md", "the only notes")
    sessions("rename", world.shop, "~/copy", "--keep-source", "--yes")
    shutil.rmtree(world.shop)
    world.shop.symlink_to(world.home / "copy")
    assert refusal("undo", "--yes") == "would_lose_work"
    assert (world.shop / "notes.md").read_text() == "the only notes"


def test_nor_a_migration_whose_backup_of_the_original_is_gone(world, env):
    done = result("migrate", world.start("claude"), world.folder("copy"), "--delete-source", "--yes")
    shutil.rmtree(Path(env.state_dir, "operations", done["operationId"], "backups"))
    assert refusal("undo", "--yes") == "would_lose_work"


def test_a_file_whose_source_has_become_a_link_to_it_stays(env, home):
    source, copy = home / "a", home / "b"
    source.write_text("text")
    operation = apply_changes(env, Changes(steps=[steps.CopyFile(str(source), str(copy))]))
    source.unlink()
    source.symlink_to(copy)
    with pytest.raises(SessionsError, match="only a link"):
        undo_changes(env, operation)
    assert source.read_text() == "text"


@pytest.mark.parametrize("link", ["new", "new/note.md"])
def test_a_folder_is_not_removed_in_favour_of_a_link_into_it(env, home, link):
    (home / "old").mkdir()
    (home / "old/note.md").write_text("note")
    (home / link).parent.mkdir(exist_ok=True)
    (home / "by way of").symlink_to(home / link.replace("new", "old"))
    (home / link).symlink_to(home / "by way of")
    with pytest.raises(SessionsError, match="last copy"):
        apply_changes(env, Changes(deletions=[steps.RemovePath(str(home / "old"), str(home / "new"))]))
    assert (home / "new/note.md").read_text() == "note"


def test_the_old_folder_stays_while_its_copy_on_another_disk_lacks_a_file(world, other_disk, monkeypatch):
    from sessionferry.operations.rename.planning import RenameRequest

    world.write("work/shop/notes.md", "notes")
    with monkeypatch.context() as patch:
        patch.setattr(RenameRequest, "verify", lambda *_: os.unlink(other_disk / "shop/notes.md"))
        assert refusal("rename", world.shop, other_disk / "shop", "--yes") == "changed"
    assert (world.shop / "notes.md").read_text() == "notes"
    shutil.copy(world.shop / "notes.md", other_disk / "shop")
    sessions("rename", world.shop, other_disk / "shop", "--yes")
    assert not world.shop.exists()
