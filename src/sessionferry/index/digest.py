"""Reading one conversation into what the index keeps of it. This is the work that worker processes do."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec
from msgspec import Struct

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Conversation
from sessionferry.errors import explain
from sessionferry.index.chunks import Chunk, Packer
from sessionferry.index.records import Details, Session, SkillUse, Tally, TurnRef, attribute_of
from sessionferry.model import ASSISTANT, DELEGATION, FILLER, UNNUMBERED, USER, Info, Source, Turn
from sessionferry.privacy import Exclusions
from sessionferry.redact import start_of

BOOKMARK_FROM_BYTES = 2 << 20
"""Smaller conversations are read again whole, which is quick and needs no assumption about what changed."""

FIRST_PROMPT_CHARACTERS = 4000
AUTOMATION_PHRASES = ("You are running as an automated worker", "Hard requirements for your FINAL answer")

_PROMPTS = frozenset({USER, DELEGATION})
_SHELVED = _PROMPTS | {ASSISTANT}


class Job(Struct, array_like=True):
    source: Source
    earlier: Details | None
    exclusions: Exclusions

    @property
    def size(self) -> int:
        read_before = self.earlier.source.size if self.earlier and self.earlier.bookmark else 0
        return self.source.size - read_before if self.source.size >= read_before else self.source.size


class Digest(Struct, array_like=True):
    details: Details
    chunks: list[Chunk] = []
    uses: list[SkillUse] = []
    is_addition: bool = False
    """The chunks and uses follow those that the index has."""


def digest(job: Job) -> Digest:
    try:
        return _digest(job)
    except FileNotFoundError:
        return Digest(Details(job.source, is_unreadable=True, notes=[f"{job.source.path}: vanished while being read"]))
    except Exception as error:  # Even a bug in one reader must not hide all other conversations.
        note = f"{job.source.path}: skipped {job.source.id} ({explain(error).message})"
        return Digest(Details(job.source, is_unreadable=True, notes=[note]))


def _digest(job: Job) -> Digest:
    source, earlier = job.source, job.earlier
    reader = AGENTS[source.agent].reader()
    conversation = reader.open_after(source, earlier.bookmark) if earlier and earlier.bookmark else None
    if conversation is None:
        conversation, earlier = reader.open(source), None
    if job.exclusions and job.exclusions.cover(source, conversation.info):
        return Digest(Details(msgspec.structs.replace(source, facts=None, stamp=""), is_excluded=True))
    tally = earlier.tally if earlier and earlier.tally else Tally()
    chunks, uses = _packed(_go_through(conversation, tally))
    damage = conversation.damage
    earlier_notes = earlier.notes[: len(earlier.notes) - earlier.unfinished] if earlier else []
    details = Details(
        source,
        session=describe(source, conversation.info, tally) if tally.turns else None,
        tally=tally,
        bookmark=conversation.bookmark()
        if source.size >= BOOKMARK_FROM_BYTES and hasattr(conversation, "bookmark")
        else None,
        skipped_records=len(damage.places) + (earlier.skipped_records if earlier else 0),
        notes=earlier_notes[:10] + damage.notes,
        unfinished=damage.unfinished is not None,
    )
    return Digest(details, chunks, uses, is_addition=earlier is not None)


def _go_through(conversation: Conversation, tally: Tally) -> Iterator[tuple[TurnRef, Turn]]:
    """Counts every turn, and gives those that the index keeps something of."""
    earlier = count = tally.turns
    newest_own: Turn | int | None = None  # A number is the place of a turn that was passed over.
    for turn in conversation.skim() if hasattr(conversation, "skim") else conversation.history():
        if isinstance(turn, int):
            count += turn
            newest_own = count - earlier - 1
        elif (kind := turn.kind) not in UNNUMBERED:
            if time_ms := turn.time_ms:
                tally.first_ms, tally.last_ms = (
                    min(tally.first_ms or time_ms, time_ms),
                    max(tally.last_ms or 0, time_ms),
                )
                if turn.origin is None and not turn.is_local:
                    newest_own = turn
            else:
                tally.has_untimed_turns = True
            if (kind in _SHELVED or turn.skill) and turn.origin != FILLER:
                if kind in _PROMPTS:
                    _count_prompt(tally, count, turn)
                yield TurnRef(count, turn.id, turn.origin, time_ms, kind), turn
            count += 1
    if isinstance(newest_own, int):
        newest_own = next(
            islice((each for each in conversation.history() if each.kind not in UNNUMBERED), newest_own, None), None
        )
        tally.last_ms = max(tally.last_ms or 0, (newest_own and newest_own.time_ms) or 0) or None
    tally.turns, tally.last_own_ms = count, (newest_own and newest_own.time_ms) or tally.last_own_ms


def _packed(turns: Iterable[tuple[TurnRef, Turn]]) -> tuple[list[Chunk], list[SkillUse]]:
    prompts, replies = Packer("prompts"), Packer("replies")
    uses = []
    for ref, turn in turns:
        if turn.skill:
            uses.append(SkillUse(turn.skill, ref))
        if turn.kind is ASSISTANT:
            replies.add(ref, turn.text)
        elif turn.kind in _PROMPTS:
            prompts.add(ref, turn.text)
    return prompts.finish() + replies.finish(), uses


def _count_prompt(tally: Tally, index: int, turn: Turn) -> None:
    tally.user_turns += 1
    if tally.first_prompt_index is None and not turn.is_local:  # `/clear` says nothing of what it is about.
        tally.first_prompt_index = index
        tally.is_automated = any(phrase in turn.text for phrase in AUTOMATION_PHRASES)
        tally.first_prompt = start_of(turn.text, FIRST_PROMPT_CHARACTERS) or turn.text[:FIRST_PROMPT_CHARACTERS]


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
        created_at_ms=info.created_ms or tally.first_ms,
        updated_at_ms=info.updated_ms or tally.last_ms,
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
        **{attribute_of(key): value for key, value in info.extra.items()},
    )


def summarize(source: Source, conversation: Conversation) -> Session:
    """The facts of a conversation that is open anyway, or that lies outside the stores."""
    tally = Tally()
    for _ in _go_through(conversation, tally):
        pass
    return describe(source, conversation.info, tally)
