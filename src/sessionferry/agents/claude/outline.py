"""The first pass over a transcript: its tree, the prompts that only its queue holds, and the facts that it states."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents.claude import authors, tools
from sessionferry.agents.claude.records import CONTENT, NO_MODEL, ORIGIN_ROW, TREE_TYPES, Fork, Row, as_blocks, texts_of
from sessionferry.agents.claude.store import NAME
from sessionferry.agents.claude.tree import (
    ASIDE,
    BOUNDARY,
    CALL,
    COMMAND,
    FOLLOWER,
    LINK,
    NOTICE,
    NOWHERE,
    PROMPT,
    REPLY,
    RESULT,
    SUMMARY,
    THOUGHT,
    Node,
    Role,
    Tree,
)
from sessionferry.agents.kit.skimming import MUST_READ
from sessionferry.model import USER, Turn
from sessionferry.storage.jsonl import RecordFile

NUMBERED_TURNS = dict.fromkeys(Role, MUST_READ) | {ASIDE: 0, LINK: 0, BOUNDARY: 0, THOUGHT: 0, CALL: 1, RESULT: 1}
_WORTH_READING = frozenset(role for role, count in NUMBERED_TURNS.items() if count == MUST_READ)
_OPENING = frozenset({PROMPT, COMMAND, NOTICE, SUMMARY})
_NO_MODELS = frozenset({None, NO_MODEL})
_MAX_QUEUED = 64
_MAX_ROWS_EARLY = 32
_MAX_INTERLEAVED = 32
"""Rows of other subagents between two rows of one reply."""


def role_of(row: Row) -> Role:
    """Replies and results, which are most of a transcript, get only a glance."""
    if row.type not in TREE_TYPES:
        return LINK
    content = row.message.content if row.message is not None else None
    only = content[0] if type(content) is list and len(content) == 1 and not row.mark else None
    if row.type == "assistant":
        if only is None or only.type == "text":
            return REPLY
        if only.type == "tool_use":
            return REPLY if tools.loads_skill(only) else CALL
        return THOUGHT
    if row.type == "user":
        if row.is_compact_summary:
            return SUMMARY
        if only is not None and only.type == "tool_result":
            return FOLLOWER if authors.may_hold_typed_words(only, row) else RESULT
        has_results = type(content) is list and any(block.type == "tool_result" for block in content)
        return FOLLOWER if has_results else _role_of_message(row)
    if row.type == "attachment":
        return FOLLOWER if row.attachment and row.attachment.type == "queued_command" else ASIDE
    if row.subtype == "compact_boundary":
        return BOUNDARY
    return _role_of_message(row) if row.subtype == "local_command" else LINK


def _role_of_message(row: Row) -> Role:
    for turn in _said_in(row)[:1]:
        if turn.skill == "clear":  # It starts afresh, and takes nothing back.
            return NOTICE
        if authors.is_about_a_command(turn):
            return COMMAND
        if turn.kind is USER:
            return PROMPT
    return FOLLOWER if row.is_meta else NOTICE


def _said_in(row: Row) -> list[Turn]:
    return authors.turns_in(row, authors.blocks_in_users_seat(row))


class Queued(Struct, array_like=True, gc=False):
    text: str
    time: str | None
    is_removed: bool = False
    before: int = NOWHERE
    """The row ahead of which it is taken to have been said."""


class Queue(Struct, array_like=True):
    """Prompts typed mid-turn, which many versions (2.1.20 to 2.1.49 are some) record only as operations on a queue.

    `remove` hands entries to the model within its turn, and `dequeue` to a row of their own. Neither need say which
    entries, and typed ones overtake the agent's notices. So a typed entry counts as said once anything is removed,
    until a row or a later operation shows that it went another way.
    """

    typed: list[Queued] = []
    is_dequeuing: bool = False
    """No reply has followed the last `dequeue`."""

    def operate(self, row: Row) -> list[Queued]:
        """Returns the entries that the operation takes out for good."""
        content = "\n\n".join(texts_of(as_blocks(CONTENT.decode_or(row.content))))
        text = authors.typed_in_queue(content)
        if row.operation == "enqueue" and text:
            self.typed = [*self.typed[-_MAX_QUEUED:], Queued(text, row.timestamp)]
        elif row.operation == "dequeue":
            self.is_dequeuing = True
        elif row.operation == "popAll":  # Back into the editor.
            return self._take(self._matching(text, even_if_said=True) or self._waiting())
        elif row.operation == "remove" and row.reason is not None:  # Such versions also write a row, or drop the entry.
            return self._take(self._matching(text, even_if_said=False))
        elif row.operation == "remove":
            for item in self._matching(text, even_if_said=False) if content else self.typed:
                item.is_removed = True
        return []

    def take_recorded(self, row: Row, role: Role) -> list[Queued]:
        """The entries that this row records itself."""
        texts = [turn.text for turn in _said_in(row) if turn.kind is USER]
        if not texts:
            return []
        if row.attachment or (self.is_dequeuing and role in _OPENING):
            # A row can spell an entry differently, with a paste in full where the queue has a placeholder.
            return self._take(self._matching(texts[0], even_if_said=True) or self._waiting()[:1])
        if role is PROMPT:  # Freshly typed, so what was said before it is settled.
            self.typed = self._waiting()
        return self._take(self._matching(texts[0], even_if_said=False))

    def said_before(self, offset: int) -> list[Queued]:
        said = [item for item in self._waiting() if item.is_removed]
        for item in said:
            item.before = offset
        return said

    def _waiting(self) -> list[Queued]:
        return [item for item in self.typed if item.before == NOWHERE]

    def _matching(self, text: str, even_if_said: bool) -> list[Queued]:
        """One entry with this text, or else those that it joins with line breaks."""
        candidates = self._waiting() + [
            item for item in reversed(self.typed) if even_if_said and item.before != NOWHERE
        ]
        same = [item for item in candidates if item.text.split() == text.split()]
        return same[:1] or [item for item in self._waiting() if f"\n{item.text.strip()}\n" in f"\n{text}\n"]

    def _take(self, items: list[Queued]) -> list[Queued]:
        self.typed = [item for item in self.typed if not any(item is taken for taken in items)]
        return items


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
    plan_title: str | None = None
    """The heading of the plan that the conversation starts with."""
    has_request: bool = False
    copied_from: str | None = None
    is_sidechain: bool | None = None
    """Whether all of the conversation is a subagent's. None until a row has been seen."""


