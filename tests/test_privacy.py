"""What is listed under `exclude` stays out of sight, yet moves with its folder."""

import json
import os
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.claude import read as claude_read
from sessionferry.index.access import all_sources
from sessionferry.notices import notice
from sessionferry.paths import Relocation
from sessionferry.privacy import Privacy
from tests.agents.claude.transcripts import chat
from tests.evidence.history import converse, fork
from tests.support.cli import refusal, result, sessions
from tests.support.homes import query, restore
from tests.support.privacy import exclude as exclude_in

WRITERS = [name for name, agent in AGENTS.items() if agent.can_write]
MOVERS = [name for name in WRITERS if AGENTS[name].can_move]
ID = "3f2a91c0-0000-4000-8000-00000000c0de"


def exclude(world, *entries):
    world.configure(f"# Mine.\nexclude = {json.dumps([str(each) for each in entries])}\n")


def listed():
    found = result("list", "--include-automation", "--limit", "0")["sessions"]
    return {f"{each['provider']}:{each['sessionId']}" for each in found}


def assert_private(env, word, *references):
    assert not listed() & set(references)
    assert result("search", word, "--role", "all", "--include-automation")["total"] == 0
    assert {refusal("show", each) for each in references} == {"not_found"}
    assert word.encode() not in cached_bytes(env)


def migrated(reference, folder, *options):
    return f"{reference.partition(':')[0]}:{result('migrate', reference, folder, '--yes', *options)['sessionId']}"


def other_than(agent):
    return WRITERS[WRITERS.index(agent) - 1]


def cached_bytes(env):
    return b"".join(path.read_bytes() for path in Path(env.cache_dir).iterdir())


def test_an_excluded_workspace_leaves_the_index_and_every_query(world, env):
    private = [world.start(agent, "xyzzy", world.folder("private/tax"), title="plugh") for agent in WRITERS]
    assert result("search", "ask xyzzy")["total"] == len(WRITERS)
    assert b"xyzzy" in cached_bytes(env)

    exclude(world, "~/private")

    assert result("search", "xyzzy", "--role", "all", "--include-automation")["total"] == 0
    assert world.conversations_in(world.home) == []
    assert [refusal("show", each) for each in private] == ["not_found"] * len(WRITERS)
    assert b"xyzzy" not in cached_bytes(env)
    assert b"plugh" not in cached_bytes(env)
    exclude(world)
    assert result("search", "ask xyzzy")["total"] == len(WRITERS)


def test_an_excluded_conversation_takes_its_subagents_and_copies_along(world):
    a = world.start("claude", "xyzzy")
    b = world.hand_off(a, "codex")
    world.hand_off(b, "opencode")
    exclude(world, a, "44444444")
    assert result("search", "xyzzy")["total"] == 0
    listed = result("claude", "list", "--include-subagents")["sessions"]
    assert [each for each in listed if each["isSubagent"] or each["sessionId"].startswith("4444")] == []


def test_it_still_moves_and_stays_private_there(world):
    private = sorted(world.start(agent, "xyzzy") for agent in WRITERS)
    exclude(world, world.shop)
    sessions("rename", "~/work", "~/office", "--yes")
    sessions("migrate", private[0], world.folder("public"))
    world.hand_off(private[1], "claude", "--cwd", "~/public")
    assert result("search", "xyzzy")["total"] == 0
    exclude(world)
    assert world.conversations_in(world.home / "office/shop") == private


@pytest.mark.parametrize(("by", "when"), [("id", "before"), ("id", "after"), ("folder", "before"), ("folder", "after")])
@pytest.mark.parametrize("agent", MOVERS)
def test_copies_of_copies_are_private(world, env, agent, by, when):
    vault = world.folder("vault")
    original, bystander = world.start(agent, "xyzzy", vault), world.start(agent, "plain", world.folder("a"))
    entry = original if by == "id" else vault
    exclude(world, *[entry] * (when == "before"))
    first = migrated(original, world.home / "a")
    sessions("rename", "~/a", "~/b", "--keep-source", "--yes")
    handed = world.hand_off(first, other_than(agent), "--cwd", world.folder("c"))
    last = migrated(handed, world.folder("d"), "--delete-source")
    listed()

    exclude(world, entry)

    assert_private(env, "xyzzy", original, first, last)
    assert bystander in listed()
    assert len(world.conversations_in(world.home / "b")) == 1


