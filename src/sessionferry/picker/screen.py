"""Laying the picker out as lines of styled text. Only what is visible is masked and measured."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from sessionferry.find.candidates import Candidate
from sessionferry.find.masking import shown_session, shown_text
from sessionferry.find.prose import Passage
from sessionferry.find.search import ROLE_OF_KIND
from sessionferry.find.snippets import spans
from sessionferry.notices import counted
from sessionferry.picker.state import Picker
from sessionferry.render.cells import cells, fitted, line_spans
from sessionferry.render.handoff import described
from sessionferry.render.plain import age, from_home, one_line

Line = list[tuple[str, str]]
"""Pieces, each a style and a text."""

PROMPT = "Resume: "
STYLES = {
    "prompt": "bold ansicyan",
    "selected": "bold reverse",
    "agent": "ansimagenta",
    "folder": "ansiblue",
    "faint": "ansibrightblack",
    "match": "bold underline ansiyellow",
    "key": "bold ansicyan",
    "user": "bold ansigreen",
    "assistant": "bold ansimagenta",
    "error": "bold ansired",
}
_KEYS = {
    "conversation": {"Enter": "resume", "^T": "hand off", "^Y": "copy command", "↑↓": "move", "Esc": "quit"},
    "target": {"Enter": "check", "↑↓": "move", "Esc": "back"},
    "check": {"Enter": "hand off and resume", "Esc": "back"},
    "to cloud": {"y": "send it to the cloud model", "Esc": "back"},
    "blocked": {"Esc": "back"},
}
_AGE_CELLS = 8
_ROLE_CELLS = 11


class Screen:
    """All below the line that is typed in."""

    def __init__(self, picker: Picker) -> None:
        self._picker = picker
        self._top = 0
        self._agent_cells = max((len(_agents(each)) for each in picker.catalogue.all), default=0)
        self._masked = lru_cache(256)(lambda text: one_line(" ".join(shown_text(text, picker.redact).split())))
        self.list_height = 1

    def tally(self) -> str:
        picker = self._picker
        counts = f"{len(picker.offer.candidates):,}/{len(picker.catalogue.all):,}"
        return f" close matches {counts}" if picker.offer.is_approximate else f" {counts}"

    def lines(self, width: int, height: int, status: str) -> list[Line]:
        picker = self._picker
        trouble = [*self._trouble(width)]
        room = max(height - 1 - len(trouble), 1)
        if picker.stage == "conversation":
            self.list_height = max(min(room * 3 // 5, len(picker.catalogue.all)), 1)
            rows = _filled(self._rows(width), self.list_height)
            body = [*rows, *self._preview(width, room - self.list_height)]
        else:
            body = [*self._handoff(width)]
        return [*_filled(body, room), *trouble, [("class:faint", status)] if status else self._keys()]

    def _rows(self, width: int) -> list[Line]:
        picker = self._picker
        if not picker.offer.candidates:
            nothing = "Nothing matches. `sessions search --role all` looks through tool output too."
            return [[("class:faint", "  " + nothing)]] if picker.is_loaded else []
        self._top = max(min(self._top, picker.position), picker.position - self.list_height + 1)
        visible = picker.offer.candidates[self._top : self._top + self.list_height]
        return [self._row(each, width) for each in visible]

    def _row(self, candidate: Candidate, width: int) -> Line:
        picker, session = self._picker, candidate.session
        folder_cells = min(width // 5, 32)
        title_cells = max(width - 2 - (self._agent_cells + 2) - (folder_cells + 2) - (_AGE_CELLS + 1), 8)
        title = fitted(one_line(shown_session(session, picker.redact).heading), title_cells)
        folder = fitted(self._folder(candidate), folder_cells, "start")
        when = age(max(each.updated_at_ms or 0 for each in candidate.members), picker.env.now_ms())
        line = [
            ("", "> " if candidate is picker.selected else "  "),
            *_highlighted(_padded(title, title_cells + 2), picker.offer.terms),
            ("class:agent", _padded(_agents(candidate), self._agent_cells + 2)),
            ("class:folder", _padded(folder, folder_cells + 1)),
            ("class:faint", when.rjust(_AGE_CELLS)),
        ]
        return [(_selected(style), text) for style, text in line] if candidate is picker.selected else line

    def _folder(self, candidate: Candidate) -> str:
        return one_line(from_home(candidate.session.workspace_path, self._picker.env.home)) or "?"

    def _preview(self, width: int, height: int) -> Iterator[Line]:
        yield [("class:faint", "─" * width)]
        if not (candidate := self._picker.selected):
            return
        session = candidate.session
        others = ", ".join(each.provider for each in candidate.members[1:])
        facts = [
            self._folder(candidate),
            "only in the archive" * session.only_in_archive,
            session.branch,
            counted(session.user_turn_count, "prompt"),
            others and f"also in {others}",
            session.session_id,
        ]
        yield [("class:faint", fitted(one_line(" · ".join(filter(None, facts))), width))]
        passages, room = self._passages(candidate), height - 2
        for number, passage in enumerate(passages, 1):
            lines = list(self._quoted(passage, width, room if number == len(passages) else max(room // 2, 1)))
            room -= len(lines)
            yield from lines

    def _passages(self, candidate: Candidate) -> list[Passage]:
        if not self._picker.is_loaded:
            return []
        prose, terms = (
            [self._picker.catalogue.prose[each.reference] for each in candidate.members],
            self._picker.offer.terms,
        )
        matches = (each.best_match(terms) for each in prose if terms)
        return next(filter(None, matches), None) or prose[0].last_exchange()

    def _quoted(self, passage: Passage, width: int, height: int) -> Iterator[Line]:
        """From a little before the match, if that would be out of sight."""
        text, terms = self._masked(passage.text), self._picker.offer.terms
        width, height = max(width - _ROLE_CELLS, 8), max(height, 0)
        places = spans(text, [" ".join(terms)], most=1) or spans(text, terms, most=1)
        if places and places[0][1] > width * height // 2:
            text = "…" + text[max(places[0][0] - width // 4, 0) :] if places[0][0] > width // 4 else text
        role = ROLE_OF_KIND[passage.turn.kind]
        label = "rewound" if passage.turn.rewound else role
        for number, (start, end) in enumerate(islice(line_spans(text, width), height), 1):
            shown = fitted(text[start : end + width], width) if number == height else text[start:end]
            yield [(f"class:{role}", _padded(label * (number == 1), _ROLE_CELLS)), *_highlighted(shown, terms)]

    def _handoff(self, width: int) -> Iterator[Line]:
        picker = self._picker
        assert picker.selected
        title = one_line(shown_session(picker.selected.session, picker.redact).heading)
        yield [("bold", fitted(f"Hand off: {title}", width))]
        yield []
        if check := picker.check:
            # What could stop a person comes first, where a small screen does not cut it off.
            blocked = [f"Blocked: {check.blocked.error} {check.blocked.hint}"] if check.blocked else []
            for text in [*blocked, *(f"Warning: {warning}" for warning in check.warnings)]:
                yield from _wrapped(text, width, "class:error")
            for text in described(check):
                yield from _wrapped(text, width)
            return
        for number, agent in enumerate(picker.targets):
            is_selected = number == picker.target_position
            yield [("class:selected", f"> {agent.label} ") if is_selected else ("", f"  {agent.label}")]

    def _trouble(self, width: int) -> Iterator[Line]:
        if error := self._picker.error:
            yield from _wrapped(error.message, width, "class:error")
            if not (self._picker.targets and error.notice.code == "no_resume_command"):
                yield from _wrapped(error.hint, width)

    def _keys(self) -> Line:
        picker = self._picker
        keys = _KEYS[picker.stage]
        if picker.check and (picker.check.local_to_cloud or not picker.check.writable):
            keys = _KEYS["to cloud" if picker.check.writable else "blocked"]
        return [piece for key, does in keys.items() for piece in (("class:key", key), ("", f" {does}   "))]


def _selected(style: str) -> str:
    """One bar without colours, in which a match stays underlined."""
    return "class:selected" + " underline" * (style == "class:match")


def _agents(candidate: Candidate) -> str:
    others = len(candidate.members) - 1
    return candidate.session.provider + (f"+{others}" if others else "")


def _padded(text: str, width: int) -> str:
    return text + " " * (width - cells(text))


def _filled(lines: list[Line], height: int) -> list[Line]:
    return lines[:height] + [[]] * (height - len(lines))


def _wrapped(text: str, width: int, style: str = "") -> Iterator[Line]:
    text = one_line(text)
    return ([(style, text[start:end])] for start, end in line_spans(text, width))


def _highlighted(text: str, terms: Sequence[str]) -> Line:
    line, position = [], 0
    for start, end in spans(text, terms):
        line += [("", text[position:start]), ("class:match", text[start:end])]
        position = end
    return [*line, ("", text[position:])]
