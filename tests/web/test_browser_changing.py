"""Handing off, moving and undoing, in a real browser."""

import re
import shlex
import threading

import pytest
from playwright.sync_api import expect

from sessionferry.operations.log import log
from sessionferry.web.views import moving
from tests.support.homes import snapshot
from tests.web.support import report, titled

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

    page.get_by_label("Into a subfolder").check()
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
    page.get_by_label("New path", exact=True).fill("~/papers")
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
