"""An id means the same conversation wherever it is typed."""

import pytest

from tests.support.cli import refusal, result
from tests.support.world import WRITERS


@pytest.mark.parametrize("agent", WRITERS)
def test_the_word_that_an_agents_ids_start_with_may_be_left_out(world, agent):
    reference = world.start(agent)
    full = reference.partition(":")[2]
    bare = full.split("_", 1)[-1]
    for typed in (bare, bare[:-2], f"{agent}:{bare}"):
        assert world.session(typed)["sessionId"] == full
    assert [each["sessionId"] for each in result("list", "--session-id", bare[:-2])["sessions"]] == [full]
    result("backup", "--session-id", reference)
    for entry in (f"{agent}:{bare}", bare[:-2]):
        world.configure(f'exclude = ["{entry}"]')
        assert refusal("show", reference) == "not_found"
        assert world.conversations_in(world.shop) == []
    world.configure("")
    world.delete(reference)
    result("restore", bare[:-2], "--yes")
    assert world.conversations_in(world.shop) == [reference]
