"""Handing off, moving and undoing, in a real browser."""

import os
import re
import shlex
import threading
import time

import pytest
from playwright.sync_api import expect

from sessionferry.operations.log import log
from sessionferry.web.views import moving
from tests.agents.claude.transcripts import Script
from tests.support.homes import snapshot
from tests.web.support import SECRET, configure, report, titled

pytestmark = pytest.mark.browser


def press(page, name):
    page.locator("#dialog").get_by_role("button", name=name, exact=True).first.click()


def expect_heading(page, text):
    expect(page.locator("#dialog-title")).to_have_text(text)


def test_hand_off_there_and_back(home, demo, visit, terminal):
    script = report(home)
    before = snapshot(home)
    page = visit("/c/claude/report")
    page.get_by_role("button", name="Hand off", exact=True).click()
    page.locator(".targets").get_by_label("OpenCode").check()
    expect(page.locator("#step")).to_contain_text("Hand off to OpenCode")
    page.locator(".targets").get_by_label("Codex").check()
    expect(page.locator("#step")).to_contain_text("Hand off to Codex")
    expect(page.locator(".figures")).to_contain_text("New conversation")
    expect(page.locator(".losses")).to_contain_text("before the last compaction")
    assert snapshot(home) == before

    press(page, "Hand off to Codex")
    expect_heading(page, "Ready in Codex")
    (copy,) = [each for each in titled(demo.env, "Quarterly report") if each.provider == "codex"]
    command = f"cd {shlex.quote(str(home / 'reports'))} && codex resume {copy.session_id}"
    press(page, "Copy")
    expect(page.locator("#toast")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == command
    press(page, "Launch")
    expect(page.locator("#launch")).to_contain_text("Codex is starting")
    (asked,) = terminal.wait_for(1)
    assert asked["cwd"] == str(home / "reports")
    assert asked["arguments"][2].startswith(command)

    script.user("One more thing", timestamp="2026-01-03T00:00:00.000Z")
    script.reply("Added", timestamp="2026-01-03T00:00:01.000Z")
    script.save(home)
    page.keyboard.press("Escape")
    expect(page.locator(".counterpart")).to_have_text([re.compile(r"Claude Code.*newest", re.S), re.compile("Codex")])
    page.keyboard.press("h")
    expect(page.locator(".figures")).to_have_text(re.compile(r"Append\s*Turns\s*2"))
    press(page, "Hand off to Codex")
    page.get_by_role("link", name="Read the copy").click()
    expect(page).to_have_url(re.compile(copy.session_id))
    expect(page.locator(".turn").last).to_have_text("Added")


def test_a_failed_launch_does_not_convert_again(home, demo, visit, terminal, monkeypatch):
    monkeypatch.setattr("sessionferry.web.terminals._SECONDS_TO_FAIL", 20)
    report(home)
    terminal.broken.touch()
    page = visit("/c/claude/report")
    page.keyboard.press("h")
    press(page, "Hand off to Codex")
    press(page, "Launch")
    expect(page.locator("#launch")).to_contain_text("cannot open display")
    written = snapshot(home)
    terminal.broken.unlink()
    press(page, "Launch")
    expect(page.locator("#launch")).to_contain_text("Codex is starting")
    assert terminal.asked[0] == terminal.asked[1]
    assert snapshot(home) == written
    assert len(log(env=demo.env).operations) == 1


def test_resume_writes_nothing(home, visit, terminal):
    report(home)
    before = snapshot(home)
    page = visit("/c/claude/report")
    page.keyboard.press("r")
    press(page, "Launch")
    assert "claude --resume report" in terminal.wait_for(1)[0]["arguments"][2]
    assert snapshot(home) == before


def test_migrate_with_the_ticked_files(home, desktop, visit):
    report(home)
    (home / "archive").mkdir()
    page = visit("/c/claude/report")
    page.get_by_role("button", name="Move", exact=True).click()
    expect(page.get_by_label("q3.md")).to_be_checked()
    expect(page.get_by_label("notes.txt")).not_to_be_checked()
    page.get_by_label("Destination folder").fill("~/nowhere")
    press(page, "Show the plan")
    expect(page.get_by_role("alert")).to_contain_text("The folder does not exist")
    page.get_by_label("Destination folder").fill("~/archive")
    press(page, "Show the plan")
    expect(page.locator(".steps")).to_contain_text("~/archive/q3.md")

    page.get_by_label("Subfolder for the files").fill("Quarterly report")
    expect(page.get_by_role("button", name="Confirm")).to_have_count(0)
    press(page, "Show the plan")
    expect(page.locator(".steps")).to_contain_text("~/archive/Quarterly report/q3.md")
    assert list((home / "archive").iterdir()) == []
    press(page, "Confirm")
    page.get_by_role("link", name="Read the copy").click()
    expect(page.locator(".bar")).to_contain_text("~/archive")
    expect(page.locator(".row")).to_have_count(2)
    assert snapshot(home / "archive") == {"Quarterly report": "folder", "Quarterly report/q3.md": b"# Q3\n"}


def test_rename_shows_progress_and_is_undone_from_the_log(home, desktop, visit, monkeypatch):
    may_go_on, rename = threading.Event(), moving.rename

    def slow_rename(*paths, dry_run, progress, **options):
        progress.update("Copying", 1, 2)
        assert dry_run or may_go_on.wait(60)
        return rename(*paths, dry_run=dry_run, progress=progress, **options)

    monkeypatch.setattr(moving, "rename", slow_rename)
    report(home)
    before = snapshot(home)
    page = visit("/workspaces")
    page.get_by_role("button", name="Rename").click()
    page.get_by_label("New name or path").fill("~/papers")
    press(page, "Show the plan")
    expect(page.locator(".steps")).to_contain_text("Rename the folder to ~/papers")
    assert snapshot(home) == before
    press(page, "Confirm")
    expect(page.locator(".progress")).to_contain_text("Copying · 50%")
    may_go_on.set()
    expect_heading(page, "Done")
    press(page, "Close")
    expect(page.locator(".item")).to_contain_text("~/papers")
    assert titled(desktop.env, "Quarterly report")[0].workspace_path == str(home / "papers")

    page.get_by_role("link", name="Log").click()
    page.get_by_role("button", name="Undo").click()
    press(page, "Confirm")
    expect_heading(page, "Done")
    press(page, "Close")
    expect(page.locator(".item .tag")).to_have_text("undone")
    assert snapshot(home) == before


def test_a_folder_that_is_gone_is_flagged_and_repaired(home, desktop, visit):
    report(home)
    (home / "work").mkdir()
    (home / "reports").rename(home / "work" / "reports")
    page = visit("/c/claude/report")
    page.get_by_role("link", name="Repair").click()
    expect(page.locator(".gone")).to_contain_text("Seems to be at ~/work/reports now")
    page.get_by_role("button", name="Repair").click()
    press(page, "Confirm")
    expect_heading(page, "Done")
    press(page, "Close")
    expect(page.locator(".gone")).to_have_count(0)
    assert titled(desktop.env, "Quarterly report")[0].workspace_path == str(home / "work" / "reports")


def plan_rename(page, typed):
    page.locator("[name=new]").fill(typed)
    press(page, "Show the plan")


def test_rename_takes_a_typed_name_as_it_is_meant(world, visit):
    world.start("claude")
    page = visit("/workspaces")
    page.get_by_role("button", name="Rename").click()
    for typed in ["store", " store ", "～/work/store", " ~/work/ store", '"~/work/store"', "～／work／store\u3000"]:
        plan_rename(page, typed)
        expect(page.locator(".steps li").first).to_have_text("Rename the folder to ~/work/store")
        expect(page.locator("#step .warn")).to_have_count(0)
    plan_rename(page, " ")
    expect(page.get_by_role("alert")).to_contain_text("No folder was given")
    plan_rename(page, "~/wrok/store")
    expect(page.locator("#step .warn")).to_contain_text("The folder ~/wrok does not exist, and will be created")


def test_a_folder_field_completes_all_but_private_folders(world, desktop, visit):
    world.start("claude")
    for name in ("work/Store", "work/stock", "work/stolen", "work/.git"):
        world.folder(name)
    configure(desktop.env, "exclude = ['~/work/stolen']")
    page = visit("/workspaces")
    page.get_by_role("button", name="Rename").click()
    for typed, offered in [
        ("~/work/sh", ["~/work/shop"]),
        ("~/work/sto", ["~/work/Store", "~/work/stock"]),
        ("stoc", ["stock"]),
    ]:
        page.locator("[name=new]").fill(typed)
        page.wait_for_function(
            "all => String([...document.querySelectorAll('datalist option')].map((it) => it.value)) === String(all)",
            arg=offered,
        )


def test_a_repair_to_an_unlikely_place_needs_a_second_look(world, home, desktop, visit):
    world.start("claude")
    report(home)
    (home / "reports").rename(home / "papers")
    before = snapshot(home)
    page = visit("/workspaces")
    page.locator(".item", has_text="~/reports").get_by_role("button", name="Repair").click()
    for typed, doubt in [("~", "is your home"), ("~/.claude", "keeps its history"), ("~/work/shop", "another project")]:
        plan_rename(page, typed)
        expect(page.locator("#step h3")).to_have_text(f"Relink ~/reports to {typed}")
        expect(page.locator("#step")).to_contain_text(doubt)
        press(page, "Confirm")
        expect(page.get_by_label("I have looked again")).to_be_focused()
    assert desktop.post("/-/job", job=page.locator("[name=job]").input_value()).status == 409
    assert snapshot(home) == before
    page.get_by_label("I have looked again").check()
    press(page, "Confirm")
    expect_heading(page, "Done")
    page.goto(f"{desktop.origin}/log")
    expect(page.locator(".item b")).to_have_text("Repair")


def test_a_move_with_delete_ends_on_the_copy_and_its_undo_says_what_it_does(home, desktop, visit):
    report(home)
    (home / "archive").mkdir()
    before = snapshot(home)
    page = visit("/c/claude/report")
    page.keyboard.press("m")
    page.get_by_label("Destination folder").fill("archive")
    page.get_by_label("Delete the original conversation").check()
    page.get_by_text("Options").click()
    page.get_by_label("Title").fill("Q3")
    press(page, "Show the plan")
    expect(page.locator(".steps")).to_contain_text("Give it the title “Q3”")
    press(page, "Confirm")
    expect_heading(page, "Done")
    page.keyboard.press("Escape")
    expect(page.locator("h1")).to_have_text("Q3")
    expect(page.locator(".row b")).to_have_text(["Q3"])

    page.get_by_role("link", name="Log").click()
    expect(page.locator(".item .subject")).to_contain_text(re.compile(r"Move\s*· Q3"))
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".steps li")).to_have_text(
        [
            "Claude Code: put 1 conversation back as before, in ~/reports",
            "Claude Code: delete 1 conversation that this added in ~/archive",
            "Delete ~/archive/q3.md",
        ]
    )
    press(page, "Confirm")
    expect(page.locator(".item .subject")).to_contain_text("Quarterly report")
    assert snapshot(home) == before


