"""Masking secrets in text that is shown to a person or a model."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import compress, repeat
from typing import Any

from stringzilla import contains

from sessionferry.redact.named import named_secrets
from sessionferry.redact.names import TRIGGERS, secret_name
from sessionferry.redact.shapes import LAST_RULES, RULES
from sessionferry.redact.values import MARK, is_secret

_MAX_ROUNDS = 4
_MAX_DEPTH = 100
_WORD_CHARACTERS = bytes(range(0x21, 0x7F)).decode()
_SHORT = 100
_WINDOW, _OVERLAP = 1 << 20, 1 << 16

# Where two of these find the same secret, the earlier one names it.
_FINDERS: list[Callable[[str, str], Iterator[tuple[int, int, str]]]] = [
    *(rule.spans for rule in RULES),
    *(partial(named_secrets, trigger) for trigger in TRIGGERS),
    *(rule.spans for rule in LAST_RULES),
]
_TRIGGERS = [
    each.lower().encode()
    for each in (*(rule.trigger for rule in RULES), *TRIGGERS, *(rule.trigger for rule in LAST_RULES))
]

_Found = tuple[int, int, int, str]
"""A secret's start, the rank of the rule that found it, its end and its kind."""
Numbering = dict[str, int]
"""The secrets met so far. Given one, a mask reads `[masked:KIND--NUMBER]`, which tells different secrets apart."""


def mask(text: str) -> str:
    """The text with `[masked:KIND]` in place of each secret. Mask before cutting: half a secret may go unnoticed."""
    return mask_counted(text)[0]


def mask_counted(text: str, numbering: Numbering | None = None) -> tuple[str, int]:
    """The masked text, and how many secrets it held. Text that is masked already holds none."""
    total = 0
    for _ in range(_MAX_ROUNDS):  # A mask can lay bare the start of a secret that was glued to it.
        text, count = _mask_short(text) if len(text) < _SHORT and numbering is None else _mask_once(text, numbering)
        if not count:
            break
        total += count
    return text, total


def start_of(text: str, length: int) -> str:
    """For a cut that must come before masking: it ends between words, since half a secret would go unnoticed."""
    return text if len(text) <= length else text[:length].rstrip(_WORD_CHARACTERS)


def end_of(text: str, length: int) -> str:
    """Likewise. Nothing is left if it reaches into a secret, since one of several lines is known only by its first."""
    end = text if len(text) <= length else text[len(text) - length :].lstrip(_WORD_CHARACTERS)
    return end if mask(text[-length - _OVERLAP :]).endswith(end) else ""


def without_colours(text: str) -> str:
    """Also without the code for clearing the rest of a line, which grep puts after each colour."""
    return re.sub(r"\x1b\[[0-9;:]*[mK]", "", text)


def _mask_once(text: str, numbering: Numbering | None = None) -> tuple[str, int]:
    # A colour code in or before a secret hides it from the rules, but not from the screen.
    if "\x1b[" in text and any(any(_secrets_in(without_colours(window))) for *_, window in _windows(text)):
        masked, count = _replace_secrets(without_colours(text), numbering)
        if count:
            return masked, count
    return _replace_secrets(text, numbering)


def _replace_secrets(text: str, numbering: Numbering | None) -> tuple[str, int]:
    found = _secrets_by_window(text) if len(text) > _WINDOW else list(_secrets_in(text))
    if not found:
        return text, 0
    pieces: list[str] = []
    done = 0
    for start, _, end, kind in sorted(found):
        if start >= done:
            pieces.append(text[done:start] + _mask_of(text[start:end], kind, numbering))
        done = max(done, end)
    return "".join([*pieces, text[done:]]), len(pieces)


def _mask_of(secret: str, kind: str, numbering: Numbering | None) -> str:
    number = "" if numbering is None else f"--{numbering.setdefault(secret, len(numbering))}"
    return f"{MARK}{kind}{number}]"


def _secrets_by_window(text: str) -> list[_Found]:
    found = []
    for offset, own, window in _windows(text):
        for start, rank, end, kind in _secrets_in(window):
            if start in own:
                if end == len(window) < len(text) - offset:  # It is longer than the overlap.
                    return list(_secrets_in(text))
                found.append((offset + start, rank, offset + end, kind))
    return found


def _windows(text: str) -> Iterator[tuple[int, range, str]]:
    """Overlapping parts, so that a huge text is not copied whole: where each starts, and the starts that it judges."""
    for start in range(0, len(text), _WINDOW):
        offset = max(start - _OVERLAP, 0)
        yield offset, range(start - offset, start - offset + _WINDOW), text[offset : start + _WINDOW + _OVERLAP]


def _secrets_in(text: str) -> Iterator[_Found]:
    lowered = text.replace("İ", "i").lower()  # The one letter whose lower case is longer, which would shift offsets.
    for rank in compress(range(len(_TRIGGERS)), map(contains, repeat(lowered.encode("utf-8", "replace")), _TRIGGERS)):
        spans = _FINDERS[rank](text, lowered)
        yield from ((start, rank, end, kind) for start, end, kind in spans if not text.endswith(MARK, 0, start))


_mask_short = lru_cache(1024)(_mask_once)  # Keys, paths and stock phrases come again and again.


def mask_data(value: Any, numbering: Numbering | None = None) -> tuple[Any, int]:
    """A masked copy of JSON data. A string is masked whole if its key, or the flag before it, names a secret."""
    total = 0

    def masked(item: Any, name: str, depth: int) -> Any:
        nonlocal total
        if isinstance(item, int) and not isinstance(item, bool) and _is_named_secret(name, str(item)):
            item = str(item)
        if isinstance(item, str):
            is_named = _is_named_secret(name, item)
            item, count = (_mask_of(item, "secret", numbering), 1) if is_named else mask_counted(item, numbering)
            total += count
        elif isinstance(item, dict | list) and depth > _MAX_DEPTH:
            return masked(repr(item), name, depth)
        elif isinstance(item, dict):
            names = {"value": str(item.get("name") or item.get("key") or "")}  # As environment variables are listed.
            return {
                masked(key, "", depth): masked(each, names.get(key, str(key)), depth + 1) for key, each in item.items()
            }
        elif isinstance(item, list):
            if all(isinstance(word, str) and " " not in word for word in item):  # Perhaps a command's arguments.
                line, count = mask_counted(" ".join(item), numbering)
                if count and line.count(" ") == len(item) - 1:
                    item, total = line.split(" "), total + count
            flags = [before if isinstance(before, str) and before.startswith("--") else name for before in item]
            return [masked(inner, flag, depth + 1) for flag, inner in zip([name, *flags], item, strict=False)]
        return item

    return masked(value, "", 0), total


def _is_named_secret(key: str, value: str) -> bool:
    name = secret_name(key[-64:])
    return name is not None and is_secret(name, value)
