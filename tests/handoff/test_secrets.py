"""Secrets and a local model's turns do not reach a vendor unasked."""

import json

import pytest

from sessionferry.agents.kit.locality import Endpoint, is_local
from sessionferry.model import Shell
from tests.support.cli import refusal, result, sessions
from tests.support.homes import snapshot
from tests.support.world import WRITERS

SECRET = "ghp_" + "x7Kq2Lm9Zr4Tb8Nw3Vc6Hd1Fs5Gj0Py2AeUi"
CLOUD_MODEL = {"opencode": ["--model", "anthropic/claude-opus-5"]}


def with_secrets(world, agent="claude"):
    say = world.composer()
    messages = [say.prompt(f"Use {SECRET}"), say.reply(None, (Shell(f"login {SECRET}"), f"token {SECRET} is fine"))]
    return world.start(agent, messages, title=f"About {SECRET}")


def masked(done):
    return {loss["kind"]: loss["count"] for loss in done["losses"]}.get("secret_masked", 0)


def count_in(done):
    return sessions("export", done["sessionId"], "--no-redact", "--raw").out.count(SECRET)


@pytest.mark.parametrize("target", WRITERS)
def test_a_cloud_model_gets_no_secret_and_the_journal_keeps_none(world, target):
    original = with_secrets(world, "codex" if target == "claude" else "claude")
    before = snapshot(world.home)
    done = result("open", original, "--to", target, *CLOUD_MODEL.get(target, []))
    assert (done["secrets"], masked(done), count_in(done)) == (0, 3, 0)
    assert SECRET not in json.dumps(done)
    assert repr(snapshot(world.home)).count(SECRET) == repr(before).count(SECRET)


@pytest.mark.parametrize(
    ("target", "options", "travels"),
    [("opencode", [], True), ("opencode", ["--redact"], False), ("codex", ["--no-redact"], True)],
)
def test_a_local_model_gets_them_and_the_flags_overrule(world, target, options, travels):
    done = result("open", with_secrets(world), "--to", target, *options)
    assert (done["secrets"], masked(done), count_in(done) > 0) == ((3, 0, True) if travels else (0, 3, False))
    assert any("secret" in warning for warning in done["warnings"]) == (target == "codex")


def test_the_default_never_makes_a_new_conversation_but_the_flags_can(world):
    original = with_secrets(world)
    copy = world.hand_off(original, "codex", "--no-redact")
    world.work(original, [world.composer().prompt(f"Again {SECRET}")])
    done = result("open", original, "--to", "codex")
    assert (done["plan"]["kind"], f"codex:{done['sessionId']}", masked(done)) == ("chain", copy, 1)
    assert "3 likely secrets" in done["warnings"][0]
    world.hand_off(original, "codex", "--no-redact", kind="new")
    world.hand_off(original, "codex", "--redact", kind="new")


@pytest.fixture
def local_work(world):
    copy = world.hand_off(world.start("claude"), "opencode")
    world.work(copy, "sensitive")
    return copy


def test_a_script_is_warned_of_local_turns_and_needs_yes_to_launch(world, local_work):
    before = snapshot(world.home)
    assert refusal("open", local_work, "--to", "codex", "--launch", status=2) == "confirmation_needed"
    assert snapshot(world.home) == before
    done = result("open", local_work, "--to", "claude")
    assert (done["localToCloud"], "local model" in done["warnings"][0]) == (True, True)
    assert result("open", f"claude:{done['sessionId']}", "--to", "workbuddy")["localToCloud"]


def test_resuming_in_place_stays_on_the_local_model_unless_another_is_named(world, local_work):
    world.write(".config/opencode/opencode.json", json.dumps({"model": "anthropic/claude-opus-5"}))
    done = result("open", local_work)
    assert ("anthropic" in done["command"], done.get("localToCloud")) == (False, None)
    assert result("open", local_work, "--model", "anthropic/claude-opus-5")["localToCloud"]


@pytest.mark.parametrize(
    ("model", "provider", "url", "expected"),
    [
        ("qwen3", "ollama", "", True),
        ("gpt-oss:20b", "", "http://localhost:11434", True),
        ("qwen3-coder", "vllm", "http://192.168.1.5:8000/v1", True),
        ("Qwen3-8B-Q4_K_M.gguf", "mine", "http://box.local:8080", True),
        ("gpt-oss:120b-cloud", "ollama", "", False),
        ("kimi-k2:cloud", "ollama", "http://127.0.0.1:11434", False),
        ("gpt-5.5", "ollama", "http://127.0.0.1:11434", False),
        ("deepseek-chat", "router", "http://127.0.0.1:3456", False),
        ("qwen3-32b", "proxy", "http://localhost:4000", False),
        ("qwen3", "ollama", "https://ollama.example.com", False),
        ("qwen3", "ollama", "http://[broken", False),
        ("", "ollama", "", False),
    ],
)
def test_doubt_means_cloud(model, provider, url, expected):
    assert is_local(Endpoint(model, provider, url)) is expected
