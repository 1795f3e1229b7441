"""Each word has its true author, and nothing said is hidden."""

import json
import re
from pathlib import Path

import pytest

from sessionferry.agents.opencode import prompts
from sessionferry.find.lookup import locate, open_conversation
from sessionferry.model import Kind
from tests.support.homes import restore

from .support import (
    CHILD,
    FIX,
    LATER_MS,
    PLAIN_2X,
    add_v1,
    add_v2,
    opened,
    outline,
    sources,
    sql,
    text,
    tool,
    write_json,
)

PAGE = Path(__file__).parents[3] / "docs/agents/opencode.md"
SEARCH_MODE = "[search-mode]\nMAXIMIZE SEARCH EFFORT. Start several jackal agents at once."
ULTRAWORK = "<ultrawork-mode>\nFirst.\n\n---\n\nSecond.\n</ultrawork-mode>\n\n---\n"
SKILL = "Base directory for this skill: /s/lint\nRelative paths in this skill are relative."
REJECTED = "The user rejected permission to use this specific tool call"

# For each form, stored texts and the person's share of them.
SAMPLES = {
    '"…"': [('"\\"say\\" it"', '"say" it'), ('"two words"\n', "two words")],
    "Base directory for this skill:": [(f"# Lint\n\n{SKILL}\n\nthe diff", "/lint the diff"), (SKILL, "/lint")],
    "Create or update `AGENTS.md`": [
        (
            "Create or update `AGENTS.md` here.\n\nFocus (honor these):\nbrief\n\n## How to investigate\nRead.",
            "/init brief",
        ),
        ("Create or update `AGENTS.md` here.\n\nFocus (honor these):\n\n\n## How to investigate\nRead.", "/init"),
    ],
    "Please analyze this codebase": [
        ("Please analyze this codebase and create an AGENTS.md file containing:\n1. X if it's located in /w", "/init")
    ],
    "You are a code reviewer.": [
        (
            "You are a code reviewer. Go.\n\n---\n\nInput: main\n\n---\n\n## Determining What to Review\nX",
            "/review main",
        )
    ],
    "Manage scheduled prompts": [
        (
            "Manage scheduled prompts for this session.\n\nRequest: daily\n\nUse the schedule tools now.",
            "/schedule daily",
        )
    ],
    "You are a subagent spawned": [("You are a subagent spawned by another session.\nLook.", "Look.")],
    "[Attached TYPE: NAME]": [("[Attached image/png: shot.png]", None)],
    "<!-- OMO_INTERNAL_INITIATOR -->": [
        ("continue\n<!-- OMO_INTERNAL_INITIATOR -->", None),
        ("Done\n<!-- OMO_INTERNAL_INITIATOR -->\n<!-- OMO_INTERNAL_NOREPLY -->", None),
        ("Wake up\n<!-- SLIM_INTERNAL_INITIATOR -->", None),
    ],
    "[SYSTEM DIRECTIVE:": [("ultrawork [SYSTEM DIRECTIVE: OH-MY-OPENCODE - RALPH LOOP 2/9]\nGo on.", None)],
    "[SYSTEM REMINDER -": [
        ("[SYSTEM REMINDER - TODO CONTINUATION]\nGo.", None),
        ("[BACKGROUND TASK COMPLETED] x", None),
    ],
    "[user interrupted]": [("[user interrupted]", None)],
    "[search-mode]": [
        (
            f"{SEARCH_MODE}\n\n[analyze-mode]\nThink.\n---\nMore.\n\n---\n\nabove\n\n---\n\nbelow",
            "above\n\n---\n\nbelow",
        ),
        (f'{SEARCH_MODE}\n\n---\n\n"find it"', "find it"),
        (f"{SEARCH_MODE}\n\n---\n\n{SKILL}\n\nthe diff", "/lint the diff"),
    ],
    "<ultrawork-mode>": [
        (f"{ULTRAWORK}\n\n---\n\nulw fix it", "ulw fix it"),
        (f"{ULTRAWORK}\n\n{SEARCH_MODE}\n\n---\n\nulw find it", "ulw find it"),
        (f"[team-mode]\nTogether.\n\n{ULTRAWORK}\n\n---\n\nulw team", "ulw team"),
    ],
    "[Directory Context:": [("\n\n[Directory Context: /w/AGENTS.md]\nUse tabs.\n\n---\n\nfix it", "fix it")],
    "<auto-slash-command>": [
        (
            "<auto-slash-command>\n# /ship Command\n\nShip.\n\n---\n\n## User Request\n\nnow\n</auto-slash-command>",
            "/ship now",
        ),
        ("<auto-slash-command>\n# /ship Command\n\nShip.\n</auto-slash-command>", "/ship"),
    ],
    "<command-instruction>": [
        ("<command-instruction>\nPlan.\n</command-instruction>\n\n<user-task>\nthe cart\n</user-task>", "the cart"),
        ("<command-instruction>\nStop.\n</command-instruction>", None),
    ],
    "<skill-instruction>": [
        (
            "<skill-instruction>\nBase directory for this skill: /s/lint/\nLint.\n</skill-instruction>\n\n"
            "<user-request>\nall\n</user-request>",
            "/lint all",
        )
    ],
    "The user made the following comment": [
        ("The user made the following comment regarding line 3 of app.py: why one?", "app.py: why one?")
    ],
    "A goal is now active": [
        ("A goal is now active here.\n<untrusted_objective>\na &lt; b\n</untrusted_objective>\nStart.", "/goal a < b")
    ],
}


