import json
from contextlib import closing

import apsw
import pytest

from sessionferry.agents.opencode import read
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Edit, Image, Kind, Material, Read, Shell, ToolKind, Usage, Write
from sessionferry.storage import sqlite
from tests.support.homes import restore

from .support import (
    CHILD,
    FIX,
    IN_GIT_2X,
    LATER_MS,
    NOTES,
    PARENT,
    PLAIN_2X,
    RELEASE,
    UNDONE,
    add_legacy,
    add_v1,
    add_v2,
    data_folder,
    database,
    fork_v1,
    identities,
    opened,
    outline,
    sources,
    sql,
    text,
    tool,
    write_json,
)


@pytest.fixture(params=["opencode", "opencode-upgraded"])
def either(request, home):
    """The same six conversations, as 1.x stores them and as the upgrade to 2.x does."""
    restore(home, request.param)


@pytest.fixture
def v1(home):
    restore(home, "opencode")


@pytest.fixture
def v2(home):
    restore(home, "opencode-2x")


def last_turns(env, session_id, count):
    return list(opened(env, session_id).history())[-count:]


def test_calls_have_actions_and_results(env, either):
    conversation = opened(env, FIX)
    turns = list(conversation.history())
    assert [turn.call.actions for turn in turns if turn.call] == [
        (Read("/home/dev/work/shop/app.py"),),
        (Edit("/home/dev/work/shop/app.py", "sum(xs) + 1", "sum(xs)"),),
        (Shell('python3 -B -c "import app; print(app.total([1,2]))"'),),
    ]
    assert (turns[6].text, turns[6].call_id, turns[6].failed) == ("3\n", turns[5].call_id, False)
    info = conversation.info
    assert (info.title, info.workspace) == ("Fix off-by-one in total", "/home/dev/work/shop")
    assert (info.model, info.created_ms) == ("mock/mock-model", 1798197773243)


def test_attachments_are_not_the_persons_words(env, either):
    turns = list(opened(env, NOTES).history())
    (prompt,) = [turn for turn in turns if turn.kind is Kind.USER]
    assert prompt.text == "请看附件，把待办事项写进 计划.md，然后验证 ✅"
    assert ("image/png", "iVBOR", "dot.png") in {
        (each.media_type, each.base64[:5], each.name) for each in prompt.images
    }
    assert any("买牛奶" in turn.text for turn in turns if turn.material is Material.FILE)
    assert [turn.text[:14] for turn in turns if turn.failed] == ["File not found"]


def test_a_quoted_argument_a_shell_escape_and_an_undone_turn(env, v1):
    conversation = opened(env, UNDONE)
    assert outline(conversation.history()) == [
        ("user", 'how to run the "unit" tests?'),
        ("assistant", "Run python3 -m unittest from the repository root."),
        ("user", "!echo typed-by-the-user"),
        ("toolCall", "bash"),
        ("toolResult", "typed-by-the-user\n"),
    ]
    assert conversation.info.is_headless
    assert not opened(env, RELEASE).info.is_headless


def test_an_undo_may_start_inside_a_message(env, v1):
    message = add_v1(env, FIX, "assistant", [text("Kept"), text("Undone")])
    revert = json.dumps({"messageID": message, "partID": f"prt_{message}001"})
    sql(env, "UPDATE session SET revert = ? WHERE id = ?", revert, FIX)
    assert last_turns(env, FIX, 1)[0].text == "Kept"
    assert outline(opened(env, FIX).rewound()) == [("assistant", "Undone")]


