"""Keeping alive the links that people make between their folders and the agents' stores."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.engine import disk
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import MovePath, RemoveEmptyFolder, RemovePath, RepointLink, Step
from sessionferry.environment import Environment
from sessionferry.notices import notice
from sessionferry.storage.files import is_link

_STORE_DEPTH = 4
"""Deep enough for one note in `projects/NAME/memory`."""


class Symlink:
    """A link as it will be at some point of a plan. Both its paths have their parents' links resolved."""

    def __init__(self, path: str) -> None:
        self.path = disk.physical(path)
        self.text = disk.link_text(path)
        target = os.path.normpath(os.path.join(os.path.dirname(self.path), self.text))
        self.target = disk.true_spelling(disk.physical(target))

    def follow(self, moves: dict[str, str]) -> RepointLink | None:
        """Go along with these moves, and return the step that it then needs to lead to the same thing."""
        path, target = _after(self.path, moves), _after(self.target, moves)
        has_moved, self.path, self.target = (path, target) != (self.path, self.target), path, target
        leads_to = os.path.normpath(os.path.join(os.path.dirname(path), self.text))
        if (
            not has_moved
            or target in (leads_to, path)
            or (os.path.isabs(self.text) and disk.physical(leads_to) == target)
        ):
            return None
        old, self.text = (
            self.text,
            target if os.path.isabs(self.text) else os.path.relpath(target, os.path.dirname(path)),
        )
        return RepointLink(path, old, self.text)


def in_stores(env: Environment) -> list[Symlink]:
    """In the agents' stores and settings and in ours, and on the way to them."""
    places = [env.config_dir, *(place for agent in AGENTS.values() for place in agent.store.locations(env))]
    above = {str(parent) for place in places for parent in (PurePath(place), *PurePath(place).parents)}
    below = (link for place in set(map(os.path.realpath, places)) for link in _links_below(place, _STORE_DEPTH))
    found = map(Symlink, sorted({*filter(is_link, above), *below}))
    return list({link.path: link for link in found}.values())


def _links_below(folder: str, depth: int) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if is_link(entry):
                yield entry.path
            elif depth > 1 and entry.is_dir():
                yield from _links_below(entry.path, depth - 1)


def follow_folder(links: Iterable[Symlink], moved: paths.Relocation, has_moved: bool) -> Changes:
    """To run once the folder has arrived, since the history's steps may go through these links."""
    affected = (link for link in links if not (has_moved and os.path.lexists(link.target)))
    return _repointing(affected, {moved.old: moved.new})


def follow_history(links: Iterable[Symlink], history: Changes) -> Changes:
    """To run after the history's steps. A link that they delete needs nothing."""
    steps = history.steps + history.deletions
    removed = {disk.physical(step.path) for step in steps if isinstance(step, RemovePath)}
    staying = (link for link in links if not disk.nearest_among(link.path, removed))
    return _repointing(staying, {disk.physical(old): disk.physical(new) for old, new in _moves(steps)})


def carry_along(links: Iterable[Symlink], moved: paths.Relocation) -> Changes:
    """For the folder's own links. They are the person's files and stay as they are, as after `mv`."""
    broken = []
    for link in links:
        works, text, target = os.path.exists(link.path), link.text, link.target
        if link.follow({moved.old: moved.new}):
            link.text, link.target = text, target if os.path.isabs(text) else ""
            broken += [link.path] * works
    template = "{count:link} in the folder will lead nowhere from the new place, such as {path}"
    return Changes(warnings=[notice("links_will_break", template, count=len(broken), path=broken[0])] if broken else [])


def _moves(steps: list[Step]) -> Iterator[tuple[str, str]]:
    for step in steps:
        if isinstance(step, MovePath):
            yield step.source, step.path
        elif isinstance(step, RemovePath | RemoveEmptyFolder) and step.successor:
            yield step.path, step.successor


def _repointing(links: Iterable[Symlink], moves: dict[str, str]) -> Changes:
    steps = [step for link in links if (step := link.follow(moves))]
    summary = [
        notice("repoint_link", "Point the link {path} at {target}", path=each.path, target=each.new) for each in steps
    ]
    return Changes(steps=list(steps), summary=list(summary))


def _after(path: str, moves: dict[str, str]) -> str:
    moved = disk.nearest_among(path, moves)
    return moves[moved] + path[len(moved) :] if moved else path