@pytest.fixture
def v1(home):
    restore(home, "opencode")


@pytest.fixture(params=["opencode", "opencode-2x"])
def said(request, env, home):
    """Stores a text in the user's seat, and gives the turns that it makes."""
    restore(home, request.param)
    table, session_id = ("session", FIX) if request.param == "opencode" else ("session_v2", PLAIN_2X)
    sql(env, f"UPDATE {table} SET directory = ?", str(home / "app/src"))
    count = 0

    def store(words, synthetic=False):
        nonlocal count
        count += 1
        earlier = len(list(opened(env, session_id).history()))
        if table == "session":
            add_v1(env, session_id, "user", [text(words, synthetic=synthetic)], LATER_MS + count)
        else:
            add_v2(env, session_id, "synthetic" if synthetic else "user", 100 + count, text=words)
        return [(turn.kind, turn.text, turn.raw_text) for turn in opened(env, session_id).history()][earlier:]

    return store


def test_the_manual_lists_each_form_and_each_has_a_sample():
    table = PAGE.read_text(encoding="utf-8").partition("| Form |")[2].partition("\n\n")[0]
    listed = [name for _, name in re.findall(r"^\| (`+) ?(.+?) ?\1 \|", table, re.MULTILINE)]
    assert listed == [form.name for form in prompts.FORMS + prompts.FLAGGED_FORMS] == list(SAMPLES)


def test_each_form_gives_the_persons_share(said):
    flagged = [form.name for form in prompts.FLAGGED_FORMS]
    for name, samples in SAMPLES.items():
        for stored, typed in samples:
            expected = (Kind.USER, typed, stored) if typed else (Kind.INJECTED, stored, None)
            body = [(Kind.INJECTED, stored, None)] * bool(typed and typed.startswith("/"))
            assert said(stored, synthetic=name in flagged) == [expected, *body]


def test_notices_without_a_flag(said):
    for stored in (
        "<system-reminder>\nDone.\n</system-reminder>",
        "<pty_exited>\nID: 1\n</pty_exited>\n\nUse pty_read.",
    ):
        assert said(stored) == [(Kind.INJECTED, stored, None)]


