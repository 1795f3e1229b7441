"""What a conversation's place of storage gives the reader, be it a database, JSON folders or an export."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct

from sessionferry.agents.opencode.messages import Message
from sessionferry.agents.opencode.records import Origin, Revert
from sessionferry.storage.decoding import Damage


class Session(Struct, kw_only=True):
    id: str
    directory: str
    title: str
    created_ms: int | None
    updated_ms: int | None
    parent_id: str | None
    model: str | None
    revert: Revert | None
    origin: Origin | None
    is_archived: bool
    is_headless: bool = False
    forked_from: str | None = None

    @property
    def lineage(self) -> str:
        """Keeps apart the turn ids of conversations that could have equal prompts at equal times."""
        if self.origin:
            return self.origin.lineage
        return self.id if self.parent_id else ""


class Stored(Protocol):
    session: Session

    def messages(self, damage: Damage, with_media: bool) -> Iterator[Message]: ...

    def documents(self) -> Iterator[bytes]:
        """Each piece of JSON that messages are read from."""
