"""Archiving Cursor's chats. They stay readable, and are never put back: nothing is written into Cursor."""

from __future__ import annotations

import os
from functools import cached_property

import msgspec

from sessionferry.agents import keeping
from sessionferry.agents.cursor import editor, parts, read, store
from sessionferry.agents.cursor.records import NAME, Chat
from sessionferry.agents.keeping import Kept
from sessionferry.agents.parts import Parts, StoredRow
from sessionferry.engine.plan import Touched
from sessionferry.model import Source


class Keeper(keeping.Keeper):
    def bases(self) -> dict[str, str]:
        return store.folders(self.env)

    def parent_id(self, source: Source) -> str | None:
        return source.facts_as(Chat).parent_id or None

    def collect(self, source: Source) -> Kept:
        chat = source.facts_as(Chat)
        if (copy := chat.copies[0]).form != "tab":
            return Kept(parts=parts.with_subagents(source, self._children))
        # It shares one row with the other chats of its workspace.
        key, value = editor.only_tab(copy.path, source.id)
        row = StoredRow(copy.path, "ItemTable", {"key": key}, {"value": msgspec.json.encode(value).decode()})
        itself = Touched(agent=NAME, root=source.root, id=source.id, workspace=read.open(source).info.workspace)
        return Kept(
            parts=Parts(base=source.root, conversations=[itself], rows=[row]),
            shared_files={os.path.join(os.path.dirname(copy.path), "workspace.json"): None},
        )

    @cached_property
    def _children(self) -> dict[str, list[Source]]:
        return parts.children(self.env)
