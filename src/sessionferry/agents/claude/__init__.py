"""Claude Code."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sessionferry.agents.claude import store
from sessionferry.agents.interface import Agent, Reader

if TYPE_CHECKING:
    from sessionferry.agents.moving import Mover
    from sessionferry.agents.running import Runtime, Setup
    from sessionferry.agents.writing import Writer


def _reader() -> Reader:
    from sessionferry.agents.claude import read

    return read


def _runtime() -> Runtime:
    from sessionferry.agents.claude import runtime

    return runtime


def _setup() -> Setup:
    from sessionferry.agents.claude import setup

    return setup


def _writer() -> Writer:
    from sessionferry.agents.claude import write

    return write


def _mover() -> Mover:
    from sessionferry.agents.claude import move

    return move


AGENT = Agent(
    name="claude",
    label="Claude Code",
    parser_version=1,
    store=store,
    reader=_reader,
    runtime=_runtime,
    setup=_setup,
    writer=_writer,
    mover=_mover,
)
