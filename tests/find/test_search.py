import json
import random
import shutil

import pytest

import sessionferry
from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Conversation
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.times import iso
from sessionferry.find.snippets import snippet, spans
from sessionferry.index import database
from sessionferry.index.digest import summarize
from sessionferry.model import UNNUMBERED, Info, Kind, Shell, Source, ToolCall, Turn
from sessionferry.redact import without_colours
from sessionferry.storage.compression import zstd
from tests.support.cli import refusal, result, sessions
from tests.support.homes import query, restore
from tests.support.world import WRITERS

EVERYTHING = sessionferry.Filters(include_automation=True)
ODD = [
    "迁",
    "serIdTok",
    "ECONNRESET: foo.bar(x=1)",
    "100%",
    "a_b",
    'say "hi"',
    "C:\\tmp\\n",
    "STRASSE",
    "οδος",
    "🙂",
    "\u212a9",
]
ODD_TEXT = '数据迁移 getUserIdToken ECONNRESET: foo.bar(x=1) 100% a_b say "hi" C:\\tmp\\n Straße ΟΔΟΣ 🙂 k9'


def found(*arguments):
    return [
        (match["provider"], match["role"], match["text"])
        for match in result("search", *arguments, "--limit", "0")["matches"]
    ]


def every_turn(env):
    """The plain, slow way: (identity, folded text) of each numbered turn of each conversation."""
    return [
        (turn.identity(name), without_colours(turn.body).casefold())
        for name, agent in AGENTS.items()
        for source in agent.store.discover(env, DiscoveryCache())
        for turn in agent.reader().open(source).history()
        if turn.kind not in UNNUMBERED
    ]


def escape_everything(path):
    """As a store does that writes ASCII only, and some letters as escapes too."""
    lines = (json.dumps(json.loads(line)) for line in path.read_bytes().splitlines())
    path.write_text("".join(line.replace("ECONN", "\\u0045CONN") + "\n" for line in lines))


@pytest.fixture
def odd_world(world):
    """Odd text in every role of every agent: stored plainly, escaped, as JSON inside JSON, and compressed."""
    for agent in WRITERS:
        for twist in (None, escape_everything):
            say = world.composer()
            uses = [(Shell(ODD_TEXT), "ok"), (ToolCall("lookup", {"q": [{"deep": ODD_TEXT}]}), ODD_TEXT)]
            reference = world.start(agent, [say.prompt(ODD_TEXT), say.reply(ODD_TEXT, *uses)])
            path = world.path(reference)
            if twist and path.suffix == ".jsonl":
                twist(path)
            if twist and agent == "codex":
                path.with_suffix(".jsonl.zst").write_bytes(zstd.compress(path.read_bytes()))
                path.unlink()
    return world


@pytest.mark.parametrize("few", [500, 0], ids=["chunks looked up", "all chunks scanned"])
def test_terms_match_literally_however_they_are_stored(odd_world, monkeypatch, few):
    monkeypatch.setattr(database, "_FEW_CONVERSATIONS", few)
    for term in ODD:
        roles = [role for _, role, _ in found(term, "--role", "all", "--workspace", odd_world.shop)]
        assert [roles.count(role) for role in ("user", "assistant", "tool")] == [
            len(WRITERS) * each for each in (2, 2, 6)
        ], term
    assert found("a%b", "--role", "all") == found("1_0", "--role", "all", "--workspace", odd_world.shop) == []


@pytest.mark.slow
@pytest.mark.parametrize("opencode", ["opencode-2x", "opencode-upgraded"])
def test_results_equal_those_of_a_plain_slow_search(odd_world, env, opencode):
    if opencode == "opencode-2x":
        shutil.rmtree(odd_world.home / ".local/share/opencode")
        restore(odd_world.home, opencode)
    restore(odd_world.home, "cursor")
    turns, chance = every_turn(env), random.Random(opencode)
    for _ in range(120):
        text = chance.choice([text for _, text in turns if text.strip()])
        starts = [chance.randrange(len(text)) for _ in range(chance.choice([1, 1, 2]))]
        terms = [text[start : start + chance.choice([1, 2, 5, 9, 30])].upper() for start in starts]
        expected = {identity for identity, text in turns if all(term.casefold() in text for term in terms)}
        matches = sessionferry.search(terms, EVERYTHING, roles=["all"], limit=0, env=env).matches
        assert len(matches) == len(expected) > 0, terms


