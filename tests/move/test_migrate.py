import os
from pathlib import Path

import pytest

from sessionferry.model import Write
from tests.engine.faults import interrupt
from tests.support.cli import refusal, result, sessions
from tests.support.homes import restore, snapshot
from tests.support.world import WRITERS, story_of

NEW_ID = "0badc0de-0000-4000-8000-000000000001"


@pytest.fixture
def task(world):
    for name in ("report.md", "charts/q3.csv", "charts/q4.csv", "a, b.txt", ".git/HEAD", "node_modules/x/index.js"):
        world.write(f"work/shop/{name}", name)
    say = world.composer()
    uses = [
        (Write(f"{world.shop}/report.md", "x\n"), "Wrote"),
        (Write(f"{world.shop}/a, b.txt", "x\n"), "No", {"failed": True}),
    ]
    return world.start("workbuddy", [say.prompt("Write the report."), say.reply("Done.", *uses)], title="Q3: report")


@pytest.fixture
def reports(world):
    return world.folder("work/reports")


def files_in(folder):
    return sorted(name for name, content in snapshot(folder).items() if content != "folder")


@pytest.mark.parametrize("agent", WRITERS)
def test_a_copy_under_a_new_id_and_its_undo(world, reports, agent):
    source = world.start(agent)
    before = snapshot(world.home)
    done = result("migrate", source, reports, "--title", "Moved", "--sha256")
    copy = f"{agent}:{done['sessionId']}"
    assert (world.conversations_in(world.shop), world.conversations_in(reports)) == ([source], [copy])
    assert (world.story(copy), world.session(copy)["title"]) == (story_of("one"), "Moved")
    assert result("search", "ask one")["total"] == 1
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


@pytest.mark.parametrize("agent", WRITERS)
def test_the_source_is_deleted_only_when_told_and_comes_back(world, reports, agent):
    source = world.start(agent)
    before = snapshot(world.home)
    assert refusal("migrate", source, reports, "--delete-source", status=2) == "confirmation_needed"
    assert refusal("migrate", source, reports, "--delete-source", "--no-verify", "--yes", status=2) == "usage"
    sessions("migrate", source, reports, "--delete-source", "--yes")
    assert refusal("show", source) == "not_found"
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


@pytest.mark.slow
def test_every_recorded_conversation_can_be_moved_with_verification(world, reports):
    before, moved = snapshot(world.home), 0
    for session in result("list", "--limit", "0")["sessions"]:
        reference = f"{session['provider']}:{session['sessionId']}"
        done = result("migrate", reference, reports, "--delete-source", "--copy-memory", "--yes", status=None)
        if session["sessionId"].startswith("01a2acf2-5c21"):
            assert done["code"] == "has_dependents"
            continue
        assert world.session(done["sessionId"])["turnCount"] == session["turnCount"]
        sessions("undo", "--yes")
        moved += 1
    assert moved == result("list")["total"] - 1 > len(WRITERS)
    assert snapshot(world.home) == before


@pytest.mark.parametrize("agent", WRITERS)
def test_a_taken_id_is_refused(world, reports, agent):
    source = world.start(agent)
    sessions("migrate", source, reports, "--session-id", NEW_ID)
    assert refusal("migrate", source, reports, "--session-id", NEW_ID) == "exists"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_same_id_finishes_an_interrupted_run(world, env, task, reports):
    arguments = ["migrate", task, reports, "--session-id", NEW_ID, "--files", "charts"]
    interrupt(arguments, env)
    done = result(*arguments)
    assert (done["resumed"], world.conversations_in(reports)) == (True, [f"workbuddy:{NEW_ID}"])


def test_list_files_puts_what_it_wrote_first(task):
    files = result("migrate", task, "--list-files")["files"]
    assert files[0] == {"path": "report.md", "size": 9, "touched": True}
    assert [(each["path"], each["touched"]) for each in files[1:]] == [
        ("a, b.txt", False),
        ("charts/q3.csv", False),
        ("charts/q4.csv", False),
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], []),
        (["--files", "report.md, charts/q3.csv"], ["charts/q3.csv", "report.md"]),
        (["--files", "a, b.txt"], ["a, b.txt"]),
        (["--files", "charts,charts/q3.csv,charts/"], ["charts/q3.csv", "charts/q4.csv"]),
        (["--files", "report.md", "--dest", "task", "--task-dir", "任务"], ["任务/report.md"]),
        (["--files", "report.md", "--dest", "task"], ["Q3 report/report.md"]),
        (["--files", "charts", "--task-dir", "charts"], ["charts/q3.csv", "charts/q4.csv"]),
    ],
)
def test_where_files_go(task, reports, options, expected):
    sessions("migrate", task, reports, *options)
    assert files_in(reports) == expected


def test_existing_files_are_skipped_unless_overwritten_and_undo_brings_them_back(world, task, reports):
    mine = world.write("work/reports/charts/q3.csv", "mine")
    assert "Skipped" in result("migrate", task, reports, "--files", "charts")["warnings"][0]
    assert (mine.read_text(), (reports / "charts/q4.csv").exists()) == ("mine", True)
    assert refusal("migrate", task, reports, "--files", "charts", "--overwrite", status=2) == "confirmation_needed"
    sessions("migrate", task, reports, "--files", "charts", "--overwrite", "--yes")
    assert mine.read_text() == "charts/q3.csv"
    mine.write_text("edited since")
    assert refusal("undo", "--yes") == "would_lose_work"
    mine.write_text("charts/q3.csv")
    sessions("undo", "--yes")
    assert mine.read_text() == "mine"


def test_the_long_form(world, task, reports):
    planned = result("migrate", task, reports, "--dry-run")["filePath"]
    assert refusal("migrate", world.path(task), world.path(task).parent, reports) == "unsafe_path"
    done = result("migrate", world.path(task), os.path.dirname(planned), reports, "新标题")
    assert world.session(done["sessionId"])["title"] == "新标题"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["~/nowhere"], "folder_missing"),
        (["~/work/reports", "--files", "missing.md"], "not_found"),
        (["~/work/reports", "--files", "../../.claude.json"], "unsafe_path"),
        (["~/work/shop/charts", "--files", "."], "unsafe_path"),
        (["~/work/reports", "--files", "report.md", "--task-dir", "../out"], "usage"),
        (["~/work/reports", "--session-id", "../x"], "usage"),
        ([], "usage"),
    ],
)
def test_bad_input_changes_nothing(world, task, reports, options, code):
    before = snapshot(world.home)
    assert refusal("migrate", task, *options, status=None) == code
    assert snapshot(world.home) == before


def test_cursors_chats_are_not_moved(world, reports):
    restore(world.home, "cursor")
    assert refusal("migrate", "c0000001", reports) == "unsupported"


def test_a_merged_memory_index_points_at_the_renamed_note(world, reports):
    source = world.start("claude")
    ours = world.path(source).parent / "memory"
    theirs = Path(result("migrate", source, reports, "--dry-run")["filePath"]).parent / "memory"
    for folder, word in [(ours, "tabs"), (theirs, "spaces")]:
        world.write(folder / "prefs.md", word)
        world.write(folder / "MEMORY.md", f"- [{word}](prefs.md)\n")
    sessions("migrate", source, reports, "--copy-memory")
    assert (theirs / "MEMORY.md").read_text() == "- [spaces](prefs.md)\n- [tabs](prefs-2.md)\n"
    assert (theirs / "prefs-2.md").read_text() == "tabs"