def test_writing_about_a_form_is_typing(said):
    for words in (
        "What does <!-- OMO_INTERNAL_INITIATOR --> mean?",
        f"Why do I see this?\n{SEARCH_MODE}\n\n---\n\nhello",
        "[search-mode]\nis stuck on",
        "You are a code reviewer. Look at my branch.",
        '"one" or "two"',
        "Create or update `AGENTS.md` please",
    ):
        assert said(words) == [(Kind.USER, words, None)]


def test_a_command_is_known_by_its_template(said, home):
    long = "Look at every caller first, and then change as little as you can."
    (home / "app/.git").mkdir(parents=True)
    for path, content in {
        "app/.opencode/command/team/fix.md": f"---\nagent: build\n---\n\nFix $ARGUMENTS.\n{long}\nAgain: $ARGUMENTS\n",
        ".config/opencode/commands/tidy.md": f"{long}\nStatus: !`git status $1`\nFrom $1 to $2",
        ".config/opencode/commands/short.md": "Explain $ARGUMENTS",
    }.items():
        write_json(home / path, {}).write_text(content, newline="")
    write_json(home / "app/opencode.json", {"command": {"plain": {"template": f"Be careful. {long}"}}})
    for stored, typed in [
        (f"Fix the cart.\n{long}\nAgain: the cart", "/team/fix the cart"),
        (f"{long}\nStatus: M app.py\nFrom a to b c", "/tidy a b c"),
        (f"Be careful. {long}", "/plain"),
        (f"Be careful. {long}\n\nand quick", "/plain and quick"),
    ]:
        assert said(stored) == [(Kind.USER, typed, stored), (Kind.INJECTED, stored, None)]
    assert said(f"Explain {long}") == [(Kind.USER, f"Explain {long}", None)]


def test_a_plugins_text_is_neither_found_as_the_users_nor_a_title(env, world):
    sql(env, "DELETE FROM message WHERE session_id = ?", FIX)
    sql(env, "UPDATE session SET title = 'New session - 2026-01-02T03:04:05.678Z' WHERE id = ?", FIX)
    directive = "[SYSTEM DIRECTIVE: OH-MY-OPENCODE - TODO CONTINUATION]\n\nGo on with the heron list.\n"
    for at, words in enumerate(
        [f"{SEARCH_MODE}\n\n---\n\nfind the retry code", f"{directive}<!-- OMO_INTERNAL_INITIATOR -->"]
    ):
        add_v1(env, FIX, "user", [text(words)], LATER_MS + at)
    assert outline(opened(env, FIX).history()) == [("user", "find the retry code")]
    session = world.session(f"opencode:{FIX}")
    assert (session.get("title"), session["firstUserQuery"]) == (None, "find the retry code")


def test_a_task_that_a_plugin_gives_a_subagent_is_a_delegation(env, v1):
    add_v1(env, CHILD, "user", [text("Look again\n<!-- OMO_INTERNAL_INITIATOR -->")])
    assert list(opened(env, CHILD).history())[-1].kind is Kind.DELEGATION


def test_a_scheduled_prompt_was_not_typed(env, home):
    restore(home, "opencode-2x")
    add_v2(env, PLAIN_2X, "user", 20, text="Check the build", metadata={"schedule": {"id": "s", "run": 1}})
    assert list(opened(env, PLAIN_2X).history())[-1].kind is Kind.INJECTED


def answered_and_rejected():
    questions = [{"question": "Which?", "options": [{"label": "Red"}]}] * 2
    answers = {"answers": [["Red"], ["narwhal blue"]]}
    return [
        tool("question", {"questions": questions}, "Answered", metadata=answers),
        tool("bash", {"command": "rm x"}, status="error", error=f"{REJECTED} with the following feedback: pangolin"),
        tool("glob", {}, status="error", error=f"{REJECTED}."),
    ]


def test_typed_answers_and_reasons_follow_the_results(env, v1):
    add_v1(env, FIX, "assistant", answered_and_rejected())
    turns = outline(opened(env, FIX).history())[-8:]
    assert [kind for kind, _ in turns[:6]] == ["toolCall"] * 3 + ["toolResult"] * 3
    assert turns[6:] == [("user", "narwhal blue"), ("user", "pangolin")]


