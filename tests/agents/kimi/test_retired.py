"""The retired Kimi CLI's store, as 1.40.0 wrote it, with what Kimi Code's `kimi migrate` made of two conversations."""

import json
import shutil

import pytest

from sessionferry.model import Edit, Shell
from tests.agents.kimi.support import COMPACTED, MIGRATED, RETIRED, opened, told, typed, write_lines
from tests.support.cli import refusal, result, sessions
from tests.support.homes import restore, snapshot


@pytest.fixture(autouse=True)
def recorded(home):
    restore(home, "kimi-retired")


def listed():
    return sorted(each["sessionId"][:8] for each in result("list")["sessions"])


def file_of(home, id_start, name="wire.jsonl"):
    return next(home.glob(f".kimi/sessions/*/{id_start}*")) / name


def events(*pairs):
    return [{"timestamp": 1_900_000_000, "message": {"type": kind, "payload": payload}} for kind, payload in pairs]


def test_a_migrated_conversation_is_found_once_and_nothing_that_the_migration_dropped_is_lost():
    assert listed() == [COMPACTED, RETIRED, "ses_1f70", "ses_2f38"]
    for text in ("Draft the launch post", "Publish it", "List the old drafts", "Which drafts exist"):
        assert result("search", text, "--include-subagents")["total"] == 1, text
    assert [each["action"] for each in result("blame", "/home/dev/work/blog/post.md")["changes"]] == ["edit", "write"]


def test_one_that_went_on_after_its_migration_is_listed_again(home):
    assert MIGRATED not in listed()
    with file_of(home, MIGRATED).open("a", encoding="utf-8") as wire:
        wire.write(json.dumps(events(("TurnBegin", {"user_input": "Much later."}))[0]) + "\n")
    assert [result("search", text)["total"] for text in ("Much later", "Draft the launch post")] == [1, 1]


def test_the_events_and_the_context_tell_the_same(home, env):
    shutil.rmtree(home / ".kimi-code")
    shown = list(opened(env, MIGRATED).history())
    file_of(home, MIGRATED).unlink()
    for turns in (shown, list(opened(env, MIGRATED).history())):
        assert [turn.call.actions for turn in turns if turn.call][1:] == [
            (Shell("exit 2"),),
            (Edit("post.md", "lunch", "launch"),),
        ]
        assert (typed(turns), sum(turn.failed for turn in turns)) == (["Draft the launch post."], 1)
    assert sum(turn.usage.input_tokens for turn in shown if turn.usage) == 300


def test_the_context_after_a_compaction(env):
    texts = [text for _, text in told(opened(env, COMPACTED).context())]
    assert texts == ["Scripted summary of the earlier turns.", "Add a footer.", "Publish it.", "Published."]


def test_a_call_in_pieces_a_refusal_and_the_usage_of_an_early_subagent(home, env):
    refused = {
        "is_error": True,
        "output": "",
        "message": "The tool call is rejected by the user. User feedback: Not now.",
    }
    used = {"type": "StatusUpdate", "payload": {"token_usage": {"output": 7}}}
    records = events(
        ("TurnBegin", {"user_input": "/skill:tidy all"}),
        ("ToolCall", {"id": "a", "function": {"name": "Shell", "arguments": '{"comm'}}),
        ("ToolCallPart", {"arguments_part": 'and": "ls"}'}),
        ("ToolCall", {"id": "b", "function": {"name": "Task", "arguments": "{}"}}),
        ("ToolResult", {"tool_call_id": "a", "return_value": refused}),
        ("SubagentEvent", {"task_tool_call_id": "b", "event": used}),
    )
    write_lines(file_of(home, RETIRED), records)
    prompt, shell, task, _, reason = opened(env, RETIRED).history()
    assert (prompt.skill, shell.call.actions, task.usage.output_tokens) == ("tidy", (Shell("ls"),), 7)
    assert (reason.kind, reason.text) == ("user", "Not now.")


def test_the_workspace_is_known_without_the_list_of_workspaces(home, env):
    (home / ".kimi/kimi.json").unlink()
    assert opened(env, RETIRED).info.workspace == "/home/dev/work/blog"


def test_the_store_is_never_written(world):
    before = snapshot(world.home / ".kimi")
    assert refusal("migrate", RETIRED, world.shop) == "unsupported"
    copy = world.hand_off(RETIRED, "claude", "--cwd", world.shop)
    world.work(copy, "more")
    back = world.hand_off(copy, "kimi", kind="new")
    assert world.story(back)[-1] == "say more"
    assert "only read" in sessions("rename", "/home/dev/work/blog", world.folder("blog"), "--history-only", "--yes").err
    assert snapshot(world.home / ".kimi") == before
    assert "retired_store" in sessions("doctor", "--json").out


def test_it_is_backed_up_and_read_from_the_archive_but_not_restored(home):
    assert result("backup")["added"] == 4
    before = result("usage")["total"]
    shutil.rmtree(home / ".kimi")
    session = result("show", RETIRED)["session"]
    assert (session["onlyInArchive"], session["workspacePath"]) == (True, "/home/dev/work/blog")
    assert result("usage")["total"] == before
    assert (refusal("restore", RETIRED), (home / ".kimi").exists()) == ("unsupported", False)
