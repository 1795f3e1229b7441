"""What a chat consists of, in every store that holds a copy of it. Nothing here is ever deleted or written."""

from __future__ import annotations

import os
from collections.abc import Iterator

from sessionferry.agents.cursor import read, store
from sessionferry.agents.cursor.records import NAME, Chat, Copy
from sessionferry.agents.kit import sql
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.parts import Parts, StoredRow
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import Source
from sessionferry.storage import sqlite

_KEY_PREFIXES = ("bubbleId", "checkpointId", "messageRequestContext", "codeBlockDiff")
"""Of the editor's keys `PREFIX:CHAT:ITEM`."""


def parts(env: Environment, source: Source) -> Parts:
    return with_subagents(source, children(env))


def with_subagents(source: Source, by_parent: dict[str, list[Source]]) -> Parts:
    """A copy in another of Cursor's roots has a path that starts with `..`."""
    found = Parts(base=source.root, conversations=[])
    for member in _family(source, by_parent):
        workspace = read.open(member).info.workspace
        found.conversations.append(Touched(agent=NAME, root=member.root, id=member.id, workspace=workspace))
        for copy in member.facts_as(Chat).copies:
            found.files += [os.path.relpath(path, source.root) for path in _files(member.id, copy)]
            found.rows += _rows(member.id, copy, source.root)
    # A subagent's transcript lies in its parent's folder.
    folders = tuple(part + os.sep for part in found.files)
    found.files = [part for part in found.files if not part.startswith(folders)]
    return found


def children(env: Environment) -> dict[str, list[Source]]:
    by_parent: dict[str, list[Source]] = {}
    for source in store.discover(env, DiscoveryCache()):
        by_parent.setdefault(source.facts_as(Chat).parent_id, []).append(source)
    return by_parent


def _family(source: Source, by_parent: dict[str, list[Source]]) -> list[Source]:
    family, ids = [source], {source.id}
    for member in family:
        family += [child for child in by_parent.get(member.id, ()) if child.id not in ids]
        ids.update(child.id for child in by_parent.get(member.id, ()))
    return family


def _files(chat_id: str, copy: Copy) -> list[str]:
    folder = os.path.dirname(copy.path)
    if copy.form == "tab":
        raise failure(
            Code.UNSUPPORTED,
            "cursor_tab_shares_its_row",
            "The chat {id} shares one record with the other chats of its workspace.",
            "`sessions export {id}` saves what was said in it.",
            id=chat_id,
        )
    if copy.form == "composer" or not os.path.exists(copy.path):
        return []
    if copy.form == "blobs" or os.path.basename(folder) == chat_id:
        return [folder]
    stem = os.path.join(folder, chat_id)
    return [path for path in (f"{stem}.jsonl", f"{stem}.txt") if os.path.exists(path)]


def _rows(chat_id: str, copy: Copy, base: str) -> Iterator[StoredRow]:
    if copy.form == "composer":
        path, table, key = copy.path, "composerHeaders", "composerId"
    elif copy.root_blob:  # The SDK's index lies beside `agents/AGENT/store.db`.
        path, table, key = os.path.normpath(os.path.join(copy.path, "../../../index.db")), "agents", "agent_id"
    else:
        return
    part = os.path.relpath(path, base)
    with sqlite.reading(path) as database:
        yield from (StoredRow(part, *row) for row in sql.with_dependents(database, table, key, chat_id))
        if copy.form == "composer":
            rows = sqlite.select(database, "cursorDiskKV", "key = ?", f"composerData:{chat_id}")
            for prefix in _KEY_PREFIXES:
                bounds = f"{prefix}:{chat_id}:", f"{prefix}:{chat_id};"
                rows += sqlite.select(database, "cursorDiskKV", "key >= ? AND key < ?", *bounds)
            yield from (StoredRow(part, "cursorDiskKV", *sql.split(row, ["key"])) for row in rows)
