"""Changing chosen fields of JSON text while every other byte stays as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sessionferry.storage.decoding import Damage
from sessionferry.storage.jsonl import lines
from sessionferry.storage.patches import Patch, Patches

Rules = Mapping[str, Callable[[Any], Any]]
"""Selector to change. A selector is a dotted path in which `*` is any key or list item: `payload.roots.*`.

A change gets the decoded value, of whatever type the file has there, and returns it or another.
"""

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_NEXT_MEMBER = re.compile(rb"\s*,?\s*(" + _STRING + rb")\s*:\s*")
_NEXT_ITEM = re.compile(rb"\s*,?\s*(?=[^\s\]])")
_SCALAR = re.compile(_STRING + rb"|[^\s,\[\]{}\"]+")
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+([\[\]{}])")
_START = re.compile(rb"(?:\xef\xbb\xbf)?[\s\0]*")
_ESCAPED_NON_ASCII = re.compile(rb"(?<!\\)(?:\\\\)*\\u(?!00[0-7])")
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)


class Span(NamedTuple):
    start: int
    end: int


class Child(NamedTuple):
    name: str | None
    """None for a list item."""
    key: Span
    value: Span


def only_text(change: Callable[[str], str]) -> Callable[[Any], Any]:
    return lambda value: change(value) if isinstance(value, str) else value


def root_start(document: bytes) -> int:
    match = _START.match(document)
    return match.end() if match else 0


def children(document: bytes, start: int) -> Iterator[Child]:
    """The members or items of the container at `start`, as far as the text is well formed."""
    opener = document[start : start + 1]
    if opener not in (b"{", b"["):
        return
    pattern = _NEXT_MEMBER if opener == b"{" else _NEXT_ITEM
    position = start + 1
    while (lead := pattern.match(document, position)) and (end := _value_end(document, lead.end())):
        value = Span(lead.end(), end)
        yield Child(_name(lead[1]), Span(*lead.span(1)), value) if opener == b"{" else Child(None, value, value)
        position = end


def _name(key: bytes) -> str:
    text = key.decode(errors="surrogateescape")
    try:
        return str(json.loads(text)) if "\\" in text else text[1:-1]
    except ValueError:
        return text


def _value_end(document: bytes, start: int) -> int | None:
    if scalar := _SCALAR.match(document, start):
        return scalar.end()
    depth, position = 0, start
    while bracket := _UP_TO_BRACKET.match(document, position):
        depth += 1 if bracket[1] in b"[{" else -1
        position = bracket.end()
        if depth <= 0:
            return position if depth == 0 else None
    return None


class FieldRewriter:
    def __init__(self, rules: Rules) -> None:
        self._rules = [(tuple(selector.split(".")), change) for selector, change in rules.items()]

    def patches(self, document: bytes, offset: int = 0) -> list[Patch]:
        """What the rules change in one JSON document, which begins at `offset` in its file."""
        return [
            Patch(offset + span.start, old, new)
            for span, change in self._select(document, root_start(document), self._rules)
            for old, new in _changed(document, span, change)
        ]

    def rewrite(self, document: bytes) -> bytes:
        return Patches.of(self.patches(document)).apply_to(document)

    def _select(
        self, document: bytes, start: int, rules: list[tuple[tuple[str, ...], Callable[[Any], Any]]]
    ) -> Iterator[tuple[Span, Callable[[Any], Any]]]:
        for child in children(document, start):
            matched = [(path[1:], change) for path, change in rules if path[0] in (child.name, "*")]
            if not matched:
                continue
            if deeper := [rule for rule in matched if rule[0]]:
                yield from self._select(document, child.value.start, deeper)
            is_container = document[child.value.start] in b"[{"
            if not (deeper and is_container):
                yield from [(child.value, change) for path, change in matched if not path][:1]


def _changed(document: bytes, span: Span, change: Callable[[Any], Any]) -> Iterator[tuple[bytes, bytes]]:
    token = document[span.start : span.end]
    try:
        value = json.loads(token.decode(errors="surrogateescape"), strict=False)
    except (ValueError, RecursionError):
        return
    wanted = change(value)
    if wanted != value:
        # With the byte that ends a number, so that `12` is never taken for the start of `123`.
        closer = b"" if isinstance(value, str) else document[span.end : span.end + 1]
        yield token + closer, respell(token, value, wanted) + closer


def respell(token: bytes, value: Any, wanted: Any) -> bytes:
    """JSON for `wanted`, escaped the way `token` escapes `value`."""
    escaping = bool(_ESCAPED_NON_ASCII.search(token)) and token.isascii()

    def encode(data: Any) -> bytes:
        return json.dumps(data, ensure_ascii=escaping, separators=(",", ":")).encode(errors="surrogatepass")

    if not (isinstance(value, str) and isinstance(wanted, str)) or encode(value) == token:
        return encode(wanted)
    # An unusual spelling (`\/`, upper-case hex, bad bytes): keep it at both ends, and respell only the middle.
    spelled = _CHARACTER.findall(token[1:-1].decode(errors="surrogateescape"))
    head = shared_length(value, wanted)
    tail = shared_length(value[head:][::-1], wanted[head:][::-1])
    before, after = (
        "".join(part).encode(errors="surrogateescape") for part in (spelled[:head], spelled[len(value) - tail :])
    )
    return b'"' + before + encode(wanted[head : len(wanted) - tail])[1:-1] + after + b'"'


def shared_length(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def patch_lines(path: str, patcher: Rules | Callable[[bytes, int], Iterable[Patch]], end: int | None = None) -> Patches:
    """Work out, without writing, what rules (or a function of a line and its offset) change in a JSON Lines file."""
    patches_of = patcher if callable(patcher) else FieldRewriter(patcher).patches
    return Patches.of(patch for offset, line in lines(path, Damage(), end=end) for patch in patches_of(line, offset))
