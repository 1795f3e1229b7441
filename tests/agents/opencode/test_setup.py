import pytest
from msgspec.structs import replace

from sessionferry.agents.opencode import program
from tests.support.homes import restore

from .support import RELEASE, add_v1, database, text


@pytest.mark.parametrize(("fixture", "version"), [("opencode", "1.19.5"), ("opencode-2x", "2.2.5")])
def test_without_the_program_the_store_tells_the_version(env, home, fixture, version):
    restore(home, fixture)
    assert program.version(replace(env, variables={})) == version
    assert program.findings(env) == []


def test_skills_are_installed_only_for_an_agent_that_is_there(env, home):
    assert program.skill_install_folders(env) == []
    restore(home, "opencode")
    (folder,) = program.skill_install_folders(env)
    assert folder == str(home / ".config/opencode/skills")
    assert {folder, str(home / ".claude/skills")} < set(program.skill_folders(env, None))


def test_a_projects_folders_reach_up_to_its_repository(env, home):
    (home / "app/.git").mkdir(parents=True)
    folders = program.command_folders(env, str(home / "app/src"))
    assert str(home / "app/.opencode/commands") in folders
    assert str(home / ".opencode/commands") not in folders


def test_work_in_1x_after_the_upgrade_is_pointed_out(env, home):
    restore(home, "opencode-upgraded")
    assert program.findings(env) == []
    add_v1(env, RELEASE, "user", [text("Back in 1.x")])
    (finding,) = program.findings(env)
    assert finding.examples == [RELEASE]


def test_a_damaged_database_is_a_finding(env, home):
    restore(home, "opencode")
    database(env).write_bytes(b"garbage" * 1000)
    assert [(finding.level, finding.code) for finding in program.findings(env)] == [("warning", "unreadable")]
