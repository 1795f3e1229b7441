import json
from pathlib import Path

import pytest

from sessionferry.agents.codex import entries
from sessionferry.model import Delete, Edit, Kind, Move, Shell, ToolKind, Usage, Write
from sessionferry.storage import jsonl
from tests.support import cli

from .rollouts import (
    ANOTHER,
    CART,
    CHINESE,
    FORK,
    FORK_PROMPTS,
    HEADLESS,
    LEGACY,
    OTHER,
    RECORDED,
    SHOP,
    SUBAGENT,
    call,
    compress,
    event,
    exchange,
    item,
    message,
    meta,
    numbered,
    opened,
    output,
    prompts,
    records,
    shown,
    sources,
    texts,
    write_rollout,
)

SUMMARY_OPENING = "Another language model started to solve this problem:\n"


def test_a_thread_reads_as_its_turns_each_once(env, recorded):
    thread = opened(env, CART)
    turns = numbered(thread.history())
    assert [turn.call.actions if turn.call else turn.text for turn in turns] == [
        "Fix the total in cart.py and verify it",
        "I will read cart.py.",
        (Shell("cat cart.py"),),
        "def total(xs):\n    return sum(xs) + 1\n",
        (Edit("cart.py", "    return sum(xs) + 1", "    return sum(xs)"),),
        "Success. Updated the following files:\nM cart.py\n",
        "Fixed the off-by-one in cart.py.",
        "Now run the tests",
        (Shell("ls tests"),),
        "ls: cannot access 'tests': No such file or directory\n",
        "There is no tests folder yet.",
    ]
    assert [turn for turn in turns if turn.failed] == [turns[9]]
    assert [turn.text for turn in thread.history() if turn.kind is Kind.REASONING] == ["Read the file first."]
    info = thread.info
    assert (info.title, info.workspace, info.model) == ("Cart total fix", SHOP, "mock/gpt-5.5")
    assert (info.created_ms, info.updated_ms) == (1798197894201, 1798197900026)
    assert thread.damage.notes == []


def test_the_editors_preamble_is_not_the_persons_words(env, recorded):
    prompt, lookup, result, *_ = numbered(opened(env, CHINESE).history())
    assert (prompt.text, prompt.skill) == ("请用 $tidy 整理价格表，并查一下税率", "tidy")
    assert prompt.raw_text.startswith("# Context from my IDE setup:")
    assert [image.media_type for image in prompt.images] == ["image/png"]
    assert (lookup.call.name, lookup.call.input) == ("mcp__docs.lookup", {"term": "税率"})
    assert result.text == "VAT is 11 percent"


def test_the_context_is_the_kept_prompts_the_summary_and_what_follows(env, recorded):
    thread = opened(env, CHINESE)
    history, context = numbered(thread.history()), list(thread.context())
    assert texts(history)[3:] == ["税率是 11%，价格表已整理。", *texts(context)[1:]]
    assert texts(context)[1:] == ["摘要：用户要整理价格表；税率 11%。", "继续：验证结果 ✅", "验证通过。"]
    assert (context[0].id, context[1].kind) == (history[0].id, Kind.COMPACTION)


def test_a_fork_inherits_turns_with_their_identity_and_loses_undone_ones(env, recorded):
    parent, fork = (list(opened(env, id).history()) for id in (CART, FORK))
    assert prompts(env, FORK) == FORK_PROMPTS
    assert fork[: len(parent)] == parent
    assert opened(env, FORK).info.copied_from == f"codex:{CART}"


def test_ids_are_unique_apart_from_inherited_turns(env, recorded):
    ids = [turn.id for id in RECORDED if id != CART for turn in opened(env, id).history()]
    assert len(ids) == len(set(ids))


def test_a_fork_without_its_base_keeps_its_own_turns_and_says_so(env, recorded):
    Path(sources(env)[CART].path).unlink()
    assert prompts(env, FORK) == FORK_PROMPTS[2:]
    assert CART in opened(env, FORK).damage.notes[0]


def test_bases_in_a_circle_end(env):
    for own, base in [(OTHER, ANOTHER), (ANOTHER, OTHER)]:
        link = {"thread_id": base, "end_ordinal_exclusive": 9, "end_byte_offset": 9}
        write_rollout(env, exchange(own, "ok"), own, first_ordinal=0, history_base=link)
    assert prompts(env) == [ANOTHER, OTHER]


