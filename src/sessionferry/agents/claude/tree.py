"""The tree of a transcript's rows, and the branch of it that is live.

Rows are known by their offsets. A parent always lies earlier in the file, so there can be no cycle.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable
from itertools import takewhile

from msgspec import Struct

from sessionferry.agents.claude.records import TREE_TYPES, Row
from sessionferry.agents.claude.roles import BOUNDARY, CONTINUING, Role

NOWHERE = -1
_WINDOW_ROWS = 48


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


_NO_NODE = Node(NOWHERE, "\0", "", BOUNDARY)
"""The parent of a root."""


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
        self._nodes = list(window.nodes)
        self.by_uuid = {node.uuid: node for node in window.nodes}
        self._last = next((node for node in window.nodes if node.offset == window.last), _NO_NODE)
        self._is_partial = window.is_partial
        self._window_time = window.times[0] if window.is_partial else ""
        self._times = deque(window.times, _WINDOW_ROWS)
        self._looked_back = False
        self._pinned: Node | None = None
        self._record(window.recorded, window.heirs, self._newest)

    def add(self, offset: int, uuid: str, row: Row, role: Role) -> Node:
        last = self._last
        parent = last if row.parent_uuid == last.uuid and role is not BOUNDARY else self._parent_of(row, role)
        if row.type == "assistant":
            reply_id = row.message.id if row.message else None
            if reply_id and reply_id == last.reply_id:
                parent = last
            if reply_id and reply_id == parent.reply_id:
                node = Node(offset, uuid, uuid, role, parent.offset, parent.step, parent.reply_id)
            else:
                node = Node(offset, uuid, uuid, role, parent.offset, offset, reply_id)
        elif role in CONTINUING:
            node = Node(offset, uuid, uuid, role, parent.offset, parent.step, parent.reply_id)
        else:
            node = Node(offset, uuid, uuid, role, parent.offset)
        if row.attachment and isinstance(row.attachment.source_uuid, str):
            node.key = row.attachment.source_uuid
        if parent is last or row.type in TREE_TYPES:
            self._last = node
        self._times.append(time := row.timestamp or "")
        if time < self._window_time:
            self._looked_back = True  # It may repeat a row from before the window.
        self._pinned = None
        self._nodes.append(node)
        self.by_uuid[uuid] = node
        return node

    def _parent_of(self, row: Row, role: Role) -> Node:
        """For a row that does not simply follow the last one."""
        wanted = row.parent_uuid
        if role is BOUNDARY:
            wanted = row.logical_parent_uuid or ""
            self._record(None, [], self._newest)
        if wanted is None:
            return _NO_NODE
        parent = self.by_uuid.get(wanted)
        if parent is None:  # A lost row must not take all that came before it along.
            self._looked_back = True
            parent = self._parent_of_torn_row() or self._last
        if parent.step == NOWHERE:
            return parent
        # Parallel calls fork the tree, as each result hangs on its own call. This lines the rows of a step up.
        return next(node for node in reversed(self._nodes) if node.step == parent.step)

    def _parent_of_torn_row(self) -> Node | None:
        """A row starts with its parent, so that survives a tear. It matters for the first row after a rewind."""
        offset, start = self._last_torn() if self._last_torn else (NOWHERE, b"")
        named = re.match(rb'\{"parentUuid": ?"([\w-]+)"', start) if offset > self._last.offset else None
        return self.by_uuid.get(named[1].decode()) if named else None

    def record_leaf(self, uuid: str | None, explicit: bool) -> None:
        """A `last-prompt` row. It can name a row that is yet to be written, or (after a rewind) none at all."""
        node = self.by_uuid.get(uuid or "")
        if uuid != self._recorded and (uuid or explicit):
            self._record(uuid, [node.offset] if node else [], node.offset if node else self._newest)
        if explicit and (node or not uuid):
            self._pinned = node or _NO_NODE
        elif uuid:
            self._pinned = None
            self._looked_back |= explicit

    def _record(self, uuid: str | None, heirs: list[int], known_until: int) -> None:
        self._recorded, self._known_heirs, self._heirs_known_until = uuid, heirs, known_until

    @property
    def _newest(self) -> int:
        return self._nodes[-1].offset if self._nodes else NOWHERE

    def _heirs(self) -> set[int]:
        """The recorded leaf and its descendants."""
        heirs = set(self._known_heirs)
        if self._recorded:
            later = list(takewhile(lambda node: node.offset > self._heirs_known_until, reversed(self._nodes)))
            for node in reversed(later):
                if node.parent in heirs or node.uuid == self._recorded:
                    heirs.add(node.offset)
        return heirs

    @property
    def leaf(self) -> int:
        return self._pinned.offset if self._pinned else max(self._heirs(), default=self._last.offset)

    @property
    def is_certain(self) -> bool:
        """Whether the whole tree would have the same branch as this end of it."""
        return not (self._is_partial and (self._looked_back or (self._recorded and not self._heirs())))

    def branch(self) -> list[Node]:
        """From the root to the leaf, across compactions."""
        nodes, wanted = [], self.leaf
        for node in reversed(self._nodes):
            if node.offset == wanted:
                nodes.append(node)
                wanted = node.parent
        return nodes[::-1]

    def window(self) -> Window | None:
        nodes = self._nodes[-_WINDOW_ROWS:]
        if self._pinned or any(NOWHERE < end < nodes[0].offset for end in (self.leaf, self._last.offset)):
            return None
        return Window(
            nodes,
            is_partial=self._is_partial or len(nodes) < len(self._nodes),
            last=self._last.offset,
            recorded=self._recorded,
            heirs=sorted(self._heirs().intersection(node.offset for node in nodes)),
            times=list(self._times),
        )


def once_each(nodes: list[Node]) -> list[Node]:
    if len({node.key for node in nodes}) == len(nodes):
        return nodes
    first: dict[str, Node] = {}
    for node in nodes:
        first.setdefault(node.key, node)
    return list(first.values())
