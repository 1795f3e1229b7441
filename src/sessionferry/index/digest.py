"""Reading one conversation into what the index keeps of it. This is the work that worker processes do."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import cast

import msgspec
from msgspec import Struct

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Bookmarkable, Conversation, Skimmable
from sessionferry.archive.folder import is_snapshot
from sessionferry.archive.opening import open_source
from sessionferry.errors import explain
from sessionferry.index.checksums import CHECKED_AT_ONCE_BYTES, checksums_of, still_hold
from sessionferry.index.chunks import Chunk, Packer
from sessionferry.index.ledger import Ledger, ledger_of
from sessionferry.index.records import (
    REWOUND,
    SHELVES,
    Bookmark,
    Checksums,
    Details,
    Session,
    SkillUse,
    Tally,
    TurnRef,
    attribute_of,
    shelf_of,
)
from sessionferry.model import DELEGATION, FILLER, UNNUMBERED, USER, Info, Source, Turn
from sessionferry.privacy import Exclusions
from sessionferry.redact import start_of, without_colours
from sessionferry.storage import files

BOOKMARK_FROM_BYTES = 2 << 20
"""Smaller conversations are read again whole, which is quick and needs no assumption about what changed."""

FIRST_PROMPT_CHARACTERS = 4000
AUTOMATION_PHRASES = ("You are running as an automated worker", "Hard requirements for your FINAL answer")


class Job(Struct, array_like=True):
    source: Source
    exclusions: Exclusions
    earlier: Details | None = None
    """What the index has of it, if only appended turns need to be read."""
    with_tool_text: bool = False
    must_check: bool = False
    """Compare all that was read earlier with its checksums, however much it is."""
    with_ledger: bool = False
    """Only without `earlier`."""

    @property
    def size(self) -> int:
        return max(self.source.size - (self.earlier.source.size if self.earlier else 0), 0)


class Digest(Struct, array_like=True):
    details: Details
    info: Info | None = None
    chunks: Iterable[Chunk] = ()
    """Going through them for the first time does the reading, and completes `details` and `uses`."""
    uses: list[SkillUse] = []
    is_addition: bool = False
    """The chunks and uses follow those that the index has."""
    ledger: Ledger | None = None

    @classmethod
    def of_excluded(cls, source: Source) -> Digest:
        return cls(Details(msgspec.structs.replace(source, facts=b"", stamp=""), is_excluded=True))

    @classmethod
    def of_failure(cls, source: Source, error: Exception) -> Digest:
        """Nothing of what was read before the failure is kept, so that nobody takes it for the whole."""
        has_vanished = isinstance(error, FileNotFoundError)
        cause = "vanished while being read" if has_vanished else f"skipped {source.id} ({explain(error).message})"
        source = msgspec.structs.replace(source, facts=b"")
        return cls(Details(source, is_unreadable=True, notes=[f"{source.path}: {cause}"]))


def digest(job: Job) -> Digest:
    try:
        result = begin_digest(job)
        result.chunks = list(result.chunks)
    except Exception as error:  # Even a bug in one reader must not hide all other conversations.
        return Digest.of_failure(job.source, error)
    return result


def begin_digest(job: Job) -> Digest:
    """Opens the conversation, and leaves the reading to whoever takes the chunks."""
    opened: dict[str, tuple[str, int]] = {}
    with files.noting(opened):
        result = _opened(job)

    def noted(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        with files.noting(opened):
            yield from chunks
        opened.pop(job.source.path, None)
        if is_snapshot(job.source.path):  # It was read from unpacked files, which are gone by now.
            opened.clear()
        result.details.side_files = opened | (job.earlier.side_files if job.earlier and result.is_addition else {})

    if not result.details.is_excluded:
        result.chunks = noted(result.chunks)
    return result


def _opened(job: Job) -> Digest:
    source, earlier = job.source, job.earlier
    reader, conversation, checksums = AGENTS[source.agent].reader(), None, None
    is_checked = job.must_check or source.size <= CHECKED_AT_ONCE_BYTES
    if earlier and (bookmark := earlier.bookmark) and still_hold(source.path, bookmark.checksums, is_checked):
        checksums = checksums_of(source.path, bookmark.checksums)
        conversation = reader.open_after(source, bookmark.place)
    if is_snapshot(source.path):
        conversation, earlier = open_source(source), None
    elif conversation is None:
        # Taken before the reading, so that an edit meanwhile shows next time.
        can_resume = "open_after" in vars(reader) and source.size >= BOOKMARK_FROM_BYTES
        checksums = checksums_of(source.path) if can_resume else None
        conversation, earlier = reader.open(source), None
    if job.exclusions and job.exclusions.cover(source, conversation.info):
        return Digest.of_excluded(source)
    details = Details(source, has_tool_text=job.with_tool_text)
    details.unchecked = earlier.tally.turns if earlier and earlier.tally and not is_checked else 0
    result = Digest(details, conversation.info, is_addition=earlier is not None)
    result.ledger = ledger_of(conversation) if job.with_ledger else None
    result.chunks = _read(conversation, earlier, checksums, details, result.uses)
    return result


def _read(
    conversation: Conversation,
    earlier: Details | None,
    checksums: Checksums | None,
    details: Details,
    uses: list[SkillUse],
) -> Iterator[Chunk]:
    tally = details.tally = msgspec.structs.replace(earlier.tally) if earlier and earlier.tally else Tally()
    packers = {shelf: Packer(shelf) for shelf in SHELVES}
    for index, turn in chain(_counted(conversation, tally, details.has_tool_text), _rewound(conversation)):
        ref = TurnRef(index, turn.id, turn.origin, turn.time_ms, turn.kind)
        shelf = "rewound" if index == REWOUND else shelf_of(turn.kind)
        turn.raw_text = None  # A second copy of what may be 50 MB.
        if turn.skill:
            uses.append(SkillUse(turn.skill, ref))
        if (shelf != "tools" or details.has_tool_text) and packers[shelf].add(ref, turn.body, turn.call):
            yield packers[shelf].pack()
    yield from (packer.pack() for packer in packers.values() if packer)

    source, damage = details.source, conversation.damage
    details.session = describe(source, conversation.info, tally) if tally.turns else None
    if checksums and hasattr(conversation, "bookmark") and (place := cast(Bookmarkable, conversation).bookmark()):
        details.bookmark = Bookmark(place, checksums, AGENTS[source.agent].parser_version)
    earlier_notes = earlier.notes[: len(earlier.notes) - earlier.unfinished] if earlier else []
    details.notes = earlier_notes[:10] + damage.notes
    details.skipped_records = len(damage.places) + (earlier.skipped_records if earlier else 0)
    details.unfinished = damage.unfinished is not None


def _rewound(conversation: Conversation) -> Iterator[tuple[int, Turn]]:
    kept = (turn for turn in conversation.rewound() if turn.kind not in UNNUMBERED and turn.origin != FILLER)
    return ((REWOUND, turn) for turn in kept)


def _counted(conversation: Conversation, tally: Tally, whole: bool) -> Iterator[tuple[int, Turn]]:
    """Adds all turns to the tally, and gives those that somebody wrote with their `turnIndex`."""
    may_skim = not whole and hasattr(conversation, "skim")
    is_subagent, passed_since_own = conversation.info.is_subagent, False
    for turn in cast(Skimmable, conversation).skim() if may_skim else conversation.history():
        if isinstance(turn, int):
            tally.turns += turn
            passed_since_own = passed_since_own or turn > 0
        elif (kind := turn.kind) not in UNNUMBERED:
            passed_since_own &= not _take_time(tally, turn)
            if turn.origin != FILLER:
                if kind is USER or kind is DELEGATION:
                    _take_prompt(tally, turn, is_subagent)
                yield tally.turns, turn
            tally.turns += 1
    if passed_since_own:  # The agent is at work or was interrupted, and only a turn that was passed over says when.
        for turn in conversation.history():
            if turn.kind not in UNNUMBERED:
                _take_time(tally, turn)


def _take_time(tally: Tally, turn: Turn) -> bool:
    """Returns whether the turn is now the conversation's newest own one."""
    if not (time_ms := turn.time_ms):
        tally.has_untimed_turns = True
        return False
    if time_ms > tally.last_ms:
        tally.last_ms = time_ms
    if time_ms < tally.first_ms or not tally.first_ms:
        tally.first_ms = time_ms
    if is_own := turn.origin is None and not turn.is_local:
        tally.last_own_ms = time_ms
    return is_own