def test_code_mode_shows_what_the_script_ran(env, recorded):
    thread = opened(env, HEADLESS)
    _, script, result, spawn, spawned, *_ = numbered(thread.history())
    assert (script.call.kind, script.call.actions) == (ToolKind.SHELL, (Shell("wc -l cart.py"),))
    assert result.text == "2 cart.py\n"
    assert (spawn.call.kind, spawned.subagent_id) == (ToolKind.SUBAGENT, SUBAGENT)
    assert thread.info.is_headless


def test_a_script_with_other_tools_has_no_neutral_form_and_loses_no_output(env):
    source = "await tools.exec_command({cmd: 'make'}); await tools.update_plan({})"
    ran = shown("CommandExecution", id="exec-1", command=["sh", "-c", "make"], status="failed", aggregated_output="no")
    write_rollout(env, [item("custom_tool_call", name="exec", call_id="c1", input=source), ran, output("")])
    script, result = opened(env).history()
    assert (script.call.input, script.call.actions) == ({"input": source}, ())
    assert (result.text, result.failed) == ("no", True)


def test_a_subagent_starts_with_its_task_and_is_sent_its_parents_history(env, recorded):
    thread = opened(env, SUBAGENT)
    assert [(turn.kind, turn.text) for turn in numbered(thread.history())] == [
        (Kind.DELEGATION, "Review cart.py"),
        (Kind.ASSISTANT, "cart.py looks fine."),
    ]
    assert texts(thread.context())[0] == "Count the lines, then have a subagent review cart.py"
    assert (thread.info.is_subagent, thread.info.parent_id) == (True, HEADLESS)
    assert thread.info.extra["agentNickname"] == "Carver"


def test_a_legacy_subagent_does_not_repeat_its_parent(env):
    before, after = (
        event("task_started", turn_id=f"{time}-7000-8000-000000000000") for time in ("01a20000-0000", "01b00000-0000")
    )
    lines = [meta(ANOTHER), before, *exchange("Plan it", "Delegating"), after, *exchange("Do part one", "Done")]
    write_rollout(env, lines, source={"subagent": {"thread_spawn": {"parent_thread_id": ANOTHER}}})
    assert texts(opened(env).history()) == ["Do part one", "Done"]
    assert prompts(env) == []


def test_an_archived_legacy_thread(env, recorded):
    thread = opened(env, LEGACY)
    assert thread.info.is_archived
    assert [turn.call.actions for turn in thread.history() if turn.call] == [
        (Shell("ls"),),
        (Write("NOTES.md", "Use ls.\n"),),
    ]
    assert len(numbered(thread.history())) == 6


def test_a_legacy_fork_shares_the_copied_turns_only(env):
    later = [line | {"timestamp": "2026-12-26T11:00:00Z"} for line in exchange("Retry", "Two")]
    write_rollout(env, [*exchange("Start", "One"), *later], ANOTHER)
    write_rollout(env, [meta(ANOTHER), *exchange("Start", "One"), *later], forked_from_id=ANOTHER)
    parent, fork = (opened(env, id).history() for id in (ANOTHER, OTHER))
    assert [one.id == other.id for one, other in zip(parent, fork, strict=True)] == [True, True, False, False]


def test_a_legacy_undo_drops_whole_turns_and_their_compaction(env):
    compacted = {"type": "compacted", "payload": {"message": "So far"}}
    undone = [*exchange("b", "B"), compacted, *exchange("c", "C"), event("thread_rolled_back", num_turns=2)]
    write_rollout(env, [*exchange("a", "A"), *undone, *exchange("d", "D")])
    assert texts(opened(env).history()) == texts(opened(env).context()) == ["a", "A", "d", "D"]


@pytest.mark.parametrize(
    "lines",
    [
        [message("user", "go"), message("assistant", "ok")],
        [event("user_message", message="go"), event("agent_message", message="ok")],
        exchange("go", "ok"),
        [exchange("go", "ok")[position] for position in (1, 0, 3, 2)],
    ],
    ids=["model only", "screen only", "twins", "twins reversed"],
)
def test_repeated_words_are_not_taken_for_twins(env, lines):
    write_rollout(env, lines * 2)
    assert texts(opened(env).history()) == ["go", "ok", "go", "ok"]