def test_spilled_output_is_searched(world):
    query(world.home / ".workbuddy/workbuddy.db", "UPDATE sessions SET deleted_at = NULL")
    for spill in world.home.glob("**/tool-results/*.txt"):
        spill.write_text(spill.read_text() + "\nthe very last zebra")
    assert sorted(agent for agent, *_ in found("last zebra", "--role", "tool")) == ["claude", "workbuddy"]


def test_only_typed_text_is_the_persons(world):
    restore(world.home, "cursor")
    for injected in (
        "vendor text omitted",
        "AGENTS.md instructions",
        "task-notification",
        "system-reminder",
        "ABANDONED",
    ):
        assert found(injected, "--role", "user", "--include-automation") == []
    assert found("List every caller", "--role", "user", "--include-subagents") == []
    assert [role for _, role, _ in found("List every caller", "--include-subagents")] == ["assistant"]
    assert found("MongoDB") == found("Delete everything") == []
    assert [text for _, _, text in found("顺便加上索引")] == ["顺便加上索引"]


def test_a_copied_turn_is_found_once_in_its_original_unless_that_is_filtered_out(world):
    a = world.start("claude")
    b = world.hand_off(a, "codex")
    fork = world.path(a).with_name("99999999-0000-4000-8000-999999999999.jsonl")
    shutil.copy(world.path(a), fork)
    world.work(fork.stem, "two")
    for filters, expected in [([], a), (["--provider", "codex"], b)]:
        for term, role in [("ask one", "user"), ("out one", "tool")]:
            (match,) = result("search", term, "--role", role, *filters)["matches"]
            assert f"{match['provider']}:{match['sessionId']}" == expected


def test_a_match_cites_the_turn_that_show_gives(world):
    restore(world.home, "cursor")
    matches = result("search", "the", "--role", "all", "--limit", "0", "--include-automation")["matches"]
    assert {match["provider"] for match in matches} == set(AGENTS)
    for match in matches[::4]:
        for turn in (match["turnIndex"], match["turnId"]):
            (shown,) = result("show", f"{match['provider']}:{match['sessionId']}", "--turn", turn)["turns"]
            assert (shown["turnIndex"], shown["turnId"], shown["kind"]) == (
                match["turnIndex"],
                match["turnId"],
                match["kind"],
            )


def test_a_secret_is_masked_before_the_snippet_is_cut(world):
    secret, say = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8", world.composer()
    text = f"{secret} {'x' * 70} needle {'y' * 300}"
    a = world.start("claude", [say.prompt(text), say.reply(None, (Shell(f"echo {text}"), text))], title=secret)
    for command in (
        ["search", "needle", "--role", "all"],
        ["list", "--limit", "0"],
        ["show", a],
        ["export", a],
        ["export", a, "--format", "html"],
    ):
        assert secret[-12:] not in sessions(*command).out
        assert secret[-12:] in sessions(*command, "--no-redact").out
    assert result("export", a)["masked"] == 3


def test_filters(world, monkeypatch):
    here = [world.start("claude", workspace=world.folder(name)) for name in ("work/shop", "work/shop/api")]
    world.start("claude", workspace=world.folder("work/shop2"), title="退款 Rounding")
    monkeypatch.chdir(world.shop)
    for spelling in (".", "~/work/shop/", world.shop):
        assert world.conversations_in(spelling) == sorted(here)
    assert world.conversations_in(world.session(here[1])["workspaceKey"]) == here[1:]
    assert result("list", "--query", "退款 rOUND")["total"] == 1
    assert result("list", "--workspace", "~", "--days", "30")["total"] == 0
    shown, everything = result("list", "--limit", "2"), result("list", "--include-automation")
    assert (len(shown["sessions"]), shown["hidden"]) == (2, everything["total"] - shown["total"])
    assert shown["hidden"] >= 3
    assert result("list", "--session-id", "agent-a27878e25f020d237")["total"] == 1


def test_bad_terms():
    assert refusal("search", "", status=2) == refusal("search", "x", "--role", "robot", status=2) == "usage"


def test_snippets_centre_on_the_match_also_where_folding_changes_lengths():
    text = "ß" * 300 + " Needle " + "z" * 300
    cut = snippet(text, ["NEEDLE"])
    assert (len(cut), cut[:3], cut[-3:], cut.index("Needle")) == (180, "...", "...", 87)
    assert spans("Straße, STRASSE", ["strasse", "asse,"]) == [(0, 7), (8, 15)]


