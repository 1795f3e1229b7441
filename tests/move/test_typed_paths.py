"""Paths as people type them, and what a plan says about an unlikely one."""

import os

import pytest

from sessionferry.environment import Environment
from sessionferry.typed_paths import as_meant
from tests.support.cli import result


@pytest.mark.parametrize(
    "typed", [" ~/work/store", "~/work/store ", "~/work/ store", "～/work/store", "～／work／store", "' ~/work/store' "]
)
def test_a_slip_is_no_part_of_the_name(env, home, typed):
    assert env.absolute(as_meant(env, typed)) == str(home / "work" / "store")


@pytest.mark.skipif(os.name == "nt", reason="no name ends in a space there")
def test_a_folder_that_really_has_such_a_name_keeps_it(env, home):
    (home / "odd ").mkdir()
    assert as_meant(env, "~/odd ") == "~/odd "
    assert as_meant(env, "~/odd / new") == "~/odd /new"


def test_the_terminal_forgives_slips_and_keeps_the_meaning_of_a_relative_path(world):
    session = world.start("claude")
    env = Environment(home=world.home, cwd=world.folder("elsewhere"))

    def plan(*arguments):
        return result(*arguments, "--dry-run", env=env)

    assert plan("rename", world.shop, " store" if os.name == "nt" else " store ")["title"].endswith(
        str(world.home / "elsewhere" / "store")
    )
    assert plan("migrate", session, " ～/elsewhere")["title"].endswith(str(world.home / "elsewhere"))
    assert "will be created" in plan("rename", world.shop, "～/wrok/store")["warnings"][0]
    blank = result("rename", world.shop, " ", "--dry-run", env=env, status=None)
    assert blank["notice"]["code"] == ("name_unfit_on_windows" if os.name == "nt" else "path_empty")
