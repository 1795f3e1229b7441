"""Reading Qwen Code: the recorded home, and what only its source and its older versions show."""

import json
from hashlib import sha256

import pytest

from sessionferry.model import Kind, Usage
from sessionferry.storage.jsonl import encode_lines
from tests.support.cli import result
from tests.support.homes import restore
from tests.support.reading import opened, said

ID = "aaaaaaaa-1111-4111-8111-000000000001"
RECEIVED = {"role": "model", "parts": [{"text": "Got it. Thanks for the additional context!"}]}


def message(record_type, *texts, **fields):
    role = "user" if record_type == "user" else "model"
    return {"type": record_type, "message": {"role": role, "parts": [{"text": text} for text in texts]}, **fields}


def system(subtype, **payload):
    return {"type": "system", "subtype": subtype, "systemPayload": payload}


def write(home, *records, folder="-w-app/chats", cwd="/w/app"):
    path = home / f".qwen/projects/{folder}/{ID}.jsonl"
    path.parent.mkdir(parents=True)
    common = {"sessionId": ID, "cwd": cwd, "timestamp": "2026-01-01T10:00:00.000Z"}
    chained = ({"uuid": f"r{at}", "parentUuid": f"r{at - 1}" if at else None} for at in range(len(records)))
    path.write_bytes(encode_lines(chain | common | record for chain, record in zip(chained, records, strict=True)))
    return path


def test_typed_text_is_told_from_what_the_agent_made_of_it_and_a_rewind_takes_turns_back(home, env):
    restore(home, "qwen")
    conversation = opened(env, "qwen:7d64a05b")
    turns = list(conversation.history())
    assert [(turn.text, turn.is_local) for turn in turns if turn.kind is Kind.USER] == [
        ("Kept question.", False),
        ("/tidy spec.md now", False),
        ("Ask me something.", False),
        ("Teal, like the logo", False),
        ("/about", True),
        ("Better question.", False),
    ]
    assert ("command", "Tidy this file with care: spec.md now") in said(turns)
    assert said(conversation.rewound()) == [("user", "Regretted question."), ("assistant", "Regretted answer.")]


def test_calls_results_usage_branch_and_a_fork(home, env):
    restore(home, "qwen")
    original, fork = opened(env, "qwen:be37ba8f"), opened(env, "qwen:373ab17c")
    turns = list(original.history())
    results = [(turn.text[:8], turn.failed) for turn in turns if turn.kind is Kind.TOOL_RESULT]
    assert results[:3] == [("1049", False), ("refunded", False), ("ls: cann", True)]
    assert [turn.usage for turn in turns if turn.usage] == [Usage(100, 10)] * 10
    assert [len(turn.images) for turn in turns if turn.kind is Kind.USER] == [0, 1]
    assert (original.info.branch, original.info.model) == ("master", "mock-model")
    assert fork.info.copied_from == "qwen:be37ba8f-1825-47f2-9581-8825a5a131f0"
    assert result("search", "off by a cent")["total"] == 1


def test_a_subagent_and_a_compaction(home, env):
    restore(home, "qwen")
    (started,) = (turn for turn in opened(env, "qwen:5a8fbb8a").history() if turn.call)
    subagent = opened(env, f"qwen:{started.subagent_id}")
    assert (subagent.info.parent_id[:8], said(subagent.history())[0]) == (
        "5a8fbb8a",
        ("delegation", "Count the invoices."),
    )
    assert sum(turn.usage.input_tokens for turn in subagent.history() if turn.usage) == 200
    assert said(opened(env, "qwen:fc69fe39").context()) == [
        ("compaction", "Scripted summary of the earlier turns."),
        ("user", "Third question."),
        ("assistant", "Third answer."),
    ]


HOOK = "<qwen:user-prompt-submit-context>\nBe brief.\n</qwen:user-prompt-submit-context>"


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (message("user", "Go.", HOOK), [("user", "Go.")]),
        (message("user", "<system-reminder>An editor is open.</system-reminder>\n", "Go.\n\n"), [("user", "Go.")]),
        (
            message(
                "user", "[Mid-turn]: Stop.", subtype="mid_turn_user_message", systemPayload={"displayText": "Stop."}
            ),
            [("user", "Stop.")],
        ),
        (message("user", "The build ended.", subtype="notification"), [("report", "The build ended.")]),
        (message("user", "Check the queue.", subtype="cron"), [("command", "Check the queue.")]),
        (message("user", "Of a later version.", subtype="something_new"), []),
    ],
)
def test_only_typed_text_is_the_users(home, env, record, expected):
    write(home, record)
    assert said(opened(env, ID).history()) == expected


