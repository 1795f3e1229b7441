"""A conversation in pages, so that only what is on the screen is masked and rendered."""

from __future__ import annotations

import threading

from sessionferry.environment import Environment
from sessionferry.find.transcript import Transcript
from sessionferry.model import Kind, Source
from sessionferry.render.html_entries import Entry, entries

PAGE_TURNS = 60


class PagedTranscript:
    def __init__(self, env: Environment, source: Source, redact: bool) -> None:
        self.source = source
        self._transcript = Transcript(env, source, redact)
        self.session = self._transcript.session
        self._reading = threading.Lock()
        self._starts = [0]
        self._page_of_turn: dict[str, int] = {}
        self._cut_into_pages()

    @property
    def page_count(self) -> int:
        return len(self._starts)

    @property
    def warnings(self) -> list[str]:
        return self._transcript.warnings

    def page_of(self, turn_id: str) -> int | None:
        return self._page_of_turn.get(turn_id)

    def page(self, number: int) -> list[Entry]:
        if not 0 <= number < self.page_count:
            return []
        stop = self._starts[number + 1] if number + 1 < self.page_count else None
        with self._reading:
            return list(entries(self._transcript.turns(raw=True, start=self._starts[number], stop=stop)))

    def _cut_into_pages(self) -> None:
        """Never between a call and its result, unless the result is long in coming."""
        unanswered: set[str] = set()
        for index, turn in enumerate(self._transcript.outline()):
            length = index - self._starts[-1]
            if length >= PAGE_TURNS * (3 if unanswered else 1):
                self._starts.append(index)
                unanswered.clear()
            self._page_of_turn.setdefault(turn.id, self.page_count - 1)
            if turn.kind is Kind.TOOL_CALL:
                unanswered.add(turn.call_id)
            elif turn.kind is Kind.TOOL_RESULT:
                unanswered.discard(turn.call_id)
