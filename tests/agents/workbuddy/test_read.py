import json
import shutil
from pathlib import Path

import pytest

from sessionferry.agents.workbuddy import read
from sessionferry.model import Edit, Kind, Material, Read, Shell, Usage, Write
from sessionferry.storage import jsonl

from .support import (
    COMPACTED,
    DELETED,
    ENVELOPED,
    REPORT,
    REPORTS,
    SHOP,
    SUBAGENT,
    message,
    opened,
    said,
    save,
    sources,
    sql,
)


def of_kind(turns, kind):
    return [turn for turn in turns if turn.kind is kind]


def test_prompts_calls_reasoning_and_images(env, root):
    conversation = opened(env, REPORT)
    turns = list(conversation.history())
    first, second = of_kind(turns, Kind.USER)
    assert (first.text, second.text) == ("根据 notes.md 整理本周周报，写到 report.md", "把这张图也记个待办")
    assert second.images[0].base64.startswith("iVBOR")
    assert said(of_kind(turns, Kind.REASONING)) == [("reasoning", "先读笔记，再写周报。")]
    assert [turn.call.actions for turn in of_kind(turns, Kind.TOOL_CALL)] == [
        (Read(f"{REPORTS}/notes.md"),),
        (Shell("pwd", description="Show directory"),),
        (Write(f"{REPORTS}/report.md", "# 周报\n登录页已上线。\n"),),
        (Edit(f"{REPORTS}/notes.md", "- TODO", "- 周报已写"),),
        (),
    ]
    assert [turn.kind for turn in turns[-2:]] == [Kind.INJECTED] * 2
    assert len({turn.id for turn in turns}) == len(turns)
    info = conversation.info
    assert (info.workspace, info.title, info.model) == (REPORTS, "第52周周报", "mock-model")
    assert not conversation.damage.notes


def test_subagent_spilled_output_and_failures(env, root):
    sql(root, "UPDATE sessions SET deleted_at = NULL")
    delegated, spilled, exited, missing = of_kind(opened(env, DELETED).history(), Kind.TOOL_RESULT)
    assert delegated.subagent_id == SUBAGENT
    assert spilled.text.split()[-1] == "9000"
    assert [turn.failed for turn in (spilled, exited, missing)] == [False, True, True]
    assert missing.text == "File does not exist."
    child = opened(env, SUBAGENT)
    assert (child.info.parent_id, child.info.is_subagent, child.info.workspace) == (DELETED, True, SHOP)
    assert said(child.history())[0] == ("delegation", "Find the port in app.py")


def test_spilled_output_is_never_read_from_elsewhere(env, root, home):
    (home / "tool-results").mkdir()
    (home / "tool-results" / "a.txt").write_text("private")
    preview = f"<persisted-output>\nFull output saved to: {home}/tool-results/a.txt\n\nPreview"
    save(root, "s", [{"type": "function_call_result", "id": "r", "output": preview}])
    assert said(opened(env, "s").history()) == [("toolResult", preview)]


def test_manual_compaction(env, root):
    conversation = opened(env, COMPACTED)
    assert conversation.info.is_archived
    assert len(of_kind(conversation.history(), Kind.USER)) == 3
    assert said(conversation.context()) == [
        ("compaction", "Decided: cache prices in Redis for 60 s; never cache stock."),
        ("user", "Remind me what we decided."),
        ("assistant", "Cache prices for 60 s, not stock."),
    ]


def test_the_apps_envelope_and_automatic_compaction(env, root):
    conversation = opened(env, ENVELOPED)
    prompts = of_kind(conversation.history(), Kind.USER)
    assert [turn.text for turn in prompts] == ["Review the refund flow", "Check the git state, then propose a fix"]
    assert prompts[0].raw_text.startswith("<system-reminder")
    assert [turn.kind for turn in conversation.context()] == [Kind.COMPACTION, Kind.INJECTED, Kind.ASSISTANT]


@pytest.mark.parametrize(
    ("text", "data", "expected"),
    [
        ('<system-reminder a="b">x</system-reminder><files/><user_query id="1">hi</user_query>', {}, "hi"),
        ("<system-reminder>Use the <user_query> tag</system-reminder>\n<user_query>hi</user_query>", {}, "hi"),
        ("what is <user_query>x</user_query>?", {}, "what is <user_query>x</user_query>?"),
        ("<command-message>a</command-message> <command-name>/a</command-name>\nBody", {}, "/a"),
        ("<command-name>/model</command-name> <command-args>big</command-args>", {"skipRun": True}, "/model big"),
        ("<bash-input>ls</bash-input>", {"skipRun": True}, "!ls"),
        ("<task-notification>done</task-notification>", {}, None),
        ("<turn_aborted>\nstopped\n</turn_aborted>", {}, None),
        ("from a colleague", {"teammateMessage": {"from": "b"}}, None),
        ("context", {"isMeta": True}, None),
    ],
)
def test_only_typed_text_is_the_users(env, root, text, data, expected):
    save(root, "s", [message("a", None, "user", text, providerData=data)])
    turns = [turn for turn in opened(env, "s").history() if turn.material is not Material.COMMAND]
    assert said(turns) == [("user", expected) if expected else ("injected", text)]


