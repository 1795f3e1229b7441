"""Cursor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sessionferry.agents.cursor import store
from sessionferry.agents.interface import Agent, Reader

if TYPE_CHECKING:
    from sessionferry.agents.running import Runtime, Setup


def _reader() -> Reader:
    from sessionferry.agents.cursor import read

    return read


def _runtime() -> Runtime:
    from sessionferry.agents.cursor import runtime

    return runtime


def _setup() -> Setup:
    from sessionferry.agents.cursor import setup

    return setup


AGENT = Agent(
    name="cursor",
    label="Cursor",
    parser_version=1,
    store=store,
    reader=_reader,
    runtime=_runtime,
    setup=_setup,
)
