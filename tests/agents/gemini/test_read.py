"""Reading Gemini CLI: the recorded home, and what only its source and its older versions show."""

import pytest

from sessionferry.model import Kind, Read, Usage
from tests.agents.gemini.support import ID, call, early_conversation, reply, user, write_document, write_log
from tests.support.cli import result
from tests.support.homes import restore
from tests.support.reading import opened, said

SHELL = "run_shell_command"


def test_typed_text_is_told_from_what_the_agent_made_of_it_and_a_rewind_takes_turns_back(home, env):
    restore(home, "gemini")
    conversation = opened(env, "gemini:f2a57b1a")
    assert said(conversation.history()) == [
        ("user", "Kept question."),
        ("assistant", "Kept answer."),
        ("user", "!echo local-$((6*7))"),
        ("output", "local-42"),
        ("user", "/tidy spec.md now"),
        ("command", "Tidy this file with care: spec.md now"),
        ("assistant", "Tidied."),
        ("user", "Ask me something."),
        ("tool_call", "ask_user"),
        ("tool_result", '{"answers":{"0":"…"}}'),
        ("user", "Teal, like the logo"),
        ("assistant", "Noted the colour."),
        ("user", "Better question."),
        ("assistant", "Better answer."),
    ]
    assert said(conversation.rewound()) == [("user", "Regretted question."), ("assistant", "Regretted answer.")]


def test_what_a_compaction_writes_again_is_said_once_and_stays_in_the_context(home, env):
    restore(home, "gemini")
    conversation = opened(env, "gemini:ca8a56b1")
    history, context = list(conversation.history()), list(conversation.context())
    prompts = [turn.text for turn in history if turn.kind is Kind.USER]
    assert prompts == ["First question about llamas.", "Second question.", "Short question.", "Third question."]
    assert said(context)[:3] == [
        ("compaction", "<state_snapshot>Scripted summary of the earlier turns.</state_snapshot>"),
        ("user", "Short question."),
        ("tool_call", SHELL),
    ]
    assert {turn.id for turn in context} < {turn.id for turn in history}


def test_calls_results_usage_and_a_fork(home, env):
    restore(home, "gemini")
    original, fork = opened(env, "gemini:5dc3aaea"), opened(env, "gemini:c512bea0")
    turns = list(original.history())
    results = [turn for turn in turns if turn.kind is Kind.TOOL_RESULT]
    assert [turn.call_id for turn in results] == [turn.call_id for turn in turns if turn.call]
    assert [(turn.text[:8], turn.failed) for turn in results[:3]] == [("1049", 0), ("refunded", 0), ("ls: cann", 1)]
    assert [len(turn.images) for turn in results[-2:]] == [1, 0]
    assert [turn.usage for turn in turns if turn.usage] == [Usage(5000, 15, 4000)] * 10
    assert ("file", "Content from @spec.md:\nRefunds round half up.") in said(turns)
    assert [turn.skill for turn in turns if turn.skill] == ["ledger"]
    assert fork.info.copied_from == "gemini:5dc3aaea-81e2-4f3e-b768-8ad36ce73216"
    assert said(fork.history())[:-2] == said(turns)
    assert result("search", "off by a cent")["total"] == 1


def test_a_subagents_prompt_is_its_parents(home, env):
    restore(home, "gemini")
    (started,) = (turn for turn in opened(env, "gemini:2d3668c1").history() if turn.call)
    subagent = opened(env, f"gemini:{started.subagent_id}")
    assert subagent.info.parent_id.startswith("2d3668c1")
    assert [kind for kind, _ in said(subagent.history())] == ["delegation", "assistant", "assistant"]


RESPONSE = {"functionResponse": {"id": "c9", "name": "glob", "response": {"output": "a.py"}}}
STEERING = "User steering update:\n<user_input>\nUse tabs.\n</user_input>\nInternal instruction: go on."


@pytest.mark.parametrize(
    ("content", "shown", "typed"),
    [
        ("Please continue.", None, ["Please continue."]),
        ("Please continue.", "Fix it.", []),
        ("The hook wants tests.", "Fix it.", []),
        ("The hook wants tests.", [RESPONSE], []),
        ("System: Please continue.", None, []),
        ("System: Potential loop detected. Details: none", None, []),
        ("Here is the user's editor context as a JSON object. This is for your information only.", None, []),
        ("User has manually exited Plan Mode. Switching to Default mode.", None, []),
        ("<hook_context>Be brief.</hook_context>", None, []),
        ("<hook_context>Be brief.</hook_context>\n\nGo.", "<hook_context>Be brief.</hook_context>\n\nGo.", ["Go."]),
        ([{"text": "Go."}, {"text": "<hook_context>Be brief.</hook_context>"}], "Go.", ["Go."]),
        ([{"text": "Fix it."}, {"text": "<hook_context>Be brief.</hook_context>"}], "Fix it.", ["Fix it."]),
        ("See @a.py\n--- Content from referenced files ---\nContent from @a.py:\nsecret", None, ["See @a.py"]),
        ([{"text": STEERING}, RESPONSE], None, ["Use tabs."]),
        ("Background execution update:\n<background_output>\ndone\n</background_output>", None, []),
        ("What does <session_context> mean?", None, ["What does <session_context> mean?"]),
        ("<intent_summary>So far.</intent_summary>", None, []),
    ],
)
def test_only_typed_text_is_the_users(home, env, content, shown, typed):
    write_log(home, user("u1", "Fix it."), reply("g1", "Done."), user("u2", content, displayContent=shown))
    assert [turn.text for turn in opened(env, ID).history() if turn.kind is Kind.USER] == ["Fix it.", *typed]


