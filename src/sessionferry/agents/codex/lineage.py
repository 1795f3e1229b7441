"""A rollout's header, and the chain of earlier rollouts that a fork or an undo builds on."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from sessionferry.agents.codex import layout
from sessionferry.agents.codex.catalog import Facts
from sessionferry.agents.codex.records import text_of
from sessionferry.agents.kit import provenance
from sessionferry.model import Source
from sessionferry.storage.decoding import Damage, Decoder
from sessionferry.storage.jsonl import first_lines

_LINES_BEFORE_HEADER = 3


class Base(Struct, frozen=True):
    """The start of another rollout, which comes before this one's own lines."""

    rollout_id: str = field(name="thread_id")
    end_ordinal_exclusive: int
    end_byte_offset: int


class Header(Struct):
    id: str = ""
    timestamp: Any = None
    cwd: str | None = None
    source: Any = None
    thread_source: Any = None
    model_provider: Any = None
    originator: Any = None
    cli_version: Any = None
    history_mode: Any = None
    history_base: Base | None = None
    forked_from_id: Any = None
    parent_thread_id: Any = None
    subagent_history_start_ordinal: int | None = None
    agent_role: Any = None
    agent_nickname: Any = None
    copied_from: Any = field(default=None, name=provenance.KEY)
    is_bare: bool = False
    """From before September 2025. Codex no longer lists or resumes such files."""

    @property
    def is_subagent(self) -> bool:
        return self.thread_source == "subagent" or (isinstance(self.source, dict) and "subagent" in self.source)

    @property
    def parent_id(self) -> str:
        value = self.source
        for key in ("subagent", "thread_spawn", "parent_thread_id"):
            value = value.get(key) if isinstance(value, dict) else None
        return text_of(value) or text_of(self.parent_thread_id)


class _FirstLine(Struct):
    type: Any = None
    payload: Header | None = None
    id: Any = None
    timestamp: Any = None


_FIRST_LINE: Decoder[_FirstLine] = Decoder(_FirstLine)


def read_header(path: str) -> Header | None:
    for line in first_lines(path, _LINES_BEFORE_HEADER):
        first: _FirstLine | None = _FIRST_LINE.decode_or(line.replace(b"\0", b""))
        if first and first.type == "session_meta":
            return first.payload
        if first:
            is_bare = first.type is None and isinstance(first.id, str) and b'"instructions"' in line
            return Header(first.id, first.timestamp, is_bare=True) if is_bare else None
    return None


def base_id(path: str) -> str | None:
    """Empty if the rollout stands alone, and None if that cannot be told yet."""
    with suppress(OSError):
        if header := read_header(path):
            return header.history_base.rollout_id if header.history_base else ""
    return None


class Segment(Struct, frozen=True):
    path: str
    header: Header
    end_ordinal: int | None = None
    """Where the next segment takes over."""


def segments(source: Source, damage: Damage) -> list[Segment]:
    """The files that make up a thread, oldest first."""
    chain = [Segment(source.path, read_header(source.path) or Header())]
    known = Facts.of(source).bases
    while base := chain[-1].header.history_base:
        try:
            if not os.path.exists(known.get(base.rollout_id, "")):
                known = {id: file.path for id, file in layout.rollouts(source.root, lambda _: None).items()}
            path = known.get(base.rollout_id) or _beside(source.path, base.rollout_id)
            if path is None or any(path == segment.path for segment in chain):
                raise FileNotFoundError
            chain.append(Segment(path, read_header(path) or Header(), base.end_ordinal_exclusive))
        except OSError:
            damage.add(chain[-1].path, f"the turns inherited from {base.rollout_id}, whose rollout cannot be read")
            break
    return chain[::-1]


def _beside(path: str, rollout_id: str) -> str | None:
    """For files that were copied out of their store together."""
    with os.scandir(os.path.dirname(path)) as entries:
        found = (layout.Rollout.named(entry.path, entry.name) for entry in entries)
        return next((rollout.path for rollout in found if rollout and rollout.id == rollout_id), None)