def _take_prompt(tally: Tally, turn: Turn, is_subagent: bool) -> None:
    """What a model wrote counts as a prompt only in a subagent, where nobody types."""
    if tally.first_prompt_index is None:
        tally.is_automated |= any(phrase in turn.text for phrase in AUTOMATION_PHRASES)
    if turn.kind is USER or is_subagent:
        tally.user_turns += 1
        if not (tally.first_prompt or turn.is_local):  # `/clear` says nothing of what it is about.
            text = without_colours(turn.text)
            tally.first_prompt = start_of(text, FIRST_PROMPT_CHARACTERS) or text[:FIRST_PROMPT_CHARACTERS]
            tally.first_prompt_index = tally.turns


def describe(source: Source, info: Info, tally: Tally) -> Session:
    if undeclared := info.extra.keys() - AGENTS[source.agent].session_keys:
        raise LookupError(f"{source.agent} does not declare {', '.join(sorted(undeclared))} in its session_keys")
    return Session(
        schema_version=1,
        provider=source.agent,
        session_id=source.id,
        file_path=source.path,
        workspace_key=paths.workspace_key(info.workspace),
        workspace_path=info.workspace,
        workspace_path_confidence=info.workspace_confidence,
        workspace_path_source=info.workspace_source,
        title=info.title or None,
        title_source=info.title_source if info.title else None,
        created_at_ms=info.created_ms or tally.first_ms or None,
        updated_at_ms=info.updated_ms or tally.last_ms or None,
        is_automation=info.is_automation or tally.is_automated,
        is_subagent=info.is_subagent,
        is_headless=info.is_headless,
        is_archived=info.is_archived,
        first_user_query=tally.first_prompt or None,
        turn_count=tally.turns,
        user_turn_count=tally.user_turns,
        model=info.model,
        branch=info.branch,
        parent_session_id=info.parent_id,
        copied_from=info.copied_from,
        only_in_archive=is_snapshot(source.path),
        **{attribute_of(key): value for key, value in info.extra.items()},
    )


def summarize(source: Source, conversation: Conversation) -> Session:
    """The facts of a conversation that is open anyway, or that lies outside the stores."""
    tally = Tally()
    deque(_counted(conversation, tally, whole=False), maxlen=0)
    return describe(source, conversation.info, tally)