def test_a_proposed_plan_is_kept_and_a_memory_citation_is_not(env):
    plan = "Here:\n<proposed_plan>Split it</proposed_plan>"
    cited = f"{plan}\n<oai-mem-citation>notes.md</oai-mem-citation>"
    write_rollout(env, [event("agent_message", message="Here:"), message("assistant", cited)])
    assert texts(opened(env).history()) == [plan]


@pytest.mark.parametrize(
    "text",
    [
        "# AGENTS.md instructions for /w/app\n\nBe brief.",
        "<environment_context>\n<cwd>/w/app</cwd>\n</environment_context>",
        "<user_instructions>Be brief.</user_instructions>",
        "<turn_aborted>\nInterrupted.\n</turn_aborted>",
        "<subagent_notification>{}</subagent_notification>",
        "<a_wrapper_of_the_future>Hello</a_wrapper_of_the_future>",
    ],
)
def test_injected_text_is_not_a_prompt(env, text):
    write_rollout(env, [message("user", text), message("user", text, "Typed")])
    assert [(turn.kind, turn.text) for turn in opened(env).history()] == [(Kind.INJECTED, text), (Kind.USER, "Typed")]


def test_typed_tags_and_shell_escapes_are_prompts(env):
    escape = (
        "<user_shell_command>\n<command>\nls -a\n</command>\n<result>\nExit code: 0\n</result>\n</user_shell_command>"
    )
    attached = "# Files mentioned by the user:\n\n## a.png: /w/a.png\n\n## My request:\nLook"
    write_rollout(env, [*exchange("<div>Why red?</div>", "CSS"), message("user", escape), *exchange(attached, "Ok")])
    assert prompts(env) == ["<div>Why red?</div>", "!ls -a", "Look"]


def test_skills_are_seen_in_a_skim_too(env):
    loads = call("exec_command", cmd="sed -n '1,200p' ~/.codex/skills/release-notes/SKILL.md")
    writes = call("exec_command", "c2", cmd="cat > skills/new/SKILL.md")
    write_rollout(
        env, [*exchange("$tidy it", "Ok")[:2], message("user", "<skill>\n<name>tidy</name>\n</skill>"), loads, writes]
    )
    assert [turn.skill for turn in opened(env).skim()] == ["tidy", "release-notes", None]


@pytest.mark.parametrize(("command", "skill"), [("cd s/tidy && cat SKILL.md", "tidy"), ("rm s/tidy/SKILL.md", None)])
def test_a_script_loads_a_skill_by_the_same_rule(env, command, skill):
    source = f"text(await tools.exec_command({{cmd: {json.dumps(command)}}}))"
    write_rollout(env, [item("custom_tool_call", name="exec", call_id="c1", input=source)])
    assert [turn.skill for turn in opened(env).skim()] == [skill]


@pytest.mark.parametrize("also", ["", "tools.update_plan({})"])
def test_a_scripts_deletions_and_moves_are_known(env, also):
    changes = {
        "/w/new": {"type": "add", "content": "x\n"},
        "/w/gone": {"type": "delete", "content": "y\n"},
        "/w/a": {"type": "update", "unified_diff": "@@ -1 +1 @@\n-p\n+q\n\n\nMoved to: /w/b", "move_path": "/w/b"},
        "/w/c": {"type": "update", "unified_diff": "", "move_path": "/w/d"},
    }
    script = item("custom_tool_call", name="exec", call_id="c1", input=f"tools.apply_patch(patch); {also}")
    write_rollout(env, [script, shown("FileChange", id="exec-1", changes=changes)])
    (turn,) = opened(env).history()
    actions = (
        Write("/w/new", "x\n"),
        Delete("/w/gone"),
        Move("/w/a", "/w/b"),
        Edit("/w/b", "p", "q"),
        Move("/w/c", "/w/d"),
    )
    assert (turn.call.actions, turn.call.files_written) == (() if also else actions, ["/w/new", "/w/b", "/w/d"])


def test_a_patch_without_a_neutral_form_still_names_its_files(env):
    write_rollout(env, [patch("*** Update File: a", "*** Move to: b", "@@", "+added", "*** Delete File: c")])
    (turn,) = opened(env).history()
    assert (turn.call.actions, turn.call.files_written) == ((), ["b"])


