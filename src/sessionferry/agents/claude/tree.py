"""The tree of a transcript's rows, and the branch of it that is live.

Rows are known by their offsets. A parent always lies earlier in the file, so there can be no cycle.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable
from enum import IntEnum
from itertools import islice
from operator import attrgetter

from msgspec import Struct

from sessionferry.agents.claude.records import TREE_TYPES, Row

NOWHERE = -1
_WINDOW_ROWS = 48
_TYPE = attrgetter("type")


class Role(IntEnum):
    PROMPT = 0
    REPLY = 1
    FOLLOWER = 2
    """A result, or a message slipped in among results."""
    ASIDE = 3
    """Gives no numbered turn."""
    BOUNDARY = 4
    SUMMARY = 5


# Python 3.11 is slow to look up a member of an enum, and each row would need ten.
PROMPT, REPLY, FOLLOWER, ASIDE, BOUNDARY, SUMMARY = Role


class Node(Struct, array_like=True, gc=False):
    offset: int
    uuid: str
    key: str
    """Equal for two recordings of one message."""
    role: Role
    parent: int = NOWHERE
    step: int = NOWHERE
    """The first row of the reply that this row is part of, or answers."""
    reply_id: str | None = None


class Window(Struct, array_like=True):
    """The end of a tree: enough to go on with it, as long as new rows refer to nothing older."""

    nodes: list[Node] = []
    is_partial: bool = False
    last: int = NOWHERE
    recorded: str | None = None
    heirs: list[int] = []
    times: list[str] = []


class Tree:
    def __init__(self, window: Window | None = None, last_torn: Callable[[], tuple[int, bytes]] | None = None) -> None:
        window = window or Window()
        self._last_torn = last_torn
        self.nodes = {node.offset: node for node in window.nodes}
        self.by_uuid = {node.uuid: node for node in window.nodes}
        self._step_ends = {node.step: node for node in window.nodes if node.step != NOWHERE}
        self._last = self.nodes.get(window.last)
        self._is_partial = window.is_partial
        self._window_time = window.times[0] if window.is_partial else ""
        self._times = deque(window.times, _WINDOW_ROWS)
        self._looked_back = False
        self._recorded = window.recorded
        self._heirs = set(window.heirs)
        """The recorded leaf and its descendants."""
        self._pinned: int | None = None

    def add(self, offset: int, uuid: str, row: Row) -> Node:
        node = Node(offset, uuid, uuid, _role(row))
        self._times.append(time := row.timestamp or "")
        if row.attachment and isinstance(row.attachment.source_uuid, str):
            node.key = row.attachment.source_uuid
        if time < self._window_time:
            self._looked_back = True  # It may repeat a row from before the window.
        if parent := self._join_step(node, row, self._parent_of(node, row)):
            node.parent = parent.offset
        if node.role is BOUNDARY:
            self._recorded, self._heirs = None, set()
        elif node.parent in self._heirs or uuid == self._recorded:
            self._heirs.add(offset)
        if row.type in TREE_TYPES or parent is self._last:
            self._last = node
        self._pinned = None
        self.nodes[offset] = self.by_uuid[uuid] = node
        return node

    def _parent_of(self, node: Node, row: Row) -> Node | None:
        wanted = row.logical_parent_uuid or "" if node.role is BOUNDARY else row.parent_uuid
        if wanted is None:
            return None
        if parent := self.by_uuid.get(wanted):
            return parent
        # A lost row must not take all that came before it along.
        self._looked_back = True
        return self._parent_of_torn_row() or self._last

    def _parent_of_torn_row(self) -> Node | None:
        """A row starts with its parent, so that survives a tear. It matters for the first row after a rewind."""
        offset, start = self._last_torn() if self._last_torn else (NOWHERE, b"")
        named = re.match(rb'\{"parentUuid": ?"([\w-]+)"', start) if self._last and offset > self._last.offset else None
        return self.by_uuid.get(named[1].decode()) if named else None

    def _join_step(self, node: Node, row: Row, parent: Node | None) -> Node | None:
        """Parallel calls fork the tree, as each result hangs on its own call. This lines the rows of a step up."""
        if node.role is REPLY:
            node.reply_id = row.message.id if row.message else None
            if node.reply_id and self._last and self._last.reply_id == node.reply_id:
                parent = self._last
            if node.reply_id and parent and parent.reply_id == node.reply_id:
                node.step, node.reply_id = parent.step, parent.reply_id
            else:
                node.step = node.offset
        elif parent and node.role in (FOLLOWER, ASIDE):
            node.step, node.reply_id = parent.step, parent.reply_id
        if parent:
            parent = self._step_ends.get(parent.step, parent)
        if node.step != NOWHERE:
            self._step_ends[node.step] = node
        return parent

    def record_leaf(self, uuid: str | None, explicit: bool) -> None:
        """A `last-prompt` row. It can name a row that is yet to be written, or (after a rewind) none at all."""
        node = self.by_uuid.get(uuid or "")
        if uuid != self._recorded and (uuid or explicit):
            self._recorded = uuid
            self._heirs = self._with_descendants(node) if node else set()
        if explicit and (node or not uuid):
            self._pinned = node.offset if node else NOWHERE
        elif uuid:
            self._pinned = None
            self._looked_back |= explicit

    def _with_descendants(self, ancestor: Node) -> set[int]:
        later = []
        for node in reversed(self.nodes.values()):
            if node is ancestor:
                break
            later.append(node)
        family = {ancestor.offset}
        for node in reversed(later):
            if node.parent in family:
                family.add(node.offset)
        return family

    @property
    def leaf(self) -> Node | None:
        if self._pinned is not None:
            return self.nodes.get(self._pinned)
        return self.nodes[max(self._heirs)] if self._heirs else self._last

    @property
    def is_certain(self) -> bool:
        """Whether the whole tree would have the same branch as this end of it."""
        return not (self._is_partial and (self._looked_back or (self._recorded and not self._heirs)))

    def branch(self) -> list[Node]:
        """From the root to the leaf, across compactions."""
        nodes, node = [], self.leaf
        while node:
            nodes.append(node)
            node = self.nodes.get(node.parent)
        return nodes[::-1]

    def window(self) -> Window | None:
        nodes = list(islice(reversed(self.nodes.values()), _WINDOW_ROWS))[::-1]
        ends = (self.leaf, self._last)
        if self._pinned is not None or any(node and node.offset < nodes[0].offset for node in ends):
            return None
        return Window(
            nodes,
            is_partial=self._is_partial or len(nodes) < len(self.nodes),
            last=self._last.offset if self._last else NOWHERE,
            recorded=self._recorded,
            heirs=[node.offset for node in nodes if node.offset in self._heirs],
            times=list(self._times),
        )


def once_each(nodes: Iterable[Node]) -> list[Node]:
    first: dict[str, Node] = {}
    for node in nodes:
        first.setdefault(node.key, node)
    return list(first.values())


def _role(row: Row) -> Role:
    if row.type == "assistant":
        return REPLY
    if row.type == "user":
        if row.is_compact_summary:
            return SUMMARY
        content = row.message.content if row.message else None
        is_result = isinstance(content, list) and "tool_result" in map(_TYPE, content)
        return FOLLOWER if is_result or row.is_meta else PROMPT
    if row.type == "attachment" and row.attachment and row.attachment.type == "queued_command":
        return FOLLOWER
    if row.type == "system" and row.subtype == "compact_boundary":
        return BOUNDARY
    return PROMPT if row.type == "system" and row.subtype == "local_command" else ASIDE
