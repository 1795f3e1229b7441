import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessionferry.agents.cursor import read
from sessionferry.agents.cursor.prompts import wrapped_prompt
from sessionferry.agents.cursor.tools import call_turn
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.model import Delete, Edit, Image, Kind, Read, Shell, ToolKind, Usage, Write
from tests.agents.cursor.stores import (
    BlobStore,
    call,
    composer,
    field,
    line,
    opened,
    query_of,
    said,
    sources,
    transcript,
)

CHAT_FOLDER = ".cursor/chats/md5/chat"


@pytest.mark.parametrize(
    ("raw", "typed", "skill"),
    [
        (f"<attached_files>{query_of('quoted')}</attached_files>{query_of('real')}", "real", None),
        (
            query_of("keep <my_tag>this</my_tag> </user_query> too"),
            "keep <my_tag>this</my_tag> </user_query> too",
            None,
        ),
        (f"<never_closed>{query_of('real')}", "real", None),
        ('<rules kind="x">verify</rules>\nbare <b>text</b>', "bare <b>text</b>", None),
        (query_of("/review the diff"), "/review the diff", "review"),
        (query_of("/etc/hosts is wrong"), "/etc/hosts is wrong", None),
        (f"<manually_attached_skills>\nSkill Name: tidy\n</manually_attached_skills>{query_of('go')}", "go", "tidy"),
        ("<cursor_commands>\n--- Cursor Command: commit ---\nSteps</cursor_commands>", "/commit", "commit"),
        (f"[Image]\n{query_of('')}", "[Image]", None),
        ("<system_reminder>verify</system_reminder>", None, None),
        (query_of("Perform any necessary follow-up actions now"), None, None),
    ],
)
def test_what_the_person_typed(raw, typed, skill):
    turn = wrapped_prompt(raw)
    assert (turn.kind, turn.skill) == (Kind.USER if typed else Kind.INJECTED, skill)
    assert not typed or (turn.text, turn.raw_text) == (typed, raw)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("12:00 AM (UTC)", 0), ("12:30\u202fPM (UTC-3)", 930), ("8:00 PM (UTC+5:30)", 870), ("1:99 AM (UTC)", None)],
)
def test_timestamps(text, minutes):
    turn = wrapped_prompt(f"<timestamp>Thursday, Jan 1, 2026, {text}</timestamp>{query_of('hi')}")
    assert turn.time_ms == (None if minutes is None else 1767225600000 + minutes * 60_000)


@pytest.mark.parametrize(
    ("name", "arguments", "kind", "actions"),
    [
        ("Shell", {"command": "ls", "working_directory": "/w"}, ToolKind.SHELL, (Shell("ls", "/w"),)),
        ("Read", {"path": "a", "offset": 5, "limit": 2}, ToolKind.READ, (Read("a", 5, 2),)),
        (
            "read_file",
            '{"target_file": "a", "start_line_one_indexed": 5, "end_line_one_indexed_inclusive": 6}',
            ToolKind.READ,
            (Read("a", 5, 2),),
        ),
        ("Write", {"path": "a", "contents": ""}, ToolKind.WRITE, (Write("a", ""),)),
        ("StrReplace", {"path": "a", "old_string": "x", "new_string": ""}, ToolKind.EDIT, (Edit("a", "x", ""),)),
        ("MultiEdit", {"file_path": "a", "edits": [{"old_string": "x", "new_string": "y"}, {}]}, ToolKind.EDIT, ()),
        ("ApplyPatch", "*** Begin Patch", ToolKind.EDIT, ()),
        ("ApplyPatch", "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch", ToolKind.EDIT, (Write("a", "x\n"),)),
        ("delete_file", {"target_file": "a"}, ToolKind.EDIT, (Delete("a"),)),
        ("edit_file", {"target_file": "a", "code_edit": "x"}, ToolKind.EDIT, ()),
        ("CallDynamicTool", {"namespace": "cursor", "toolName": "Task", "arguments": {}}, ToolKind.SUBAGENT, ()),
        ("mcp_db_query", None, ToolKind.OTHER, ()),
    ],
)
def test_tools(name, arguments, kind, actions):
    made = call_turn(name, arguments).call
    assert (made.kind, made.actions, type(made.input)) == (kind, actions, dict)


def test_reading_a_skill_file_loads_the_skill(home, env):
    transcript(home, [call("Read", path="C:\\skills\\tidy\\SKILL.md"), call("Write", path="/x/new/SKILL.md")])
    assert [turn.skill for turn in opened(env).history()] == ["tidy", None]


