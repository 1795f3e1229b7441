"""Daily use of one archive from several homes."""

import os
import shutil

import pytest

from sessionferry.model import Write
from sessionferry.operations.backup.reminder import daily_reminder
from tests.keep.machines import at, configure, counts, listed, other_world
from tests.support.cli import refusal, result
from tests.support.world import WRITERS, story_of

pytestmark = pytest.mark.slow


def sharing(stick, *homes):
    for home in homes:
        configure(home, f"archive = '{stick}'")


def back_up(world):
    with at(world.home):
        result("backup", "--workspace", world.shop)


def test_every_homes_notes_arrive_also_where_no_turn_is_missing(world, tmp_path):
    other, third = other_world(world.home), other_world(world.home, "cy")
    sharing(tmp_path / "stick", world.home, other.home, third.home)
    references = []
    for name, each in {"one": world, "two": other}.items():
        with at(each.home):
            references.append(each.start("claude", name))
            notes = each.path(references[-1]).parent / "memory"
        each.write(notes / f"{name}.md", name), each.write(notes / "MEMORY.md", f"- [{name}]({name}.md)\n")
        back_up(each)

    with at(third.home):
        result("restore")
        notes = third.path(references[0]).parent / "memory"
        for is_deleted in (False, True):
            if is_deleted:
                shutil.rmtree(notes)
                assert counts(result("restore")) == {"unchanged": 2}
            assert sorted(os.listdir(notes)) == ["MEMORY.md", "one.md", "two.md"]
            assert sorted((notes / "MEMORY.md").read_text().split()) == ["-", "-", "[one](one.md)", "[two](two.md)"]
            assert "operationId" not in result("restore")


@pytest.mark.parametrize("agent", [pytest.param(it, marks=[pytest.mark.matrix] * (it != "claude")) for it in WRITERS])
def test_resuming_takes_up_what_the_other_home_added(world, tmp_path, agent):
    other, reference = other_world(world.home), world.start(agent)
    sharing(tmp_path / "stick", world.home, other.home)

    def go_on_elsewhere(word):
        with at(other.home):
            result("restore")
            other.composer(), other.work(reference, word)
        back_up(other)

    back_up(world), go_on_elsewhere("two")
    assert result("open", reference, "--check")["notices"]["notes"][0]["code"] == "open_updates"
    assert "operationId" in result("open", reference)
    assert world.story(reference) == story_of("one", "two")
    assert "operationId" not in result("open", reference)

    go_on_elsewhere("there"), world.composer(), world.work(reference, "here")
    done = result("open", reference)
    assert ("operationId" in done, done["notices"]["notes"][0]["code"]) == (False, "archive_has_more")


def test_a_transcript_that_was_cut_is_said_to_be_and_an_emptied_one_is_found_in_the_archive(world):
    path = world.path(reference := world.start("claude"))
    first = path.read_bytes()
    world.work(reference, "two"), back_up(world)
    path.write_bytes(first)
    assert result("open", reference)["notices"]["notes"][0]["code"] == "archive_has_more"
    path.write_bytes(b"")
    assert listed()[reference]["onlyInArchive"]
    result("open", reference)
    assert (world.path(reference), world.story(reference)) == (path, story_of("one", "two"))


def test_blame_follows_a_conversation_through_the_homes(world, tmp_path):
    say = world.composer()
    world.start("claude", [say.prompt("Add it."), say.reply(None, (Write(str(world.shop / "cart.py"), "x"), "Done"))])
    sharing(tmp_path / "stick", world.home), back_up(world)
    for name in ("bo", "cy"):
        other = other_world(world.home, name)
        sharing(tmp_path / "stick", other.home)
        with at(other.home):
            for is_restored in (False, True):
                if is_restored:
                    result("restore")
                (change,) = result("blame", other.shop / "cart.py")["changes"]
                assert (change["path"], change["prompt"]) == (str(other.shop / "cart.py"), "Add it.")
            other.composer(), other.work(f"claude:{change['sessionId']}", name), back_up(other)


def test_a_disk_that_is_not_mounted_gets_no_new_archive_and_is_missed(world, env, tmp_path, monkeypatch):
    mounts, is_mount = {str(disk := tmp_path.resolve() / "disk")}, os.path.ismount
    monkeypatch.setattr(os.path, "ismount", lambda path: path in mounts or is_mount(path))
    world.start("claude"), sharing(disk / "archive", world.home), back_up(world)
    shutil.rmtree(disk / "archive"), back_up(world)
    shutil.rmtree(disk / "archive"), mounts.clear()
    assert (refusal("backup"), os.listdir(disk)) == ("folder_missing", [])
    assert [each.code for each in daily_reminder(env)] == ["archive_missing"]
    assert "archive_missing" in [each["code"] for each in result("doctor", "--agent", "claude")["findings"]]


@pytest.mark.parametrize("word", ["verify", "claude", "38b4e652", "codex:0199"])
def test_a_mistyped_option_does_not_become_a_folder_of_all_conversations(home, word):
    assert refusal("backup", word, status=2) == "usage"
    assert not (home / word).exists()
