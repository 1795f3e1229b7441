"""`open` takes the conversation that is meant, and what it prints works."""

import json
import shutil
import threading

import pytest

from sessionferry.agents import AGENTS
from sessionferry.engine import locks
from sessionferry.environment import Environment
from sessionferry.find.lookup import locate
from tests.handoff.copies import losses, notes
from tests.support.cli import refusal, result
from tests.support.world import WRITERS, story_of

VARIABLES = [(name, variable) for name in WRITERS for variable in AGENTS[name].conversation_variables]


@pytest.mark.parametrize(("agent", "variable"), VARIABLES)
def test_inside_an_agent_it_takes_that_agents_own_conversation(world, monkeypatch, agent, variable):
    own, newer = world.start(agent, "1"), world.start(agent, "2")
    monkeypatch.chdir(world.shop)
    assert result("open")["source"] == newer
    monkeypatch.setenv(variable, own.partition(":")[2])
    assert result("open")["source"] == own
    assert result("open", newer)["source"] == newer
    monkeypatch.setenv(variable, "never-stored")
    assert refusal("open") == "not_found"


def test_an_agent_inside_another_takes_the_inner_one(world, monkeypatch):
    outer, inner = world.start("claude"), world.start("codex")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", outer.partition(":")[2])
    monkeypatch.setenv("CODEX_SESSION_ID", inner.partition(":")[2])
    assert result("open")["source"] == inner


def test_outside_it_takes_the_nearest_folder_that_has_any(world, monkeypatch):
    near = world.start("claude")
    world.start("codex", workspace=world.home / "work")
    world.start("codex", workspace=world.folder("work/shop/api/deeper/still"))
    monkeypatch.chdir(world.shop / "api/deeper")
    assert result("open")["source"] == near


@pytest.mark.parametrize("agent", ["claude", "codex", "workbuddy"])
@pytest.mark.parametrize("names_target", [True, False])
def test_a_transcript_outside_any_store_is_imported_once(world, agent, names_target):
    original = world.start(agent)
    backup = shutil.copy(world.path(original), world.folder("backup"))
    world.delete(original)
    arguments = ("open", backup, *["--to", agent] * names_target)
    assert result(*arguments, "--check")["plan"]["kind"] == "new"
    done = result(*arguments)
    assert world.conversations_in(world.shop) == [copy := f"{agent}:{done['sessionId']}"]
    assert (world.story(copy), done["sessionId"] in done["command"]) == (story_of("one"), True)
    again = result(*arguments)
    assert (again["plan"]["kind"], again["sessionId"]) == ("resume", done["sessionId"])
    result("undo", "--yes")
    assert world.conversations_in(world.shop) == []


@pytest.mark.parametrize("agent", WRITERS)
def test_with_its_folder_gone_cwd_is_taken_as_hinted(world, agent):
    a = world.start(agent, workspace=world.folder("gone"))
    (world.home / "gone").rmdir()
    assert "--cwd" in result("open", a, status=1)["hint"]
    done = result("open", a, "--cwd", world.shop)
    assert (done["provider"], done["cwd"], done["plan"]["kind"]) == (agent, str(world.shop), "new")
    assert result("open", a, "--cwd", world.shop)["sessionId"] == done["sessionId"]


@pytest.mark.parametrize(
    ("target", "model", "works"),
    [
        *((target, "olama/qwen33", False) for target in ("claude", "codex", "opencode", "gemini", "copilot")),
        ("gemini", "google/gemini-3-pro", True),
        ("copilot", "gpt-5.5", True),
        ("copilot", "qwen3:8b", False),
        ("opencode", "ollama/qwen33", False),
        ("opencode", "ollama/qwen3", True),
        ("opencode", "anthropic/claude-sonnet-5", True),
        ("codex", "ollama/qwen3", True),
        ("claude", "anthropic/opus", True),
    ],
)
def test_a_model_that_the_target_does_not_have_is_refused(world, target, model, works):
    for source in ("workbuddy", target):
        arguments = ("open", world.start(source), "--to", target, "--model", model)
        assert result(*arguments, "--check", status=int(not works))["writable"] == works
        assert works or refusal(*arguments) == "no_model"