def token_count(total, sent, cached, received):
    last = {"input_tokens": sent, "cached_input_tokens": cached, "output_tokens": received}
    return event("token_count", info={"total_token_usage": {"total_tokens": total}, "last_token_usage": last})


def test_usage_is_told_once_for_each_reply(env):
    first, second = token_count(110, 100, 0, 10), token_count(330, 200, 90, 20)
    model = {"type": "turn_context", "payload": {"model": "gpt-5.4"}}
    working = [message("assistant", "Looking"), call("shell"), first, output("x"), first]
    lines = [model, message("user", "Go"), event("token_count", info=None), *working, message("assistant", "Done")]
    write_rollout(env, [*lines, first, second, second], model_provider="openai", git={"branch": "fix/cart"})
    thread = opened(env)
    assert [turn.usage for turn in thread.history()] == [None, None, Usage(100, 10), None, Usage(110, 20, 90)]
    assert [turn.model for turn in thread.history()] == [None, *["openai/gpt-5.4"] * 2, None, "openai/gpt-5.4"]
    assert thread.info.branch == "fix/cart"


@pytest.mark.parametrize("thread_id", [CART, CHINESE, LEGACY, HEADLESS, SUBAGENT])
def test_usage_adds_up_to_codexs_own_total(env, recorded, thread_id):
    counts = [line["payload"] for line in records(sources(env)[thread_id].path)]
    *_, total = (each["info"]["total_token_usage"] for each in counts if each.get("type") == "token_count")
    used = [turn.usage for turn in opened(env, thread_id).history() if turn.usage]
    assert (
        sum(each.input_tokens + each.cache_read_tokens + each.output_tokens for each in used) == total["total_tokens"]
    )


def test_an_encrypted_compaction_cuts_nothing(env):
    sealed = {"message": "", "replacement_history": [{"type": "compaction", "encrypted_content": "gAAAA"}]}
    write_rollout(env, [*exchange("a", "A"), {"type": "compacted", "payload": sealed}, *exchange("b", "B")])
    assert texts(opened(env).context()) == ["a", "A", "b", "B"]


@pytest.mark.parametrize(("kept", "expected"), [(None, ["a", "b"]), (["b"], ["b"])])
def test_a_compaction_keeps_the_prompts_that_it_lists_or_else_all(env, kept, expected):
    replacement = kept and [message("user", text)["payload"] for text in kept]
    compacted = {
        "type": "compacted",
        "payload": {"message": SUMMARY_OPENING + "So far", "replacement_history": replacement},
    }
    write_rollout(env, [*exchange("a", "A"), *exchange("b", "B"), message("assistant", "So far"), compacted])
    assert texts(opened(env).history()) == ["a", "A", "b", "B", "So far"]
    assert texts(opened(env).context()) == [*expected, "So far"]


def patch(*lines):
    text = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    return item("custom_tool_call", name="apply_patch", call_id="c1", input=text)


@pytest.mark.parametrize(
    ("record", "actions"),
    [
        (call("shell", command=["bash", "-lc", "ls | wc"], workdir="/w"), (Shell("ls | wc", "/w"),)),
        (call("shell", command=["grep", "-c", "a b"]), (Shell("grep -c 'a b'"),)),
        (call("shell_command", command="dir"), (Shell("dir"),)),
        (item("local_shell_call", call_id="c1", action={"command": ["ls"]}), (Shell("ls"),)),
        (
            patch("*** Update File: a", "@@ def f", " x", "-y", "+z", "@@", "-p", "*** Add File: b", "+q"),
            (Edit("a", "x\ny", "x\nz"), Edit("a", "p", ""), Write("b", "q\n")),
        ),
        (patch("*** Add File: b", "+q", "*** Delete File: a"), (Write("b", "q\n"), Delete("a"))),
        (call("exec_command", cmd="apply_patch <<'EOF'\n*** Delete File: a\nEOF\n"), (Delete("a"),)),
        (patch("*** Update File: a", "*** Move to: b", "@@", "-x", "+y"), (Move("a", "b"), Edit("b", "x", "y"))),
        (item("function_call", name="shell", call_id="c1", arguments="{torn"), ()),
    ],
)
def test_calls_in_neutral_terms(env, record, actions):
    write_rollout(env, [record])
    (turn,) = opened(env).history()
    assert turn.call.actions == actions
    assert isinstance(turn.call.input, dict)