@pytest.mark.parametrize("by", ["id", "folder"])
@pytest.mark.parametrize("agent", MOVERS)
def test_so_are_those_of_which_only_the_journal_knows(world, env, agent, by):
    original = world.start(agent, "xyzzy", world.folder("work/vault"))
    world.start(agent, "plain", world.folder("work/open"))
    sessions("rename", "~/work", "~/office", "--keep-source", "--yes")
    (copy,) = world.conversations_in(world.home / "office/vault")
    moved = migrated(copy, world.folder("public"), "--delete-source")
    shutil.rmtree(Path(env.state_dir, "links"), ignore_errors=True)

    exclude(world, original if by == "id" else "~/work/vault")

    assert_private(env, "xyzzy", original, moved)
    assert len(world.conversations_in(world.home / "office/open")) == 1


@pytest.mark.parametrize("agent", MOVERS)
def test_a_successor_is_private_once_its_original_and_the_journal_are_gone(world, env, agent):
    original = world.start(agent, "xyzzy", world.folder("vault"))
    handed = world.hand_off(original, other_than(agent), "--cwd", world.folder("c"))
    moved = migrated(original, world.folder("public"), "--delete-source")
    sessions("log", "--prune", "0")
    for entry in (original, "~/vault"):
        exclude(world, entry)
        assert_private(env, "xyzzy", moved, handed)


@pytest.mark.parametrize("agent", WRITERS)
def test_what_private_turns_are_appended_to_leaves_the_index_with_its_copies(world, env, agent):
    start = world.start(agent, "plugh")
    aside = world.hand_off(start, other_than(other_than(agent)))
    there = world.hand_off(start, other_than(agent))
    world.work(there, "xyzzy")
    exclude(world, there)
    assert {start, aside} <= listed()

    assert world.hand_off(there, agent, kind="chain") == start

    assert_private(env, "plugh", start, aside)


@pytest.mark.parametrize("agent", WRITERS)
def test_a_rename_into_a_private_folder_takes_copies_elsewhere_out_of_the_index(world, env, agent):
    exclude(world, world.folder("vault"))
    original = world.start(agent, "xyzzy", world.folder("new"))
    handed = world.hand_off(original, other_than(agent), "--cwd", world.folder("public"))
    assert handed in listed()
    sessions("rename", "~/new", "~/vault/new", "--yes")
    assert result("search", "xyzzy", "--agent", other_than(agent))["total"] == 0
    assert_private(env, "xyzzy", original, handed)


def test_an_unrelated_hand_off_does_not_rebuild_the_index(world, env):
    exclude(world, world.start("claude", "xyzzy"), "~/vault")
    start = world.start("codex", "plain")
    kept = world.home / "kept"
    os.link(result("stats")["indexPath"], kept)
    world.work(there := world.hand_off(start, "claude"), "more")
    world.hand_off(there, "codex", kind="chain")
    assert kept.samefile(result("stats")["indexPath"])


@pytest.mark.parametrize("agent", AGENTS)
def test_recorded_subagents_and_forks_go_with_what_they_came_from(home, env, agent):
    restore(home, agent)
    everything = result("list", "--include-automation", "--limit", "0")["sessions"]
    for each in everything:
        if parent := each.get("copiedFrom") or each.get("parentSessionId"):
            exclude_in(env, parent)
            assert f"{agent}:{each['sessionId']}" not in listed()
    exclude_in(env, agent)
    assert everything
    assert listed() == set()


def test_a_subagents_subagent_elsewhere_is_private(world, env):
    line = [world.start("opencode", "xyzzy", world.folder(name)) for name in "abcd"]
    database = all_sources(env, ["opencode"])[0].path
    for parent, child in pairwise(each.partition(":")[2] for each in line):
        query(database, "UPDATE session SET parent_id = ? WHERE id = ?", (parent, child))
    for entry in (line[0], "~/a"):
        exclude(world, entry)
        assert_private(env, "xyzzy", *line)
    exclude(world, line[2])
    assert listed() & set(line) == set(line[:2])


def test_a_fork_that_does_not_say_so_is_private(home, env):
    original, other = converse(home, "xyzzy"), converse(home, "plain")
    twin = fork(home, original)
    exclude_in(env, original)
    assert_private(env, "xyzzy", f"claude:{twin}")
    assert listed() == {f"claude:{other}"}


@pytest.mark.parametrize("agent", MOVERS)
def test_excluding_a_copy_leaves_its_original(world, agent):
    original = world.start(agent, "xyzzy")
    exclude(world, migrated(original, world.folder("vault")))
    assert original in listed()