def test_skills_are_named(env, root):
    calls = [("Skill", {"skill": "pdf"}), ("Read", {"file_path": r"c:\u\skills\xlsx\SKILL.md"}), ("Read", {})]
    records = [{"type": "function_call", "name": name, "arguments": json.dumps(given)} for name, given in calls]
    save(root, "s", [message("a", None, "user", "/review the diff"), *records])
    assert [turn.skill for turn in opened(env, "s").history()] == ["review", "pdf", "xlsx", None]


START = [message("a", None, "user", "A"), message("b", "a", "assistant", "B"), message("c", "b", "user", "C")]
RESENT = {"type": "resend-fork-notice", "id": "n", "parentId": "b"}
REMINDER = "<system-reminder>r</system-reminder>"
FILTERED = {"providerData": {"skipRun": True, "contentFilterNotice": True}}
# What follows START; then the history, the context and what is rewound. `r` is a reminder.
BRANCHES = {
    "rewound": ([message("d", "b", "user", "D")], "ABD ABD C"),
    "rewound twice": ([message("d", "b", "user", "D"), message("e", "b", "user", "E")], "ABE ABE CD"),
    "rewound, behind a reminder": (
        [message("d", "b", "user", REMINDER), message("e", "d", "user", "E")],
        "ABrE ABrE C",
    ),
    "rewound to the start": ([message("d", None, "user", "D")], "D D ABC"),
    "about to be resent": ([RESENT], "ABC AB "),
    "resent": ([RESENT, message("d", "n", "user", "D")], "ABD ABD C"),
    "resent, from the same parent": ([RESENT, message("d", "b", "user", "D")], "ABD ABD C"),
    "filtered": ([message("d", "b", "assistant", "D", **FILTERED), message("e", "d", "user", "E")], "ABCDE ABDE "),
    "retried": ([message("d", "c", "assistant", "D"), message("e", "c", "assistant", "E")], "ABCDE ABCE "),
    "stale leaf": ([message("d", "c", "assistant", "D"), message("e", "c", "user", "E")], "ABCDE ABCE "),
    "notice as a new root": ([message("d", None, "user", REMINDER)], "ABCr ABCr "),
    "lost parent": ([message("e", "gone", "user", "E")], "ABCE ABCE "),
    "shared id": ([message("d", "c", "assistant", text) for text in "DEF"], "ABCDEF ABCDEF "),
    "cycle": ([message("d", "e", "assistant", "D"), message("e", "d", "user", "E")], "ABCDE ABCDE "),
    "unknown type": ([{"type": "new", "id": "n", "content": 2}, message("d", "n", "assistant", "D")], "ABCD ABCD "),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_only_a_typed_prompt_rewinds(env, root, name):
    more, expected = BRANCHES[name]
    save(root, "s", START + more)
    conversation = opened(env, "s")
    history, context, rewound = map(list, (conversation.history(), conversation.context(), conversation.rewound()))
    letters = ("".join(turn.text.replace(REMINDER, "r") for turn in view) for view in (history, context, rewound))
    assert " ".join(letters) == expected
    assert len({turn.id for turn in history + rewound}) == len(history + rewound)
    assert len(conversation.damage.notes) == (name in ("lost parent", "cycle"))


@pytest.mark.parametrize("parent", ["d", None])
def test_clear_ends_the_context_and_rewinds_nothing(env, root, parent):
    separator = message("d", "c", "system", "", providerData={"isSessionSeparator": True})
    save(root, "s", [*START, separator, message("e", parent, "user", "E")])
    assert said(opened(env, "s").context()) == [("user", "E")]
    assert [turn.text for turn in opened(env, "s").history()] == list("ABCE")


def test_a_branch_with_new_record_ids_keeps_the_turn_ids(env, root):
    original = Path(sources(env)[ENVELOPED].path)
    branch = original.read_bytes().replace(b'd":"01a2acf0-', b'd":"ffffffff-')
    original.with_name("branch.jsonl").write_bytes(branch)
    prompts = [of_kind(opened(env, name).history(), Kind.USER) for name in (ENVELOPED, "branch")]
    assert prompts[0] == prompts[1]


def test_damage_costs_its_own_record(env, root):
    path = save(root, "s", [*START, message("d", "c", "assistant", "lone \ud83d")], ensure_ascii=True)
    a, b, c, d = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"\xef\xbb\xbf" + a + b[:30] + b"\n\r\n" + b"\0" * 64 + c + d + b'{"type":"mess')
    conversation = opened(env, "s")
    assert [turn.text for turn in conversation.history()] == ["A", "C", "lone \ufffd"]
    assert (len(conversation.damage.places), conversation.damage.unfinished) == (3, str(path))


