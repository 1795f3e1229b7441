import os

from sessionferry.agents.workbuddy import program

from .support import ENVELOPED, message, put, register, save, sql


def codes(env):
    return [(finding.level, finding.code) for finding in program.findings(env)]


def test_a_healthy_store_has_no_findings(env, root):
    assert codes(env) == []


def test_rows_that_disagree_with_the_transcripts(env, root):
    sql(root, "UPDATE sessions SET cwd = '/srv/shop' WHERE id = ?", ENVELOPED)
    save(root, "no-row", [message("a", None, "user", "Hello")])
    register(root, "no-file", "/w/app")
    assert codes(env) == [("warning", "workspace_mismatch"), ("note", "unlisted"), ("note", "transcript_missing")]


def test_a_damaged_database_is_named(env, root):
    (root / "workbuddy.db").write_bytes(b"not a database" * 100)
    assert codes(env) == [("warning", "unreadable")]


def test_only_the_standalone_engine_deletes_for_age(env, root, home):
    path = save(home / ".codebuddy", "s", [message("a", None, "user", "Hello")])
    assert codes(env) == [("warning", "retention")]
    for old in (path, *root.glob("projects/*/*.jsonl")):
        os.utime(old, (1e9, 1e9))
    assert codes(env) == [("warning", "retention"), ("warning", "expiring")]
    put(home / ".codebuddy/settings.json", {"cleanupPeriodDays": 36500})
    assert codes(env) == [("ok", "retention")]


def test_the_version_comes_from_pid_files(env, root):
    assert program.version(env) is None
    for pid, version in enumerate(["2.99.0", "2.163.0", "unknown"]):
        put(root / f"sessions/{pid}.json", {"version": version})
    assert program.version(env) == "2.163.0"


def test_skills_go_into_each_root_that_exists(env, root, home):
    (home / ".codebuddy").mkdir()
    assert program.skill_install_folders(env) == [str(root / "skills"), str(home / ".codebuddy/skills")]
    assert os.path.join("/w", ".workbuddy", "commands") in program.command_folders(env, "/w")