def test_a_secret_that_only_its_key_gives_away_is_masked_in_a_match(world):
    say = world.composer()
    world.start("claude", [say.prompt("Go."), say.reply(None, (ToolCall("connect", {"password": "Sunshine"}), "ok"))])
    assert found("connect", "--role", "tool", "--workspace", world.shop)[0][2].endswith("password: [masked:secret]")


def test_a_torn_row_after_a_rewind_does_not_revive_the_undone_turns(world):
    path = world.path("claude:2222")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:33], lines[33][: len(lines[33]) // 2] + b"\n", *lines[34:]]))
    assert found("MongoDB") == []
    assert len(found("顺便加上索引")) == 1


def test_a_built_in_command_is_not_the_first_prompt(world):
    typed = "<command-name>/clear</command-name>\n            <command-message>clear</command-message>"
    say = world.composer()
    a = world.start("claude", [say.prompt(typed), say.prompt("Fix the login.")])
    assert (world.story(a)[0], world.session(a)["firstUserQuery"]) == ("/clear", "Fix the login.")


def test_an_unreadable_store_is_not_taken_for_an_unknown_id(world):
    (world.home / ".local/share/opencode/opencode.db").write_bytes(b"not a database" * 100)
    assert refusal("show", "ses_d530f7c4") == "unreadable"


@pytest.mark.parametrize("agent", WRITERS)
def test_colour_codes_hide_no_match(world, agent):
    text, say = "\x1b[1;31mzeb\x1b[m\x1b[Kra:\x1b[0m failed", world.composer()
    world.start(agent, [say.prompt(text), say.reply(text, (Shell(text), text))])
    texts = [text for _, _, text in found("zebra: failed", "--role", "all")]
    assert (len(texts), any("\x1b" in each for each in texts)) == (4, False)


@pytest.mark.parametrize("agent", AGENTS)
def test_rewound_turns_are_found_on_request_and_mentioned_otherwise(home, env, agent):
    restore(home, agent)
    conversations = map(AGENTS[agent].reader().open, AGENTS[agent].store.discover(env, DiscoveryCache()))
    standing = {identity for identity, _ in every_turn(env)}
    rewound = {
        turn.id
        for conversation in conversations
        for turn in conversation.rewound()
        if turn.kind not in UNNUMBERED and "e" in turn.body.lower() and turn.identity(agent) not in standing
    }
    command = ("search", "e", "--role", "all", "--include-automation", "--limit", "0")
    usual, whole = result(*command), result(*command, "--include-rewound")
    marked = [match for match in whole["matches"] if match.get("rewound")]
    assert {match["turnId"] for match in marked} == rewound
    assert [match for match in whole["matches"] if match not in marked] == usual["matches"]
    assert (usual["hiddenRewound"], whole["hiddenRewound"]) == (len(rewound), 0)
    assert ("--include-rewound" in sessions(*command).err) == bool(rewound)
    for match in marked:
        (shown,) = result("show", f"{agent}:{match['sessionId']}", "--turn", match["turnId"])["turns"]
        assert shown["turnId"] == match["turnId"]


@pytest.mark.parametrize("agent", WRITERS)
def test_times_select_turns(world, agent):
    reference = world.start(agent, "zebra early")
    world.work(reference, "zebra late")
    between = iso(world.turns(reference)[4]["timestampMs"])
    for option, word in [("--until", "early"), ("--since", "late")]:
        texts = [text for _, _, text in found("zebra", "--role", "all", option, between)]
        assert [word in text for text in texts] == [True] * 4


def test_a_default_search_that_finds_little_says_where_else_to_look(world):
    world.start("claude", "zebra")
    assert "--role all" in sessions("search", "zebra").err
    assert "--role all" in result("search", "out zebra")["hints"][0]
    assert result("search", "zebra", "--role", "all")["hints"] == []
    assert "--role all" not in sessions("search", "e").err


def test_a_conversation_is_not_named_after_what_a_model_wrote(env):
    class Delegated(Conversation):
        info = Info()

        def history(self):
            yield from (Turn(Kind.DELEGATION, "1", "Implement the plan"), Turn(Kind.USER, "2", "Why is it slow?"))

    session = summarize(Source("claude", "id", "path", "root", ""), Delegated())
    assert (session.heading, session.user_turn_count) == ("Why is it slow?", 1)
