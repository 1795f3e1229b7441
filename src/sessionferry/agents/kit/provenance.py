"""The mark by which a turn that we wrote into a store knows what it is a copy of.

Marks live in agents' stores for good, so this format only ever grows.
"""

from __future__ import annotations

from sessionferry.model import Kind, Turn

KEY = "sessionferry"
"""The extra key under which records carry their marks."""

COPIED_FROM = f"{KEY}CopiedFrom"
"""The key under which a migration's copy names the conversation that it was made from."""

_KINDS = {kind.value: kind for kind in Kind}


def mark(turn: Turn) -> str | None:
    return f"{turn.kind.value} {turn.origin}" if turn.origin else None


def restore(turn: Turn, stored_mark: object) -> Turn:
    """Give a turn back the kind and origin that its mark records.

    Readers take marked text as it stands: a person may well have typed something that looks like a wrapper.
    """
    if isinstance(stored_mark, str):
        kind, _, origin = stored_mark.partition(" ")
        if kind in _KINDS and origin:
            turn.kind, turn.origin = _KINDS[kind], origin
    return turn