@pytest.mark.parametrize(
    ("target", "variable"),
    [("gemini", "GOOGLE_GEMINI_BASE_URL"), ("copilot", "COPILOT_PROVIDER_BASE_URL"), ("qwen", "OPENAI_BASE_URL")],
)
def test_a_server_of_ones_own_may_have_any_model(world, monkeypatch, target, variable):
    settings = {"security": {"auth": {"selectedType": "openai"}}, "modelProviders": {"openai": [{"id": "a/b"}]}}
    world.write(".qwen/settings.json", json.dumps(settings))
    arguments = ("open", world.start("claude"), "--to", target, "--check", "--model")
    assert result(*arguments, "a/b", status=None)["writable"] == (target == "qwen")
    assert result(*arguments, "olama/qwen33", status=1)["blocked"]["code"] == "no_model"
    monkeypatch.setenv(variable, "http://127.0.0.1:11434")
    assert result(*arguments, "olama/qwen33")["writable"]


def test_check_and_wait_know_of_another_operation(world, env, monkeypatch):
    arguments = ("open", world.start("claude"), "--to", "codex")
    running = locks.exclusive(env)
    running.__enter__()
    assert result(*arguments, "--check", status=1)["blocked"]["code"] == refusal(*arguments) == "busy"
    assert result(*arguments[:2], "--check")["writable"]
    monkeypatch.setattr("sessionferry.operations.guard.POLL_SECONDS", 0.01)
    ending = threading.Timer(0.2, running.__exit__, (None, None, None))
    ending.start()
    assert result(*arguments, "--wait")["plan"]["kind"] == "new"
    ending.join()


@pytest.mark.parametrize("target", WRITERS[1:])
def test_a_store_is_one_that_is_in_use(world, env, target):
    arguments = ("open", world.start("claude"), "--to", target, "--store")
    assert refusal(*arguments, world.folder("elsewhere")) == "store_missing"
    assert result(*arguments, AGENTS[target].store.roots(env)[0])["plan"]["kind"] == "new"


@pytest.mark.parametrize("agent", WRITERS)
def test_it_warns_where_starting_the_agent_deletes_old_conversations(world, env, monkeypatch, agent):
    def expiring(*arguments):
        warnings = result("open", *arguments)["notices"]["warnings"]
        return sum(each["fields"]["count"] for each in warnings if each["code"] == "transcripts_expiring")

    old, other = world.start(agent), world.start("pi" if agent == "codex" else "codex")
    deletes = AGENTS[agent].program().retention(env, locate(env, old).root) is not None
    later_ms = env.now_ms() + 60 * 86_400_000
    monkeypatch.setattr(Environment, "now_ms", lambda _: later_ms)
    assert bool(expiring(old)) == (deletes and agent != "gemini")  # That one spares what it resumes.
    assert bool(expiring(other, "--to", agent, "--check")) == bool(expiring(other, "--to", agent)) == deletes


def test_the_note_offers_no_command_that_would_be_refused(world):
    say = world.composer()
    a = world.start("claude", [say.prompt("word " * 9000), say.reply("Seen.")])
    world.configure(f'exclude = ["{a}"]')
    (note,) = notes(world.hand_off(a, "codex", "--max-tokens", "2000"))
    assert ("shortened" in note, "sessions s" in note) == (True, False)


def test_an_id_that_a_migration_replaced_leads_to_its_successor(world):
    a = moved = world.start("claude")
    world.hand_off(a, "codex")
    for folder in ("one", "two"):
        moved = "claude:" + result("migrate", moved, world.folder(folder), "--delete-source", "--yes")["sessionId"]
    assert moved in result("show", a, status=1)["hint"]
    world.configure(f'exclude = ["{moved}"]')
    assert moved not in result("show", a, status=1)["hint"]


def test_full_reports_no_loss_that_full_would_mend(world):
    found = losses(result("open", "copilot:14e7be12", "--to", "qwen", "--cwd", world.shop, "--full", "--check"))
    assert (found["subagent"], found.keys() & {"off_branch", "compacted"}) == (1, set())
