"""Changing chosen fields of JSON text while every other byte stays as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from sessionferry.storage.decoding import Damage
from sessionferry.storage.jsonl import lines, records_on
from sessionferry.storage.patches import Patch, Patches

Change = Callable[[Any], Any]
Rules = Mapping[str, Change]
"""Selector to change. A selector is a dotted path in which `*` is any key or list item: `payload.roots.*`.

A change gets the decoded value, of whatever type the file has there, and returns it or another. It may be asked only
once about a value that occurs many times.
"""

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_NEXT_ITEM = re.compile(rb"\s*,?\s*(?=[^\s\]])")
_SCALAR = re.compile(_STRING + rb"|[^\s,\[\]{}\"]+")
_SKIPPED_DEPTH = 3
_REMEMBERED_TOKEN_BYTES = 1000
_START = re.compile(rb"(?:\xef\xbb\xbf)?[\s\0]*")
_ESCAPED_NON_ASCII = re.compile(rb"(?<!\\)(?:\\\\)*\\u(?!00[0-7])")
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)


def _balanced(depth: int) -> bytes:
    """A pattern for text up to the first bracket that has no partner within this many levels."""
    container = rb"|[\[{]" + _balanced(depth - 1) + rb"[\]}]" if depth else b""
    return rb'(?:[^"\[\]{}]++|' + _STRING + container + rb")*+"


_UP_TO_BRACKET = re.compile(_balanced(_SKIPPED_DEPTH) + rb"([\[\]{}])")


class Span(NamedTuple):
    start: int
    end: int


class Child(NamedTuple):
    name: str | None
    """None for a list item."""
    key: Span
    value: Span


def only_text(change: Callable[[str], str]) -> Change:
    return lambda value: change(value) if isinstance(value, str) else value


def root_start(document: bytes) -> int:
    match = _START.match(document)
    return match.end() if match else 0


def children(document: bytes, start: int, names: frozenset[str] | None = None) -> Iterator[Child]:
    """The members or items of the container at `start`, as far as the text is well formed.

    With `names`, other members may be left out.
    """
    opener = document[start : start + 1]
    if opener not in (b"{", b"["):
        return
    pattern = _next_member(names) if opener == b"{" else _NEXT_ITEM
    position = start + 1
    while (lead := pattern.match(document, position)) and (end := _value_end(document, lead.end())):
        value = Span(lead.end(), end)
        yield Child(_name(lead[1]), Span(*lead.span(1)), value) if opener == b"{" else Child(None, value, value)
        position = end


@cache
def _next_member(names: frozenset[str] | None) -> re.Pattern[bytes]:
    """Steps over the plain values of other members, which is most of a record, without a round through Python."""
    member = rb"\s*,?\s*(" + _STRING + rb")\s*:\s*"
    if names is None or "*" in names:
        return re.compile(member)
    wanted = "|".join(map(re.escape, sorted(names))).encode(errors="surrogateescape")
    other = rb'\s*,?\s*"(?!(?:' + wanted + rb')")\w++"\s*:\s*(?:' + _SCALAR.pattern + rb")"
    return re.compile(rb"(?:" + other + rb")*+" + member)


def _name(key: bytes) -> str:
    text = key.decode(errors="surrogateescape")
    try:
        return str(json.loads(text)) if "\\" in text else text[1:-1]
    except ValueError:
        return text


def _value_end(document: bytes, start: int) -> int | None:
    if scalar := _SCALAR.match(document, start):
        return scalar.end()
    if document[start : start + 1] not in (b"[", b"{"):
        return None
    depth, position = 1, start + 1
    while bracket := _UP_TO_BRACKET.match(document, position):
        depth += 1 if bracket[1] in b"[{" else -1
        position = bracket.end()
        if depth == 0:
            return position
    return None


class _Level:
    """The rules for the children of one container."""

    def __init__(self, rules: list[tuple[list[str], Change]]) -> None:
        self._rules = rules
        self.names = frozenset(path[0] for path, _ in rules)

    @cached_property
    def by_name(self) -> dict[str | None, tuple[_Level | None, Change | None]]:
        """The rules for a child's own children, and the change for the child itself. `*` stands for other names."""
        found: dict[str | None, tuple[_Level | None, Change | None]] = {}
        for name in self.names | {"*"}:
            matched = [(path[1:], change) for path, change in self._rules if path[0] in (name, "*")]
            deeper = [rule for rule in matched if rule[0]]
            found[name] = _Level(deeper) if deeper else None, next((each for path, each in matched if not path), None)
        return found


class FieldRewriter:
    def __init__(self, rules: Rules) -> None:
        self._root = _Level([(selector.split("."), change) for selector, change in rules.items()])
        self._remembered = lru_cache(_replacement)  # A transcript repeats its folder on every line.

    def patches(self, document: bytes, offset: int = 0) -> list[Patch]:
        """What the rules change in one JSON document, which begins at `offset` in its file."""
        patches = []
        for (start, end), change in _select(document, root_start(document), self._root):
            replacement = self._remembered if end - start < _REMEMBERED_TOKEN_BYTES else _replacement
            if changed := replacement(document[start:end], document[end : end + 1], change):
                patches.append(Patch(offset + start, *changed))
        return patches

    def rewrite(self, document: bytes) -> bytes:
        return Patches.of(self.patches(document)).apply_to(document)


def _select(document: bytes, start: int, level: _Level) -> Iterator[tuple[Span, Change]]:
    for child in children(document, start, level.names):
        deeper, change = level.by_name.get(child.name) or level.by_name["*"]
        if deeper and document[child.value.start] in b"[{":
            yield from _select(document, child.value.start, deeper)
        elif change:
            yield child.value, change


def _replacement(token: bytes, following: bytes, change: Change) -> tuple[bytes, bytes] | None:
    try:
        value = json.loads(token.decode(errors="surrogateescape"), strict=False)
    except (ValueError, RecursionError):
        return None
    wanted = change(value)
    if wanted == value:
        return None
    # With the byte that ends a number, so that `12` is never taken for the start of `123`.
    closer = b"" if isinstance(value, str) else following
    return token + closer, respell(token, value, wanted) + closer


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
    """Work out, without writing, what rules (or a function of a record and its offset) change in a JSON Lines file."""
    patches_of = patcher if callable(patcher) else FieldRewriter(patcher).patches
    records = (record for offset, line in lines(path, Damage(), end=end) for record in records_on(line, offset))
    return Patches.of(patch for offset, record in records for patch in patches_of(record, offset))
