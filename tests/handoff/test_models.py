"""Which model a counterpart goes on with, and what that model is given."""

import json

import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.kit.locality import Endpoint, sounds_local
from sessionferry.operations.handoff import lineage
from tests.handoff.copies import hand_off, losses, opened
from tests.handoff.test_secrets import SECRET
from tests.support.cli import result
from tests.support.world import WRITERS

LOCAL, CLOUD = "ollama/qwen3", "anthropic/claude-opus-5"


def start_elsewhere(world, target):
    return world.start("codex" if target == "claude" else "claude")


def last_ran_on(monkeypatch, reference, model):
    """Writers leave the naming of a model to the agent."""
    really_open = lineage.open_conversation

    def open_conversation(source):
        conversation = really_open(source)
        if source.reference == reference:
            conversation.info.model = model
        return conversation

    monkeypatch.setattr(lineage, "open_conversation", open_conversation)


def set_up(monkeypatch, agent, default):
    """It has both models, and every other name is a local one too."""

    def endpoint(env, root, workspace, model):
        return Endpoint("opus") if (model or default) == CLOUD else Endpoint("qwen3", "ollama")

    monkeypatch.setattr(f"sessionferry.agents.{agent}.program.endpoint", endpoint, raising=False)
    monkeypatch.setattr(f"sessionferry.agents.{agent}.write.require_model", lambda *_: None, raising=False)
    assert AGENTS[agent].program().endpoint is endpoint


@pytest.mark.parametrize("target", WRITERS)
def test_turns_for_a_counterpart_on_a_cloud_model_are_masked(world, monkeypatch, target):
    original = start_elsewhere(world, target)
    last_ran_on(monkeypatch, world.hand_off(original, target), CLOUD)
    set_up(monkeypatch, target, default=LOCAL)
    for options in ([], ["--model", LOCAL]):
        world.work(original, [world.composer().prompt(f"Use {SECRET}")])
        done, _ = hand_off(original, target, *options)
        assert (done["plan"]["kind"], losses(done).get("secret_masked")) == ("chain", 1)


@pytest.mark.parametrize("target", ["pi", "opencode"])
def test_the_model_that_is_stored_is_the_one_announced(world, target):
    world.write(".pi/agent/settings.json", json.dumps({"defaultProvider": "ollama", "defaultModel": "qwen3"}))
    world.write(".pi/agent/models.json", json.dumps({"providers": {"ollama": {"models": [{"id": "qwen3"}]}}}))
    original = world.start("claude")
    world.hand_off(original, target, "--model", CLOUD)
    for options in ([], ["--model", LOCAL]):
        world.work(original, "more")
        done, copy = hand_off(original, target, *options)
        assert done["model"] == opened(copy).info.model


@pytest.mark.parametrize("target", WRITERS)
def test_a_round_trip_stays_on_the_local_model_or_says_that_it_does_not(world, monkeypatch, target):
    original = start_elsewhere(world, target)
    copy = world.hand_off(original, target)
    world.work(copy, "sensitive")
    world.hand_off(copy, original.partition(":")[0], kind="chain")
    world.work(original, "more")
    last_ran_on(monkeypatch, copy, LOCAL)
    set_up(monkeypatch, target, default=CLOUD)
    assert result("open", original, "--to", target, "--model", CLOUD, "--check")["localToCloud"]
    for kind in ("chain", "resume"):
        done, _ = hand_off(original, target)
        assert (done["plan"]["kind"], done.get("localToCloud")) == (kind, None)
        assert done["model"].endswith(LOCAL)


@pytest.mark.parametrize("target", WRITERS)
def test_a_copy_in_which_nobody_has_spoken_stays_on_the_model_that_it_was_made_for(world, monkeypatch, target):
    original = start_elsewhere(world, target)
    set_up(monkeypatch, target, default=CLOUD)
    copy = world.hand_off(original, target, "--model", LOCAL)
    assert hand_off(original, target)[0]["model"].endswith(LOCAL)
    assert LOCAL.endswith(result("open", copy).get("model") or world.session(copy)["model"])


def test_a_counterpart_whose_model_is_gone_gets_the_default(world, monkeypatch):
    original = world.start("claude")
    last_ran_on(monkeypatch, world.hand_off(original, "opencode"), "gone/model")
    assert hand_off(original, "opencode")[0]["model"] == LOCAL


@pytest.mark.parametrize("source", WRITERS)
def test_a_plainly_local_name_needs_no_settings_to_count(world, monkeypatch, source):
    original = world.start(source)
    world.write(".config/opencode/opencode.json", "{}")
    last_ran_on(monkeypatch, original, "qwen3:8b")
    assert result("open", original, "--to", "codex" if source == "claude" else "claude", "--check")["localToCloud"]


def test_which_names_are_plainly_local():
    local = ["qwen3:8b", "llama3:latest", "mixtral:8x7b", "lm-studio/qwen3", "Qwen3-Q4_K_M.gguf"]
    hosted = ["gpt-oss:120b-cloud", "ollama/kimi-k2:cloud", "qwen3-32b", "qwen/qwen3:free", "claude-opus-4-v1:0"]
    assert list(filter(sounds_local, local + hosted)) == local
