import json
import os
import sys

import pytest
from msgspec.structs import replace

from sessionferry.agents.claude import program
from sessionferry.agents.kit.locality import is_local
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


OLLAMA = {"ANTHROPIC_BASE_URL": "http://localhost:11434"}
QWEN_FOR_ALL = {f"ANTHROPIC_DEFAULT_{family}_MODEL": "qwen3" for family in ("OPUS", "SONNET")}


@pytest.mark.parametrize(
    ("settings", "asked", "sent", "local"),
    [
        ({}, "qwen3", "qwen3", False),
        ({"env": OLLAMA}, "qwen3-coder", "qwen3-coder", True),
        ({"env": OLLAMA}, None, "", False),
        ({"env": OLLAMA}, "claude-opus-5", "claude-opus-5", False),
        ({"env": OLLAMA, "model": "qwen3[1m]"}, None, "qwen3", True),
        ({"env": OLLAMA | {"ANTHROPIC_MODEL": "glm-5:cloud"}, "model": "qwen3"}, None, "glm-5:cloud", False),
        ({"env": OLLAMA | QWEN_FOR_ALL}, None, "qwen3", True),
        ({"env": OLLAMA | QWEN_FOR_ALL, "model": "sonnet[1m]"}, None, "qwen3", True),
        ({"env": OLLAMA | QWEN_FOR_ALL}, "haiku", "haiku", False),
        ({"env": OLLAMA | {"CLAUDE_CODE_USE_BEDROCK": "1"}}, "qwen3", "qwen3", False),
        ({"env": OLLAMA | {"CLAUDE_CODE_USE_VERTEX": True}}, "qwen3", "qwen3", False),
        ({"env": OLLAMA | {"CLAUDE_CODE_USE_VERTEX": "0"}}, "qwen3", "qwen3", True),
    ],
)
def test_where_requests_go(env, home, settings, asked, sent, local):
    (home / ".claude/settings.json").write_text(json.dumps(settings))
    endpoint = program.endpoint(env, str(home / ".claude"), "", asked)
    assert (endpoint.model, is_local(endpoint)) == (sent, local)


def test_a_projects_settings_outrank_the_persons_and_the_shell(env, home):
    (home / ".claude/settings.json").write_text(json.dumps({"env": OLLAMA, "model": "qwen3"}))
    (home / "app/.claude").mkdir(parents=True)
    hosted = {"env": {"ANTHROPIC_BASE_URL": "https://api.example.com"}, "model": "glm-5"}
    (home / "app/.claude/settings.local.json").write_text(json.dumps(hosted))
    endpoint = program.endpoint(replace(env, variables=OLLAMA), str(home / ".claude"), str(home / "app"), None)
    assert (endpoint.model, endpoint.url) == ("glm-5", "https://api.example.com")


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
