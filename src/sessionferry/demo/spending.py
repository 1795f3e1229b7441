"""Invented token counts for `usage` to add up. Writers record none, since a hand-off's copy costs nothing."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import apsw

from sessionferry.agents.kit import provenance

Record = dict[str, Any]

_INSTRUCTIONS = 18_000
_GROWTH = 2_400
_OUTPUT = 350


def add_spending(home: str) -> None:
    for path in Path(home).glob(".claude/projects/*/*.jsonl"):
        _rewrite(path, _claude)
    for path in Path(home).glob(".codex/sessions/*/*/*/*.jsonl"):
        _rewrite(path, _codex)
    with closing(apsw.Connection(str(Path(home, ".local/share/opencode/opencode.db")))) as database:
        counts = f"'$.tokens.input', {_INSTRUCTIONS // 2}, '$.tokens.output', {_OUTPUT}"
        database.execute(f"UPDATE message SET data = json_set(data, {counts}) WHERE data ->> 'role' = 'assistant'")


def _rewrite(path: Path, change: Callable[[list[Record]], Iterator[Record]]) -> None:
    records = change(list(map(json.loads, path.read_bytes().splitlines())))
    lines = (json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n" for record in records)
    path.write_bytes("".join(lines).encode())


def _claude(records: list[Record]) -> Iterator[Record]:
    cached = count(_INSTRUCTIONS, _GROWTH)
    for record in records:
        if record["type"] == "assistant":
            usage = {"cache_read_input_tokens": next(cached), "cache_creation_input_tokens": _GROWTH}
            record["message"]["model"] = "claude-sonnet-4-5"
            record["message"]["usage"] = usage | {"input_tokens": 12, "output_tokens": _OUTPUT}
        yield record


def _codex(records: list[Record]) -> Iterator[Record]:
    last = {"input_tokens": _INSTRUCTIONS + _GROWTH, "cached_input_tokens": _INSTRUCTIONS, "output_tokens": _OUTPUT}
    last["total_tokens"] = last["input_tokens"] + _OUTPUT
    context = records[0] | {"type": "turn_context", "payload": {"cwd": records[0]["payload"]["cwd"], "model": "gpt-5"}}
    for ordinal, record in enumerate([records[0], context, *records[1:]]):
        if record["payload"].get("type") == "token_count":
            del record[provenance.KEY]
            record["payload"]["info"] = {"total_token_usage": last, "last_token_usage": last}
        yield record | {"ordinal": ordinal}
