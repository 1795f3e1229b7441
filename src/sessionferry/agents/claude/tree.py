"""The tree of a transcript's rows: the branch that is live, and the branches that were rewound.

Rows are known by their offsets. A parent always comes before its children, so there can be no cycle.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from enum import IntEnum
from itertools import islice, takewhile
from operator import attrgetter

from msgspec import Struct

from sessionferry.agents.claude.records import TREE_TYPES, Row

NOWHERE = -1
_WINDOW_ROWS = 48

offset_of = attrgetter("offset")


class Role(IntEnum):
    """What part a row plays in the conversation."""

    PROMPT = 0
    """Typed by the person."""
    COMMAND = 1
    """A built-in command, the caveat ahead of it, or its output."""
    NOTICE = 2
    """Anything else in the user's seat that opens a turn."""
    REPLY = 3
    THOUGHT = 4
    """A reply's row with reasoning alone."""
    CALL = 5
    """A reply's row with one call, which is no copy and loads no skill."""
    FOLLOWER = 6
    """Results, or a message slipped in among results."""
    RESULT = 7
    """A follower with one result, which is no copy and holds nothing typed."""
    ASIDE = 8
    """Gives no numbered turn."""
    LINK = 9
    """Gives no turn at all: progress, errors, the ends of hooks."""
    BOUNDARY = 10
    SUMMARY = 11


# Python 3.11 is slow to look up a member of an enum, and each row would need ten.
PROMPT, COMMAND, NOTICE, REPLY, THOUGHT, CALL, FOLLOWER, RESULT, ASIDE, LINK, BOUNDARY, SUMMARY = Role

_CONTINUING = frozenset({FOLLOWER, RESULT, ASIDE, LINK})
"""These belong to the step of the row before them."""


class Node(Struct, array_like=True, gc=False):
    offset: int
    uuid: str
    key: str
    """Equal for two recordings of one message."""
    role: Role
    named: int = NOWHERE
    """The row that it names as its parent."""
    parent: int = NOWHERE
    """The row before it in its branch. That differs from the named one where the rows of a step were lined up."""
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
    """For each node, the latest time so far."""
    rewound: list[int] = []


