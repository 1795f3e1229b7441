"""Agents that announce their sessions nowhere, and so are known only by their processes."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

import psutil

from sessionferry import paths, processes
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Holder

_RUNTIMES = ("node", "bun", "mainthread")  # Newer Node.js versions name their process after its main thread.


def holders(env: Environment, touched: Sequence[Touched], is_agent: Callable[[psutil.Process], bool]) -> list[Holder]:
    """The agent's processes in the folder of any of these. Nothing tells which of its conversations one has open."""
    if not (existing := [each for each in touched if not each.is_new and each.workspace]):
        return []
    found = processes.matching(lambda it: is_agent(it) and _works_in(it, existing) and lives_in(it, env.home))
    return list(map(processes.as_holder, found))


def program_name(process: psutil.Process) -> str:
    return process.name().lower().removesuffix(".exe")


def runs_script(process: psutil.Process, *packages: str) -> bool:
    """Whether it is a JavaScript runtime that was started on a file of one of these packages, or a link to one."""
    if not program_name(process).startswith(_RUNTIMES):
        return False
    script = next((word for word in process.cmdline()[1:] if not word.startswith("-")), "")
    return not set(packages).isdisjoint(os.path.realpath(os.path.join(process.cwd(), script)).split(os.sep))


def lives_in(process: psutil.Process, home: str) -> bool:
    """An agent in another home has a store of its own."""
    try:
        variables = process.environ()
    except psutil.AccessDenied:
        return process.username() == psutil.Process().username()
    its_home = variables.get("USERPROFILE") or variables.get("HOME")
    return not its_home or paths.is_same(os.path.realpath(its_home), os.path.realpath(home))


def _works_in(process: psutil.Process, touched: Sequence[Touched]) -> bool:
    folder = process.cwd()
    wanted = {(each.workspace, each.id is None) for each in touched}
    return any(
        (paths.is_within if with_subfolders else paths.is_same)(folder, os.path.realpath(workspace))
        for workspace, with_subfolders in wanted
    )
