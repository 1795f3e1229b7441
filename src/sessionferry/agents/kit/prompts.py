"""Telling what a person typed from what an agent wraps around it or puts in the user's seat."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sessionferry.model import INJECTED, Material, Turn


class Typed(NamedTuple):
    """The person's share of a message. Its text is empty if the agent wrote all of it."""

    text: str
    skill: str | None = None
    """The skill or slash command that it invokes."""
    is_local: bool = False
    """It is a command to the agent's program, and no part of the conversation."""


class Wrappers:
    """An agent's list of what it injects. A wrapper counts only at an end: within, the person is writing about it.

    `tags` are patterns for elements that may stand ahead of typed text, and `trailing_tags` for those that may follow
    it. A text that opens with one of `closing_tags` or of `starts` is the agent's to its end.
    """

    def __init__(self, tags: str = "", closing_tags: str = "", trailing_tags: str = "", starts: tuple[str, ...] = ()):
        self._opening = _element_start(f"{tags} {closing_tags}")
        self._closing = _element_start(closing_tags)
        self._ending = re.compile(rf"</({_either(trailing_tags)})>\s*\Z")
        self._starts = starts

    def strip(self, text: str) -> str:
        """What is left for the person."""
        start = 0
        while opening := self._opening.match(text, start):
            end = text.find(closing := f"</{opening[1]}>", opening.end())
            if end < 0 or self._closing.match(text, start):
                return ""
            start = end + len(closing)
        text = self.strip_trailing(text[start:].lstrip() if start else text)
        return "" if text.isspace() or text.lstrip().startswith(self._starts) else text

    def strip_trailing(self, text: str) -> str:
        """Without the elements at its end, each of which starts a line."""
        while ending := self._ending.search(text, max(len(text) - 100, 0)):
            if (start := max(text.rfind(f"\n<{ending[1]}{end}") for end in "> ")) < 0:
                break
            text = text[:start].rstrip("\n")
        return text


class Materials:
    """The elements of an agent's whose text is about the task. Each value holds patterns for tags, with spaces."""

    def __init__(self, tags: Mapping[Material, str]) -> None:
        self._kinds = list(tags)
        either = "|".join(f"(?P<k{at}>{_either(each)})" for at, each in enumerate(tags.values()))
        self._opening = re.compile(rf"<({either})(?:\s[^<>]*)?>")

    def of(self, text: str) -> Material | None:
        """What a text that the agent injected is, by the element that it opens with."""
        opening = self._opening.match(text.lstrip()) if "<" in text else None
        return self._kind(opening) if opening else None

    def beside(self, prompt: Turn) -> Iterator[Turn]:
        """A turn, without an id, for each such element among the wrappers that were taken off a prompt."""
        text, position = prompt.raw_text or "", 0
        while opening := self._opening.search(text, position):
            if (end := text.find(closing := f"</{opening[1]}>", opening.end())) < 0:
                return
            position = end + len(closing)
            element = text[opening.start() : position]
            if text[opening.end() : end].strip() not in ("", prompt.text) and element not in prompt.text:
                yield Turn(INJECTED, "", element, prompt.time_ms, material=self._kind(opening))

    def _kind(self, opening: re.Match[str]) -> Material:
        return next(kind for at, kind in enumerate(self._kinds) if opening[f"k{at}"])


def _either(patterns: str) -> str:
    return "|".join(patterns.split()) or "(?!)"


def _element_start(tags: str) -> re.Pattern[str]:
    return re.compile(rf"\s*<({_either(tags)})(?:\s[^<>]*)?>")


def inside(tag: str, text: str) -> str:
    """From the element's first opening to its last closing, since the person's text may hold the tag too."""
    after = text.partition(f"<{tag}>")[2]
    return (after.rpartition(f"</{tag}>")[0] if f"</{tag}>" in after else after).strip()


def command_in(text: str) -> Typed | None:
    """A slash command or a `!command` as Claude Code records it, and the agents that follow its example."""
    if text.startswith(("<command-name>", "<command-message>")):
        name = (inside("command-name", text) or inside("command-message", text)).removeprefix("/")
        return Typed(f"/{name} {inside('command-args', text)}".rstrip(), name) if name else Typed("")
    if text.startswith("<bash-input>"):
        return Typed("!" + inside("bash-input", text))
    return None


def shell_output_in(text: str) -> str | None:
    """What a `!command` printed, in the same form."""
    if not text.startswith(("<bash-stdout>", "<bash-stderr>")):
        return None
    return "\n".join(filter(None, (inside("bash-stdout", text), inside("bash-stderr", text))))