class Outline:
    def __init__(self, tree: Tree, facts: Facts, queue: Queue) -> None:
        self.tree = tree
        self.facts = facts
        self.queue = queue
        self.queued_before: dict[int, list[Queued]] = {}
        """By the offset of the row that followed them."""
        self.first_revised = sys.maxsize
        """The earliest of those rows that lost such a prompt again."""
        self.moved: dict[int, int] = {}
        """The true offsets of rows that were written ahead of their parent, by the ones that they go by."""
        self.awaits_parent = False
        """A row near the end names a parent that may be yet to come."""
        self.inline: list[Node] = []
        """Subagents' rows, which version 1 wrote into their parent's file. Each hangs on the parent's newest row."""
        self.summaries: list[tuple[str | None, str]] = []
        """Older versions' titles, each with the last row that it covers. Some are about other files."""

    def take(self, file: RecordFile[Row], start: int) -> None:
        facts, queue = self.facts, self.queue
        for offset, row in self._parents_first(file, start):
            if not (uuid := row.uuid):
                self._take_note(row)
                continue
            role = role_of(row)
            if (row.is_sidechain or facts.is_sidechain is not False) and not self._is_own(row):
                self._take_inline(offset, uuid, row, role)
                continue
            node = self.tree.add(offset, uuid, row, role)
            if role in _WORTH_READING:
                file.keep(self.moved.get(offset, offset), row)
                if not facts.has_request and role in _OPENING:
                    self._take_request(row, role)
            if (time := row.timestamp) is not None and time > facts.last_time:
                facts.last_time = time
            if not (facts.first_cwd and facts.first_time) or (row.entrypoint and not facts.entrypoint):
                self._take_opening(row)
            if row.type == "assistant" and row.message is not None and row.message.model not in _NO_MODELS:
                facts.model = row.message.model
            if row.git_branch != facts.branch and row.git_branch and isinstance(row.git_branch, str):
                facts.branch = row.git_branch
            if queue.typed or queue.is_dequeuing:
                self._follow_queue(node, row)

    def _parents_first(self, file: RecordFile[Row], start: int) -> Iterator[tuple[int, Row]]:
        """Versions 2.1.101 to 2.1.172 often write a quick result a few rows ahead of its call.

        Such a row is put after its parent, under an offset inside the parent's line, so that offsets still ascend.
        """
        rows = file.scan(start)
        ahead: deque[tuple[int, Row]] = deque()
        while entry := ahead.popleft() if ahead else next(rows, None):
            offset, row = entry
            if row.parent_uuid and row.parent_uuid not in self.tree.by_uuid and self._may_be_early(file, offset, row):
                ahead.extend(islice(rows, max(_MAX_ROWS_EARLY - len(ahead), 0)))
                if self._put_after_parent(ahead, offset, row):
                    continue
                self.awaits_parent |= len(ahead) < _MAX_ROWS_EARLY
            yield entry

    def _may_be_early(self, file: RecordFile[Row], offset: int, row: Row) -> bool:
        is_inline = row.is_sidechain and not self.facts.is_sidechain
        follows_tear = self.tree.newest < file.last_torn[0] < offset
        return row.type in TREE_TYPES and not (is_inline or follows_tear or offset in self.moved)

    def _put_after_parent(self, ahead: deque[tuple[int, Row]], offset: int, row: Row) -> bool:
        at = next((at for at, (_, other) in enumerate(ahead) if other.uuid == row.parent_uuid), None)
        if at is None or ahead[at][1].parent_uuid == row.uuid:
            return False
        while at + 1 < len(ahead) and ahead[at + 1][0] in self.moved:
            at += 1
        self.moved[place := ahead[at][0] + 1] = offset
        ahead.insert(at + 1, (place, row))
        return True

    def _is_own(self, row: Row) -> bool:
        if row.is_sidechain:
            if self.facts.is_sidechain is None:
                self.facts.is_sidechain = True
            return self.facts.is_sidechain
        if row.type in TREE_TYPES:
            if self.facts.is_sidechain:
                self.inline = [replace(node, parent=NOWHERE) for node in self.tree.nodes]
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

    def _take_inline(self, offset: int, uuid: str, row: Row, role: Role) -> None:
        reply_id = row.message.id if row.message else None
        recent = self.inline[-_MAX_INTERLEAVED:] if reply_id else ()
        step = next((node.step for node in recent if node.reply_id == reply_id), offset)
        self.inline.append(Node(offset, uuid, uuid, role, NOWHERE, self.tree.newest, step, reply_id))

    def _take_request(self, row: Row, role: Role) -> None:
        self.facts.plan_title = next(map(authors.heading_of_plan, _said_in(row)), None)
        self.facts.has_request = role is PROMPT or self.facts.plan_title is not None

    def _follow_queue(self, node: Node, row: Row) -> None:
        opens_reply = node.step == node.offset
        if opens_reply:
            self.queue.is_dequeuing = False
        elif node.role in _OPENING or node.role is FOLLOWER:
            self._revise(self.queue.take_recorded(row, node.role))
        if (opens_reply or node.role in _OPENING) and (said := self.queue.said_before(node.offset)):
            self.queued_before[node.offset] = said
            node.role = REPLY if opens_reply else node.role  # Even a plain call may not be passed over now.

    def _revise(self, taken: list[Queued]) -> None:
        for item in taken:
            if item.before != NOWHERE:
                self.first_revised = min(self.first_revised, item.before)
                others = self.queued_before.get(item.before, [])
                self.queued_before[item.before] = [other for other in others if other is not item]

    def _take_note(self, row: Row) -> None:
        facts = self.facts
        if row.type == "last-prompt":
            self.tree.record_leaf(row.leaf_uuid, bool(row.explicit))
        elif row.type == "ai-title":
            facts.ai_title = row.ai_title
        elif row.type == "custom-title":
            facts.custom_title = row.custom_title
        elif row.type == "queue-operation":
            self._revise(self.queue.operate(row))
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
