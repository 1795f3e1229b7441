"""The copies of one conversation that Cursor's stores hold, and which of them to read."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator

from sessionferry.agents.cursor import blobs, editor, tools, transcript
from sessionferry.agents.cursor.locations import BLOBS, COMPOSER, TAB
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Info, Kind, Source, ToolKind, Turn
from sessionferry.storage.decoding import Damage

_KEPT_CHARS = 16 << 20
_MAX_FOLDERS = 200
_ID_LETTERS = {
    Kind.ASSISTANT: "a",
    Kind.TOOL_CALL: "c",
    Kind.TOOL_RESULT: "r",
    Kind.COMPACTION: "s",
    Kind.REASONING: "t",
    Kind.INJECTED: "i",
}


def stored_turns(source: Source, form: str, path: str, info: Info, damage: Damage, brief: bool) -> Iterator[Turn]:
    if form == COMPOSER:
        return editor.composer_turns(path, source.id, info, damage, brief)
    if form == TAB:
        return editor.tab_turns(path, source.id, info)
    if form == BLOBS:
        return blobs.turns(path, source.facts.get("root", ""), info, damage, brief)
    return transcript.turns(path, damage)


def _identified(chat: str, turns: Iterable[Turn]) -> Iterator[Turn]:
    """Drop blank turns and name the others.

    The stores share no ids, and transcripts have none. So a prompt is named after its chat and text, and what follows
    after that prompt: the same in every store, and different once a rewind has led to another prompt.
    """
    repeats: Counter[str] = Counter()
    counts: dict[Kind, int] = {}
    anchor, last_call = _digest(chat), ""
    for turn in turns:
        if turn.kind is Kind.USER and turn.text:
            digest = _digest(f"{chat} {turn.text}")
            repeats[digest] += 1
            turn.id = anchor = _digest(f"{digest} {repeats[digest]}")
            counts = {}
        elif turn.text or turn.kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT):
            counts[turn.kind] = count = counts.get(turn.kind, 0) + 1
            turn.id = f"{anchor}-{_ID_LETTERS[turn.kind]}{count}"
            if turn.kind is Kind.TOOL_CALL:
                turn.call_id = last_call = turn.call_id or turn.id
            elif turn.kind is Kind.TOOL_RESULT:
                turn.call_id = turn.call_id or last_call or turn.id
        else:
            continue
        yield turn


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


class Copy:
    """The conversation as one store has it. Read through briefly at once, to learn how much of it is there."""

    def __init__(self, source: Source, form: str, path: str) -> None:
        self.form = form
        self.path = path
        self.info = Info()
        self.damage = Damage()
        self.prompts: list[int] = []
        self.injected: set[int] = set()
        """Like `prompts`, the hashes of texts."""
        self.last_summary: str | None = None
        self.folders_used: set[str] = set()
        self.times: list[int] = []
        self._source = source
        self._brief: list[Turn] | None = []
        self._skim()

    def _skim(self) -> None:
        chars = 0
        for turn in self._read(self.info, brief=True):
            if turn.kind is Kind.USER:
                self.prompts.append(hash(turn.text))
            elif turn.kind is Kind.INJECTED:
                self.injected.add(hash(turn.text))
            if turn.time_ms:
                self.times.append(turn.time_ms)
            if turn.kind is Kind.COMPACTION:
                self.last_summary = turn.id
            if turn.call and "project" in self._source.facts and len(self.folders_used) < _MAX_FOLDERS:
                self.folders_used.update(tools.folders_used(turn.call))
            if turn.call and turn.call.kind is not ToolKind.SUBAGENT:
                turn.call = None
            turn.raw_text = None
            chars += len(turn.text) + 200  # About what a turn takes without any text.
            if chars > _KEPT_CHARS:
                self._brief = None
            if self._brief is not None:
                self._brief.append(turn)

    def _read(self, info: Info, brief: bool) -> Iterator[Turn]:
        return _identified(self._source.id, stored_turns(self._source, self.form, self.path, info, self.damage, brief))

    def turns(self, brief: bool) -> Iterator[Turn]:
        try:
            yield from self._brief if brief and self._brief is not None else self._read(Info(), brief)
        except (OSError, SessionsError) as error:
            self.damage.add(self.path, f"the rest, which can no longer be read ({error})")


def open_copies(source: Source) -> tuple[list[Copy], dict[str, Exception]]:
    copies, failures = [], dict[str, Exception]()
    for form, path in source.facts["stores"]:
        try:
            copies.append(Copy(source, form, path))
        except (OSError, SessionsError) as error:
            if isinstance(error, SessionsError) and error.code is Code.STORE_LOCKED:
                raise  # It will pass, and a poorer copy must not be indexed meanwhile.
            failures[path] = error
    if not copies:
        raise next(iter(failures.values()))
    return copies, failures


def fullest(copies: list[Copy]) -> Copy:
    """The first, which is the richest, unless a later one has more prompts.

    A transcript does not mark the prompts that Cursor made up, so it gets no credit for those that a database marks.
    """
    made_up = {text for copy in copies for text in copy.injected}
    return max(copies, key=lambda copy: sum(text not in made_up for text in copy.prompts))
