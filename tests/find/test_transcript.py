"""What `show` and `export` give of a conversation."""

import pytest

import sessionferry
from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Conversation
from sessionferry.find import transcript
from sessionferry.find.lookup import open_conversation
from sessionferry.index.access import all_sources
from sessionferry.model import Delete, Info, Kind, Move, ToolCall, ToolKind, Turn, Usage
from sessionferry.render import markdown_text
from sessionferry.storage.decoding import Damage
from tests.support.cli import refusal, result, sessions
from tests.support.homes import restore


@pytest.fixture
def holding(world, monkeypatch):
    """Gives the id of a conversation that has exactly these turns."""

    def hold(history, rewound=()):
        conversation = Conversation()
        conversation.info, conversation.damage = Info(workspace="/app"), Damage()
        conversation.history, conversation.rewound = lambda: iter(history), lambda: iter(rewound)
        monkeypatch.setattr(transcript, "open_conversation", lambda source: conversation)
        return "claude:2222"

    return hold


def test_a_reply_has_its_model_and_usage(holding):
    talk = holding([Turn(Kind.USER, "a", "Hi"), Turn(Kind.ASSISTANT, "b", "Hello", model="m1", usage=Usage(7, 2, 5))])
    prompt, reply = result("export", talk)["turns"]
    assert not prompt.keys() & {"model", "usage"}
    assert (reply["model"], reply["usage"]) == ("m1", {"inputTokens": 7, "outputTokens": 2, "cacheReadTokens": 5})


def test_deleted_and_moved_files_are_shown(holding):
    call = ToolCall("patch", {}, ToolKind.EDIT, (Delete("/app/old.py"), Move("/app/a.py", "/app/b.py")))
    talk = holding([Turn(Kind.TOOL_CALL, "a", call=call, call_id="1")])
    tool = result("export", talk)["turns"][0]["tool"]
    assert (tool["deleted"], tool["moved"]) == (["/app/old.py"], [{"path": "/app/a.py", "to": "/app/b.py"}])
    assert tool["summary"] == "/app/old.py, /app/a.py → /app/b.py"
    page = sessions("export", talk, "--format", "html").out
    assert "<del>old.py</del>" in page
    assert '"file">a.py → b.py<' in page


def call(id, name, time_ms=None):
    return Turn(Kind.TOOL_CALL, id, time_ms=time_ms, call=ToolCall(name, {}), call_id=id)


def answer(id, time_ms=None):
    return Turn(Kind.TOOL_RESULT, f"{id}-out", "out", time_ms, call_id=id)


HISTORY = [
    Turn(Kind.USER, "ask", "Go", 1),
    Turn(Kind.REASONING, "think", "Hm", 2),
    call("a", "Read", 3),
    call("b", "Bash", 4),
    answer("b", 5),
    answer("a", 6),
    Turn(Kind.USER, "again", "Again", 20),
    Turn(Kind.ASSISTANT, "done", "Done", 21),
]
REWOUND = [Turn(Kind.USER, "oops", "Oops", 10), call("c", "Edit"), answer("c", 12), Turn(Kind.USER, "last", "No", 30)]


def headings(*arguments):
    return [line[3:] for line in sessions("show", *arguments).out.splitlines() if line.startswith("## ")]


def ids(*arguments):
    return " ".join(turn["turnId"] for turn in result(*arguments)["turns"])


def test_a_result_names_its_call_even_if_that_is_not_shown(holding):
    talk = holding(HISTORY)
    results = ["turn 3: tool result of turn 2 (Bash)", "turn 4: tool result of turn 1 (Read)"]
    assert headings(talk)[:5] == ["turn 0: user", "turn 1: tool call Read", "turn 2: tool call Bash", *results]
    assert headings(talk, "--turn", "3..4") == results
    assert result("show", talk, "--turn", 4)["turns"][0]["answers"] == {"turnIndex": 1, "turnId": "a", "name": "Read"}


