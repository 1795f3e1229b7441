import json
import os
import sys

import pytest
from msgspec.structs import replace

from sessionferry.agents.claude import program, write
from sessionferry.agents.program import Resume
from sessionferry.engine.plan import Touched
from tests.support.homes import restore

from .transcripts import sample_id, sources


@pytest.fixture(autouse=True)
def _samples(home):
    restore(home, "claude")


def blocker(env, home, session, **touched):
    (home / ".claude/sessions").mkdir(exist_ok=True)
    session = {"pid": os.getpid(), "sessionId": "live", "cwd": "/w/app/src", **session}
    (home / ".claude/sessions/1.json").write_text(json.dumps(session))
    return program.blocker(env, [Touched(agent="claude", root=str(home / ".claude"), **touched)])


@pytest.mark.parametrize(
    ("touched", "is_blocked"),
    [
        ({"id": "live", "workspace": "/elsewhere"}, True),
        ({"id": None, "workspace": "/w/app"}, True),
        ({"id": None, "workspace": "/w/ap"}, False),
        ({"id": "idle", "workspace": "/w/app/src"}, False),
        ({"id": "new", "workspace": "/w/app/src", "is_new": True}, False),
    ],
)
def test_what_a_live_session_blocks(env, home, touched, is_blocked):
    error = blocker(env, home, {}, **touched)
    assert ([holder.pid for holder in error.holders] if error else []) == [os.getpid()] * is_blocked


@pytest.mark.parametrize(
    "session",
    [
        {"pid": 2**30},
        {"pid": "soon"},
        pytest.param({"procStart": "1"}, marks=pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")),
    ],
)
def test_a_pid_file_that_outlived_its_process_blocks_nothing(env, home, session):
    assert blocker(env, home, session, id="live", workspace="/w/app") is None


def test_resuming(env):
    source = sources(env)[sample_id(1)]
    command = ["claude", "--resume", source.id]
    assert program.resume(env, source, "anthropic/claude-opus-5") == Resume([*command, "--model", "claude-opus-5"])
    assert program.resume(env, replace(source, root="/other"), None) == Resume(command, {"CLAUDE_CONFIG_DIR": "/other"})
    assert program.resume(env, sources(env)["agent-a27878e25f020d237"], None) is None


def test_a_local_model_needs_a_local_address_and_is_not_the_vendors(env, home):
    assert not program.is_local_model(env, "", "qwen3")
    settings = {"env": {"ANTHROPIC_BASE_URL": "http://localhost:11434"}, "model": "qwen3"}
    (home / ".claude/settings.json").write_text(json.dumps(settings))
    assert write.destination(env, "", None, None).model_is_local
    assert not program.is_local_model(env, "", "claude-opus-5")


def test_findings_name_the_deletion_and_the_setting_that_stops_it(env, home):
    old = env.now_ms() / 1000 - 25 * 86_400
    os.utime(sources(env)[sample_id(3)].path, (old, old))
    period, expiring = program.findings(env)
    assert (period.level, expiring.level) == ("warning", "warning")
    assert "30 days" in period.message
    assert "cleanupPeriodDays" in period.hint
    assert expiring.examples == [sample_id(3)]
    (home / ".claude/settings.json").write_text('{"cleanupPeriodDays": 36500}')
    assert [finding.level for finding in program.findings(env)] == ["ok"]


def test_version_and_skill_folders(env, home):
    (home / ".claude/plugins").mkdir()
    installed = {"plugins": {"kit@market": [{"installPath": str(home / "kit")}]}}
    (home / ".claude/plugins/installed_plugins.json").write_text(json.dumps(installed))
    assert program.version(env) == "2.1.358"
    assert program.skill_folders(env, None) == [str(home / ".claude/skills"), str(home / "kit/skills")]
    assert program.skill_install_folders(env) == [str(home / ".claude/skills")]
    assert program.command_folders(env, str(home / "app")) == [str(home / "app/.claude/commands")]