def test_2x_stores_a_reason_bare(env, home):
    restore(home, "opencode-2x")
    errors = [{"type": "permission.rejected", "message": each} for each in ("pangolin", "Permission denied: shell")]
    content = [
        {"type": "tool", "id": "c", "name": "shell", "state": {"status": "error", "error": each}} for each in errors
    ]
    add_v2(env, PLAIN_2X, "assistant", 20, content=content)
    assert outline(opened(env, PLAIN_2X).history())[-2:] == [("toolResult", errors[1]["message"]), ("user", "pangolin")]


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode", "workbuddy"])
def test_a_hand_off_keeps_what_was_typed_in_results_once(env, world, agent):
    sql(env, "UPDATE session SET directory = ? WHERE id = ?", str(world.folder("shop")), FIX)
    add_v1(env, FIX, "assistant", answered_and_rejected())
    original = [said for kind, said in outline(opened(env, FIX).history()) if kind == "user"]
    reference = world.hand_off(f"opencode:{FIX}", agent, "--new")
    copy = list(open_conversation(locate(env, reference)).history())
    assert [turn.text for turn in copy if turn.kind is Kind.USER] == original
    calls, results = (
        [turn.call_id for turn in copy if turn.kind is kind] for kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT)
    )
    assert calls == results


@pytest.mark.parametrize("keeps_tail", [False, True])
def test_a_prompt_that_is_stored_again_after_an_overflow_counts_once(env, v1, keeps_tail):
    first = add_v1(env, FIX, "user", [text("Look")])
    part = {"type": "compaction", "overflow": True, "tail_start_id": first if keeps_tail else None}
    request = add_v1(env, FIX, "user", [part], LATER_MS + 1)
    add_v1(env, FIX, "assistant", [text("Summary")], LATER_MS + 2, summary=True, finish="stop", parentID=request)
    add_v1(env, FIX, "user", [text("Look"), text("[Attached image/png: a.png]")], LATER_MS + 3)
    add_v1(env, FIX, "user", [text("Look")], LATER_MS + 4)
    conversation = opened(env, FIX)
    assert outline(conversation.history())[-3:] == [("user", "Look"), ("compaction", "Summary"), ("user", "Look")]
    assert outline(conversation.context()) == [("compaction", "Summary"), ("user", "Look"), ("user", "Look")]
    assert {turn.id for turn in conversation.context() if turn.kind is Kind.USER} < {
        each.id for each in conversation.history()
    }


def texts_in(value):
    """Every `text` and `summary` in a record, at any depth."""
    if isinstance(value, dict):
        yield from (value[key] for key in ("text", "summary") if isinstance(value.get(key), str))
        value = [each for key, each in value.items() if key not in ("metadata", "source")]
    for each in value if isinstance(value, list) else ():
        yield from texts_in(each)


@pytest.mark.parametrize("fixture", ["opencode", "opencode-2x", "opencode-upgraded"])
def test_every_stored_text_is_in_a_turn(env, home, fixture):
    restore(home, fixture)
    tables = [name for (name,) in sql(env, "SELECT name FROM sqlite_schema WHERE name IN ('part', 'session_message')")]
    missing = set()
    for session_id in sources(env):
        conversation = opened(env, session_id)
        read = "\n".join(turn.raw_text or turn.text for turn in (*conversation.history(), *conversation.rewound()))
        rows = [
            row for table in tables for row in sql(env, f"SELECT data FROM {table} WHERE session_id = ?", session_id)
        ]
        stored = [each for (data,) in rows for each in texts_in(json.loads(data))]
        assert stored
        missing |= {each for each in stored if each not in read}
    # The note stands for the `!` of a typed command.
    assert missing <= {"The following tool was executed by the user"}
