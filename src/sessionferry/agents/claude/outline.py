"""The first pass over a transcript: its tree, and the facts that its rows state."""

from __future__ import annotations

from msgspec import Struct

from sessionferry.agents.claude.queued import Queue, Queued
from sessionferry.agents.claude.records import NO_MODEL, ORIGIN_ROW, TREE_TYPES, Fork, Row
from sessionferry.agents.claude.roles import FOLLOWER, PROMPT, REPLY, WORTH_READING, role_of
from sessionferry.agents.claude.store import NAME
from sessionferry.agents.claude.tree import Node, Tree
from sessionferry.storage.jsonl import RecordFile

_NO_MODELS = frozenset({None, NO_MODEL})


class Facts(Struct, omit_defaults=True, gc=False):
    first_cwd: str | None = None
    """Later ones follow the shell's `cd`."""
    relocated_cwd: str | None = None
    session_id: str | None = None
    entrypoint: str | None = None
    first_time: str | None = None
    last_time: str = ""
    model: str | None = None
    branch: str | None = None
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

    def take(self, file: RecordFile[Row], start: int) -> None:
        facts = self.facts
        for offset, row in file.scan(start):
            if not (uuid := row.uuid):
                self._take_note(row)
                continue
            if (row.is_sidechain or facts.is_sidechain is not False) and not self._is_own(row):
                continue
            role = role_of(row)
            node = self.tree.add(offset, uuid, row, role)
            if role in WORTH_READING:
                file.keep(offset, row)
            if (time := row.timestamp) is not None and time > facts.last_time:
                facts.last_time = time
            if not (facts.first_cwd and facts.entrypoint):
                self._take_opening(row)
            if row.type == "assistant" and row.message is not None and row.message.model not in _NO_MODELS:
                facts.model = row.message.model
            if (branch := row.git_branch) and type(branch) is str:
                facts.branch = branch
            if self.queue.absorbed:
                self._place_absorbed(node, row)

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

    def _take_opening(self, row: Row) -> None:
        facts = self.facts
        facts.first_cwd = facts.first_cwd or row.cwd
        facts.entrypoint = facts.entrypoint or row.entrypoint
        facts.session_id = facts.session_id or row.session_id
        facts.first_time = facts.first_time or row.timestamp
        if isinstance(row.forked_from, Fork) and row.forked_from.session_id:
            facts.copied_from = f"{NAME}:{row.forked_from.session_id}"

    def _place_absorbed(self, node: Node, row: Row) -> None:
        if node.step == node.offset:
            self.queued_before[node.offset] = self.queue.take_absorbed()
            node.role = REPLY  # Even a plain call may not be passed over now.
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
