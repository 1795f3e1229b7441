import json
import os
import subprocess

import pytest
from msgspec.structs import replace

from sessionferry.agents.opencode import program, projects, write
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Kind, Read, ToolCall
from tests.support.drafts import PIXEL, Composer, draft_of, rich_draft
from tests.support.homes import restore, snapshot
from tests.support.plans import apply_changes, undo_changes

from .support import FIX, PLAIN_2X, RELEASE, SHOP_PROJECT, UNDONE, add_legacy, opened, outline, sources, sql

MODEL = "mine/model"


@pytest.fixture(params=["opencode", "opencode-2x"])
def existing(request, home):
    restore(home, request.param)
    return FIX if request.param == "opencode" else PLAIN_2X


@pytest.fixture
def env(env):
    """With a clock that is later than the recorded conversations."""
    return replace(env, now_ms=lambda: 1_800_000_000_000)


def installed(monkeypatch, version):
    monkeypatch.setattr(program, "installed_version", lambda env: version)


def write_new(env, draft):
    written = write.plan_new(env, write.destination(env, draft.workspace, None, MODEL), draft)
    return written.id, apply_changes(env, written.changes)


def plan_append(env, session_id):
    say, target = Composer(), sources(env)[session_id]
    draft = draft_of([say.reply("Meanwhile"), say.prompt("And then?")], "/home/dev")
    return write.plan_append(env, write.destination(env, "/home/dev", target.root, MODEL), target, draft)


def essence(turns):
    return [
        (turn.kind, turn.origin, turn.text, turn.images, turn.failed, turn.call_id, turn.call and turn.call.actions)
        for turn in turns
    ]


def turns_in(draft):
    return [turn for message in draft.messages for turn in message.turns()]


def refusal(action):
    with pytest.raises(SessionsError) as raised:
        action()
    return raised.value


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=Dev", "-c", "user.email=dev@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.mark.parametrize("origin", ["other:t", None])
def test_a_draft_reads_back_and_is_undone(env, home, existing, origin):
    before, draft = snapshot(home), rich_draft(home, origin)
    session_id, operation = write_new(env, draft)
    conversation = opened(env, session_id)
    assert essence(conversation.history()) == essence(conversation.context()) == essence(turns_in(draft))
    assert not any(turn.usage or (turn.origin and turn.model) for turn in conversation.history())
    info = conversation.info
    assert (info.title, info.workspace, info.model) == (draft.title, home.as_posix(), MODEL)
    assert (info.copied_from, info.created_ms) == (draft.copied_from, turns_in(draft)[0].time_ms)
    undo_changes(env, operation)
    assert snapshot(home) == before


def test_awkward_turns_read_back(env, home, existing):
    say = Composer()
    draft = draft_of(
        [
            say.prompt('"typed in quotes"'),
            say.prompt("A summary", Kind.COMPACTION),
            say.prompt("A note", Kind.INJECTED),
            say.prompt("", images=(PIXEL,)),
            say.prompt("/review it", skill="review"),
            say.reply(
                None,
                (Read("a.png", 2, 3), "Half read", {"failed": True, "images": (PIXEL,)}),
                (Read("b"), "No such file", {"failed": True}),
                (ToolCall("apply_patch", {"input": "*** Delete File: a"}), "Done"),
            ),
        ],
        home,
    )
    turns = list(opened(env, write_new(env, draft)[0]).history())
    assert essence(turns) == essence(turns_in(draft))
    assert (turns[4].skill, turns[7].call.name) == ("review", "imported_apply_patch")


def test_two_copies_of_one_draft_have_their_own_turn_ids(env, home, existing):
    first, second = (
        {turn.id for turn in opened(env, write_new(env, rich_draft(home, None))[0]).history()} for _ in "12"
    )
    assert not first & second