class Tree:
    def __init__(self, window: Window | None = None, last_torn: Callable[[], tuple[int, bytes]] | None = None) -> None:
        window = window or Window()
        self._last_torn = last_torn
        self.nodes = list(window.nodes)
        self.by_uuid = {node.uuid: node for node in window.nodes}
        self._last = next((node for node in window.nodes if node.offset == window.last), _NO_NODE)
        self._is_partial = window.is_partial
        self._window_time = min(window.times, default="")
        self._latest_time = max(window.times, default="")
        self._times = deque(window.times, _WINDOW_ROWS)
        self._looked_back = False
        self._has_aliases = any(node.key != node.uuid for node in window.nodes)
        self._pinned: Node | None = None
        self._rewound_before = window.rewound
        self._torn_prompts: list[Node] = []
        self._rewinds: list[tuple[int, int]] = []
        """Each explicit leaf, with the newest row at the time."""
        self.orphans: list[int] = []
        """Rows whose parent is missing, where that means that something said is."""
        self._record(window.recorded, window.heirs, self.newest)

    def add(self, offset: int, uuid: str, row: Row, role: Role) -> Node:
        named = parent = last = self._last
        if row.parent_uuid != last.uuid or role is BOUNDARY:
            parent = self._end_of_step(named := self._parent_of(offset, row, role))
        if row.type == "assistant":
            reply_id = row.message.id if row.message else None
            if reply_id and reply_id == last.reply_id:
                parent = last
            step = parent.step if reply_id and reply_id == parent.reply_id else offset
            node = Node(offset, uuid, uuid, role, named.offset, parent.offset, step, reply_id)
        elif role in _CONTINUING:
            node = Node(offset, uuid, uuid, role, named.offset, parent.offset, parent.step, parent.reply_id)
        else:
            node = Node(offset, uuid, uuid, role, named.offset, parent.offset)
            if role is PROMPT and self._is_partial:
                self._looked_back |= min(self._places(node, COMMAND)) < self.nodes[0].offset
        if row.attachment and isinstance(row.attachment.source_uuid, str):
            node.key, self._has_aliases = row.attachment.source_uuid, True
        if parent is last or row.type in TREE_TYPES:
            self._last = node
        if (time := row.timestamp or "") > self._latest_time:
            self._latest_time = time
        elif self._is_partial and time <= self._window_time:
            self._looked_back = True  # It may repeat a row from before the window.
        self._times.append(self._latest_time)
        self._pinned = None
        self.nodes.append(node)
        self.by_uuid[uuid] = node
        return node

    def _parent_of(self, offset: int, row: Row, role: Role) -> Node:
        """For a row that does not simply follow the last one."""
        wanted = row.parent_uuid
        if role is BOUNDARY:
            wanted = row.logical_parent_uuid or ""
            self._record(None, [], self.newest)
        if wanted is None:
            return _NO_NODE
        if parent := self.by_uuid.get(wanted):
            return parent
        self._looked_back = True
        offset_torn, start = self._last_torn() if self._last_torn else (NOWHERE, b"")
        if self._last.offset < offset_torn < offset:
            return self._parent_of_torn_row(offset_torn, wanted, start)
        if wanted and self._is_loss(row, role):
            self.orphans.append(offset)
        return self._last  # A lost row must not take all that came before it along.

    def _parent_of_torn_row(self, offset: int, uuid: str, start: bytes) -> Node:
        """A row starts with its parent and its type, so those survive a tear. They matter for a prompt that rewound."""
        named = re.match(rb'\{"parentUuid": ?"([\w-]+)"', start)
        parent = self.by_uuid.get(named[1].decode() if named else "", self._last)
        if re.search(rb'"role": ?"user", ?"content": ?"[^<\[]', start):
            self._torn_prompts.append(Node(offset, uuid, uuid, PROMPT, parent.offset))
        return parent

    def _is_loss(self, row: Row, role: Role) -> bool:
        """Versions 2.1.x hang progress rows and boundaries on rows that they never save.

        A subagent's file may open below its parent's rows, and that of a cleared context with the last one's rest.
        """
        if not self.nodes:
            return not row.is_sidechain and (role is PROMPT or row.type == "assistant")
        return row.type in TREE_TYPES and role is not BOUNDARY

    def _end_of_step(self, parent: Node) -> Node:
        """Parallel calls fork the tree, as each result hangs on its own call. This lines the rows of a step up."""
        if parent.step == NOWHERE:
            return parent
        return next(node for node in reversed(self.nodes) if node.step == parent.step)

    def record_leaf(self, uuid: str | None, explicit: bool) -> None:
        """A `last-prompt` row. It can name a row that is yet to be written, or (after a rewind) none at all."""
        node = self.by_uuid.get(uuid or "")
        if uuid != self._recorded and (uuid or explicit):
            self._record(uuid, [node.offset] if node else [], node.offset if node else self.newest)
        if explicit and (node or not uuid):
            self._pinned = node or _NO_NODE
            self._rewinds.append((self._pinned.offset, self.newest))
            self._looked_back |= not node
        elif uuid:
            self._pinned = None
            self._looked_back |= explicit

    def _record(self, uuid: str | None, heirs: list[int], known_until: int) -> None:
        self._recorded, self._known_heirs, self._heirs_known_until = uuid, heirs, known_until

    @property
    def newest(self) -> int:
        return self.nodes[-1].offset if self.nodes else NOWHERE

    def _heirs(self) -> set[int]:
        """The recorded leaf and its descendants."""
        heirs = set(self._known_heirs)
        if self._recorded:
            later = list(takewhile(lambda node: node.offset > self._heirs_known_until, reversed(self.nodes)))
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

    @property
    def may_repeat(self) -> bool:
        """Whether any message can have been recorded twice."""
        return self._has_aliases or len(self.by_uuid) < len(self.nodes)

    def branch(self) -> list[Node]:
        """From the root to the leaf, across compactions."""
        nodes, wanted = [], self.leaf
        for node in reversed(self.nodes):
            if node.offset == wanted:
                nodes.append(node)
                wanted = node.parent
        return nodes[::-1]

    def rewound(self, branch: list[Node]) -> set[int]:
        """The rows that the person took back. Any other row off the live branch was said all the same."""
        if len(branch) == len(self.nodes):
            return set()
        rows = {at for at in (*self._rewound_before, *self._replaced(), *self._cut_off()) if not _find(branch, at)}
        for node in self._from(min(rows)) if rows else ():
            if node.parent in rows:
                rows.add(node.offset)
        return rows

    def _replaced(self) -> Iterator[int]:
        """The typed prompts in whose place a later one was typed."""
        standing: dict[int, list[Node]] = {}
        prompts = [node for node in self.nodes if node.role is PROMPT]
        for node in sorted(prompts + self._torn_prompts, key=offset_of):
            places = list(self._places(node, COMMAND))
            for place in places:
                yield from (earlier.offset for earlier in standing.pop(place, ()) if earlier.uuid != node.uuid)
            # A resumed session has forgotten the asides. A root that a hook opened is a start of its own, though.
            for place in {*places, *(at for at in self._places(node, COMMAND, ASIDE, LINK) if at != NOWHERE)}:
                standing.setdefault(place, []).append(node)

    def _places(self, prompt: Node, *passing: Role) -> Iterator[int]:
        """The rows that a prompt can be said to follow: its parent, and those above while they have such a role."""
        yield (place := prompt.named)
        while (node := _find(self.nodes, place)) and node.role in passing:
            yield (place := node.named)

    def _cut_off(self) -> Iterator[int]:
        """What hung below an explicit leaf when it was recorded: a rewind after which nothing need have been typed."""
        for leaf, newest in self._rewinds:
            below = {leaf}
            for node in self._from(leaf):
                if node.offset > newest:
                    break
                if node.parent in below:
                    below.add(node.offset)
                    yield node.offset

    def _from(self, offset: int) -> Iterator[Node]:
        return islice(self.nodes, bisect_left(self.nodes, offset, key=offset_of), None)

    def window(self, rewound: set[int]) -> Window | None:
        nodes = self.nodes[-_WINDOW_ROWS:]
        if self._pinned or any(NOWHERE < end < nodes[0].offset for end in (self.leaf, self._last.offset)):
            return None
        return Window(
            nodes,
            is_partial=self._is_partial or len(nodes) < len(self.nodes),
            last=self._last.offset,
            recorded=self._recorded,
            heirs=sorted(self._heirs().intersection(node.offset for node in nodes)),
            times=list(self._times),
            rewound=[node.offset for node in nodes if node.offset in rewound],
        )


def _find(nodes: list[Node], offset: int) -> Node | None:
    at = bisect_left(nodes, offset, key=offset_of)
    return nodes[at] if at < len(nodes) and nodes[at].offset == offset else None


def once_each(nodes: list[Node]) -> list[Node]:
    first: dict[str, Node] = {}
    for node in nodes:
        first.setdefault(node.key, node)
    return list(first.values())
