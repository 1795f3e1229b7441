"""One conversation out of all the stores that hold it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any

from sessionferry.agents.cursor import catalogs, transcript
from sessionferry.agents.cursor.copies import fullest, open_copies, stored_turns
from sessionferry.agents.cursor.info import describe
from sessionferry.agents.cursor.locations import AGENT, TRANSCRIPT, slug
from sessionferry.agents.cursor.values import dig, string
from sessionferry.agents.skimming import Skim
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.model import Info, Kind, Source, ToolKind, Turn
from sessionferry.storage import files, jsonl, sqlite
from sessionferry.storage.decoding import ANY, Damage


class Conversation:
    def __init__(self, source: Source) -> None:
        self._facts: dict[str, Any] = source.facts
        copies, failures = open_copies(source)
        self._copy = fullest(copies)
        self.damage = self._copy.damage
        for path, error in failures.items():
            self.damage.add(path, f"this copy of the chat ({error})")
        self.info = describe(source, copies)

    def history(self, brief: bool = False) -> Iterator[Turn]:
        for turn in self._copy.turns(brief):
            if turn.kind is Kind.USER and self.info.parent_id:
                turn.kind, turn.skill = Kind.DELEGATION, None
            elif turn.call and turn.call.kind is ToolKind.SUBAGENT and not turn.subagent_id:
                turn.subagent_id = self._children_by_prompt.get(string(turn.call.input, "prompt").strip())
            yield turn

    def skim(self, skim: Skim = Skim(brief=True)) -> Iterator[Turn]:
        return self.context() if skim.of_context else self.history(skim.brief)

    def context(self) -> Iterator[Turn]:
        summary = self._copy.last_summary
        return dropwhile(lambda turn: summary is not None and turn.id != summary, self.history())

    def bookmark(self) -> bytes | None:
        return None

    @cached_property
    def _children_by_prompt(self) -> dict[str, str]:
        """Only its prompt ties a subagent's transcript to the call that started it."""
        found = {}
        for child, path in self._facts.get("children", ()):
            with suppress(OSError, StopIteration):
                found[next(turn.text for turn in transcript.turns(path, Damage()) if turn.kind is Kind.USER)] = child
        return found


def open(source: Source) -> Conversation:
    return Conversation(source)


def open_after(source: Source, bookmark: bytes) -> Conversation | None:
    """Never: Cursor rewrites a transcript whole as often as it appends to it."""
    return None


def stored_bytes(source: Source) -> Iterator[bytes]:
    """Decoded, since the editor stores tool text as JSON within JSON, where a search could not tell it."""
    block = bytearray()
    for form, path in source.facts["stores"]:
        with suppress(OSError, SessionsError):
            for turn in stored_turns(source, form, path, Info(), Damage(), brief=False):
                with suppress(RecursionError):
                    block += turn.body.encode() + b"\n"
                if len(block) >= files.BLOCK_BYTES:
                    yield bytes(block)
                    block.clear()
    yield bytes(block)


def identify(env: Environment, path: str) -> Source | None:
    file = Path(path)
    try:
        if file.name == "store.db":
            with sqlite.reading(path) as database:
                is_chat = {"blobs", "meta"} <= sqlite.tables(database)
            return catalogs.cli_chat(str(file.parent), path, files.database_stamp(path)) if is_chat else None
        if not _begins_like_a_transcript(path):
            return None
    except (OSError, SessionsError):
        return None
    facts: dict[str, Any] = {"stores": [[TRANSCRIPT, path]]}
    if file.parent.name == "subagents":
        facts["parent"] = file.parent.parent.name
    for folder in file.parents:
        if folder.name == "agent-transcripts":
            facts["project"] = [slug(folder.parent.name), "", [], str(env.home)]
    return Source(AGENT, file.stem, path, str(file.parent), files.stamp(path), facts=facts)


def _begins_like_a_transcript(path: str) -> bool:
    for _, line in jsonl.lines(path, Damage(), end=1 << 16):
        line = line.removeprefix(b"\xef\xbb\xbf").strip()
        if line and path.endswith(".txt"):
            return line == b"user:"
        record = ANY.decode_or(line)
        if isinstance(record, dict) and record.get("type") not in ("metadata", "turn_ended"):
            return "type" not in record and "role" in record and dig(record, "message", "content") is not None
    return False
