"""What the pages say, where no browser is needed to tell."""

import re
from pathlib import Path

import pytest

from sessionferry.agents import AGENTS
from sessionferry.find import transcript
from sessionferry.find.listing import list_workspaces
from sessionferry.find.selection import Filters
from sessionferry.operations.log import log
from sessionferry.reports.activity import activity
from sessionferry.web import paging
from sessionferry.web.views.browsing import search_terms
from tests.agents.claude.transcripts import Script
from tests.support.homes import restore
from tests.support.wine import IS_WINE
from tests.web.support import configure, long_conversation, report, titled


@pytest.mark.parametrize(
    ("typed", "terms"),
    [("retry  logic", ["retry", "logic"]), ('"retry logic" x', ["retry logic", "x"]), ('"half', ["half"]), ('""', [])],
)
def test_quotes_make_a_phrase(typed, terms):
    assert search_terms(typed) == terms


@pytest.mark.parametrize("agent", [*AGENTS, "opencode-2x"])
def test_every_recorded_conversation_can_be_read(home, desktop, agent):
    restore(home, agent)
    links = re.findall(r'href="(/c/[^"]+)"', desktop.get("/-/results", automation=1).html)
    assert links
    for link in links:
        answer = desktop.get(link)
        assert answer.status == 200, answer.text
        assert '<article class="turn' in answer.html
    pages = ["/workspaces", "/evidence", "/archive", *["/usage"] * (not IS_WINE)]  # See the gap "pydantic".
    assert {desktop.get(path).status for path in pages} == {200}


def test_a_long_conversation_is_opened_once_and_only_its_page_is_masked(home, desktop, monkeypatch):
    script = long_conversation(home, 10_000)
    opened, masked = [], []
    open_conversation, mask_counted = transcript.open_conversation, transcript.mask_counted
    monkeypatch.setattr(transcript, "open_conversation", lambda it: opened.append(it) or open_conversation(it))
    monkeypatch.setattr(transcript, "mask_counted", lambda *it: masked.append(it) or mask_counted(*it))

    assert "10,000 turns" in desktop.get("/c/claude/long").text
    assert "Answer 2499." in desktop.get("/c/claude/long", turn="long-9999").text
    assert len(opened) == 1
    assert len(masked) < 4 * paging.PAGE_TURNS

    script.user("One more thing", timestamp="2026-01-02T04:00:00.000Z")
    script.save(home)
    assert "One more thing" in desktop.get("/c/claude/long", end=1).text


