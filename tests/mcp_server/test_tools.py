import json

import pytest

from sessionferry.demo.history import build
from sessionferry.mcp.bounds import ANSWER_BYTES
from sessionferry.mcp.tools import TOOLS, answer
from sessionferry.model import Write
from tests.agents.claude.transcripts import Script, chat
from tests.support.cli import result, sessions
from tests.support.homes import restore, snapshot
from tests.support.privacy import exclude

KEY = "ghp_" + "a1B2c3D4e5" * 4


def call(env, tool, **arguments):
    reply = answer(env, tool, arguments)
    assert len(reply.text.encode()) <= ANSWER_BYTES
    parsed = json.loads(reply.text)
    assert reply.is_error == (parsed.get("ok") is False)
    assert parsed.get("code") != "internal", parsed
    return parsed


def pages(env, tool, cursor="offset", following="nextOffset", **arguments):
    found = [call(env, tool, **arguments)]
    while following in found[-1]:
        found.append(call(env, tool, **arguments, **{cursor: found[-1][following]}))
    return found


def conversation(home, *prompts, id="talk"):
    script = Script(home, id)
    for prompt in prompts:
        script.user(prompt)
    return script.save(home)


def test_the_tools_agree_with_the_command_line_and_change_nothing(home):
    env = build(home)
    before = snapshot(home)
    matches = call(env, "search", terms=["retry"], provider="claude")["matches"]
    assert matches == result("search", "retry", "--provider", "claude", env=env)["matches"] != []
    id, index = matches[0]["sessionId"], matches[0]["turnIndex"]
    (turn,) = call(env, "show", id=f"claude:{id[:8]}", turn=index, limit=1)["turns"]
    assert turn["text"] == result("show", id, "--turn", index, env=env)["turns"][0]["text"]

    check = call(env, "check_handoff", id=id, to="codex", redact=True, maxTokens=0)
    expected = result("open", id, "--to", "codex", "--redact", "--max-tokens", 0, "--check", env=env)
    assert (check["writable"], check["plan"], check["losses"]) == (True, expected["plan"], expected["losses"])
    assert snapshot(home) == before
    assert result(*check["command"].split()[1:], env=env)["plan"] == check["plan"]


@pytest.mark.parametrize(
    ("tool", "key", "arguments", "words"),
    [
        ("list", "sessions", {"since": "2w", "query": "e"}, ["--since", "2w", "--query", "e"]),
        ("blame", "changes", {"path": "~/work"}, ["~/work"]),
        ("usage", "rows", {"by": "session"}, ["--by", "session"]),
    ],
)
def test_the_pages_of_a_report_add_up_to_the_command_lines(home, tool, key, arguments, words):
    env = build(home)
    restore(home, "claude")
    paged, whole = pages(env, tool, limit=2, **arguments), result(tool, *words, env=env)
    items = [item for page in paged for item in page[key]]
    same = {"list": "sessionId", "blame": "turnId", "usage": "costUsd"}[tool]
    assert [each[same] for each in items] == [each[same] for each in whole[key]]
    assert (len(paged) > 1, paged[0]["total"]) == (True, whole["total"])


def test_reports_mask_and_leave_out_what_is_excluded(world, env):
    say = world.composer()
    writing = say.reply(None, (Write(str(world.shop / "a.py"), ""), "Wrote"))
    id = world.start("claude", [say.prompt(f"Use {KEY} " + "长" * 3000), writing], title=KEY).partition(":")[2]

    def answers():
        return json.dumps([call(env, "list", workspace=str(world.shop)), call(env, "blame", path=str(world.shop))])

    assert (answers().count(id), KEY in answers()) == (2, False)
    exclude(env, str(world.shop))
    assert id not in answers()


def test_a_check_says_what_is_in_the_way(env, home):
    conversation(home, "Hello")
    check = call(env, "check_handoff", id="talk", to="opencode")
    assert (check["writable"], check["blocked"]["code"]) == (False, "store_missing")


def test_evidence_gives_matches_for_terms_and_else_what_recurs(env, home):
    for id in "abc":
        conversation(home, "Always run the tests before you commit", f"Review src/{id}.py", "A preview", id=id)
    found = call(env, "evidence", terms=["review", "审查"])
    assert sorted((each["turnIndex"], each["artifacts"]) for each in found["matches"][:1]) == [
        (1, {"path": [f"src/{found['matches'][0]['sessionId']}.py"]})
    ]
    assert (found["total"], found["matches"][0]["matchedQueries"], found["patterns"]) == (3, ["review"], [])
    recurring = call(env, "evidence")
    assert ("preference", 3) in [(each["bucket"], each["support"]) for each in recurring["patterns"]]
    assert recurring["warnings"] == []


@pytest.mark.parametrize("tool", ["search", "evidence"])
def test_pages_of_matches_leave_nothing_out(env, home, tool):
    conversation(home, *(f"迁移 {number} " + "任务" * 200 for number in range(130)))
    found = pages(env, tool, terms=["迁移"], limit=100)
    assert len(found) > 2
    assert [match["turnIndex"] for page in found for match in page["matches"]] == list(range(130))