def test_ranges_include_both_ends_and_count_from_the_end(holding):
    talk = holding(HISTORY)
    expected = {"1..2": [1, 2], "-3..": [4, 5, 6], "..1": [0, 1], "-3..-2": [4, 5], "5..-1": [5, 6], "-1": [6]}
    for turn, indexes in (expected | {"5..99": [5, 6], "-99..0": [0], "..": [*range(7)], "-7": [0]}).items():
        assert [each["turnIndex"] for each in result("show", talk, "--turn", turn)["turns"]] == indexes
        assert [each.turn_index for each in sessionferry.export(talk, turn=turn).turns] == indexes
    assert ids("show", talk, "--turn", "2..3", "--context", 1) == "a b b-out a-out"
    for turn in ("7", "-8", "7..", "3..2", "..-8", "1...2", "9" * 5000, ""):
        assert refusal("show", talk, "--turn", turn) == "not_found"


def test_roles_choose_among_the_turns_and_keep_their_numbers(holding):
    talk = holding(HISTORY)
    both = ["--role", "user", "--role", "assistant"]
    assert headings(talk, "--turn", "-4..", *both) == ["turn 5: user", "turn 6: assistant"]
    assert ids("show", talk, "--role", "assistant", "--raw") == "think done"
    assert ids("show", talk, "--role", "all") == ids("show", talk)
    assert [turn.text for turn in sessionferry.export(talk, roles="user").turns] == ["Go", "Again"]
    with pytest.raises(sessionferry.SessionsError, match="no role 'robot'"):
        sessionferry.export(talk, roles=["robot"])


def test_rewound_turns_stand_where_they_were_said_and_only_on_request(holding):
    talk = holding(HISTORY, REWOUND)
    assert ids("export", talk) == "ask a b b-out a-out again done"
    everything = "ask a b b-out a-out oops c c-out again done last"
    assert ids("export", talk, "--include-rewound") == ids("show", talk, "--include-rewound") == everything
    assert ids("show", talk, "--turn", "5", "--include-rewound") == "oops c c-out again"
    (turn,) = result("show", talk, "--turn", "oops")["turns"]
    assert (turn["rewound"], "turnIndex" in turn) == (True, False)
    assert headings(talk, "--turn", "c-out", "--context", 1) == [
        "rewound turn c: tool call Edit",
        "rewound turn c-out: tool result of turn c (Edit)",
        "turn 5: user",
    ]
    assert sessions("export", talk, "--include-rewound", "--format", "html").out.count(" rewound</span>") == 3


def test_a_huge_text_loses_its_colours_and_nothing_else_between_pieces(holding, monkeypatch):
    monkeypatch.setattr(markdown_text, "_PIECE", 20)
    talk = holding([Turn(Kind.TOOL_RESULT, "out", "\x1b[31mred\x1b[0m\n" * 3 + "x" * 50 + "\x1b[2J")])
    assert sessions("show", talk).out.endswith("```\n" + "red\n" * 3 + "x" * 50 + "␛[2J\n```\n")


@pytest.mark.parametrize("agent", AGENTS)
def test_each_readers_two_streams_can_be_read_side_by_side(world, env, agent):
    restore(world.home, "cursor")
    for source in all_sources(env, [agent]):
        conversation = open_conversation(source)
        turns = list(transcript.Transcript(env, source).select(raw=True, include_rewound=True))
        assert [turn.turn_id for turn in turns if turn.rewound] == [turn.id for turn in conversation.rewound()]
        assert [turn.turn_id for turn in turns if not turn.rewound] == [turn.id for turn in conversation.history()]
    assert turns


def test_a_huge_result_is_masked_across_its_cut(holding):
    text = "password=" + "hunter" + "22 " + "word " * 300_000
    talk = holding([Turn(Kind.TOOL_RESULT, "out", text)])
    (whole,), (cut,) = (result("show", talk, "--max-tool-chars", limit)["turns"] for limit in (0, 12))
    assert (cut["text"], cut["cutCharacters"]) == ("password=[ma", len(whole["text"]) - 12)