def test_after_a_move_by_hand_the_database_names_the_workspace(env, root):
    (root / "projects" / "home-dev-code-shop-api").rename(root / "projects" / "srv-shop")
    sql(root, "UPDATE sessions SET cwd = '/srv/shop', is_background_automation = 1 WHERE id = ?", ENVELOPED)
    info = opened(env, ENVELOPED).info
    assert (info.workspace, info.workspace_source, info.is_automation) == ("/srv/shop", "store-db", True)


def read_in_two_parts(env, session_id):
    """For each line, whether reading could go on from it. Where it could, the result is that of one reading."""
    source = sources(env)[session_id]
    path = Path(source.path)
    lines, went_on = path.read_bytes().splitlines(keepends=True), []
    for count in range(3, len(lines) + 1):
        path.write_bytes(b"".join(lines[:count]))
        early = read.open(source)
        turns, bookmark = list(early.history()), early.bookmark()
        path.write_bytes(b"".join(lines))
        rest = bookmark and read.open_after(source, bookmark)
        went_on.append(bool(rest))
        if rest:
            whole = read.open(source)
            assert turns + list(rest.history()) == list(whole.history())
            assert rest.info == whole.info
    return went_on


@pytest.mark.parametrize("session_id", [REPORT, DELETED, COMPACTED, ENVELOPED, SUBAGENT])
def test_appended_records_are_read_alone(env, root, session_id):
    sql(root, "UPDATE sessions SET deleted_at = NULL")
    assert all(read_in_two_parts(env, session_id))


@pytest.mark.parametrize("name", BRANCHES)
def test_reading_on_stops_where_earlier_turns_could_change(env, root, name):
    save(root, "s", START + BRANCHES[name][0])
    assert read_in_two_parts(env, "s")[0] == (name in ("shared id", "unknown type", "notice as a new root"))


def test_a_transcript_outside_the_store_is_identified(env, root, home):
    copy = shutil.copy(sources(env)[REPORT].path, home)
    assert read.open(read.identify(env, copy)).info.workspace == REPORTS
    (home / "other.jsonl").write_text('{"type":"message","role":"user","content":[]}\n[]\n')
    assert read.identify(env, str(home / "other.jsonl")) is None


def test_each_reply_has_its_model_and_its_usage_once(env, root):
    turns = list(opened(env, ENVELOPED).history())
    assert [(turn.kind, turn.model, turn.usage) for turn in turns if turn.usage] == [
        (Kind.ASSISTANT, "mock-model", Usage(1200, 30)),
        (Kind.TOOL_CALL, "mock-model", Usage(195_000, 30)),
        (Kind.ASSISTANT, "mock-model", Usage(1200, 30)),
    ]


@pytest.mark.parametrize(
    ("details", "vendor", "expected"),
    [
        ([{"cached_tokens": 70}], {}, Usage(30, 5, 70)),
        ([], {"prompt_cache_hit_tokens": 70, "prompt_cache_miss_tokens": 30}, Usage(30, 5, 70)),
        ([], {"cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}, Usage(10, 5, 70, 20)),
    ],
)
def test_cached_tokens_are_no_input(env, root, details, vendor, expected):
    data = {"usage": {"inputTokens": 100, "outputTokens": 5, "inputTokensDetails": details}, "rawUsage": vendor}
    save(root, "s", [message("a", None, "assistant", "A", providerData=data)])
    assert [turn.usage for turn in opened(env, "s").history()] == [expected]


def test_a_transcript_that_vanishes_in_mid_read_raises(env, root, monkeypatch):
    monkeypatch.setattr(jsonl, "KEEP_RECORDS_BELOW_BYTES", 0)
    path = save(root, "s", START)
    conversation = opened(env, "s")
    path.unlink()
    with pytest.raises(FileNotFoundError):
        list(conversation.history())
