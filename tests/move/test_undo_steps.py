"""An undo's plan says what the undo does."""

import pytest

from sessionferry.agents import AGENTS
from tests.support.cli import result

MOVERS = [name for name, agent in AGENTS.items() if agent.can_move and agent.can_write]


def undo_plan():
    return [(each["code"], each["fields"]) for each in result("undo", "--dry-run")["notices"]["steps"]]


@pytest.mark.slow
@pytest.mark.parametrize("agent", MOVERS)
def test_of_each_kind_of_move(world, agent):
    session, label = world.start(agent), AGENTS[agent].label
    old, new, other = str(world.shop), str(world.home / "store"), str(world.folder("other"))
    put_back = ("undo_changed", {"agent": label, "count": 1, "folder": old})
    for command, expected in [
        (["rename", old, new], [put_back, ("undo_move", {"path": new, "source": old})]),
        (
            ["rename", old, new, "--keep-source"],
            [("undo_made", {"agent": label, "count": 1, "folder": new}), ("undo_create", {"path": new})],
        ),
        (["migrate", session, other], [("undo_made", {"agent": label, "count": 1, "folder": other})]),
        (
            ["migrate", session, other, "--delete-source"],
            [put_back, ("undo_made", {"agent": label, "count": 1, "folder": other})],
        ),
    ]:
        result(*command, "--yes")
        assert [each for each in undo_plan() if each[0] != "undo_edit"] == expected
        result("undo", "--yes")
