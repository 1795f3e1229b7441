"""Linked conversations as sequences of turn identities, from which follows what each of them lacks."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents.interface import Conversation
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.find.lookup import open_conversation
from sessionferry.index.access import all_sources
from sessionferry.links import Link, Links, Member
from sessionferry.model import FILLER, INJECTED, UNNUMBERED, Kind, Source, Turn
from sessionferry.operations.handoff.todos import TodoList

_NOT_TYPED = "[Not typed by the user: "
_ENDING_TURNS = 200
"""More than the calls and results of one step, which a hand-off may postpone."""


class Place(Struct, frozen=True, gc=False):
    """A numbered turn, and where it can be read."""

    identity: str
    is_real: bool
    """Not a summary, filler, or a command to the agent itself."""
    is_prompt: bool
    holder: Member
    index: int


class Ending:
    """How far a conversation has come, in far less memory than its places take."""

    def __init__(self, agent: str) -> None:
        self.identities: deque[str] = deque(maxlen=_ENDING_TURNS)
        """Of the last few real turns."""
        self.material: set[str] = set()
        """The identities of all of it."""
        self.todos = TodoList()
        self._agent = agent

    def take(self, turn: Turn) -> None:
        if turn.is_real:
            self.identities.append(turn.identity(self._agent))
        elif is_material(turn):
            self.material.add(turn.identity(self._agent))
        if turn.call_id and not turn.is_local:
            self.todos.take(turn)


class Lineage:
    def __init__(self, env: Environment, source: Source) -> None:
        self.links = Links(env)
        self.gaps_filled: list[Link] = []
        self._env = env
        self._sources: dict[Member, Source | None] = {Member.of(source): source}
        self._conversations: dict[Member, Conversation] = {}
        self._places: dict[Member, list[Place]] = {}
        self._endings: dict[Member, Ending] = {}
        self._stories: dict[tuple[Member, float], list[Place]] = {}

    def source(self, member: Member) -> Source | None:
        if member not in self._sources:
            roots = {link.target_root for link in self.links.of(member) if link.target == member}
            found = [each for each in all_sources(self._env, [member.agent]) if each.id == member.id]
            self._sources[member] = max(found, key=lambda each: each.root in roots, default=None)
        return self._sources[member]

    def conversation(self, member: Member) -> Conversation:
        if member not in self._conversations:
            source = self.source(member)
            if source is None:
                raise LookupError(member)
            self._conversations[member] = open_conversation(source)
        return self._conversations[member]

    def places(self, member: Member) -> list[Place]:
        """The conversation's own history."""
        if member not in self._places:
            places: list[Place] = []
            ending = Ending(member.agent)
            for turn in self.conversation(member).history():
                ending.take(turn)
                if turn.kind not in UNNUMBERED:
                    is_prompt = turn.is_real and turn.kind is Kind.USER
                    places.append(Place(turn.identity(member.agent), turn.is_real, is_prompt, member, len(places)))
            self._places[member], self._endings[member] = places, ending
        return self._places[member]

    def ending(self, member: Member) -> Ending:
        self.places(member)
        return self._endings[member]

    def held(self, member: Member) -> set[str]:
        """What it has, with the marks up to which it was given everything that it was meant to get."""
        own = {place.identity for place in self.places(member)} - {FILLER}
        given = (link for link in self.links.of(member) if link.target == member and link.last_written in own)
        return own | {link.source_mark for link in given if link.source_mark}

    def was_rewound(self, member: Member) -> bool:
        """Whether it has lost the turn that it ended on at its latest hand-off."""
        latest = self.links.of(member)[-1]
        mark = latest.last_written if latest.target == member else latest.source_mark
        return mark is not None and mark not in self.held(member)

    def story(self, member: Member, before: float = float("inf")) -> list[Place]:
        """Its history, with what a partial hand-off kept from it filled in from that hand-off's source.

        So A to B, compaction, B to C, back to A still brings A the turns that C has only a summary of.
        """
        if (member, before) not in self._stories:
            own = self.held(member)
            gaps = {
                link.first_written: link
                for link in self.links.of(member)
                if link.target == member and link.is_partial and link.number < before and link.last_written in own
            }
            story: list[Place] = []
            filled: set[str] = set()
            for place in self.places(member):
                if link := gaps.pop(place.identity, None):
                    originals = self._originals(link)
                    story += originals
                    filled.update(each.identity for each in originals)
                if place.identity not in filled:
                    story.append(place)
            self._stories[member, before] = story
        return self._stories[member, before]

    def _originals(self, link: Link) -> list[Place]:
        try:
            story = self.story(link.source, link.number)
        except (LookupError, SessionsError):  # Deleted or unreadable: the copies are all there is.
            return []
        start = last_position(story, {link.shared_mark}) if link.shared_mark else -1
        end = last_position(story, {link.source_mark})
        if end < 0 or (link.shared_mark and start < 0):
            return []
        self.gaps_filled.append(link)
        return story[start + 1 : end + 1]

    def read(self, places: Sequence[Place]) -> Iterator[Turn]:
        """Those turns, and the reasoning and injected context among them, each with its identity as `origin`."""
        for holder, run in groupby(places, lambda place: place.holder):
            wanted = {place.index for place in run}
            index, last = 0, max(wanted)
            end = last + 1 if last + 1 == len(self.places(holder)) else last  # What follows the very last goes with it.
            for turn in self.conversation(holder).history():
                if index in wanted or (index > last and turn.kind in UNNUMBERED):
                    yield as_copy(turn, holder.agent)
                index += turn.kind not in UNNUMBERED
                if index > end:
                    break


def as_copy(turn: Turn, agent: str) -> Turn:
    """Material says in its text what it is, since not every agent has a seat for it but the user's."""
    if turn.material and not turn.text.startswith(_NOT_TYPED):
        return replace(turn, origin=turn.identity(agent), text=f"{_NOT_TYPED}{turn.material}]\n{turn.text}")
    return replace(turn, origin=turn.identity(agent))


def is_material(turn: Turn) -> bool:
    """Injected text that is about the task, or a hand-off's copy of such."""
    return turn.kind is INJECTED and (turn.material is not None or turn.text.startswith(_NOT_TYPED))


def last_position(places: Sequence[Place], identities: set[str] | set[str | None]) -> int:
    """-1 if none of them is there."""
    return next((at for at in reversed(range(len(places))) if places[at].identity in identities), -1)