def test_a_summary_of_any_form_in_a_list_of_all_messages_and_a_rewind_into_what_it_kept(home, env):
    def copied(key, text):
        return {"id": key, "type": "gemini", "content": [{"text": text}]}

    said_first = [user("u1", "yes"), reply("g1", "One."), user("u2", "yes"), reply("g2", "Two.")]
    received = copied("r", "Got it. Thanks for the additional context!")
    anew = [user("s", "In short."), received, user("u3", [{"text": "yes"}]), copied("g3", "Two.")]
    write_log(home, *said_first, {"$set": {"messages": anew}}, {"$rewindTo": "u3"})
    conversation = opened(env, ID)
    assert said(conversation.history()) == [("user", "yes"), ("assistant", "One."), ("compaction", "In short.")]
    assert [turn.id for turn in conversation.rewound()] == ["u2", "g2"]


def test_long_output_is_read_from_the_store_and_not_from_the_recorded_path(home, env):
    cited = f"Output too large. Showing first 1. For full output see: /old/tool-outputs/session-{ID}/c1.txt\nOut"
    path = write_log(home, user("u1", "Go."), reply("g1", "", toolCalls=[call(SHELL, {"command": "make"}, cited)]))
    spill = path.parent.parent / f"tool-outputs/session-{ID}/c1.txt"
    spill.parent.mkdir(parents=True)
    spill.write_bytes(b"<untrusted_context>\nOutput: all of it\nExit Code: 2\n</untrusted_context>")
    *_, output = opened(env, ID).history()
    assert (output.text, output.failed) == ("all of it\nExit Code: 2", True)


@pytest.mark.parametrize(
    ("args", "action"),
    [
        ({"file_path": "a", "start_line": 3, "end_line": 4}, Read("a", 3, 2)),
        ({"absolute_path": "a", "offset": 2, "limit": 2}, Read("a", 3, 2)),
        ({"file_path": "a"}, Read("a")),
    ],
)
def test_each_way_to_name_lines(home, env, args, action):
    write_log(home, reply("g1", "", toolCalls=[call("read_file", args, "x")]))
    assert next(opened(env, ID).history()).call.actions == (action,)


def test_an_early_conversation_has_its_workspace_by_hash_and_its_files_joined(home, env):
    workspace = home / "my app"
    early_conversation(home, workspace)
    write_document(home, workspace, [user("u2", "After compressing.")], minute="30")
    conversation = opened(env, ID)
    assert conversation.info.workspace == str(workspace)
    assert [text for kind, text in said(conversation.history()) if kind == "user"] == [
        "Early question.",
        "After compressing.",
    ]
    assert said(conversation.context()) == [("user", "After compressing.")]


def test_what_the_agent_copied_to_its_slug_and_to_a_log_is_found_once(home):
    write_document(home, "/w/app", [user("u1", "Question.")])
    write_document(home, "/w/app", [user("u1", "Question.")], folder="app")
    log = write_log(home, user("u1", "Question."), reply("g1", "Answer."))
    (session,) = result("list")["sessions"]
    assert (session["filePath"], session["workspacePath"]) == (str(log), "/w/app")


def test_a_torn_document_keeps_its_whole_messages_and_one_under_any_name_is_read(home, env):
    path = early_conversation(home, home / "app")
    (home / "sent.txt").write_bytes(path.read_bytes())
    assert len(said(opened(env, str(home / "sent.txt")).history())) == 4
    path.write_bytes(path.read_bytes()[:-60])
    conversation = opened(env, ID)
    assert said(conversation.history()) == [("user", "Early question.")]
    assert conversation.damage.places


@pytest.mark.parametrize(
    ("sent", "typed", "skill"),
    [
        ("Review with care.\n\n/review a.py", "/review a.py", "review"),
        ("/etc/hosts @/w/a.py", "/etc/hosts @a.py", None),
    ],
)
def test_a_command_is_told_from_a_prompt_that_opens_with_a_path(home, env, sent, typed, skill):
    write_log(home, user("u1", sent, displayContent=typed))
    prompt, *expansion = opened(env, ID).history()
    assert (prompt.text, prompt.skill, [turn.text for turn in expansion]) == (typed, skill, [sent] if skill else [])


def test_the_empty_file_that_a_resume_leaves_is_not_taken_for_the_conversation(home, env):
    context = user("e", [{"text": "<session_context>Today</session_context>"}])
    stub = write_log(home, context, {"id": "i", "type": "info", "content": "Hello."})
    stub.rename(stub.with_name(stub.name.replace("2020", "2021")))
    log = write_log(home, context, user("u1", "Question."))
    assert said(opened(env, ID).context()) == [("user", "Question.")]
    assert [session["filePath"] for session in result("list")["sessions"]] == [str(log)]
