"""A conversation in pages, so that only what is on the screen is masked and rendered."""

from __future__ import annotations

import threading
from bisect import bisect_right

from sessionferry.environment import Environment
from sessionferry.find.transcript import Transcript
from sessionferry.model import UNNUMBERED, Kind, Source, Turn
from sessionferry.notices import Notice
from sessionferry.redact import without_colours
from sessionferry.render.html_entries import Entry, entries, shown_texts
from sessionferry.render.html_text import as_read

PAGE_TURNS = 60


class PagedTranscript:
    def __init__(self, env: Environment, source: Source, redact: bool) -> None:
        self.source = source
        self._transcript = Transcript(env, source, redact)
        self._transcript.numbering = {}
        self.session = self._transcript.session
        self._reading = threading.Lock()
        self._starts = [0]
        self.indexes: dict[str, int] = {}
        """By a turn's id. One that has no index of its own has that of the next."""
        self._cut_into_pages()

    @property
    def page_count(self) -> int:
        return len(self._starts)

    @property
    def notices(self) -> list[Notice]:
        return self._transcript.notices

    def page_of(self, turn_id: str) -> int | None:
        return bisect_right(self._starts, self.indexes[turn_id]) - 1 if turn_id in self.indexes else None

    def pages(self, first: int, last: int) -> list[Entry]:
        if not 0 <= first < self.page_count:
            return []
        stop = self._starts[last + 1] if last + 1 < self.page_count else None
        with self._reading:
            return list(entries(self._transcript.turns(raw=True, start=self._starts[first], stop=stop)))

    def occurrences(self, phrase: str, with_context: bool) -> dict[str, int]:
        """How often each turn shows the phrase, by the ids of those that do."""
        needle = phrase.casefold()

        def may_show(turn: Turn) -> bool:
            if turn.kind is Kind.INJECTED:
                return with_context and needle in without_colours(turn.raw_text or turn.text).casefold()
            return needle in without_colours(turn.body).casefold()

        with self._reading:
            return {
                turn.turn_id: count
                for turn in self._transcript.turns_where(may_show)
                if (count := sum(as_read(text).casefold().count(needle) for text in shown_texts(turn)))
            }

    def secrets(self, turn_id: str) -> list[str]:
        """What the turn's masks stand for, by their numbers."""
        with self._reading:
            turn = next(self._transcript.turns_where(lambda each: each.id == turn_id), None)
            return list(self._transcript.numbering or ()) if turn else []

    def _cut_into_pages(self) -> None:
        """Never between a call and its result, unless the result is long in coming."""
        index, unanswered = 0, set[str]()
        for turn in self._transcript.outline(raw=True):
            self.indexes.setdefault(turn.id, index)
            if turn.kind in UNNUMBERED:
                continue
            if index - self._starts[-1] >= PAGE_TURNS * (3 if unanswered else 1):
                self._starts.append(index)
                unanswered.clear()
            if turn.kind is Kind.TOOL_CALL:
                unanswered.add(turn.call_id)
            elif turn.kind is Kind.TOOL_RESULT:
                unanswered.discard(turn.call_id)
            index += 1
