"""WorkBuddy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sessionferry.agents.interface import Agent, Reader
from sessionferry.agents.workbuddy import store

if TYPE_CHECKING:
    from sessionferry.agents.moving import Mover
    from sessionferry.agents.running import Runtime, Setup
    from sessionferry.agents.writing import Writer


def _reader() -> Reader:
    from sessionferry.agents.workbuddy import read

    return read


def _runtime() -> Runtime:
    from sessionferry.agents.workbuddy import runtime

    return runtime


def _setup() -> Setup:
    from sessionferry.agents.workbuddy import setup

    return setup


def _writer() -> Writer:
    from sessionferry.agents.workbuddy import write

    return write


def _mover() -> Mover:
    from sessionferry.agents.workbuddy import move

    return move


AGENT = Agent(
    name="workbuddy",
    label="WorkBuddy",
    parser_version=1,
    store=store,
    reader=_reader,
    runtime=_runtime,
    setup=_setup,
    writer=_writer,
    mover=_mover,
)