def test_undone_turns_are_rewound_also_after_the_next_prompt_has_deleted_them(env, v1):
    ((revert,),) = sql(env, "SELECT revert FROM session WHERE id = ?", UNDONE)
    undone = list(opened(env, UNDONE).rewound())
    assert [turn.kind for turn in undone] == [Kind.USER, Kind.ASSISTANT]
    first = json.loads(revert)["messageID"]
    deleted = sql(env, "DELETE FROM message WHERE session_id = ? AND id >= ? RETURNING id", UNDONE, first)
    for seq, (message,) in enumerate(deleted, 1000):
        sql(env, "DELETE FROM part WHERE message_id = ?", message)
        event = (f"evt_{seq}", UNDONE, seq, "message.removed.1", json.dumps({"messageID": message}))
        sql(env, "INSERT INTO event VALUES (?, ?, ?, ?, ?)", *event)
    sql(env, "UPDATE session SET revert = NULL")
    add_v1(env, UNDONE, "user", [text("Instead")])
    assert list(opened(env, UNDONE).rewound()) == undone
    assert not {turn.id for turn in undone} & {turn.id for turn in opened(env, UNDONE).history()}


@pytest.mark.parametrize(("fixture", "expected"), [("opencode", [UNDONE]), ("opencode-upgraded", [])])
def test_nothing_else_is_rewound(env, home, fixture, expected):
    """The upgrade forgets a pending undo, so that 2.x has those turns as history."""
    restore(home, fixture)
    assert [name for name in sources(env) if list(opened(env, name).rewound())] == expected


def test_where_both_lines_went_on_the_earlier_ones_turns_are_rewound(env, home):
    restore(home, "opencode-upgraded")
    add_v1(env, FIX, "user", [text("Back in 1.x")], 1_900_000_000_000)
    assert last_turns(env, FIX, 1)[0].text == "Back in 1.x"
    assert outline(opened(env, FIX).rewound()) == [("user", "NEW"), ("assistant", "ok")]


def test_a_subagents_prompt_is_a_delegation(env, either):
    child = opened(env, CHILD)
    assert (child.info.is_subagent, child.info.parent_id) == (True, PARENT)
    assert [(turn.kind, turn.failed) for turn in child.history()][:3:2] == [
        (Kind.DELEGATION, False),
        (Kind.TOOL_RESULT, True),
    ]
    (call,) = [turn for turn in opened(env, PARENT).history() if turn.call]
    assert (call.call.kind, call.subagent_id) == (ToolKind.SUBAGENT, CHILD)


def test_the_context_starts_at_the_last_compaction(env, either):
    conversation = opened(env, RELEASE)
    assert outline(conversation.context()) == [
        ("compaction", "Summary: release Heron ships on Friday."),
        ("user", "What is the release and when?"),
        ("assistant", "Heron, on Friday."),
    ]
    assert outline(conversation.history())[4:] == outline(conversation.context())


def test_a_compaction_keeps_its_tail_and_a_failed_one_cuts_nothing(env, v1):
    tail = add_v1(env, FIX, "user", [text("Kept")])
    request = add_v1(env, FIX, "user", [{"type": "compaction", "tail_start_id": tail}], LATER_MS + 1)
    add_v1(env, FIX, "assistant", [text("Summary")], LATER_MS + 2, summary=True, finish="stop", parentID=request)
    request = add_v1(env, FIX, "user", [{"type": "compaction"}], LATER_MS + 3)
    add_v1(env, FIX, "assistant", [text("Half")], LATER_MS + 4, summary=True, parentID=request, error={"name": "x"})
    assert outline(opened(env, FIX).context()) == [("compaction", "Summary"), ("user", "Kept")]


def test_a_2x_compaction_keeps_its_tail(env, v2):
    tail = add_v2(env, PLAIN_2X, "user", 20, text="Kept")
    add_v2(env, PLAIN_2X, "compaction", 21, status="completed", summary="Summary", metadata={"keepID": tail})
    add_v2(env, PLAIN_2X, "compaction", 22, status="completed", summary="", native={"messages": []})
    assert outline(opened(env, PLAIN_2X).context()) == [("compaction", "Summary"), ("user", "Kept")]