def test_pages_hold_every_turn_once_and_keep_calls_with_their_results(home, desktop, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_TURNS", 2)
    long_conversation(home, 40)
    opened = desktop.server.desktop.conversation("claude", "long")
    entries = [entry for number in range(opened.page_count) for entry in opened.pages(number, number)]
    assert opened.page_count > 10
    assert [turn.turn_index for each in entries for turn in (each.turn, each.result) if turn] == list(range(40))
    assert all(each.result for each in entries if each.turn.tool)


def test_a_link_to_a_turn_that_was_rewound_still_opens_the_conversation(home, desktop):
    report(home)
    text = desktop.get("/c/claude/report", turn="gone").text
    assert "no longer part of this conversation" in text
    assert "Finish it" in text


def test_subagents_are_hidden_from_the_list_and_linked_both_ways(home, desktop):
    restore(home, "claude")
    listed = desktop.get("/-/results").text
    assert "/c/claude/agent-" not in listed
    assert " hidden<" in listed
    child = re.search(r"/c/claude/agent-[\w-]+", desktop.get("/-/results", automation=1).html)[0]
    parent = re.search(r'href="([^"]+)">Open parent', desktop.get(child).html)[1]
    assert f'href="{child}">Open subagent' in desktop.get(parent).html


def test_empty_pages_say_what_to_do(desktop):
    assert "sessions ui --demo" in desktop.get("/-/results").text
    assert "Try another agent" in desktop.get("/-/results", days=1).text
    assert "Try fewer words" in desktop.get("/-/results", q="anything").text
    assert "No workspaces yet" in desktop.get("/workspaces").text
    assert "No request recurs" in desktop.get("/evidence").text
    assert "Nothing has been changed" in desktop.get("/log").text


def test_a_broken_configuration_is_explained(desktop):
    configure(desktop.env, "exclud = []")
    assert "config.toml cannot be read" in desktop.get("/workspaces").text


def test_a_plan_runs_once_however_often_it_is_confirmed(home, desktop):
    report(home)
    (home / "new").mkdir()
    plan = desktop.post("/-/migrate", agent="claude", id="report", destination="~/new")
    assert [desktop.confirm(plan).status for _ in range(2)] == [200, 200]
    assert len(titled(desktop.env, "Quarterly report")) == 2


def test_a_blocked_hand_off_cannot_be_confirmed_and_an_unconfirmed_one_cannot_be_launched(home, demo, terminal):
    script = Script(home / "gone", "stranded")
    script.user("Hello")
    script.save(home)
    blocked = demo.post("/-/handoff", agent="claude", id="stranded", to="codex")
    assert "The folder does not exist" in blocked.text
    assert blocked.job is None

    elsewhere = demo.post("/-/handoff", agent="claude", id="stranded", to="codex", cwd="~/work/site")
    assert demo.post("/-/launch", job=elsewhere.job).status == 400
    assert terminal.asked == []


def test_the_page_cannot_shape_the_launched_command(home, demo, terminal):
    report(home)
    done = demo.confirm(demo.post("/-/handoff", agent="claude", id="report", to="codex"))
    demo.post("/-/launch", job=done.job, command="echo planted", cwd="~/work/site", model="planted")
    (asked,) = terminal.wait_for(1)
    assert asked["cwd"] == str(home / "reports")
    assert "planted" not in str(asked)


def test_activity_and_workspaces_count_what_was_typed_once(home, demo):
    def prompts():
        return sum(day.prompts.total() for day in activity(demo.env, Filters(), 30))

    def in_shop():
        return next(each for each in list_workspaces(demo.env) if Path(each.path).name == "shop").conversations

    typed, conversations = prompts(), in_shop()
    (session,) = titled(demo.env, "Retry failed card charges")
    demo.confirm(demo.post("/-/handoff", agent="claude", id=session.session_id, to="codex"))
    assert prompts() == typed > 0
    assert in_shop() - conversations == {"codex": 1}


def test_a_confirmed_hand_off_that_no_longer_fits_is_shown_again_and_not_run(world, desktop):
    original = world.start("claude")
    copy = world.hand_off(original, "codex")
    check = desktop.post("/-/handoff", agent="claude", id=original.partition(":")[2], to="codex")
    assert "Up to date" in check.text
    world.work(original, "two")
    again = desktop.confirm(check)
    assert ("This is the plan now" in again.text, "Append" in again.text, len(world.turns(copy))) == (True, True, 4)
    assert "4 turns were written" in desktop.confirm(again).text


def test_a_stale_tab_does_not_rename_another_project(world, desktop):
    plan = desktop.post("/-/rename", old=str(world.shop), new="~/store")
    world.shop.rename(world.home / "elsewhere")
    world.write("work/shop/blog.py", "")
    assert "This is the plan now" in desktop.confirm(plan).text
    assert not (world.home / "store").exists()


def test_an_archive_elsewhere_is_restored_into_a_folder_that_has_moved(home, desktop):
    report(home)
    assert "Backed up" in desktop.confirm(desktop.post("/-/backup", archive=" ～/usb ")).text
    next(home.glob(".claude/projects/*/report.jsonl")).unlink()
    (home / "reports").rename(home / "papers")
    desktop.confirm(desktop.post("/-/restore", archive="~/usb", old="~/reports", new="papers"))
    assert titled(desktop.env, "Quarterly report")[0].workspace_path == str(home / "papers")
    assert "Quarterly report" in desktop.get("/log").text
    assert (
        "delete 1 conversation"
        in desktop.post("/-/undo", operation=log(env=desktop.env).operations[0].operation_id).text
    )


def test_resuming_does_not_restore_without_a_plan(home, desktop):
    report(home)
    desktop.confirm(desktop.post("/-/backup"))
    (transcript,) = home.glob(".claude/projects/*/report.jsonl")
    transcript.unlink()
    assert "only in the archive" in desktop.post("/-/resume", agent="claude", id="report").text
    assert not transcript.exists()
    assert [desktop.get(path).status for path in ("/archive", "/usage", "/-/files?agent=claude&id=report")] == [200] * 3
