"""The first pass over a transcript: its tree, and the facts that its rows state."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from sessionferry.agents.claude.queued import Queue, Queued
from sessionferry.agents.claude.records import NO_MODEL, ORIGIN_ROW, TREE_TYPES, Fork, Row
from sessionferry.agents.claude.store import NAME
from sessionferry.agents.claude.tree import FOLLOWER, PROMPT, REPLY, Tree


class Facts(Struct, omit_defaults=True):
    first_cwd: str | None = None
    """Later ones follow the shell's `cd`."""
    relocated_cwd: str | None = None
    session_id: str | None = None
    entrypoint: str | None = None
    first_time: str | None = None
    last_time: str = ""
    model: str | None = None
    custom_title: str | None = None
    ai_title: str | None = None
    copied_from: str | None = None
    is_sidechain: bool | None = None
    """Whether all of the conversation is a subagent's. None until a row has been seen."""


class Outline:
    def __init__(self, tree: Tree, facts: Facts, queue: Queue) -> None:
        self.tree = tree
        self.facts = facts
        self.queue = queue
        self.queued_before: dict[int, list[Queued]] = {}
        """By the offset of the reply that followed them."""
        self.summaries: list[tuple[str | None, str]] = []
        """Older versions' titles, each with the last row that it covers. Some are about other files."""

    def take(self, rows: Iterable[tuple[int, Row]]) -> None:
        for offset, row in rows:
            if not row.uuid:
                self._take_note(row)
            elif self._is_own(row):
                self._take_link(offset, row.uuid, row)

    def _is_own(self, row: Row) -> bool:
        """Version 1 wrote subagents' rows into their parent's file."""
        if row.is_sidechain:
            if self.facts.is_sidechain is None:
                self.facts.is_sidechain = True
            return self.facts.is_sidechain
        if row.type in TREE_TYPES:
            if self.facts.is_sidechain:
                self.tree = Tree()
            self.facts.is_sidechain = False
        return True

    def _take_link(self, offset: int, uuid: str, row: Row) -> None:
        facts, node = self.facts, self.tree.add(offset, uuid, row)
        if row.timestamp and row.timestamp > facts.last_time:
            facts.last_time = row.timestamp
        if not (facts.first_cwd and facts.entrypoint):
            facts.first_cwd = facts.first_cwd or row.cwd
            facts.entrypoint = facts.entrypoint or row.entrypoint
            facts.session_id = facts.session_id or row.session_id
            facts.first_time = facts.first_time or row.timestamp
            if isinstance(row.forked_from, Fork) and row.forked_from.session_id:
                facts.copied_from = f"{NAME}:{row.forked_from.session_id}"
        if node.role is REPLY and row.message and row.message.model not in (None, NO_MODEL):
            facts.model = row.message.model
        if self.queue.absorbed:
            if node.step == offset:
                self.queued_before[offset] = self.queue.take_absorbed()
            elif node.role is PROMPT or (row.attachment and node.role is FOLLOWER):
                self.queue.take_absorbed()

    def _take_note(self, row: Row) -> None:
        facts = self.facts
        if row.type == "last-prompt":
            self.tree.record_leaf(row.leaf_uuid, bool(row.explicit))
        elif row.type == "ai-title":
            facts.ai_title = row.ai_title
        elif row.type == "custom-title":
            facts.custom_title = row.custom_title
        elif row.type == "queue-operation":
            self.queue.operate(row)
        elif row.type == "relocated":
            facts.relocated_cwd = row.relocated_cwd or facts.relocated_cwd
        elif row.type == "summary" and isinstance(row.summary, str):
            self.summaries.append((row.leaf_uuid, row.summary))
        elif row.type == ORIGIN_ROW:
            facts.copied_from = row.copied_from

    @property
    def summary_title(self) -> str | None:
        own = [text for leaf, text in self.summaries if leaf is None or leaf in self.tree.by_uuid]
        return own[-1] if own else None
