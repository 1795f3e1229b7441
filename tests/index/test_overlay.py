"""Where the cache folder is read-only, as in an agent's sandbox. tests/conformance has the real one."""

import os
import shutil
import stat
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from sessionferry.index import database, digest
from sessionferry.index.overlay import overlay_path
from tests.index.test_refresh import everything_in
from tests.support.cli import result
from tests.support.privacy import exclude
from tests.support.world import WRITERS
from tests.test_work import parsed  # noqa: F401


@pytest.fixture
def sandboxed(env, monkeypatch):
    """Permissions would not stop root."""

    @contextmanager
    def sandboxed():
        own = Path(env.cache_dir, database.FILE_NAME)
        before = own.read_bytes()
        with monkeypatch.context() as patch:
            patch.setattr(database.Index, "is_read_only", property(lambda index: not index.is_overlay))
            yield
        assert own.read_bytes() == before

    return sandboxed


def kept_aside(env):
    return b"".join(path.read_bytes() for path in Path(overlay_path(env)).parent.iterdir())


def test_only_the_difference_is_read_and_then_kept(world, env, monkeypatch, sandboxed, parsed):  # noqa: F811
    monkeypatch.setattr(digest, "BOOKMARK_FROM_BYTES", 0)
    ours = {agent: world.start(agent) for agent in WRITERS}
    doomed = world.path(world.start("claude", "doomed"))
    everything_in(env)
    with sandboxed():
        for reference in ours.values():
            world.work(reference, "later")
        new = world.start("codex", "new")
        doomed.unlink()
        parsed.clear()
        inside = everything_in(env)
        read_whole = [each for agent, each in ours.items() if agent not in ("claude", "codex", "workbuddy")]
        assert set(parsed) == {reference.partition(":")[2] for reference in (new, *read_whole)}
        parsed.clear()
        assert (everything_in(env), parsed, result("list")["warnings"]) == (inside, [], [])
        assert b"say later" in kept_aside(env)
        assert b"mongodb" not in kept_aside(env)
    shutil.rmtree(env.cache_dir)
    assert everything_in(env) == inside


@pytest.mark.parametrize("how", ["delete", "exclude"])
@pytest.mark.parametrize("next_command", ["inside", "outside"])
def test_what_is_gone_leaves_the_overlay(world, env, sandboxed, how, next_command):
    result("list")
    with sandboxed():
        reference = world.start("claude", "zebra")
        assert result("search", "zebra", "--role", "all")["total"] == 4
        assert b"zebra" in kept_aside(env)
        exclude(env, reference) if how == "exclude" else world.path(reference).unlink()
        if next_command == "inside":
            result("list")
    if next_command == "outside":
        result("list")
    assert b"zebra" not in kept_aside(env)


def test_what_was_excluded_since_the_index_was_made_is_not_shown(world, env, sandboxed):
    reference = world.start("claude", "zebra")
    assert result("search", "zebra")["total"] == 2
    exclude(env, reference)
    with sandboxed():
        assert result("search", "zebra")["total"] == result("search", "zebra")["total"] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Its temporary folder is the user's own")
@pytest.mark.parametrize("planted", [None, "open to all", "a link"])
def test_nobody_else_can_read_the_overlay(world, env, tmp_path, sandboxed, planted):
    result("list")
    folder = Path(overlay_path(env, create=True)).parent
    if planted == "open to all":
        folder.chmod(0o777)
    elif planted:
        folder.rename(tmp_path / "elsewhere")
        folder.symlink_to(tmp_path / "elsewhere")
    with sandboxed():
        world.start("claude", "zebra")
        assert result("search", "zebra")["total"] == 2
    modes = {stat.S_IMODE(os.stat(path).st_mode) for path in folder.iterdir()}
    assert modes == (set() if planted else {0o600})