def test_a_failure_at_confirm_keeps_the_form_and_back_closes_it(home, visit):
    report(home)
    (home / "archive").mkdir()
    page = visit()
    page.locator(".row").click()
    page.get_by_role("button", name="Move", exact=True).click()
    page.get_by_label("Destination folder").fill("~/archive")
    page.get_by_label("notes.txt").check()
    press(page, "Show the plan")
    expect(page.locator(".steps")).to_be_visible()
    (home / "archive").rmdir()
    press(page, "Confirm")
    expect(page.get_by_role("alert")).to_contain_text("There is no folder ~/archive")
    (home / "archive").mkdir()
    press(page, "Show the plan")
    expect(page.locator(".steps")).to_contain_text("~/archive/notes.txt")
    page.go_back()
    expect(page.locator("#dialog")).to_be_hidden()


def test_a_plan_that_no_longer_fits_is_shown_again_below_its_form(home, demo, visit):
    script = report(home)
    page = visit("/c/claude/report")
    page.keyboard.press("h")
    expect(page.locator(".figures")).to_be_visible()
    script.user("One more thing")
    script.save(home)
    press(page, "Hand off to Codex")
    expect(page.locator("#step")).to_contain_text("This is the plan now")
    expect(page.locator(".targets")).to_be_visible()
    assert log(env=demo.env).operations == []
    press(page, "Hand off to Codex")
    page.get_by_role("link", name="Read the copy").click()
    expect(page.locator(".turns")).to_contain_text("One more thing")