def test_the_context_lacks_what_the_model_is_no_longer_sent(env, v1):
    add_v1(env, FIX, "assistant", [tool("bash", {"command": "ls"}, "long", time={"compacted": LATER_MS})])
    add_v1(env, FIX, "assistant", [text("Refused")], LATER_MS + 1, error={"name": "APIError"})
    add_v1(env, FIX, "assistant", [text("Stopped")], LATER_MS + 2, error={"name": "MessageAbortedError"})
    assert [turn.text for turn in last_turns(env, FIX, 3)] == ["long", "Refused", "Stopped"]
    assert [turn.text for turn in opened(env, FIX).context()][-2:] == ["[Old tool result content cleared]", "Stopped"]


def test_parallel_calls_come_before_their_results_and_a_running_one_has_none(env, v1):
    parts = [tool("grep", {"pattern": "x"}, "hit"), tool("glob", {}, "file"), tool("bash", {}, status="running")]
    add_v1(env, FIX, "assistant", parts)
    assert [said for _, said in outline(last_turns(env, FIX, 5))] == ["grep", "glob", "bash", "hit", "file"]


def test_a_patch_has_one_action_per_hunk(env, v1):
    patch = "*** Begin Patch\n*** Add File: a\n+new\n*** Update File: b\n@@\n-x\n+y\n*** End Patch"
    add_v1(env, FIX, "assistant", [tool("apply_patch", {"patchText": patch})])
    assert last_turns(env, FIX, 2)[0].call.actions == (Write("a", "new\n"), Edit("b", "x", "y"))


def test_skills_typed_and_loaded(env, v1):
    footer = "Base directory for this skill: /s/review\nRelative paths in this skill (e.g., scripts/) are relative."
    add_v1(env, FIX, "user", [text(f"# How to review\n\n{footer}\n\nthe diff")])
    add_v1(env, FIX, "user", [{"type": "subtask", "prompt": "Look", "command": "audit"}], LATER_MS + 1)
    calls = [
        tool("skill", {"name": "deploy"}),
        tool("read", {"filePath": "/s/lint/SKILL.md"}),
        tool("bash", {"command": "cat /s/test/SKILL.md"}),
        tool("bash", {"command": "rm /s/gone/SKILL.md"}),
    ]
    add_v1(env, FIX, "assistant", calls, LATER_MS + 2)
    turns = [turn for turn in last_turns(env, FIX, 12) if not turn.material]
    assert [turn.skill for turn in turns[:6]] == ["review", "audit", "deploy", "lint", "test", None]
    assert [turn.text for turn in turns[:2]] == ["/review the diff", "/audit"]


def test_spilled_output_is_read_back_from_the_stores_own_folder_only(env, v1):
    spills = data_folder(env) / "tool-output"
    spills.mkdir()
    (spills / "tool_1").write_text("the whole output")
    (data_folder(env) / "private.txt").write_text("private")
    paths = ["/another/home/opencode/tool-output/tool_1", f"{spills}/../private.txt", f"{spills}/tool_gone"]
    add_v1(env, FIX, "assistant", [tool("bash", {}, "cut", metadata={"outputPath": path}) for path in paths])
    assert [turn.text for turn in last_turns(env, FIX, 3)] == ["the whole output", "cut", "cut"]


def test_the_2x_shell_names_its_spill_in_a_note(env, v2):
    spill = data_folder(env) / "shell/project/sh_1.out"
    spill.parent.mkdir(parents=True)
    spill.write_bytes(b"first\nlast")
    shown = text(f"last\n\n[showing lines 2-2 of 2; full output saved to {spill}]")
    state = {"status": "completed", "content": [shown], "metadata": {"truncated": True}}
    add_v2(env, PLAIN_2X, "assistant", 20, content=[{"type": "tool", "id": "c", "name": "shell", "state": state}])
    assert last_turns(env, PLAIN_2X, 1)[0].text == "first\nlast"


