"""Conversations that Claude Code 2.1.358 really wrote."""

import os

import pytest
from msgspec.structs import replace

from sessionferry.agents.claude import layout, read, store
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.model import Edit, Kind, Read, Shell, Write
from tests.support.homes import restore

from .transcripts import opened, project, said, sample_id, sources, texts

SHOP = "/home/dev/work/shop_api"
SUBAGENT = "agent-a27878e25f020d237"


@pytest.fixture(autouse=True)
def _samples(home):
    restore(home, "claude")


def of_kind(turns, kind):
    return [turn for turn in turns if turn.kind is kind]


def test_every_conversation_is_found_with_its_title_and_workspace(env):
    infos = {id: read.open(source).info for id, source in sources(env).items()}
    assert {id: (info.title, info.workspace) for id, info in infos.items()} == {
        sample_id(1): ("Fix cart total", SHOP),
        sample_id(2): ("数据库决定", "/home/dev/项目/商店 app"),
        sample_id(3): ("Plan refunds", SHOP),
        sample_id(4): ("Find price uses", SHOP),
        sample_id(5): (None, SHOP),
        sample_id(6): ("Start a blog", "/home/dev/work/draft/blog"),
        SUBAGENT: ("Find price uses", SHOP),
    }
    assert [id for id, info in infos.items() if info.is_headless] == [sample_id(5)]
    assert {info.model for info in infos.values()} == {"claude-opus-5-6"}


def test_parallel_calls_keep_both_results(env):
    turns = list(opened(env, sample_id(1)).history())
    calls, results = of_kind(turns, Kind.TOOL_CALL), of_kind(turns, Kind.TOOL_RESULT)
    assert [turn.call.actions for turn in calls] == [
        (Shell("sleep 1; ls", description="List files"),),
        (Read(f"{SHOP}/cart.py"),),
        (Edit(f"{SHOP}/cart.py", "i.price", "i.price * i.qty"),),
        (Write(f"{SHOP}/NOTES.md", "Total now counts quantity.\n"),),
        (Shell("cat test_cart.py"),),
    ]
    assert [turn.call_id for turn in results] == [calls[at].call_id for at in (1, 0, 2, 3, 4)]
    assert [turn.failed for turn in results] == [False, False, False, False, True]
    assert [turn.text for turn in of_kind(turns, Kind.REASONING)] == ["Look at the code and the files first."]
    assert any("Today's date" in turn.text for turn in of_kind(turns, Kind.INJECTED))


def test_the_persons_words_are_those_of_the_live_branch(env):
    prompts = of_kind(opened(env, sample_id(2)).history(), Kind.USER)
    assert [(turn.text, turn.skill) for turn in prompts] == [
        ("订单表应该用什么数据库？😀", None),
        ("改用 PostgreSQL 吧", None),
        ("!echo 你好", None),
        ("/greet 小王", "greet"),
        ("/rename 数据库决定", "rename"),
        ("运行迁移", None),
        ("顺便加上索引", None),
        ("再跑一次", None),
    ]


def test_context_is_the_summary_then_what_was_preserved(env):
    conversation = opened(env, sample_id(3))
    summary, *rest = said(conversation.context())
    assert summary[0] is Kind.COMPACTION
    assert [text for _, text in rest] == [
        "Noted: store credit.",
        "/compact",
        "What did we decide?",
        "14 days, paid as store credit.",
    ]
    assert said(conversation.history())[3:5] == [(Kind.ASSISTANT, "Noted: store credit."), summary]


def test_a_subagent_is_its_own_conversation(env):
    parent, child = list(opened(env, sample_id(4)).history()), opened(env, SUBAGENT)
    assert [turn.subagent_id for turn in of_kind(parent, Kind.TOOL_RESULT)] == [SUBAGENT]
    assert len(of_kind(parent, Kind.USER)) == 1
    assert (child.info.is_subagent, child.info.parent_id) == (True, sample_id(4))
    assert said(child.history())[0] == (Kind.DELEGATION, "List every use of price.")


