"""Reading a Claude Code transcript."""

from __future__ import annotations

import os
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice

import msgspec
from msgspec import Struct

from sessionferry.agents.claude import store
from sessionferry.agents.claude.layout import side_folder
from sessionferry.agents.claude.outline import NUMBERED_TURNS, Facts, Outline, Queue
from sessionferry.agents.claude.records import ROW, TREE_TYPES, Row
from sessionferry.agents.claude.tree import (
    BOUNDARY,
    CALL,
    LINK,
    NOWHERE,
    REPLY,
    SUMMARY,
    THOUGHT,
    Node,
    Tree,
    Window,
    offset_of,
    once_each,
)
from sessionferry.agents.claude.turns import TurnMaker, unsaid, usage_in
from sessionferry.agents.interface import Conversation
from sessionferry.agents.kit import skimming, task_files
from sessionferry.agents.kit.times import parse_ms
from sessionferry.environment import Environment
from sessionferry.model import Info, Source, Todo, Turn
from sessionferry.storage.decoding import ANY, Damage, Decoder, dig
from sessionferry.storage.files import stamp
from sessionferry.storage.jsonl import Cursor, Position, RecordFile, lines

_LINES_TO_IDENTIFY = 200
_REPLYING = frozenset({REPLY, THOUGHT, CALL})


class _Bookmark(Struct, array_like=True):
    position: Position
    window: Window
    facts: Facts
    queue: Queue


class _Labels(Struct, rename="camel"):
    """What `custom-title.json` or a subagent's meta file says."""

    custom_title: str | None = None
    description: str | None = None
    agent_type: str | None = None


class _Preserved(Struct, rename="camel"):
    uuids: list[str] = []
    head_uuid: str | None = None
    tail_uuid: str | None = None


class _Compaction(Struct, rename="camel"):
    preserved_messages: _Preserved | None = None
    preserved_segment: _Preserved | None = None


_LABELS: Decoder[_Labels] = Decoder(_Labels)
_COMPACTION: Decoder[_Compaction] = Decoder(_Compaction)


class _Rows(Struct):
    """All that is kept of nodes: the tree of a huge transcript takes hundreds of megabytes."""

    offsets: Sequence[int]
    numbered_turns: Sequence[int]
    replies: Sequence[int]
    """For a row of a reply, where that reply starts; NOWHERE for other rows."""

    @classmethod
    def of(cls, nodes: list[Node]) -> _Rows:
        return cls(
            array("q", [node.offset for node in nodes]),
            array("b", [NUMBERED_TURNS[node.role] for node in nodes]),
            array("q", [node.step if node.role in _REPLYING else NOWHERE for node in nodes]),
        )


