"""What the filters and the folder fields offer."""

from __future__ import annotations

import os
from contextlib import suppress

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.errors import SessionsError
from sessionferry.find.listing import list_workspaces
from sessionferry.find.repository import repository_folders
from sessionferry.privacy import Privacy
from sessionferry.web.context import RequestContext

_MOST_COMPLETIONS = 50


class FilterChoices(Struct):
    """Each is a value with its label, the most recently used first."""

    agents: list[tuple[str, str]]
    folders: list[tuple[str, str]]
    repositories: list[tuple[str, str]]
    branches: list[tuple[str, str]]


def filter_choices(context: RequestContext) -> FilterChoices:
    workspaces = list_workspaces(context.env)
    folders = [each.path for each in workspaces]
    is_private = Privacy(context.env).hides_folder
    return FilterChoices(
        agents=[(agent.name, agent.label) for agent in AGENTS.values()],
        folders=[(path, context.short(path)) for path in folders],
        repositories=[(path, context.short(path)) for path in repository_folders(folders) if not is_private(path)],
        branches=list({(branch, branch): None for each in workspaces for branch in each.branches}),
    )


def folder_completions(context: RequestContext, typed: str, beside: str) -> list[str]:
    """What `typed` may become. Before anything is typed, the other workspaces."""
    if not typed.strip():
        known = list_workspaces(context.env) if context.desktop.indexing.ends_within(0) else []
        others = (each.path for each in known if not paths.is_same(each.path, beside) and os.path.isdir(each.path))
        return list(map(context.short, others))[:_MOST_COMPLETIONS]
    start = os.path.basename(typed)
    above, privacy = typed.removesuffix(start), Privacy(context.env)
    with suppress(OSError, SessionsError), os.scandir(context.desktop.folder(above or ".", beside)) as entries:
        fitting = (each for each in entries if each.name.casefold().startswith(start.strip().casefold()))
        shown = (each for each in fitting if each.is_dir() and (start or not each.name.startswith(".")))
        return sorted(above + each.name for each in shown if not privacy.hides_folder(each.path))[:_MOST_COMPLETIONS]
    return []