def test_2x_conversations(env, v2):
    turns = list(opened(env, IN_GIT_2X).history())
    assert [turn.call.actions[0] for turn in turns if turn.call] == [
        Read("app.py"),
        Edit("app.py", "sum(xs) + 1", "sum(xs)"),
        Shell("echo hi"),
    ]
    assert outline(turns)[-2:] == [("toolResult", "hi\n"), ("assistant", "A1")]


def test_2x_shell_escapes_stored_media_and_replies_in_progress(env, v2):
    sql(env, "INSERT INTO blob VALUES ('abc', 'image/png', 3, 1, 1, x'010203', 0)")
    media = {"type": "file", "mime": "image/png", "uri": "media:abc"}
    add_v2(env, PLAIN_2X, "shell", 20, command="false", status="exited", exit=1, output={"output": "no"})
    add_v2(env, PLAIN_2X, "user", 21, text="", files=[media])
    streaming = add_v2(env, PLAIN_2X, "assistant", 22, content=[])
    part = {"type": "tool", "id": "c", "name": "read", "state": {"status": "completed", "content": [media]}}
    sql(env, "INSERT INTO session_part VALUES (?, ?, 0, 'tool', 'c', 0, 0, ?)", streaming, PLAIN_2X, json.dumps(part))
    typed, _, output, prompt, _, result = last_turns(env, PLAIN_2X, 6)
    assert (typed.text, output.text, output.failed) == ("!false", "no", True)
    assert prompt.images == result.images == (Image("image/png", "AQID"),)


def test_an_upgraded_conversation_is_read_where_it_went_on_last(env, home):
    restore(home, "opencode-upgraded")
    sql(env, "UPDATE session SET title = 'Only retitled', time_updated = ? WHERE id = ?", LATER_MS, FIX)
    assert outline(opened(env, FIX).history())[-2:] == [("user", "NEW"), ("assistant", "ok")]
    add_v1(env, RELEASE, "user", [text("Back in 1.x")])
    assert last_turns(env, RELEASE, 1)[0].text == "Back in 1.x"


def test_turns_keep_their_identities_through_the_upgrade(env, home):
    restore(home, "opencode-upgraded")
    upgraded = {name: identities(opened(env, name)) for name in sources(env)}
    sql(env, "DROP TABLE session_v2")
    for name, after in upgraded.items():
        before = identities(opened(env, name))
        assert before == after[: len(before)]
    every = [identity for found in upgraded.values() for identity in found]
    assert len(set(every)) == len(every)


def test_a_forks_copies_share_their_originals_identities(env, v1):
    fork_v1(env, FIX, "ses_fork", LATER_MS - 1)
    add_v1(env, FIX, "user", [text("One way")])
    add_v1(env, "ses_fork", "user", [text("Another way")])
    original, fork = identities(opened(env, FIX)), identities(opened(env, "ses_fork"))
    assert original[:-1] == fork[:-1]
    assert original[-1] != fork[-1]


def test_a_1x_fork_knows_its_parent_although_no_link_is_stored(env, v1):
    fork_v1(env, FIX, "ses_fork", LATER_MS - 1)
    add_v1(env, "ses_fork", "user", [text("Another way")])
    fork_v1(env, "ses_fork", "ses_fork_of_fork", LATER_MS + 1)
    fork_v1(env, FIX, "ses_sibling", LATER_MS + 2)
    parents = {name: parent for name in sources(env) if (parent := opened(env, name).info.copied_from)}
    assert parents == {
        "ses_fork": f"opencode:{FIX}",
        "ses_fork_of_fork": "opencode:ses_fork",
        "ses_sibling": f"opencode:{FIX}",
    }


def test_each_reply_has_its_model_and_its_usage_once(env, either):
    turns = list(opened(env, FIX).history())[:8]
    assert [turn.model for turn in turns] == [None, "mock/mock-model"] * 4
    assert [turn.usage for turn in turns] == [None, Usage(100, 10)] * 4


