"""Shapes of transcript that the recorded samples lack."""

import pytest

from sessionferry.agents.claude import read
from sessionferry.model import Edit, Kind, ToolKind, Usage
from sessionferry.storage import jsonl

from .transcripts import Script, said, sources, texts


@pytest.fixture
def script():
    return Script()


def two_branches(script):
    script.user("Start")
    fork = script.reply("Started")
    script.user("Left")
    left = script.reply("Went left")
    script.user("Right", parent=fork)
    return fork, left


def test_the_last_row_is_the_leaf_unless_another_is_recorded(env, script):
    _, left = two_branches(script)
    assert texts(script.read(env).context())[2:] == ["Right"]
    script.note("last-prompt", leafUuid=left)
    assert texts(script.read(env).context())[2:] == ["Left", "Went left"]


def test_a_recorded_leaf_is_followed_down_unless_explicit(env, script):
    fork, _ = two_branches(script)
    script.note("last-prompt", leafUuid=fork)
    assert texts(script.read(env).history()) == ["Start", "Started", "Right"]
    script.note("last-prompt", leafUuid=fork, explicit=True)
    assert texts(script.read(env).history()) == ["Start", "Started"]
    script.note("last-prompt", leafUuid=None, explicit=True)
    assert texts(script.read(env).history()) == []


def test_a_late_result_goes_on_from_a_leaf_recorded_among_parallel_calls(env, script):
    script.user("Go")
    slow = script.call("Bash", {}, "slow", id="m")
    script.call("Read", {}, "fast", id="m")
    script.note("last-prompt", leafUuid=script.result("fast", "fast"))
    script.result("slow", "slow", parent=slow)
    script.reply("Done")
    assert texts(script.read(env).history()) == ["Go", "Bash", "Read", "fast", "slow", "Done"]


def test_a_reply_id_that_a_proxy_repeats_loses_no_prompt(env, script):
    for word in "ab":
        script.user(word)
        script.reply(word.upper(), id="same")
    assert texts(script.read(env).history()) == ["a", "A", "b", "B"]


def test_only_the_last_compaction_shapes_the_context(env, script):
    script.note("last-prompt", leafUuid=script.user("One"))
    script.compact("First summary")
    head, tail = script.user("Two"), script.reply("Three")
    script.compact("Second summary", preservedSegment={"headUuid": head, "tailUuid": tail})
    script.user("Four")
    conversation = script.read(env)
    assert texts(conversation.context()) == ["Second summary", "Two", "Three", "Four"]
    assert texts(conversation.history()) == ["One", "First summary", "Two", "Three", "Second summary", "Four"]


def test_a_row_written_again_after_a_compaction_is_one_turn(env, script):
    script.user("One")
    kept = script.reply("Two")
    script.compact("Summary")
    script.reply("Two", uuid=kept)
    script.user("Three")
    conversation = script.read(env)
    assert texts(conversation.history()) == ["One", "Two", "Summary", "Three"]
    assert texts(conversation.context()) == ["Summary", "Two", "Three"]


def test_a_subagent_beside_its_parent(env):
    script = Script(id="agent-1f")
    script.user("Warmup", isSidechain=True, sessionId="parent")
    conversation = script.read(env)
    assert (conversation.info.parent_id, said(conversation.history())) == ("parent", [(Kind.DELEGATION, "Warmup")])


@pytest.mark.parametrize("has_attachment", [False, True])
def test_a_prompt_typed_mid_turn_is_read_once(env, script, has_attachment):
    script.user("Go")
    script.call("Bash", {})
    script.note("queue-operation", operation="enqueue", content="And lint")
    script.note("queue-operation", operation="remove")
    script.result("ok")
    if has_attachment:
        script.link("attachment", attachment={"type": "queued_command", "prompt": "And lint"})
    script.reply("Done")
    script.note("queue-operation", operation="enqueue", content="Next")
    script.note("queue-operation", operation="dequeue")
    script.user("Next")
    script.reply("Fine")
    assert texts(script.read(env).history()) == ["Go", "Bash", "ok", "And lint", "Done", "Next", "Fine"]


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.mark.parametrize(
    ("content", "fields", "typed"),
    [
        (blocks("<ide_opened_file>a.py</ide_opened_file>", "Why?"), {}, "Why?"),
        ("<system-reminder>a</system-reminder>\nWhy?\n<system-reminder>b</system-reminder>", {}, "Why?"),
        ("<command-name>/a:b</command-name><command-args>x < y</command-args>", {}, "/a:b x < y"),
        ("<div>Why?</div>", {}, "<div>Why?</div>"),
        ("<system-reminder> is what?", {"origin": {"kind": "human"}}, "<system-reminder> is what?"),
        ("<task-notification>x</task-notification>\nRead the output file.", {}, None),
        ("<session-start-hook>x</session-start-hook>", {}, None),
        ("[Request interrupted by user]", {}, None),
        ("Do this", {"origin": {"kind": "peer"}}, None),
        ("Do this", {"isMeta": True}, None),
        (" \n", {}, None),
    ],
)
def test_whose_words(env, script, content, fields, typed):
    script.user(content, **fields)
    assert said(script.read(env).history()) == ([(Kind.USER, typed)] if typed else [])


