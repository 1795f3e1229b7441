"""Fixtures for tests against the real agents. `harness/__init__.py` shows how to use them."""

import functools
from pathlib import Path

import pytest

from tests.conformance.harness import DRIVERS
from tests.conformance.harness.model.server import ModelServer
from tests.conformance.harness.sandbox import Sandbox


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects by marker.
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.conformance)


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def sandbox(tmp_path_factory, model):
    # A short name, because sockets live below it and their paths are limited to about 100 bytes.
    return Sandbox(tmp_path_factory.mktemp("s"), model)


@pytest.fixture
def driver(sandbox):
    return functools.cache(lambda name: DRIVERS[name](sandbox))


@pytest.fixture(params=list(DRIVERS))
def agent(request, driver):
    return driver(request.param)


@pytest.fixture
def claude(driver):
    return driver("claude")


@pytest.fixture
def codex(driver):
    return driver("codex")


@pytest.fixture
def opencode1(driver):
    return driver("opencode1")


@pytest.fixture
def opencode2(driver):
    return driver("opencode2")


@pytest.fixture
def workbuddy(driver):
    return driver("workbuddy")
