"""`doctor --fix` stops the deletion for age, and changes no other byte of the settings."""

import pytest

from sessionferry.agents import AGENTS
from tests.support.cli import refusal, result
from tests.support.homes import query, snapshot


def deleting(env):
    periods = (agent.program().retention(env, root) for agent in AGENTS.values() for root in agent.store.roots(env))
    return [each.label for each in periods if each and each.deletes]


def test_no_agent_deletes_afterwards_and_undo_takes_it_back(world, env):
    before = snapshot(world.home)
    assert deleting(env)
    assert refusal("doctor", "--fix", status=2) == "confirmation_needed"
    result("doctor", "--fix", "--yes")
    assert deleting(env) == []
    assert result("doctor", "--fix", "--yes")["steps"] == []
    result("undo", "--yes")
    assert snapshot(world.home) == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"{}", b'{"cleanupPeriodDays": 36500}'),
        (b"", b'{\n  "cleanupPeriodDays": 36500\n}\n'),
        (b'{"cleanupPeriodDays":3}', b'{"cleanupPeriodDays":36500}'),
        (b'{"cleanupPeriodDays": 365, "a": 1}', b'{"cleanupPeriodDays": 36500, "a": 1}'),
        (b'\xef\xbb\xbf{\r\n\t"a": 1\r\n}', b'\xef\xbb\xbf{\r\n\t"cleanupPeriodDays": 36500,\r\n\t"a": 1\r\n}'),
    ],
)
def test_settings_as_people_save_them(home, before, after):
    (path := home / ".claude/settings.json").parent.mkdir()
    path.write_bytes(before)
    result("doctor", "--fix", "--yes")
    assert path.read_bytes() == after
    result("undo", "--yes")
    assert path.read_bytes() == before


def test_damaged_settings_are_left_alone(home):
    (path := home / ".claude/settings.json").parent.mkdir()
    path.write_bytes(b'{"a": ')
    assert refusal("doctor", "--fix", "--yes") == "bad_config"
    assert path.read_bytes() == b'{"a": '


def test_rows_that_lead_to_where_the_home_was_are_mended(world):
    def codes():
        return {each["code"] for each in result("doctor", "--agent", "codex")["agents"][0]["findings"]}

    query(world.home / ".codex/state_5.sqlite", "UPDATE threads SET rollout_path = '/old' || rollout_path")
    assert "rollouts_left_behind" in codes()
    result("doctor", "--fix", "--yes", "--agent", "codex")
    assert "rollouts_left_behind" not in codes()
