"""What has been released: later versions may add to all of this, and must not break any of it."""

import inspect
import json
from pathlib import Path

import msgspec
import pytest

import sessionferry
from sessionferry.engine.effects import EFFECTS
from sessionferry.engine.journal import Journal, operations
from tests.support.cli import result, sessions

ARGUMENTS = {
    "Environment": "home variables cwd",
    "Filters": "provider days workspace query session_id include_automation include_subagents",
    "HandoffOptions": "new full max_tokens model redact cwd store",
    "MigrateOptions": "title files task_dir overwrite copy_memory verify sha256 delete_source session_id",
    "analyze": "filters include_turns extract_only turn_queries limit evidence_limit pattern_limit min_support redact",
    "check_handoff": "session to options env progress",
    "export": "session turn context raw redact env",
    "hand_off": "session to options wait env progress",
    "list_sessions": "filters limit redact env progress",
    "migrate": "session destination options dry_run wait env progress",
    "rename": "old new keep_source history_only sha256 dry_run wait env progress",
    "search": "terms filters roles limit offset redact env progress",
    "undo": "operation dry_run wait env progress",
}
STATE_1 = json.loads(Path(__file__).with_name("state-format-1.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", sessionferry.__all__)
def test_each_public_name_is_documented_and_keeps_its_arguments(name):
    public = getattr(sessionferry, name)
    assert public.__doc__
    wanted = ARGUMENTS.get(name, "").split()
    assert [each for each in inspect.signature(public).parameters if each in wanted] == wanted


def test_a_home_may_be_given_as_a_path(world):
    env = sessionferry.Environment(home=world.home)
    assert sessionferry.list_sessions(env=env).total == result("list")["total"]
    assert sessionferry.migrate(world.path("claude:1111"), world.shop, dry_run=True, env=env).session_id


def test_state_in_format_1_is_listed_and_undone(world, env):
    def here(value):
        return json.loads(json.dumps(value).replace("/HOME", json.dumps(str(world.home))[1:-1]))

    folder = world.folder(f"{env.state_dir}/operations/{STATE_1['operation']['id']}")
    (folder / "operation.json").write_text(json.dumps(here(STATE_1["operation"])))
    (folder / "plan.msgpack").write_bytes(msgspec.msgpack.encode(here(STATE_1["plan"])))
    (folder / "receipts.jsonl").write_text('\n{"step":0}\n')
    world.write(f"{env.state_dir}/links/000001.json", json.dumps(STATE_1["link"]))
    world.folder("new")

    assert [each["status"] for each in result("log")["operations"]] == ["done"]
    sessions("undo", "--yes")
    assert ((world.home / "old").is_dir(), (world.home / "new").exists()) == (True, False)
    assert result("open", "claude:1111", "--to", "codex", "--check", status=1)["notes"][0].endswith("makes a new one.")

    (folder / "plan.msgpack").write_bytes(bytes.fromhex(STATE_1["planWithEveryStep"]))
    assert {type(step) for step in Journal(env, operations(env)[0]).steps} <= EFFECTS.keys()
    assert len(Journal(env, operations(env)[0]).steps) == 11