@pytest.mark.parametrize(("second", "typed"), [("00", ["/init"]), ("09", ["/init", "Describe the project."])])
def test_an_early_version_shows_by_the_time_alone_that_a_command_made_the_prompt(home, env, second, typed):
    prompt = message("user", "Describe the project.", timestamp=f"2026-01-01T10:00:{second}.050Z")
    write(home, system("slash_command", phase="invocation", rawCommand="/init"), prompt)
    assert [turn.text for turn in opened(env, ID).history() if turn.kind is Kind.USER] == typed


def test_an_early_compaction_keeps_the_last_turns_and_a_fast_one_is_no_summary(home, env):
    talk = [
        message("user", "One?"),
        message("assistant", "One."),
        message("user", "Two?"),
        message("assistant", "Two."),
    ]
    kept = [message("user", "In short.")["message"], RECEIVED, talk[2]["message"], talk[3]["message"]]
    write(home, *talk, *[system("chat_compression", compressedHistory=kept)] * 2)
    assert said(opened(env, ID).context()) == [("compaction", "In short."), ("user", "Two?"), ("assistant", "Two.")]


def test_a_second_process_takes_nothing_back(home, env):
    write(home, message("user", "One?"), message("assistant", "Aside."), message("assistant", "One.", parentUuid="r0"))
    conversation = opened(env, ID)
    assert (len(said(conversation.history())), len(said(conversation.context()))) == (3, 2)


@pytest.mark.parametrize(("total", "output"), [(130, 30), (150, 50)])
def test_reasoning_counts_once_whichever_provider_reported_it(home, env, total, output):
    counts = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 30}
    write(
        home, message("assistant", "Hi.", usageMetadata=counts | {"thoughtsTokenCount": 20, "totalTokenCount": total})
    )
    assert next(opened(env, ID).history()).usage == Usage(40, output, 60)


@pytest.mark.parametrize("cwd", ["/w/app/.qwen/worktrees/fix", "/w/before-cd"])
def test_the_workspace_is_the_one_that_lists_it(home, env, cwd):
    path = write(home, message("user", "Go."), folder="-w-app/chats/archive", cwd=cwd)
    if "worktrees" not in cwd:
        path.with_suffix(".runtime.json").write_bytes(json.dumps({"work_dir": "/w/app"}).encode())
    info = opened(env, ID).info
    assert (info.workspace, info.is_archived) == ("/w/app", True)


def test_the_first_versions_documents_are_read_kept_and_can_be_brought_in(world, env):
    response = {"functionResponse": {"id": "c1", "name": "read_file", "response": {"output": "print(1)"}}}
    call = {"id": "c1", "name": "read_file", "args": {"absolute_path": str(world.shop / "a.py")}, "result": [response]}
    tokens = {"input": 100, "cached": 60, "output": 5, "total": 105}
    messages = [
        {"id": "u1", "type": "user", "content": "Early question."},
        {"id": "q1", "type": "qwen", "content": "Early answer.", "toolCalls": [call], "tokens": tokens},
    ]
    digest, name = sha256(str(world.shop).encode()).hexdigest(), "session-2025-11-01T10-00-aaaaaaaa"
    world.write(f".qwen/tmp/{digest}/chats/{name}.json", json.dumps({"projectHash": digest, "messages": messages}))
    conversation = opened(env, f"qwen:{name}")
    assert conversation.info.workspace == str(world.shop)
    assert [turn.usage for turn in conversation.history() if turn.usage] == [Usage(40, 5, 60)]
    result("backup", "--agent", "qwen")
    world.path(f"qwen:{name}").unlink()
    assert result("restore", "--yes")["restored"] == 1
    copy = world.hand_off(f"qwen:{name}", "qwen", "--new", kind="new")
    assert [text for _, text in said(opened(env, copy).history())] == [
        "Early question.",
        "Early answer.",
        "read_file",
        "print(1)",
    ]