def test_filler_and_api_errors_are_not_replies(env, script):
    script.user("Go")
    script.reply("API Error: 500", model="<synthetic>", isApiErrorMessage=True)
    script.reply("No response requested.", model="<synthetic>")
    conversation = script.read(env)
    assert (texts(conversation.history()), conversation.info.model) == (["Go"], None)


@pytest.mark.parametrize(
    ("name", "arguments", "skill"),
    [
        ("Skill", {"skill": "review"}, "review"),
        ("SlashCommand", {"command": "/review 12"}, "review"),
        ("Read", {"file_path": r"C:\me\skills\review\SKILL.md"}, "review"),
        ("Bash", {"command": "cat skills/review/SKILL.md"}, "review"),
        ("Bash", {"command": "cat > skills/review/SKILL.md"}, None),
        ("Write", {"file_path": "/skills/review/SKILL.md", "content": ""}, None),
    ],
)
def test_loading_a_skill(env, script, name, arguments, skill):
    script.call(name, arguments)
    assert [turn.skill for turn in script.read(env).history()] == [skill]


def test_calls_with_several_actions_or_none(env, script):
    script.call("MultiEdit", {"file_path": "f", "edits": [{"old_string": old, "new_string": "n"} for old in "ab"]})
    script.call("Bash", "ls")
    several, unparsed = (turn.call for turn in script.read(env).history())
    assert several.actions == (Edit("f", "a", "n"), Edit("f", "b", "n"))
    assert (unparsed.kind, unparsed.input, unparsed.actions) == (ToolKind.SHELL, {"input": "ls"}, ())


def test_a_reply_has_its_final_usage_once(env, script):
    script.user("Go", gitBranch="main")
    script.reply({"type": "thinking", "thinking": ""}, id="m")
    script.reply("Looking", id="m")
    script.call("Bash", {}, id="m")
    for output, row in enumerate(script.rows[1:], 1):
        row["message"]["usage"] = {"input_tokens": 9, "output_tokens": output, "cache_read_input_tokens": 70}
    script.result("ok", gitBranch="fix")
    conversation = script.read(env)
    assert [(turn.model, turn.usage) for turn in conversation.history()] == [
        (None, None),
        ("claude-opus-5", Usage(9, 3, 70)),
        ("claude-opus-5", None),
        (None, None),
    ]
    assert conversation.info.branch == "fix"


def test_an_old_summary_is_a_title_only_in_its_own_file(env, script):
    own = script.user("Go")
    script.note("summary", summary="Another file's", leafUuid="elsewhere")
    assert script.read(env).info.title is None
    script.note("summary", summary="Own", leafUuid=own)
    assert script.read(env).info.title == "Own"


@pytest.mark.parametrize("keep_records", [True, False])
@pytest.mark.parametrize(
    ("spoil", "expected", "skipped"),
    [
        (lambda line: line[:30] + b"\n", ["a", "c"], 1),
        (lambda line: line.replace(b'"content":"b"', b'"content":7'), ["a", "c"], 1),
        (lambda line: b"\0" * 4096 + line, ["a", "b", "c"], 1),
        (lambda line: b"\r\n" + line[:-1] + b"\r\n", ["a", "b", "c"], 0),
        (lambda line: line.replace(b'"b"', rb'"b\ud83d"'), ["a", "b\ufffd", "c"], 0),
        (lambda line: line + b'{"type":"future","message":7,"cwd":[]}\n', ["a", "b", "c"], 0),
        (lambda line: line.replace(b'"parentUuid":"talk-0"', b'"parentUuid":"talk-2"'), ["a", "b", "c"], 1),
    ],
    ids=["torn", "wrong shape", "NULs", "CRLF", "lone surrogate", "unknown type", "cycle"],
)
def test_damage_costs_one_row_at_most(env, script, monkeypatch, keep_records, spoil, expected, skipped):
    if not keep_records:
        monkeypatch.setattr(jsonl, "KEEP_RECORDS_BELOW_BYTES", 0)
    for word in "abc":
        script.user(word)
    first, second, third = script.lines()
    conversation = script.read(env, [first, spoil(second), third])
    assert (texts(conversation.history()), len(conversation.damage.places)) == (expected, skipped)


def test_an_empty_file_is_an_empty_conversation(env, script):
    path = script.save(env.home)
    conversation = read.open(sources(env)[script.id])
    assert list(conversation.context()) == []
    assert conversation.info.updated_ms == path.stat().st_mtime_ns // 1_000_000
