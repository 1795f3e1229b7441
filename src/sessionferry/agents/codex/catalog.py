"""What Codex records about threads outside their rollouts: names, parents, and which file is the live one."""

from __future__ import annotations

import os
import zlib
from contextlib import suppress

import msgspec
from msgspec import Struct

from sessionferry.agents.codex import layout
from sessionferry.model import Source
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import Damage, Decoder, valid_unicode
from sessionferry.storage.jsonl import lines

_COLUMNS = ("id", "rollout_path", "cwd", "name", "title", "first_user_message", "source", "thread_source")


class Facts(Struct, omit_defaults=True):
    """`Source.facts`."""

    database: str = ""
    cwd: str = ""
    name: str = ""
    indexed_name: str = ""
    parent_id: str = ""
    is_subagent: bool = False
    is_automation: bool = False
    bases: dict[str, str] = {}
    """The paths of the rollouts that it inherits from, by their ids."""

    @classmethod
    def of(cls, source: Source) -> Facts:
        return msgspec.convert(source.facts or {}, cls)


class _NameLine(Struct):
    id: str
    thread_name: str


def names(root: str) -> dict[str, str]:
    """From the name index, which outlives a rebuild of the database. A thread's last line wins."""
    decoder: Decoder[_NameLine] = Decoder(_NameLine)
    found = {}
    with suppress(OSError):
        for _, line in lines(os.path.join(root, layout.NAMES), Damage()):
            if named := decoder.decode_or(line):
                found[named.id] = named.thread_name
    return found


def rows(root: str, path: str) -> list[Source]:
    """Each `threads` row as a source, with the registered rollout as its path."""
    with sqlite.reading(path) as database:
        present = sqlite.columns(database, "threads")
        # As bytes, because one value that is not UTF-8 would otherwise end the whole query.
        wanted = ", ".join(f"CAST({name} AS BLOB)" if name in present else "NULL" for name in _COLUMNS)
        threads = [list(map(_text, row)) for row in database.execute(f"SELECT {wanted} FROM threads")]
        parents = {}
        if {"child_thread_id", "parent_thread_id"} <= set(sqlite.columns(database, "thread_spawn_edges")):
            edges = "SELECT CAST(child_thread_id AS BLOB), CAST(parent_thread_id AS BLOB) FROM thread_spawn_edges"
            parents = {_text(child): _text(parent) for child, parent in database.execute(edges)}
    sources = []
    for thread_id, rollout, cwd, name, title, first_prompt, source, thread_source in threads:
        # Before there was a `name` column, naming a thread changed its `title`.
        renamed = title if "name" not in present and title.strip() != first_prompt.strip() else ""
        facts = Facts(
            database=valid_unicode(path),
            cwd=cwd,
            name=name or renamed,
            parent_id=parents.get(thread_id, ""),
            is_subagent=thread_source == "subagent",
            is_automation="automation" in (source, thread_source) or title.startswith("Automation:"),
        )
        stamp = str(zlib.crc32(msgspec.json.encode(facts)))
        sources.append(Source(layout.AGENT, thread_id, rollout, root, stamp, facts=msgspec.to_builtins(facts)))
    return sources


def _text(value: bytes | None) -> str:
    return value.decode(errors="replace") if value else ""
