"""Codex."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sessionferry.agents.codex import store
from sessionferry.agents.interface import Agent, Reader

if TYPE_CHECKING:
    from sessionferry.agents.moving import Mover
    from sessionferry.agents.running import Runtime, Setup
    from sessionferry.agents.writing import Writer


def _reader() -> Reader:
    from sessionferry.agents.codex import read

    return read


def _runtime() -> Runtime:
    from sessionferry.agents.codex import runtime

    return runtime


def _setup() -> Setup:
    from sessionferry.agents.codex import setup

    return setup


def _writer() -> Writer:
    from sessionferry.agents.codex import write

    return write


def _mover() -> Mover:
    from sessionferry.agents.codex import move

    return move


AGENT = Agent(
    name="codex",
    label="Codex",
    parser_version=1,
    store=store,
    reader=_reader,
    runtime=_runtime,
    setup=_setup,
    writer=_writer,
    mover=_mover,
)