def test_ids_ascend_from_the_current_clock_and_usage_is_zero(env, home):
    restore(home, "opencode")
    session_id, _ = write_new(env, rich_draft(home))
    rows = sql(env, "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created", session_id)
    assert [name for name, _ in rows] == sorted(name for name, _ in rows)
    assert {int(name[4:16], 16) // 4096 for name, _ in rows} == {env.now_ms() % (1 << 36)}
    assert {json.loads(data).get("tokens", {}).get("input", 0) for _, data in rows} == {0}


def test_an_append_follows_the_last_turn_and_is_undone(env, home, existing):
    before, earlier = snapshot(home), outline(opened(env, existing).history())
    written = plan_append(env, existing)
    operation = apply_changes(env, written.changes)
    assert outline(opened(env, existing).history()) == [*earlier, ("assistant", "Meanwhile"), ("user", "And then?")]
    assert "last ran on mock/mock-model" in written.changes.warnings[0].text
    undo_changes(env, operation)
    assert snapshot(home) == before


def test_2x_numbers_on_from_its_event_sequence(env, home):
    restore(home, "opencode-2x")
    sql(env, "UPDATE event_sequence SET seq = 40")
    apply_changes(env, plan_append(env, PLAIN_2X).changes)
    assert sql(env, "SELECT max(seq) FROM session_message WHERE session_id = ?", PLAIN_2X) == [(44,)]
    assert sql(env, "SELECT seq FROM event_sequence WHERE aggregate_id = ?", PLAIN_2X) == [(44,)]


def test_nothing_is_appended_behind_undone_turns_or_to_legacy_files(env, home):
    restore(home, "opencode")
    add_legacy(env, "ses_old")
    assert "--new" in refusal(lambda: plan_append(env, UNDONE)).hint
    assert "--new" in refusal(lambda: plan_append(env, "ses_old")).hint


@pytest.mark.parametrize(("version", "table"), [("1.19.5", "session"), ("2.2.5", "session_v2"), (None, "session_v2")])
def test_an_upgraded_database_is_written_for_the_installed_line(env, home, monkeypatch, version, table):
    restore(home, "opencode-upgraded")
    installed(monkeypatch, version)
    session_id, _ = write_new(env, rich_draft(home))
    assert sql(env, f"SELECT count(*) FROM {table} WHERE id = ?", session_id) == [(1,)]
    apply_changes(env, plan_append(env, RELEASE).changes)
    assert outline(opened(env, RELEASE).history())[-1] == ("user", "And then?")
    assert sql(env, f"SELECT time_updated FROM {table} WHERE id = ?", RELEASE) == [(env.now_ms(),)]
    assert ("-m" in program.resume(env, sources(env)[RELEASE], MODEL).arguments) == (table == "session")


def test_a_copy_that_is_behind_is_not_appended_to(env, home, monkeypatch):
    restore(home, "opencode-upgraded")
    installed(monkeypatch, "1.19.5")
    assert "2.x left it" in refusal(lambda: plan_append(env, FIX)).message


@pytest.mark.skipif(os.name == "nt", reason="The stand-in is a shell script")
@pytest.mark.parametrize(("printed", "version"), [("1.19.5", "1.19.5"), ("opencode v2.2.5", "2.2.5"), ("?", None)])
def test_the_version_is_asked_away_from_the_persons_home(env, home, tmp_path, printed, version):
    script = tmp_path / "opencode"
    script.write_text(f'#!/bin/sh\n: > "$HOME/touched"\necho "{printed}"\n')
    script.chmod(0o755)
    assert program.installed_version(replace(env, variables={"PATH": str(tmp_path)})) == version
    assert snapshot(home) == {}


def test_a_store_that_is_missing_or_unfamiliar_is_refused(env, home):
    assert refusal(lambda: write.destination(env, str(home), None, MODEL)).code is Code.STORE_MISSING
    restore(home, "opencode")
    sql(env, "ALTER TABLE part RENAME COLUMN data TO payload")
    assert refusal(lambda: write.destination(env, str(home), None, MODEL)).code is Code.UNKNOWN_SCHEMA


@pytest.mark.parametrize(
    "url",
    [
        "git@example.com:acme/shop.git",
        "https://me:pw@EXAMPLE.com:8443/acme/shop/",
        "ssh://git@example.com/acme/shop.git",
    ],
)
def test_a_remote_names_the_project(url):
    assert projects.remote_id(url) == SHOP_PROJECT


@pytest.mark.parametrize("url", ["", "/srv/shop.git", "../shop", "file:///srv/shop", "C:/repos/shop"])
def test_a_local_remote_does_not(url):
    assert projects.remote_id(url) is None


def test_a_repository_is_known_by_remote_then_cache_then_first_commit(env, home):
    (home / "docs").mkdir()

    def project_id():
        return projects.git_project(env, str(home / "docs")).id

    git(home, "init")
    assert project_id() == "global"
    git(home, "commit", "--allow-empty", "-m", "First")
    assert project_id() == git(home, "rev-parse", "HEAD")
    (home / ".git/opencode").write_text("cached\n")
    assert project_id() == "cached"
    git(home, "remote", "add", "origin", "git@example.com:acme/shop.git")
    assert project_id() == SHOP_PROJECT
    restore(home, "opencode")
    session_id, _ = write_new(env, rich_draft(home / "docs"))
    assert sql(env, "SELECT project_id, path FROM session WHERE id = ?", session_id) == [(SHOP_PROJECT, "docs")]


@pytest.mark.parametrize(
    ("fixture", "table", "workspace", "row"),
    [
        ("opencode", "session", "/home/dev/n", ("global", "/home/dev/n", "home/dev/n")),
        ("opencode", "session", "d:\\work\\n", ("global", "D:/work/n", "work/n")),
        ("opencode-2x", "session_v2", "/home/dev/n", ("7b6be20d1c9410f3ca8a7a2a27668690207dd23b", "/home/dev/n", "")),
    ],
)
def test_a_folder_outside_git(env, home, fixture, table, workspace, row):
    restore(home, fixture)
    session_id, _ = write_new(env, rich_draft(workspace))
    assert sql(env, f"SELECT project_id, directory, path FROM {table} WHERE id = ?", session_id) == [row]
