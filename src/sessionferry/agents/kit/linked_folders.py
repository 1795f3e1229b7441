"""Listing a store's project folders when some are links, as people make them after moving a workspace."""

from __future__ import annotations

import os
from collections import Counter

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.storage.files import Listing, is_link


def subfolders(cache: DiscoveryCache, *parents: str) -> list[tuple[str, str]]:
    """Parent and path of each entry, sorted. A folder that has several names comes once, under its own if it can."""
    own: dict[str, tuple[str, str]] = {}
    linked: dict[str, tuple[str, str]] = {}
    for parent in parents:
        real_parent = os.path.realpath(parent)
        for entry in sorted(cache.entries(parent), key=lambda entry: entry.name):
            if is_link(entry):
                linked.setdefault(os.path.realpath(entry.path), (parent, entry.path))
            else:
                own.setdefault(real_parent + os.sep + entry.name, (parent, entry.path))
    return [*own.values(), *(found for real, found in linked.items() if real not in own)]


def second_names(projects: list[Listing]) -> set[str]:
    """Links to transcripts that are listed under another name. Only files of equal status need a closer look."""
    counts = Counter(status for project in projects for status in project.files.values())
    alike = [
        each.path + os.sep + name for each in projects for name, status in each.files.items() if counts[status] > 1
    ]
    first_names = {os.path.realpath(path): path for path in sorted(sorted(alike), key=is_link, reverse=True)}
    return set(alike).difference(first_names.values())