def test_secrets_are_masked_unless_asked_and_the_warning_is_in_the_pages_language(home, demo, visit):
    script = Script(home, "keys")
    script.user(f"Push with {SECRET}")
    script.reply("Pushed")
    script.save(home)
    page = visit("/c/claude/keys", locale="zh-CN")
    page.keyboard.press("h")
    expect(page.locator(".losses")).to_contain_text("个密钥会被遮盖")
    page.get_by_text("选项").click()
    page.get_by_label("密钥").select_option("carry")
    expect(page.locator("#step .warn")).to_contain_text("它的云端模型将看到 1 个疑似密钥。")
    expect(page.locator("#step .good")).to_have_count(0)
    assert not re.search("[a-z]{2,} [a-z]{2,}|--", page.locator("#step").inner_text())
    page.get_by_label("密钥").select_option("")
    expect(page.locator(".losses")).to_contain_text("个密钥会被遮盖")
    press(page, "交接给 Codex")
    expect_heading(page, "已在 Codex 中就绪")
    assert not any(SECRET.encode() in content for content in snapshot(home / ".codex").values() if content != "folder")


def test_turns_of_a_local_model_go_to_the_cloud_only_with_a_yes(world, desktop, visit):
    copy = world.hand_off(world.start("claude"), "opencode")  # Whose model is local in this world.
    world.work(copy, "two")
    page = visit(f"/c/{copy.replace(':', '/')}")
    page.keyboard.press("h")
    expect(page.locator("#step .warn")).to_contain_text("sent to Claude Code's cloud model")
    operations = len(log(env=desktop.env).operations)
    press(page, "Hand off to Claude Code")
    expect(page.get_by_label("Yes, a cloud model may see")).to_be_focused()
    assert len(log(env=desktop.env).operations) == operations
    page.keyboard.press("Space")
    press(page, "Hand off to Claude Code")
    expect_heading(page, "Ready in Claude Code")


