"""The fixture home, in which every store and generation occurs."""

from pathlib import Path
from unittest.mock import Mock

import apsw
import pytest

from sessionferry.agents.cursor import parts, program, read, store
from sessionferry.errors import Code, SessionsError
from sessionferry.model import UNNUMBERED, Kind, Shell
from tests.agents.cursor.stores import GLOBAL_DATABASE, USER_FOLDER, execute, opened, said, sample_id, sources
from tests.support.homes import query, restore, snapshot

SHOP, SITE, BLOG = "/home/dev/code/shop-api", "/home/dev/code/my_site.v2", "/home/dev/code/team blog"
EXPECTED = {
    1: (SHOP, "Refund rounding", None, ["Please verify the refund", "Make sure the tests pass"]),
    2: (SHOP, None, 1, ["List every caller"]),
    3: ("/home/dev/项目/数据 tool", None, None, ["请验证导入脚本", "Make sure the tests pass"]),
    4: (SITE, "Mobile navbar overlap", None, ["The navbar overlaps", "Always use rem units"]),
    5: (BLOG, "RSS feed dates", None, ["Explain why the RSS dates"]),
    6: ("", "Regex help", None, ["Write a regex"]),
    7: ("/home/dev/old-notes", None, None, ["How to merge", "Show me a preview. My config has this line:\nuser:\nand"]),
    8: (SHOP, None, None, ["You are running as an automated worker"]),
    9: (SITE, "Find z-index rules", 4, ["Find every z-index rule"]),
    10: (BLOG, "Slug function", None, ["Add a slug function"]),
}


@pytest.fixture(autouse=True)
def _sample(home):
    restore(home, "cursor")


def blob_store(home, number):
    return next(home.glob(f".cursor/chats/*/{sample_id(number)}/store.db"))


def test_each_conversation_is_found_once_and_nothing_changes(home, env):
    before = snapshot(home)
    assert sorted(sources(env)) == sorted(map(sample_id, EXPECTED))
    turns = [turn for source in sources(env).values() for turn in read.open(source).history()]
    assert len({turn.id for turn in turns}) == len(turns)
    assert not any("ABANDONED" in turn.body for turn in turns)
    assert store.roots(env) == [str(home / ".cursor"), str(home / USER_FOLDER)]
    assert snapshot(home) == before


@pytest.mark.parametrize("number", EXPECTED)
def test_reading(env, number):
    workspace, title, parent, beginnings = EXPECTED[number]
    source = sources(env)[sample_id(number)]
    conversation = read.open(source)
    info, turns = conversation.info, list(conversation.history())
    assert (info.workspace, info.title, info.parent_id) == (workspace, title, parent and sample_id(parent))
    assert info.is_subagent == (number in (2, 8, 9))
    prompts = [turn.text for turn in turns if turn.kind is (Kind.DELEGATION if parent else Kind.USER)]
    assert [text[: len(start)] for text, start in zip(prompts, beginnings, strict=True)] == beginnings
    assert bool(conversation.damage.notes) == (number in (4, 8))


def test_the_workspace_says_how_it_was_found(env):
    found = {n: opened(env, sample_id(n)).info for n in (1, 7, 8)}
    assert {n: (info.workspace_confidence, info.workspace_source) for n, info in found.items()} == {
        1: ("explicit", "store-db"),
        7: ("decoded", "project-key"),
        8: ("explicit", "project-key"),
    }


def test_the_blob_store_supplies_results_and_the_transcript_its_subagent(env):
    conversation = opened(env, sample_id(1))
    shell, failure, task, report = (turn for turn in conversation.history() if turn.call_id)
    assert shell.call.actions == (Shell("pytest -q tests/test_refund.py", None, "Run refund tests"),)
    assert (failure.call_id, failure.text, failure.failed) == ("call_1", "Exit code: 1\n1 failed, 6 passed", True)
    assert (task.subagent_id, report.failed) == (sample_id(2), False)
    assert set(conversation.info.extra) == {"chatId", "jsonlPath", "storeDbPath", "metaJsonPath", "mode"}
    assert (conversation.info.created_ms, conversation.info.updated_ms) == (1789376710000, 1789381260000)


def test_the_context_starts_at_the_summary(env):
    assert said(turn for turn in opened(env, sample_id(3)).context() if turn.kind not in UNNUMBERED) == [
        ("compaction", "Summary of earlier work: the importer now accepts empty files."),
        ("user", "Make sure the tests pass before you commit."),
        ("assistant", "All 12 tests pass."),
    ]


