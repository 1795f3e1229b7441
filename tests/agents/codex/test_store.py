import shutil
from pathlib import Path

import msgspec
import pytest

from sessionferry.agents.codex import read, store
from sessionferry.agents.kit.discovery import DiscoveryCache

from .rollouts import CART, CHINESE, FORK, FORK_PROMPTS, RECORDED, compress, opened, prompts, sources, state


def test_an_absent_codex_has_nothing(env):
    assert store.roots(env) == []
    assert sources(env) == {}


def test_each_thread_is_one_source(env, recorded):
    assert sorted(source.id for source in store.discover(env, DiscoveryCache())) == RECORDED


def test_codex_home_is_followed(env, home, recorded):
    recorded.rename(home / "elsewhere")
    moved = msgspec.structs.replace(env, variables={"CODEX_HOME": str(home / "elsewhere")})
    assert prompts(moved, FORK) == FORK_PROMPTS


def test_the_row_names_the_live_file(env, recorded):
    (first,) = recorded.rglob(f"*{FORK}.jsonl")
    state(env, "UPDATE threads SET rollout_path = ? WHERE id = ?", (f"C:\\old home\\{first.name}", FORK))
    assert prompts(env, FORK)[-1] == "Delete everything (this turn gets reverted)"


def test_the_desktop_database_counts_only_without_the_main_one(env, recorded):
    (recorded / "sqlite").mkdir()
    shutil.copy(recorded / "state_5.sqlite", recorded / "sqlite")
    state(env, "UPDATE threads SET name = 'From the app'", name="sqlite/state_5.sqlite")
    assert opened(env, CART).info.title == "Cart total fix"
    (recorded / "state_5.sqlite").unlink()
    assert opened(env, CART).info.title == "From the app"


@pytest.mark.parametrize("through", ["config", "variable"])
def test_databases_may_lie_elsewhere(env, home, recorded, through):
    (home / "db").mkdir()
    (recorded / "state_5.sqlite").rename(home / "db/state_5.sqlite")
    if through == "config":
        (recorded / "config.toml").write_text("sqlite_home = '~/db'")
    else:
        env = msgspec.structs.replace(env, variables={"CODEX_SQLITE_HOME": str(home / "db")})
    assert Path(opened(env, CART).info.extra["stateDbPath"]) == home / "db/state_5.sqlite"
    assert store.locations(env) == [str(recorded), str(home / "db")]


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_the_files_alone_are_enough(env, recorded, is_corrupt):
    (recorded / "state_5.sqlite").unlink()
    if is_corrupt:
        (recorded / "state_5.sqlite").write_bytes(b"not a database" * 100)
    cache = DiscoveryCache()
    assert sorted(sources(env, cache)) == RECORDED
    assert len(cache.warnings) == is_corrupt
    assert prompts(env, FORK) == FORK_PROMPTS
    assert opened(env, CART).info.title == "Cart total fix"


def test_compressed_rollouts_read_the_same(env, recorded):
    before = {id: list(opened(env, id).history()) for id in RECORDED}
    for path in list(recorded.rglob("rollout-*")):
        compress(path)
    assert {id: list(opened(env, id).history()) for id in RECORDED} == before


def test_the_plain_file_wins_while_both_forms_exist(env, recorded):
    path = sources(env)[CART].path
    Path(f"{path}.zst").write_bytes(b"half written")
    assert sources(env)[CART].path == path


def test_stamps_follow_names_and_bases_and_nothing_else(env, recorded):
    def changed_by(action):
        before = sources(env)
        action()
        return {id for id, source in sources(env).items() if source.stamp != before[id].stamp}

    assert changed_by(lambda: state(env, "UPDATE threads SET tokens_used = 1")) == set()
    assert changed_by(lambda: state(env, "UPDATE threads SET name = 'x' WHERE id = ?", (CHINESE,))) == {CHINESE}
    assert changed_by(Path(sources(env)[CART].path).unlink) == {FORK}


def test_a_file_outside_the_store_is_identified(env, home, recorded):
    copy = shutil.copy(sources(env)[CART].path, home / "saved.jsonl")
    source = read.identify(env, str(copy))
    assert source.id == CART
    assert list(read.open(source).history()) == list(opened(env, CART).history())
    assert read.identify(env, str(recorded / "session_index.jsonl")) is None
    assert read.identify(env, str(recorded / "state_5.sqlite")) is None