def test_images_and_spilled_output_are_read_wherever_the_store_now_is(env):
    turns = list(opened(env, sample_id(5)).history())
    assert [turn.kind for turn in turns if turn.images] == [Kind.USER, Kind.TOOL_RESULT]
    output = of_kind(turns, Kind.TOOL_RESULT)[-1].text
    assert output.splitlines() == [f"order-{number:044}" for number in range(1, 61)]


def test_a_fork_shares_turn_ids_and_spilled_output_with_its_original(env, home):
    folder = project(home, SHOP)
    (folder / "fork.jsonl").write_bytes((folder / f"{sample_id(5)}.jsonl").read_bytes())
    assert list(opened(env, "fork").history()) == list(opened(env, sample_id(5)).history())


def test_a_spilled_file_that_links_out_of_the_store_is_not_read(env, home):
    (spilled,) = project(home, SHOP).rglob("*.txt")
    spilled.unlink()
    (home / "diary").write_text("private")
    spilled.symlink_to(home / "diary")
    assert texts(opened(env, sample_id(5)).history())[-2].startswith("<persisted-output>")


def test_the_title_file_counts_and_changes_the_stamp(env, home):
    before = sources(env)[sample_id(4)].stamp
    (project(home, SHOP) / sample_id(4) / "custom-title.json").write_text('{"customTitle": "Prices"}')
    assert opened(env, sample_id(4)).info.title == "Prices"
    assert sources(env)[sample_id(4)].stamp != before


def test_a_broken_entry_is_a_warning(env, home):
    (project(home, SHOP) / "gone.jsonl").symlink_to(home / "nowhere")
    cache = DiscoveryCache()
    assert len(list(store.discover(env, cache))) == 7
    assert ["gone.jsonl" in warning for warning in cache.warnings] == [True]


def test_a_folder_or_a_transcript_with_links_to_it_is_listed_once(env, home):
    before = list(store.discover(env, DiscoveryCache()))
    project(home, "/a").symlink_to(project(home, SHOP))
    project(home, "/z").symlink_to(project(home, "/a").name)
    project(home, "/b").mkdir()
    (project(home, "/b") / f"{sample_id(1)}.jsonl").symlink_to(project(home, SHOP) / f"{sample_id(1)}.jsonl")
    assert sorted(store.discover(env, DiscoveryCache()), key=repr) == sorted(before, key=repr)

    project(home, SHOP).rename(home / "elsewhere")
    project(home, SHOP).symlink_to(home / "elsewhere")
    assert sorted(source.id for source in store.discover(env, DiscoveryCache())) == sorted(one.id for one in before)


def test_the_settings_beside_the_store_are_among_its_locations(env, home):
    assert {str(home / ".claude"), str(home / ".claude.json")} <= set(store.locations(env))


def test_the_store_can_be_named(env, home):
    os.rename(home / ".claude", home / "other")
    assert (store.roots(env), sources(env)) == ([], {})
    assert len(sources(replace(env, variables={"CLAUDE_CONFIG_DIR": "~/other"}))) == 7


def test_only_its_own_format_is_identified(env, home):
    restore(home, "codex", "workbuddy", "cursor")
    identified = {str(path) for path in home.rglob("*.json*") if read.identify(env, str(path))}
    assert {path for path in identified if path.endswith(".jsonl")} == {one.path for one in sources(env).values()}


@pytest.mark.parametrize(
    ("workspace", "name"),
    [
        ("/a/My.app_v2 (x)", "-a-My-app-v2--x-"),
        ("/项目/😀", "------"),
        (r"C:\Users\me", "C--Users-me"),
        ("/home/dev/" + "x" * 191, "-home-dev-" + "x" * 190 + "-mf0zgj"),
    ],
)
def test_project_folder_names(workspace, name):
    assert layout.encode(workspace) == name