@pytest.mark.parametrize(("total", "output"), [(1157, 27), (1150, 20)])
def test_reasoning_is_counted_as_output_once(env, v1, total, output):
    tokens = {"total": total, "input": 100, "output": 20, "reasoning": 7, "cache": {"read": 1000, "write": 30}}
    parts = [{"type": "reasoning", "text": "Hm"}, text("So"), tool("glob", {})]
    add_v1(env, FIX, "assistant", parts, tokens=tokens, cost=0.5)
    assert [turn.usage for turn in last_turns(env, FIX, 4)] == [None, Usage(100, output, 1000, 30, 0.5), None, None]


@pytest.mark.parametrize("stream", ["history", "context"])
def test_a_database_that_is_locked_in_mid_read_raises(env, either, monkeypatch, stream):
    monkeypatch.setattr(sqlite, "BUSY_TIMEOUT_MS", 1)
    conversation = opened(env, FIX)
    with closing(apsw.Connection(str(database(env)))) as other:
        other.execute("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").fetchall()
        with pytest.raises(SessionsError) as refusal:
            list(getattr(conversation, stream)())
    assert (refusal.value.code, conversation.damage.places) == (Code.STORE_LOCKED, {})


@pytest.mark.parametrize("suffix", ["", " (fork #1)"])
def test_a_placeholder_is_no_title(env, v1, suffix):
    sql(env, "UPDATE session SET title = ?, time_archived = 5", f"New session - 2026-01-02T03:04:05.678Z{suffix}")
    info = opened(env, FIX).info
    assert (info.title, info.is_archived) == (None, True)


def test_damage_costs_one_record(env, v1):
    whole = outline(opened(env, FIX).history())
    message = add_v1(env, FIX, "assistant", [text("torn"), text(5), {"type": "novel"}, text("lone \ud83d")])
    sql(env, """UPDATE part SET data = '{"type":"te' WHERE id = ?""", f"prt_{message}000")
    sql(env, "UPDATE session SET title = CAST(x'61ff' AS TEXT)")
    conversation = opened(env, FIX)
    assert outline(conversation.history()) == [*whole, ("assistant", "lone \ufffd")]
    assert len(conversation.damage.places) == 2
    assert conversation.info.title == "a\ufffd"


def test_a_conversation_deleted_since_discovery(env, v1):
    source = sources(env)[FIX]
    conversation = read.open(source)
    sql(env, "DELETE FROM session WHERE id = ?", FIX)
    for action in (lambda: read.open(source), lambda: list(conversation.history())):
        with pytest.raises(SessionsError) as refusal:
            action()
        assert refusal.value.code is Code.NOT_FOUND


def test_legacy_folders(env):
    add_legacy(env, "ses_old")
    (data_folder(env) / "storage/message/ses_old/msg_0002.json").write_text("{")
    conversation = opened(env, "ses_old")
    assert outline(conversation.history()) == [
        ("user", "An old question"),
        ("toolCall", "bash"),
        ("toolResult", "old.txt"),
    ]
    assert (conversation.info.workspace, conversation.info.model) == ("/home/dev/old", "p/m")
    assert len(conversation.damage.places) == 1


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"directory": "/w"}, {"info": {"id": "msg_1", "role": "user"}, "parts": [text("Hello")]}),
        ({"location": {"directory": "/w"}}, {"id": "msg_1", "type": "user", "text": "Hello"}),
    ],
)
def test_an_export_of_either_line_is_identified(env, home, place, message):
    path = write_json(home / "export.json", {"info": {"id": "ses_1", **place}, "messages": [message]})
    conversation = read.open(read.identify(env, str(path)))
    assert outline(conversation.history()) == [("user", "Hello")]
    assert conversation.info.workspace == "/w"


@pytest.mark.parametrize("content", ["", '{"type":"user"}\n', '{"info": 1}', '{"info": {"id": "x"}, "messages": []}'])
def test_other_files_are_not(env, home, content):
    (home / "other.json").write_text(content)
    assert read.identify(env, str(home / "other.json")) is None