def test_pages_of_turns_leave_nothing_out(env, home):
    conversation(home, *(f"{number} " + "long " * 2000 for number in range(30)))
    found = pages(env, "show", "turn", "nextTurn", id="talk", limit=100)
    assert [turn["turnIndex"] for page in found for turn in page["turns"]] == list(range(30))


@pytest.mark.parametrize("filling", ["plain ", "任务🙂", '\x01"\\\x85.'])
def test_the_parts_of_a_long_turn_make_the_whole(env, home, filling):
    text = "Start " + filling * 12_000 + " end"
    conversation(home, text, "Next")
    parts = [call(env, "show", id="talk")["turns"][0]]
    while "nextOffset" in parts[-1]:
        parts += call(env, "show", id="talk", turn=0, offset=parts[-1]["nextOffset"])["turns"]
    assert "".join(part["text"] for part in parts) == text
    assert {part["characters"] for part in parts} == {len(text)}


def test_secrets_are_masked_wherever_a_page_starts(env, home):
    script = Script(home)
    script.user(f"Deploy with `curl https://example.com/?k={KEY}` and {KEY}")
    script.call("Bash", {"command": f"deploy {KEY}"})
    script.result(f"deployed {KEY}")
    script.save(home)
    answers = [
        call(env, "search", terms=["deploy"], roles=["all"]),
        call(env, "evidence", terms=["deploy"]),
        call(env, "show", id="talk"),
        call(env, "show", id="talk", turn=2, offset=len("deployed ghp_")),
    ]
    for each in map(json.dumps, answers):
        assert "github-token]" in each
        assert KEY[-12:] not in each
    assert call(env, "show", id="talk", redact=False)["code"] == "usage"


def test_an_excluded_conversation_looks_like_one_that_never_was(env, home):
    chat(home, home / "diary", "talk-in-diary")
    chat(home, home, "talk-private")
    chat(home, home, "talk-public")
    assert call(env, "show", id="talk")["code"] == "ambiguous"
    exclude(env, "~/diary", "talk-private")

    for tool in ("search", "evidence"):
        found = call(env, tool, terms=["hello"], includeAutomation=True)
        assert {match["sessionId"] for match in found["matches"]} == {"talk-public"}
    never_was = call(env, "show", id="nothing")
    for id in ("talk-in-diary", "claude:talk-private", "talk-pr"):
        assert call(env, "show", id=id) == call(env, "check_handoff", id=id, to="codex") == never_was
    assert call(env, "show", id="talk")["sessionId"] == "talk-public"


def test_a_check_does_not_give_away_an_excluded_counterpart(home):
    env = build(home)
    id = result("claude", "list", env=env)["sessions"][0]["sessionId"]
    copy = result("open", id, "--to", "codex", env=env)["sessionId"]
    exclude(env, copy)
    assert call(env, "check_handoff", id=id, to="codex")["code"] == "not_found"
    assert copy not in json.dumps(call(env, "check_handoff", id=id, to="codex", full=True))


def test_a_path_is_no_id(env, home):
    path = conversation(home, "Hello")
    (home / "loose").write_bytes(path.read_bytes())
    sessions("show", path)
    for id in (str(path), "loose", "~/loose", f"claude:{path}"):
        assert call(env, "show", id=id[-200:])["code"] == "not_found"
        assert call(env, "check_handoff", id=id[-200:], to="codex")["code"] == "not_found"


@pytest.mark.parametrize(
    ("tool", "arguments", "code"),
    [
        ("rename", {}, "usage"),
        ("search", {}, "usage"),
        ("search", {"terms": [""]}, "usage"),
        ("search", {"terms": ["a"], "limit": 0}, "usage"),
        ("search", {"terms": ["a"], "roles": ["boss"]}, "usage"),
        ("search", {"terms": ["a"], "provider": "x" * 100_000}, "usage"),
        ("search", {"terms": ["a"], "workspace": "a\0b"}, "usage"),
        ("evidence", {"terms": [" "]}, "usage"),
        ("evidence", {"days": -1}, "usage"),
        ("show", {"id": "talk", "turn": 1}, "not_found"),
        ("show", {"id": "talk", "offset": 5}, "usage"),
        ("check_handoff", {"id": "talk", "to": "cursor"}, "unsupported"),
    ],
)
def test_bad_arguments_get_a_cause_and_a_hint(env, home, tool, arguments, code):
    conversation(home, "Hello")
    failure = call(env, tool, **arguments)
    assert (failure["code"], bool(failure["error"]), bool(failure["hint"])) == (code, True, True)


def test_a_models_nulls_and_quoted_numbers_are_understood(env, home):
    conversation(home, "Hello", "Hello again")
    assert call(env, "search", terms=["hello"], limit="1", provider=None)["nextOffset"] == 1


@pytest.mark.parametrize("name", TOOLS)
def test_a_schema_is_flat_and_describes_each_argument(name):
    schema = TOOLS[name].schema
    assert not any(word in json.dumps(schema) for word in ("$ref", "anyOf"))
    assert all(each["description"] and each["type"] for each in schema["properties"].values())