def test_an_unreadable_original_hides_its_copies_and_nothing_else(world, env, monkeypatch):
    original, bystander = world.start("claude", "xyzzy", world.folder("vault")), world.start("claude", "plain")
    handed = world.hand_off(original, "codex", "--cwd", world.shop)
    unreadable, open_ = original.partition(":")[2], claude_read.open

    def open_others(source):
        if source.id == unreadable:
            raise PermissionError(13, "Permission denied", source.path)
        return open_(source)

    monkeypatch.setattr(claude_read, "open", open_others)
    for entry in (original, "~/vault"):
        exclude(world, entry)
        assert listed() & {original, handed, bystander} == {bystander}
        assert "xyzzy" not in sessions("show", handed, status=1).out


@pytest.fixture
def client(home):
    """A private conversation's transcript, beside a public one in a folder of a like name."""
    (home / "clients/acme/src").mkdir(parents=True)
    chat(home, home / "clients-open/acme-docs", "public")
    return chat(home, home / "clients/acme/src", ID)


@pytest.mark.parametrize(
    "entry",
    [
        *("~/clients/*", "~/clients/**", "~/*/acme", "~/**/src", "**/acme", "*/clients/*", "~/clients/ac?e"),
        *("~/clients/[ab]cme", "~/clients/{beta,acme}", "~/clients/", " ~/clients/acme/ ", "~/other/../clients"),
        *("$HOME/clients", "${HOME}/clients/*", "%USERPROFILE%/clients", "~/$KIND"),
        *(ID, ID.upper(), "3f2a", "3f2a91c0*", "Claude:3f2a", "claude: 3f2a", "Claude Code:3F2A"),
    ],
)
def test_each_way_to_name_it(env, client, monkeypatch, entry):
    monkeypatch.setenv("KIND", "clients")
    exclude_in(env, entry)
    assert listed() == {"claude:public"}
    client.unlink()
    assert listed() == {"claude:public"}


@pytest.mark.skipif(os.name == "nt", reason="needs links")
@pytest.mark.parametrize("entry", ["~/links/one", "~/links/*", "~/links/one/s*"])
def test_a_link_counts_both_ways(home, env, client, entry):
    (home / "links").mkdir()
    (home / "links/one").symlink_to(home / "clients/acme")
    chat(home, home / "links/one/src", "through-link")
    for each in (entry, "~/clients"):
        exclude_in(env, each)
        assert listed() == {"claude:public"}


@pytest.mark.parametrize("agent", MOVERS)
def test_a_transcripts_path_names_it_also_after_a_move(world, env, agent):
    private = world.start(agent, "xyzzy", world.folder("old"))
    exclude(world, world.path(private))
    assert_private(env, "xyzzy", private)
    sessions("rename", "~/old", "~/new", "--yes")
    assert_private(env, "xyzzy", private)
    assert listed()


@pytest.mark.parametrize(
    ("entry", "old", "new"),
    [
        ("~/clients/*", "clients", "people"),
        ("~/clients/*", "clients/acme", "acme"),
        ("~/*/acme", "clients", "far/a$b [1]"),
        ("~/clients/**/src", "clients/acme", "acme"),
    ],
)
def test_a_glob_follows_a_rename(home, env, client, entry, old, new):
    (home / "far").mkdir()
    exclude_in(env, entry)
    sessions("rename", home / old, home / new, "--yes")
    assert listed() == {"claude:public"}


@pytest.mark.parametrize(
    "entry", ["code", "clients", "clients/acme", "./x", "~nobody/x", "$UNSET/x", "clod:3f2a", "file:///x", "~/a.txt"]
)
def test_an_entry_that_could_mislead_is_an_error(home, env, client, entry):
    (home / "a.txt").touch()
    exclude_in(env, entry)
    failure = result("list", status=1)
    assert failure["code"] == "bad_config"
    assert repr(entry) in failure["error"]


@pytest.mark.parametrize("text", ["exclud = []", "exclude = '~/x'", "exclude = [", "exclude = [1]"])
def test_a_mistake_in_the_file_exposes_nothing(world, text):
    world.configure(text)
    assert refusal("search", "cart") == "bad_config"


def test_what_reveals_something_private(home, env, client):
    folder = home / "clients/acme"
    exclude_in(env, "~/clients/*", "~/my diary")
    privacy = Privacy(env, moves=Relocation(str(home / "clients"), str(home / "people")))
    for text in (folder, client, ID, f"claude:{ID}", f"Move {home / 'my diary'}, then", home / "people/acme"):
        assert privacy.reveals(str(text)), text
        assert privacy.reveals(notice("outer", "{inner}", inner=notice("inner", "{paths}", paths=[text])))
    for text in (home / "clients", home / "my diary2", "claude:public", "Nothing of note."):
        assert not privacy.reveals(str(text)), text