def test_a_repeated_prompt_has_its_own_id_and_a_changed_one_another(home, env):
    def ids(last):
        transcript(home, [line("user", "go"), call("LS"), line("user", last), call("LS")])
        return [turn.call_id or turn.id for turn in opened(env).history()]

    first, second = ids("go"), ids("stop")
    assert first[:2] == second[:2]
    assert len({*first, *second}) == 6


def test_damage_in_a_transcript_costs_only_its_line(home, env):
    lines = [
        b"\xef\xbb\xbf" + json.dumps(line("user", "half \ud83d")).encode(),
        b"",
        b'{"role":"assistant","message":{"content":"\xe4\xb8',
        b'{"role":"user","message":{"content":5}}',
        b"\0\0\0" + json.dumps(line("assistant", "done\n\n[REDACTED]")).encode(),
    ]
    transcript(home, b"\r\n".join(lines) + b"\r\n")
    conversation = opened(env)
    assert said(conversation.history()) == [("user", "half \ufffd"), ("assistant", "done")]
    assert len(conversation.damage.places) == 3


def test_a_text_transcript(home, env):
    text = (
        f"user:\n{query_of('a' + chr(10) * 2 + 'assistant:')}\n\nassistant:\n"
        "[Thinking] Where?\nLooking.\n[Tool call] Shell\n"
        "  command=ls\n  description: two\n\nlines\n\n[Tool result] Shell\nDone.\n\nTurn ended: success\n"
    )
    transcript(home, text.replace("\n", "\r\n").encode(), name="chat.txt")
    assert said(opened(env).history()) == [
        ("user", "a\n\nassistant:"),
        ("reasoning", "Where?"),
        ("assistant", "Looking."),
        ("toolCall", "Shell\ncommand: ls\ndescription: two\n\nlines"),
        ("assistant", "Done."),
    ]


def test_a_long_conversation_is_read_again_rather_than_kept(home, env, monkeypatch):
    monkeypatch.setattr(read, "_KEPT_BYTES", 0)
    path = transcript(home, [line("user", "hello")])
    conversation = opened(env)
    assert said(conversation.history()) == [("user", "hello")]
    path.unlink()
    with pytest.raises(FileNotFoundError):
        list(conversation.history())


def test_a_database_that_fell_behind_yields_to_the_transcript(home, env):
    composer(
        home, [{"type": 1, "text": "one"}, {"type": 1, "text": "Build the plan", "isSimulatedMsg": True}], name="T"
    )
    transcript(home, [line("user", "one"), line("user", "Build the plan")])
    assert said(opened(env).history()) == [("user", "one"), ("injected", "Build the plan")]
    transcript(home, [line("user", "one"), line("user", "two")])
    assert said(opened(env).history()) == [("user", "one"), ("user", "two")]
    assert opened(env).info.title == "T"


def test_the_editors_tool_results(home, env):
    ends = [
        {"status": "completed", "result": json.dumps({"output": 'say "hi"', "exitCodeV2": 2})},
        {"status": "completed", "result": {"files": [{"name": "a\\b", "lines": 3}]}},
        {"status": "error", "error": "no such file"},
        {"status": "loading"},
    ]
    tool = {"name": "run_terminal_command_v2", "rawArgs": "", "params": '{"command": "ls"}'}
    composer(home, [{"type": 2, "toolFormerData": tool | end} for end in ends])
    turns = list(opened(env).history())
    assert [turn.call.actions for turn in turns if turn.call] == [(Shell("ls"),)] * 4
    results = [(turn.text, turn.failed) for turn in turns if not turn.call]
    assert results == [('say "hi"', True), ("files:\nname: a\\b\nlines: 3", False), ("no such file", True)]
    assert turns[0].call_id == turns[1].call_id != turns[2].call_id


def test_a_reply_has_the_model_of_its_prompt_and_tokens_only_where_they_were_counted(home, env):
    bubbles = [
        {"type": 1, "text": "go", "modelInfo": {"modelName": "big"}},
        {"type": 2, "text": "a", "tokenCount": {"inputTokens": 0, "outputTokens": 0}},
        {"type": 2, "text": "b", "tokenCount": {"inputTokens": 7, "outputTokens": 2}},
    ]
    composer(home, bubbles)
    costs = [(turn.model, turn.usage) for turn in opened(env).history()]
    assert costs == [(None, None), ("big", None), ("big", Usage(7, 2))]