class Transcript(Conversation):
    def __init__(self, source: Source, after: _Bookmark | None = None) -> None:
        self.damage = Damage()
        self._source = source
        self._start = after.position.offset if after else 0
        self._file = RecordFile(source.path, ROW, self.damage)
        file = self._file  # Not through self: a cycle would keep every record until the collector runs.
        tree = Tree(after.window if after else None, lambda: file.last_torn)
        self.outline = Outline(tree, after.facts, after.queue) if after else Outline(tree, Facts(), Queue())
        self.outline.take(file, self._start)
        self.info = _describe(source, self.outline)

        tree, self.outline.tree = self.outline.tree, Tree()
        for offset in tree.orphans:
            self.damage.add(
                f"{source.path} before byte {offset}", "a missing record, which the next names as its parent"
            )
        branch, nodes, inline = tree.branch(), tree.nodes, self.outline.inline
        rewound = tree.rewound(branch)
        self.leaf_uuid = branch[-1].uuid if branch else None
        self._window = tree.window(rewound)
        self.only_adds = after is not None and tree.is_certain and self._only_adds(after, branch, rewound)
        """Whether the turns before the bookmark are certain to be the same as then."""
        self._may_repeat = tree.may_repeat or bool(inline)
        del tree

        if inline:
            rewound |= {node.offset for node in inline if node.parent in rewound}
            nodes = sorted(nodes + inline, key=offset_of)
        history, taken_back = _split(nodes, rewound)
        self._history, self._rewound = self._rows(history), self._rows(taken_back)
        context = self._since_compaction(branch)
        is_whole = context is branch and len(branch) == len(nodes)
        self._context = self._history if is_whole else self._rows(context)
        self.is_all_context = self._context.offsets == self._history.offsets

    def history(self) -> Iterator[Turn]:
        return self._turns(self._history)

    def context(self) -> Iterator[Turn]:
        return self._turns(self._context)

    def rewound(self) -> Iterator[Turn]:
        return self._turns(self._rewound)

    def todos(self) -> list[Todo] | None:
        return task_files.read(self._source.root, self._source.id)

    def skim(self) -> Iterator[Turn | int]:
        maker, rows = TurnMaker(self._source.path, self.info.is_subagent, is_skimming=True), self._history
        with closing(self._file.cursor()) as cursor:
            yield from skimming.skim(rows.offsets, rows.numbered_turns, partial(self._turns_at, maker, cursor))

    def _turns(self, rows: _Rows) -> Iterator[Turn]:
        """Each row of a reply repeats its usage so far. The reply's first turn gets that of its last row."""
        maker = TurnMaker(self._source.path, self.info.is_subagent, is_skimming=False)
        last_rows = {reply: at for reply, at in zip(rows.replies, rows.offsets, strict=True) if reply >= self._start}
        with closing(self._file.cursor()) as cursor:
            for reply, offset in zip(rows.replies, rows.offsets, strict=True):
                turns = self._turns_at(maker, cursor, offset)
                if reply in last_rows and (first := next((turn for turn in turns if turn.model), None)):
                    first.usage = usage_in(self._row_at(cursor, last_rows.pop(reply)))
                elif last_rows.get(reply) == offset:
                    turns += unsaid(self._row_at(cursor, offset))
                yield from turns

    def _turns_at(self, maker: TurnMaker, cursor: Cursor[Row], offset: int) -> list[Turn]:
        turns, queued = maker.of_row(row := self._row_at(cursor, offset)), self.outline.queued_before.get(offset)
        return [*maker.of_queued(queued, row), *turns] if queued else turns

    def _row_at(self, cursor: Cursor[Row], offset: int) -> Row:
        return cursor.record_at(self.outline.moved.get(offset, offset))

    def _rows(self, nodes: list[Node]) -> _Rows:
        nodes = once_each(nodes) if self._may_repeat else nodes
        return _Rows.of([node for node in nodes if node.role is not LINK and node.offset >= self._start])

    def _only_adds(self, after: _Bookmark, branch: list[Node], rewound: set[int]) -> bool:
        outline = self.outline
        last_old = max((node.offset for node in branch if node.offset < self._start), default=NOWHERE)
        is_revised = outline.summaries or outline.inline or outline.first_revised < self._start
        return not is_revised and last_old == Tree(after.window).leaf and rewound == set(after.window.rewound)

    def _since_compaction(self, branch: list[Node]) -> list[Node]:
        last = next((at for at in reversed(range(len(branch))) if branch[at].role is BOUNDARY), None)
        if last is None or branch[last].offset < self._start:
            return branch
        earlier, (boundary, *later) = branch[:last], branch[last:]
        after_summary = next((at + 1 for at, node in enumerate(later) if node.role is SUMMARY), 0)
        return [*later[:after_summary], *self._preserved(boundary, earlier), *later[after_summary:]]

    def bookmark(self) -> bytes | None:
        position, window = self._file.position(), self._window
        if position is None or window is None or self.outline.summaries or self.outline.awaits_parent:
            return None
        return msgspec.msgpack.encode(_Bookmark(position, window, self.outline.facts, self.outline.queue))

    def _preserved(self, boundary: Node, earlier: list[Node]) -> list[Node]:
        (row,) = self._file.fetch([self.outline.moved.get(boundary.offset, boundary.offset)])
        compaction = _COMPACTION.decode_or(row.compact_metadata, _Compaction())
        if compaction.preserved_messages:
            kept = set(compaction.preserved_messages.uuids)
            return [node for node in earlier if node.uuid in kept]
        segment, uuids = compaction.preserved_segment, [node.uuid for node in earlier]
        if segment and segment.head_uuid in uuids and segment.tail_uuid in uuids:
            return earlier[uuids.index(segment.head_uuid) : uuids.index(segment.tail_uuid) + 1]
        return []


