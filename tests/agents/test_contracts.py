"""Modules are loaded by name, so mypy cannot hold them to their contracts. This does."""

import inspect
import os
from importlib import import_module

import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Reader, Store
from sessionferry.agents.moving import Mover
from sessionferry.agents.parts import Inventory
from sessionferry.agents.program import Program
from sessionferry.agents.writing import Writer
from sessionferry.find.lookup import locate
from tests.agents import minimal
from tests.support.homes import snapshot
from tests.support.world import WRITERS

CONTRACTS = {"store": Store, "read": Reader, "program": Program, "parts": Inventory, "write": Writer, "move": Mover}


@pytest.mark.parametrize("agent", [*AGENTS.values(), minimal.AGENT], ids=lambda agent: agent.name)
def test_each_module_has_what_its_contract_requires_with_the_same_parameters(agent):
    assert (agent.has_module("store"), agent.has_module("read")) == (True, True)
    for module in filter(agent.has_module, CONTRACTS):
        provided = vars(import_module(f"{agent.package}.{module}"))
        for name, method in vars(CONTRACTS[module]).items():
            if inspect.isfunction(method) and (name in provided or "NotImplementedError" in inspect.getsource(method)):
                wanted, given = inspect.signature(method), inspect.signature(provided[name])
                assert list(given.parameters) == list(wanted.parameters)[1:], f"{module}.{name}"


@pytest.mark.parametrize("agent", WRITERS)
def test_the_parts_are_all_of_a_conversation_and_nothing_else(world, env, agent):
    world.start(agent, "neighbour")
    before = snapshot(world.home)
    reference = world.start(agent, "quokka")
    source = locate(env, reference)
    parts = AGENTS[agent].inventory().parts(env, source)
    assert not any(os.path.isabs(path) for path in [*parts.files, *(row.database for row in parts.rows)])
    assert source.id in {each.id for each in AGENTS[agent].inventory().conversations_in(env, str(world.home / "work"))}
    assert AGENTS[agent].inventory().conversations_in(env, str(world.shop) + "-other") == []
    world.delete(reference)
    after = snapshot(world.home)
    assert "quokka" not in repr(after)
    assert repr(after).count("neighbour") == repr(before).count("neighbour")