def test_the_editors_summary_follows_the_last_bubble_it_covers(home, env):
    summary = {"summary": {"summary": "So far.", "truncationLastBubbleIdInclusive": "b1"}}
    bubbles = [{"type": 1, "text": "old"}, b"{torn", {"type": 1, "text": "new"}]
    composer(home, bubbles, latestConversationSummary=summary)
    conversation = opened(env)
    assert said(conversation.history()) == [("user", "old"), ("compaction", "So far."), ("user", "new")]
    assert said(conversation.context()) == [("compaction", "So far."), ("user", "new")]
    assert len(conversation.damage.notes) == 1


def test_bubbles_kept_in_the_composers_own_map(home, env):
    held = {"b": {"type": 2, "text": "answer"}, "a": {"type": 1, "text": "question"}}
    composer(home, [], conversationMap=held, fullConversationHeadersOnly=[{"bubbleId": "a"}, {"bubbleId": "b"}])
    assert said(opened(env).history()) == [("user", "question"), ("assistant", "answer")]


def test_two_compactions_and_a_missing_blob(home, env):
    blobs = BlobStore(home / CHAT_FOLDER)
    marked = {"role": "user", "providerOptions": {"cursor": {"isSummary": True}}}
    first, second = (blobs.add({**marked, "content": text}) for text in ("first", "second"))
    go = blobs.prompt("go")
    archives = blobs.add(field(1, go) + field(4, first)), blobs.add(field(1, first, go) + field(4, second))
    blobs.set_root(field(1, second, bytes(32), go) + field(13, *archives))
    conversation = opened(env)
    assert [turn.text for turn in conversation.history()] == ["go", "first", "go", "second", "go"]
    assert said(conversation.context()) == [("compaction", "second"), ("user", "go")]
    assert len(conversation.damage.notes) == 1


def test_turn_records_time_a_prompt_or_disown_it(home, env):
    blobs = BlobStore(home / CHAT_FOLDER)
    records = [field(1, b"look") + field(25, 1767225600123), field(1, b"made up") + field(5, 1)]
    turns = [blobs.add(field(1, field(1, blobs.add(record)))) for record in records]
    picture = {"type": "image", "mimeType": "image/gif", "image": {"hex": b"GIF".hex()}}
    look = blobs.add({"role": "user", "content": [{"type": "text", "text": query_of("look")}, picture]})
    blobs.set_root(field(1, look, blobs.prompt("made up")) + field(8, *turns))
    typed, made_up = opened(env).history()
    assert (typed.time_ms, typed.images) == (1767225600123, (Image("image/gif", "R0lG"),))
    assert made_up.kind is Kind.INJECTED


KEYS = [
    *("type", "text", "role", "content", "message", "name", "input", "args", "result", "status", "path", "edits"),
    *("toolFormerData", "rawArgs", "params", "thinking", "images", "image", "createdAt", "timingInfo", "summary"),
    *("conversation", "conversationMap", "workspaceIdentifier", "uri", "subagentComposerIds", "trackedGitRepos"),
]
WORDS = ["user", "assistant", "tool", "tool-call", "tool-result", "tool_use", "image", "Read", "chat", "{", "\ud800"]
JSON = st.recursive(
    st.sampled_from([None, True, 1, 2, 1e300, 10**30, *WORDS]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
)
RECORD = st.dictionaries(st.sampled_from(KEYS), JSON, max_size=4)


@given(RECORD, RECORD, st.sampled_from(WORDS), st.binary(max_size=12))
def test_records_of_any_shape_are_read_or_refused(outer, inner, word, noise):
    home = Path(tempfile.mkdtemp())
    composer(home, [{"type": 2, "toolFormerData": {"name": word, **inner}, **outer}, inner], "editor", **outer)
    transcript(home, [line("assistant", [{"type": word, **inner}]), outer], name="transcript.jsonl")
    blobs = BlobStore(home / CHAT_FOLDER)
    messages = [blobs.add({"role": role, "content": [{"type": word, **inner}]}) for role in ("user", "assistant")]
    blobs.set_root(field(1, blobs.add(outer), *messages) + field(13, blobs.add(noise)) + field(8, blobs.add(noise)))
    for source in sources(Environment(home=str(home), platform="linux")).values():
        try:
            conversation = read.open(source)
        except SessionsError:
            continue
        turns = [*conversation.history(), *conversation.rewound()]
        assert len({turn.id for turn in turns}) == len(turns)
        assert all(turn.body.encode() or turn.kind is Kind.TOOL_RESULT for turn in turns)