def _split(nodes: list[Node], rewound: set[int]) -> tuple[list[Node], list[Node]]:
    """The history and the rewound. A message that is recorded in both is history."""
    if not rewound:
        return nodes, []
    history = [node for node in nodes if node.offset not in rewound]
    taken_back = {node.key: node for node in nodes if node.offset in rewound}
    for node in history:
        taken_back.pop(node.key, None)
    return history, list(taken_back.values())


def open(source: Source) -> Transcript:
    return Transcript(source)


def open_after(source: Source, bookmark: bytes) -> Transcript | None:
    try:
        mark = msgspec.msgpack.decode(bookmark, type=_Bookmark)
    except msgspec.DecodeError:
        return None
    if not mark.position.still_holds(source.path):
        return None
    transcript = Transcript(source, mark)
    return transcript if transcript.only_adds else None


def identify(env: Environment, path: str) -> Source | None:
    if not os.path.isfile(path) or path.endswith(".zst"):
        return None
    for _, line in islice(lines(path, Damage()), _LINES_TO_IDENTIFY):
        row = ROW.decode_or(line)
        # Another agent's rows look the same, but for having `parts` where these have `content`.
        has_content = row and row.type in TREE_TYPES and dig(ANY.decode_or(line), "message", "content") is not None
        if has_content and row.uuid and row.parent_uuid != "":
            name = os.path.splitext(os.path.basename(path))[0]
            return Source(store.NAME, name, path, store.default_root(env), stamp(path), os.path.getsize(path))
    return None


def _describe(source: Source, outline: Outline) -> Info:
    facts, folder = outline.facts, side_folder(source.path)
    is_subagent = bool(facts.is_sidechain) or source.id.startswith(store.SUBAGENT_PREFIX)
    stem = source.path.removesuffix(store.SUFFIX)
    labels = _LABELS.read_or(stem + store.META_SUFFIX if is_subagent else stem + os.sep + store.TITLE_FILE, _Labels())
    titles = [
        (facts.custom_title or labels.custom_title, "custom-title"),
        (facts.ai_title, "ai-title"),
        (outline.summary_title, "summary"),
        (labels.description, "description"),
        (facts.plan_title, "plan"),
    ]
    title, title_source = next(((text, name) for text, name in titles if text and text.strip()), (None, None))
    parent_id = facts.session_id if folder == stem else os.path.basename(folder)
    updated_ms = parse_ms(facts.last_time) or os.stat(source.path).st_mtime_ns // 1_000_000
    extra = {"entrypoint": facts.entrypoint, "agentType": labels.agent_type}
    return Info(
        workspace=facts.relocated_cwd or facts.first_cwd or "",
        title=title,
        title_source=title_source,
        created_ms=parse_ms(facts.first_time) or updated_ms,
        updated_ms=updated_ms,
        model=facts.model,
        branch=None if facts.branch == "HEAD" else facts.branch,
        parent_id=parent_id if is_subagent and parent_id != source.id else None,
        copied_from=facts.copied_from,
        is_subagent=is_subagent,
        is_headless=(facts.entrypoint or "").startswith("sdk-"),
        extra={key: value for key, value in extra.items() if value},
    )
