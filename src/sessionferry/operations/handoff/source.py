"""Which conversation is meant when none is named."""

from __future__ import annotations

import os

from sessionferry import paths
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.asking import named_conversations
from sessionferry.find.listing import last_own_turn_ms
from sessionferry.find.lookup import open_conversation
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.progress import Progress


def current_conversation(env: Environment, progress: Progress) -> Source:
    """Inside an agent, its own. Else the newest of the current folder, or of the nearest parent that has any."""
    named = {conversation: variable for variable, conversation in named_conversations(env).items()}
    if not named:
        return _newest_nearby(env, progress)
    found = [each for each in all_sources(env, {agent for agent, _ in named}) if (each.agent, each.id) in named]
    if not found:
        (_, value), variable = next(iter(named.items()))
        raise failure(
            Code.NOT_FOUND,
            "own_conversation_unknown",
            "{variable} names the conversation {id}, which is in no store.",
            "Give an ID; `sessions list` shows them.",
            variable=variable,
            id=value,
        )
    return found[0] if len(found) == 1 else max(found, key=_innermost)


def _innermost(source: Source) -> tuple[bool, int]:
    """An agent that another one started inherits its variable, and is the one that wrote last."""
    info = open_conversation(source).info
    return not info.is_subagent, info.updated_ms or 0


def _newest_nearby(env: Environment, progress: Progress) -> Source:
    """By the newest turn of its own."""
    start = env.absolute(".")

    def query(selection: Selection) -> Source:
        workspaces = {each.workspace for each in selection.entries.values() if each.workspace}
        folder, below = start, ""
        while folder != below:
            spellings = {folder, os.path.realpath(folder)}
            if same := {
                each for each in workspaces if any(paths.is_same(each, other, env.platform) for other in spellings)
            }:
                here = (each for each in selection.entries.values() if each.workspace in same)
                newest = max(here, key=lambda each: last_own_turn_ms(selection.index, each))
                return selection.index.details(newest.row).source
            folder, below = os.path.dirname(folder), folder
        hint = "Give an ID; `sessions list --workspace .` also shows those of subfolders."
        raise failure(Code.NOT_FOUND, "none_in_folder", "No agent has a conversation in {folder}", hint, folder=start)

    return with_selection(env, Filters(), query, progress)
