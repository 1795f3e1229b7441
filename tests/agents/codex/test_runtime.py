import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from sessionferry.agents.codex import program, store
from sessionferry.agents.kit.locality import is_local
from sessionferry.engine.plan import Touched
from sessionferry.errors import Code

from .rollouts import CART, FORK, SHOP, sources, state

STAND_IN = """
import fcntl, pathlib, sys
pathlib.Path("/proc/self/comm").write_text(sys.argv[1])
file = open(sys.argv[2], "a")
fcntl.flock(file, fcntl.LOCK_EX)
print(flush=True)
sys.stdin.read()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in names itself through /proc")


@contextmanager
def stand_in(name, path):
    Path(path).parent.mkdir(exist_ok=True)
    command = [sys.executable, "-c", STAND_IN, name, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process.pid


def blocker(env, thread_id, **fields):
    return program.blocker(env, [Touched(agent="codex", root=store.home(env), id=thread_id, workspace=SHOP, **fields)])


@on_linux
def test_a_held_lock_blocks_and_a_leftover_file_does_not(env, recorded):
    with stand_in("codex", store.lock_path(recorded, CART)) as pid:
        error = blocker(env, CART)
        assert (error.code, [holder.pid for holder in error.holders]) == (Code.AGENT_RUNNING, [pid])
        assert blocker(env, FORK) is blocker(env, CART, is_new=True) is None
    assert blocker(env, CART) is None


@on_linux
@pytest.mark.parametrize(("name", "blocks"), [("codex", True), ("less", False)])
def test_an_early_version_is_known_by_its_open_rollout(env, recorded, name, blocks):
    with stand_in(name, sources(env)[CART].path):
        assert bool(blocker(env, CART)) == blocks


@on_linux
def test_the_app_blocks_changes_to_its_own_state_only(env, home, recorded):
    with stand_in("Codex", home / "unrelated"):
        app_state = recorded / ".codex-global-state.json"
        app_state.write_text(json.dumps({"project-order": [f"{SHOP}-docker"]}))
        assert blocker(env, None) is None
        (automation := recorded / "automations/nightly/automation.toml").parent.mkdir(parents=True)
        automation.write_text(f'cwds = ["{SHOP}"]')
        assert blocker(env, None).code == Code.AGENT_RUNNING
        automation.unlink()
        app_state.write_text(json.dumps({"project-order": [SHOP]}))
        assert blocker(env, None).code == Code.AGENT_RUNNING
        assert blocker(env, CART) is None


@pytest.mark.parametrize(
    ("model", "options"),
    [(None, []), ("mock/small", ["-m", "small"]), ("ollama/qwen3", ["-c", "model_provider=ollama", "-m", "qwen3"])],
)
def test_the_resume_command_names_the_model(env, recorded, model, options):
    resume = program.resume(env, sources(env)[CART], model)
    assert (resume.arguments, resume.variables) == (["codex", "resume", CART, *options], {})


PROXY = 'model_provider = "proxy"\nmodel_providers.proxy.base_url = "http://127.0.0.1:4000/v1"'


@pytest.mark.parametrize(
    ("settings", "variables", "model", "expected"),
    [
        ('model = "gpt-5.5"', {"OPENAI_BASE_URL": "http://127.0.0.1:11434/v1"}, None, False),
        ("", {"OPENAI_BASE_URL": "http://127.0.0.1:11434/v1"}, "qwen3:8b", False),
        ('openai_base_url = "http://127.0.0.1:11434/v1"', {}, "qwen3:8b", True),
        (PROXY, {}, "gpt-5.5", False),
        (PROXY, {}, "qwen3:8b", True),
        ("", {}, "ollama/qwen3", True),
        ("", {}, "ollama/gpt-oss:120b-cloud", False),
        ("", {"CODEX_OSS_BASE_URL": "https://models.example.com/v1"}, "ollama/qwen3", False),
        ("model = ", {}, "ollama/qwen3", False),
    ],
)
def test_the_endpoint_is_the_one_that_codex_would_use(env, recorded, settings, variables, model, expected):
    (recorded / "config.toml").write_text(settings)
    assert is_local(program.endpoint(replace(env, variables=variables), str(recorded), SHOP, model)) == expected


def test_setup_of_an_absent_codex(env):
    assert (program.version(env), program.findings(env), program.skill_install_folders(env)) == (None, [], [])


def test_setup_of_a_sound_store(env, recorded):
    assert (program.version(env), program.findings(env)) == ("0.177.3", [])
    assert program.skill_install_folders(env) == program.skill_folders(env, None)[:1] == [str(recorded / "skills")]


def test_a_row_that_disagrees_with_its_rollout_is_found(env, recorded):
    state(env, "UPDATE threads SET cwd = '/w/new' WHERE id = ?", (CART,))
    (finding,) = program.findings(env)
    assert finding.hint.endswith(f"sessions rename {SHOP} /w/new --history-only")


def test_a_lost_base_and_a_damaged_database_are_found(env, recorded):
    Path(sources(env)[CART].path).unlink()
    (recorded / "state_5.sqlite").write_bytes(b"garbage" * 99)
    assert [finding.code for finding in program.findings(env)] == ["unreadable", "missing_base"]