@pytest.mark.parametrize(
    ("stored", "text", "failed"),
    [
        ("Exit code: 10\nWall time: 1 seconds\nOutput:\nno", "no", True),
        (json.dumps({"output": "no", "metadata": {"exit_code": 1}}), "no", True),
        ("Chunk ID: 1\nProcess running with session ID 7\nOutput:\n", "", False),
        ("aborted", "aborted", True),
        ({"content": "fine", "success": True}, "fine", False),
    ],
)
def test_output_loses_its_header(env, stored, text, failed):
    write_rollout(env, [output(stored)])
    assert [(turn.text, turn.failed) for turn in opened(env).history()] == [(text, failed)]


def test_truncated_output_is_read_whole_from_the_screens_record(env):
    whole = "start " + "middle " * 9 + "end"
    ran = shown("CommandExecution", id="c1", aggregated_output=whole)
    write_rollout(env, [call("exec_command", cmd="x"), ran, output("start …9 tokens truncated… end")])
    assert texts(opened(env).history())[-1] == whole
    assert [match["turnIndex"] for match in cli.result("search", "middle", "--role", "tool")["matches"]] == [1]


def test_the_last_settings_decide_the_folder(env):
    moved = event("thread_settings_applied", thread_settings={"cwd": "/w/new"})
    write_rollout(env, [moved, {"type": "turn_context", "payload": {"cwd": "/w/other"}}], thread_source="automation")
    assert (opened(env).info.workspace, opened(env).info.is_automation) == ("/w/new", True)


def test_the_format_from_before_september_2025(env):
    bare = [message("user", "<environment_context>\n<cwd>/w/old</cwd>\n</environment_context>"), message("user", "Hi")]
    lines = [{"id": OTHER, "timestamp": "2025-08-01T10:00:00Z", "instructions": None}, {"record_type": "state"}]
    lines += [line["payload"] for line in [*bare, message("assistant", "Hello")]]
    write_rollout(env, []).write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert texts(opened(env).history()) == ["Hi", "Hello"]
    assert (opened(env).info.workspace, opened(env).damage.notes) == ("/w/old", [])


def test_damage_costs_only_its_own_record(env):
    unknown = {"type": "of_the_future", "payload": {"id": 5, "name": [], "summary": {}}}
    path = write_rollout(
        env, [unknown, *exchange("a \ud83d", "A"), item("message", role="user", content=5), *exchange("b", "B")]
    )
    lines = path.read_bytes().splitlines()
    lines[7:7] = [b'{"torn', b"\0" * 99 + lines.pop(7)]
    path.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join(lines) + b'\n{"type":"event_')
    thread = opened(env)
    assert texts(thread.history()) == ["a \ufffd", "A", "b", "B"]
    assert (len(thread.damage.places), thread.damage.unfinished) == (3, str(path))
    assert thread.info.workspace == "/w/app"


def test_a_cut_compressed_file_is_read_as_far_as_it_goes(env):
    path = write_rollout(env, [line for number in range(3000) for line in exchange(f"q{number}", f"a{number}")])
    compress(path)
    compressed = Path(f"{path}.zst")
    compressed.write_bytes(compressed.read_bytes()[:-40])
    assert prompts(env)[:2] == ["q0", "q1"]
    assert "Damaged compressed data" in opened(env).damage.notes[0]


@pytest.mark.parametrize("thread_id", RECORDED)
def test_large_files_are_streamed_to_the_same_turns(env, recorded, monkeypatch, thread_id):
    def streams():
        thread = opened(env, thread_id)
        return [list(stream()) for stream in (thread.history, thread.context, thread.rewound, thread.skim)]

    kept = streams()
    monkeypatch.setattr(jsonl, "KEEP_RECORDS_BELOW_BYTES", 0)
    monkeypatch.setattr(entries, "PAGE_LENGTH", 1)
    assert streams() == kept


def test_an_undo_reaches_into_packed_entries(env, monkeypatch):
    monkeypatch.setattr(entries, "PAGE_LENGTH", 2)
    lines = [line for word in "abcde" for line in exchange(word, word.upper())]
    write_rollout(env, [*lines, event("thread_rolled_back", num_turns=4), *exchange("f", "F")])
    assert ["".join(texts(stream())) for stream in (opened(env).history, opened(env).rewound)] == ["aAfF", "bBcCdDeE"]