@pytest.mark.parametrize("number", [1, 4])
def test_the_transcript_stands_in_for_a_lost_database_with_the_same_turn_ids(home, env, number):
    def spoken():
        turns = opened(env, sample_id(number)).history()
        return [(turn.id, turn.text) for turn in turns if turn.kind in (Kind.USER, Kind.ASSISTANT, Kind.TOOL_CALL)]

    before = spoken()
    (blob_store(home, 1) if number == 1 else home / GLOBAL_DATABASE).write_bytes(b"not a database" * 100)
    assert spoken() == before
    assert Kind.TOOL_RESULT not in {turn.kind for turn in opened(env, sample_id(number)).history()}


def test_a_chat_without_any_readable_copy_is_an_error(home, env):
    execute(blob_store(home, 3), "DELETE FROM blobs")
    with pytest.raises(SessionsError) as raised:
        opened(env, sample_id(3))
    assert raised.value.code is Code.UNREADABLE


def test_only_the_clis_chats_can_be_resumed(env):
    commands = {chat: program.resume(env, source, None) for chat, source in sources(env).items()}
    assert {chat: (found.arguments, found.variables) for chat, found in commands.items() if found} == {
        chat: (["cursor-agent", "--resume", chat], {}) for chat in (sample_id(1), sample_id(3))
    }


def test_findings(home, env):
    assert [(found.code, found.message[-2:]) for found in program.findings(env)] == [("transcript_only", "3.")]
    (home / GLOBAL_DATABASE).write_bytes(b"not a database" * 100)
    assert program.findings(env)[0].code == "unreadable_store"
    assert program.skill_install_folders(env) == [str(home / ".cursor/skills")]


def test_files_are_identified_by_their_content(home, env):
    for number in (1, 2, 7, 8):
        source = sources(env)[sample_id(number)]
        assert said(read.open(read.identify(env, source.path)).history()) == said(read.open(source).history())
    restore(home, "claude", "codex", "workbuddy")
    others = [path for path in home.rglob("*") if path.is_file() and ".cursor" not in path.parts]
    assert not any(read.identify(env, str(path)) for path in others)


def test_the_branch_is_the_editors(env):
    assert opened(env, sample_id(4)).info.branch == "fix/navbar"


def test_the_parts_of_a_chat_of_the_cli(home, env):
    found = parts.parts(env, sources(env)[sample_id(1)])
    assert [each.id for each in found.conversations] == [sample_id(1), sample_id(2)]
    transcripts = home / ".cursor/projects/home-dev-code-shop-api/agent-transcripts" / sample_id(1)
    assert (list(map(found.absolute, found.files)), found.rows) == (
        [str(blob_store(home, 1).parent), str(transcripts)],
        [],
    )


def test_the_parts_of_a_chat_of_the_editor(home, env):
    found = parts.parts(env, sources(env)[sample_id(4)])
    family = [sample_id(4), sample_id(9)]
    assert [each.id for each in found.conversations] == family
    keys = query(home / GLOBAL_DATABASE, "SELECT key FROM cursorDiskKV UNION SELECT composerId FROM composerHeaders")
    expected = [key for (key,) in keys if any(chat in key for chat in family)]
    assert sorted(value for row in found.rows for value in row.key.values()) == sorted(expected)
    assert [(home / ".cursor") in Path(found.absolute(file)).parents for file in found.files] == [True]


def test_a_tab_cannot_go_by_itself(env):
    (tab,) = (source for source in sources(env).values() if "workspaceStorage" in source.path)
    with pytest.raises(SessionsError) as raised:
        parts.parts(env, tab)
    assert raised.value.code is Code.UNSUPPORTED


def test_locations_cover_all_that_cursor_keeps(home, env):
    assert all(any(map(path.is_relative_to, store.locations(env))) for path in home.rglob("*") if path.is_file())


def test_a_linked_folder_adds_nothing(home, env):
    before = sources(env)
    for parent in (".cursor/projects", ".cursor/chats", f"{USER_FOLDER}/workspaceStorage"):
        for folder in list((home / parent).iterdir()):
            folder.with_name(f"0-link-{folder.name}").symlink_to(folder)
    assert sources(env) == before


@pytest.mark.parametrize("fault", [apsw.BusyError, apsw.IOError])
def test_no_poorer_copy_stands_in_for_one_that_fails_in_passing(env, monkeypatch, fault):
    source = sources(env)[sample_id(1)]
    monkeypatch.setattr(apsw, "Connection", Mock(side_effect=fault))
    with pytest.raises(SessionsError):
        read.open(source)


def test_a_chat_that_was_listed_without_its_database_is_read_again(env, monkeypatch):
    whole = sources(env)[sample_id(4)]
    monkeypatch.setattr(apsw, "Connection", Mock(side_effect=apsw.BusyError))
    assert sources(env)[sample_id(4)].stamp != whole.stamp
