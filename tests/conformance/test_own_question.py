"""A real agent that searches from its shell finds what was said before, and not what it has just been asked."""

import shlex
import sys

import pytest

from tests.conformance.harness import DRIVERS, Shell, ToolResult

SEARCH = shlex.join([sys.executable, "-m", "sessionferry", "search", "kestrel"])
SETTING_NOTHING = ("kimi",)
AGENTS = [
    pytest.param(name, marks=[] if name == "claude" else [pytest.mark.matrix])
    for name in DRIVERS
    if name not in SETTING_NOTHING
]


@pytest.mark.parametrize("name", AGENTS)
def test_a_search_from_its_shell(sandbox, driver, model, name):
    agent, shop = driver(name), sandbox.workspace("work/shop", git=True)
    agent.start(shop, "The kestrel is our new server.", ["Noted."])
    agent.start(shop, "What was that kestrel again?", [Shell(SEARCH), "A server."])
    (output,) = model.requests[-1].texts(ToolResult)
    assert ("our new server" in output, "that kestrel again" in output) == (True, False), output
