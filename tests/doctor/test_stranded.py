import os
import shlex

import pytest

from sessionferry.reports.doctor.stranded import stranded_workspaces
from tests.agents.claude.transcripts import Script, chat
from tests.support.cli import sessions
from tests.support.privacy import exclude

FILES = ("src/cart.py", "src/refunds.py", "notes.txt")


def worked_in(home, folder, id="talk", files=FILES):
    script = Script(folder, id)
    script.user("Mend the cart")
    for number, name in enumerate(files):
        script.call("Read", {"file_path": str(folder / name)}, f"call{number}")
        script.result("text", f"call{number}")
    script.save(home)


def project(folder, files=FILES):
    folder.mkdir(parents=True, exist_ok=True)
    for name in files:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("text")
    return folder


def guess(env):
    (stranded,) = stranded_workspaces(env)
    return stranded.guess and stranded.guess.path


def test_subfolders_count_with_their_folder_but_a_longer_name_does_not(env, home):
    for id, folder in enumerate(["work/app", "work/app/api", "work/app-docker", "work/here"]):
        chat(home, home / folder, f"chat{id}")
    project(home / "work/here")
    found = {each.path: each.conversations for each in stranded_workspaces(env)}
    assert found == {str(home / "work/app"): {"claude": 2}, str(home / "work/app-docker"): {"claude": 1}}


@pytest.mark.parametrize("place", ["work/my store's", "work/archive/shop", "code/shop", "shop"])
def test_the_command_mends_a_folder_that_was_moved_by_hand(env, home, place):
    worked_in(home, home / "work/shop")
    project(home / "work/other", ["notes.txt"])
    project(home / place)
    (stranded,) = stranded_workspaces(env)
    assert stranded.guess.path == str(home / place)
    assert "3 of the 3 files" in stranded.guess.reason

    if os.name != "nt":
        sessions(*shlex.split(stranded.command)[1:], "--yes")
        assert stranded_workspaces(env) == []


def test_a_renamed_parent_is_seen_through(env, home):
    worked_in(home, home / "work/clients/acme/shop")
    project(home / "work/customers/acme/shop")
    assert guess(env) == str(home / "work/customers/acme/shop")


def test_two_folders_that_fit_give_no_guess_unless_one_has_the_name(env, home):
    worked_in(home, home / "work/shop")
    project(home / "work/a"), project(home / "work/b")
    assert guess(env) is None
    assert stranded_workspaces(env)[0].command.endswith(" NEW --history-only")
    project(home / "code/shop")
    assert guess(env) == str(home / "code/shop")


def test_a_deleted_worktree_has_not_moved_to_the_main_checkout(env, home):
    chat(home, project(home / "work/shop"), "main")
    worked_in(home, home / "work/shop-fix")
    assert guess(env) is None


def test_files_that_any_project_has_prove_nothing(env, home):
    worked_in(home, home / "work/shop", files=["README.md"])
    project(home / "work/blog", ["README.md"])
    assert guess(env) is None


def test_the_name_alone_counts_only_where_no_file_speaks_against_it(env, home):
    chat(home, home / "work/shop", "talk")
    project(home / "code/shop", [])
    assert guess(env) == str(home / "code/shop")
    worked_in(home, home / "work/shop")
    assert guess(env) is None


def test_history_filed_after_a_rename_follows_that_rename(env, home):
    sessions("rename", project(home / "work/shop"), home / "far/away/from/store", "--yes")
    chat(home, home / "work/shop", "late")
    assert guess(env) == str(home / "far/away/from/store")


def test_an_excluded_folder_is_neither_reported_nor_suggested(env, home):
    worked_in(home, home / "work/shop")
    chat(home, home / "diary", "dear")
    exclude(env, home / "diary", project(home / "work/secret"))
    assert guess(env) is None


@pytest.mark.skipif(os.name == "nt", reason="needs a path of another system")
def test_a_path_of_another_system_is_not_known_to_be_gone(env, home):
    chat(home, r"D:\Work\shop", "talk")
    assert stranded_workspaces(env) == []