def test_what_an_agent_deletes_is_marked_in_the_archive_and_restored(home, visit):
    report(home)
    (transcript,) = home.glob(".claude/projects/*/report.jsonl")
    content = transcript.read_bytes()
    os.utime(transcript, (time.time() - 28 * 86_400,) * 2)
    page = visit("/archive")
    expect(page.locator(".gone")).to_contain_text("Claude Code · 1 conversation")
    page.get_by_role("button", name="Stop the deletion").click()
    expect(page.locator(".steps")).to_contain_text("Claude Code")
    press(page, "Cancel")
    page.get_by_role("button", name="Back up").click()
    expect(page.locator(".figures")).to_have_text(re.compile(r"New\s*1"))
    press(page, "Back up")
    expect_heading(page, "Backed up")
    press(page, "Close")
    expect(page.locator(".gone")).to_have_count(0)
    page.get_by_role("button", name="Verify").click()
    expect_heading(page, "The archive is whole")
    press(page, "Close")

    transcript.unlink()
    page.reload()
    expect(page.locator("#lost")).to_contain_text("Quarterly report")
    page.get_by_role("link", name="History").click()
    page.locator(".row", has_text="only in the archive").click()
    expect(page.locator(".turns")).to_contain_text("Finish it")
    page.get_by_role("button", name="Restore").click()
    press(page, "Confirm")
    expect_heading(page, "Done")
    press(page, "Close")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(page.locator(".row .tag")).to_have_count(0)
    assert transcript.read_bytes() == content
