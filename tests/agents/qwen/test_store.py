"""Moving in Qwen Code's store, and what its settings say of the model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.kit.locality import is_local
from sessionferry.agents.qwen.store import scratch_folder, slug
from sessionferry.environment import Environment
from tests.support.cli import refusal, result, sessions
from tests.support.homes import snapshot
from tests.support.reading import opened
from tests.support.wine import not_under_wine

OLD = "/home/dev/work/shop-api"


def test_the_slug_counts_characters_as_the_agent_does():
    assert (slug("/w/项目 🙂"), slug(r"C:\Work\App")) == ("-w------", "c--work-app")


def test_a_rename_takes_subagents_the_archive_memory_and_prompts_along(world):
    root, new = world.home / ".qwen", world.folder("new")
    project = root / "projects" / slug(OLD)
    (project / "chats/archive").mkdir()
    (archived,) = project.glob("chats/373ab17c*")
    archived.rename(project / "chats/archive" / archived.name)
    world.write(project / "chats/archive" / f"{archived.stem}.ledger.jsonl", '{"v":1}\n')
    world.write(project / "memory/MEMORY.md", "A note.\n")
    world.write(project / "subagents/of-a-deleted-one/agent-a.meta.json", "{}")
    names, before = set(snapshot(project)), snapshot(world.home)
    sessions("rename", OLD, new, "--history-only", "--yes")
    assert (project.exists(), set(snapshot(root / "projects" / slug(str(new))))) == (False, names)
    assert Path(scratch_folder(str(root), str(new)), "logs.json").exists()
    assert {each["workspacePath"] for each in result("list", "--agent", "qwen")["sessions"]} == {
        str(new),
        "/home/dev/项目/notes",
    }
    (runtime,) = root.glob("projects/*/chats/7d64a05b*.runtime.json")
    assert json.loads(runtime.read_bytes())["work_dir"] == str(new)
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


@not_under_wine("long")
def test_a_copy_has_its_subagent_and_its_title_on_the_chain(world):
    copy = result("migrate", "qwen:5a8fbb8a", world.shop, "--title", "Moved")["sessionId"]
    path = world.path(f"qwen:{copy}")
    *_, last, title = map(json.loads, path.read_bytes().splitlines())
    assert (title["parentUuid"], world.session(f"qwen:{copy}")["title"]) == (last["uuid"], "Moved")
    (meta,) = path.parent.parent.glob(f"subagents/{copy}/*.meta.json")
    assert json.loads(meta.read_bytes())["parentSessionId"] == copy
    (subagent,) = meta.parent.glob("*.jsonl")
    assert refusal("migrate", subagent, world.shop) == "unsupported"


def test_conversations_may_lie_apart_from_the_settings(world, env):
    elsewhere = world.folder("runtime")
    world.write(".qwen/settings.json", json.dumps({"advanced": {"runtimeOutputDir": "~/runtime"}}))
    assert world.path(world.start("qwen")).is_relative_to(elsewhere)
    assert opened(env, "qwen:be37ba8f").info.workspace == OLD


OLLAMA, CLOUD = "http://localhost:11434/v1", "https://api.example.com/v1"


@pytest.mark.parametrize(
    ("settings", "variables", "dotenv", "expected"),
    [
        ({}, {}, "", False),
        ({}, {"OPENAI_MODEL": "qwen3", "OPENAI_BASE_URL": OLLAMA}, f"OPENAI_BASE_URL={CLOUD}", True),
        ({}, {}, f'OPENAI_MODEL=qwen3\nexport OPENAI_BASE_URL="{OLLAMA}"', True),
        ({"model": {"name": "q"}, "modelProviders": {"openai": [{"id": "q", "baseUrl": OLLAMA}]}}, {}, "", True),
        ({"model": {"name": "q"}, "security": {"auth": {"baseUrl": OLLAMA}}}, {}, f"OPENAI_BASE_URL={CLOUD}", False),
        (
            {"security": {"auth": {"selectedType": "qwen-oauth"}}},
            {},
            f"OPENAI_MODEL=q\nOPENAI_BASE_URL={OLLAMA}",
            False,
        ),
    ],
)
def test_a_model_is_local_only_if_nothing_says_otherwise(home, settings, variables, dotenv, expected):
    (home / ".qwen").mkdir()
    (home / ".qwen/settings.json").write_bytes(json.dumps(settings).encode())
    (home / ".env").write_bytes(dotenv.encode())
    env = Environment(home=home, variables=variables)
    assert is_local(AGENTS["qwen"].program().endpoint(env, str(home / ".qwen"), str(home / "app"), None)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="names a process by a link to Python")
@pytest.mark.parametrize(("agent", "package"), [("qwen", "qwen-code"), ("gemini", "gemini-cli")])
def test_a_session_that_announces_nothing_holds_up_its_folder_only(world, agent, package):
    ours, elsewhere = world.start(agent), world.start(agent, "two", world.folder("other"))
    script = world.write(f"lib/{package}/cli.js", "input()")
    (node := world.home / "lib/node").symlink_to(os.path.realpath(sys.executable))
    with subprocess.Popen([node, script], cwd=world.shop, stdin=subprocess.PIPE) as process:
        try:
            assert refusal("migrate", ours, world.folder("new"), "--delete-source", "--yes") == "agent_running"
            sessions("migrate", elsewhere, world.folder("new"), "--delete-source", "--yes")
            if agent == "qwen":
                announced = {"pid": process.pid, "sessionId": "another", "cwd": str(world.shop)}
                world.write(f".qwen/sessions/{process.pid}.json", json.dumps(announced))
                sessions("migrate", ours, world.folder("new"), "--delete-source", "--yes")
        finally:
            process.kill()
