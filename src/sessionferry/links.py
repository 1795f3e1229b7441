"""Which conversation continues which. One small file per hand-off, written and undone as a step of its plan."""

from __future__ import annotations

import hashlib
import os
import zlib
from collections.abc import Iterator
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sessionferry.engine.journal import require_known_format
from sessionferry.engine.steps import CreateFile
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import Source
from sessionferry.storage.files import entries

FORMAT = 1

T = TypeVar("T")


class Member(Struct, frozen=True):
    """A conversation, named by what a move leaves alone."""

    agent: str
    id: str

    @classmethod
    def of(cls, source: Source) -> Member:
        return cls(source.agent, source.id)

    def __str__(self) -> str:
        return f"{self.agent}:{self.id}"


class Link(Struct, kw_only=True):
    """Marks are turn identities (`Turn.identity`)."""

    format: int = FORMAT
    number: int
    kind: Literal["new", "chain", "successor"]
    """A successor is a migrated copy whose source was deleted; it takes over the source's links."""
    source: Member
    target: Member
    target_root: str = ""
    source_workspace: str = ""
    """So that the target stays private with that folder, even once the source has been deleted."""
    source_mark: str | None = None
    """How far the source had come."""
    shared_mark: str | None = None
    """How far the target had come before."""
    first_written: str | None = None
    last_written: str | None = None
    is_partial: bool = False
    """Compaction or the budget kept some of the source's turns, or parts of them, from the target."""
    is_cut: bool = False
    """The budget kept some of the source's turns, or parts of them, from the target."""
    full: bool = False
    redact: bool = False
    """Masking was asked for, and so holds for later hand-offs along this link."""
    secrets_masked: int = 0
    secrets_carried: int | None = None
    """How many went unmasked. The first release did not record it."""
    from_local_model: bool = False
    model: str | None = None
    """The one that was asked for. Most stores name none until their agent has replied."""


class Copies(Struct, kw_only=True):
    """The conversations that one `migrate` or `rename --keep-source` copied within their agents."""

    format: int = FORMAT
    originals: dict[str, str]
    """By copy, each as `AGENT:ID`."""
    workspaces: dict[str, str] = {}
    """By original, so that its copies stay private with that folder once it has been deleted."""
    are_other_sides: bool = False
    """A restore made them, because two machines had both gone on."""


class Route(Struct):
    """A conversation that is linked to another, with the links that lead there."""

    member: Member
    links: list[Link]


class Links:
    def __init__(self, env: Environment) -> None:
        self._folder = os.path.join(env.state_dir, "links")
        self._copies_folder = os.path.join(self._folder, "copies")
        self.stored = sorted(_read(self._folder, Link), key=lambda link: link.number)
        """As they were written. In `all`, each successor has taken its source's place."""
        self.next_number = self.stored[-1].number + 1 if self.stored else 1
        self.all: list[Link] = []
        for link in self.stored:
            if link.kind != "successor":
                self.all.append(replace(link))
                continue
            for earlier in self.all:
                earlier.source = link.target if earlier.source == link.source else earlier.source
                earlier.target = link.target if earlier.target == link.source else earlier.target

    def step(self, link: Link) -> CreateFile:
        content = msgspec.json.format(msgspec.json.encode(link)) + b"\n"
        # An unfinished hand-off may have taken the same number, and write its link later.
        return CreateFile(os.path.join(self._folder, f"{link.number:06}-{zlib.crc32(content):08x}.json"), content)

    def copies(self) -> list[Copies]:
        return list(_read(self._copies_folder, Copies))

    def copies_step(self, copies: Copies) -> CreateFile:
        content = msgspec.json.format(msgspec.json.encode(copies)) + b"\n"
        return CreateFile(
            os.path.join(self._copies_folder, f"{hashlib.sha256(content).hexdigest()[:16]}.json"), content
        )

    def of(self, member: Member) -> list[Link]:
        """Oldest first."""
        return [link for link in self.all if member in (link.source, link.target)]

    def routes(self, start: Member, agent: str) -> list[Route]:
        """The conversations in `agent` that `start` is linked to, directly or through third agents; newest first."""
        reached = {start: Route(start, [])}
        queue = [reached[start]]
        for route in queue:
            for link in reversed(self.of(route.member)):
                other = link.target if link.source == route.member else link.source
                if other not in reached and other.agent != start.agent:
                    reached[other] = Route(other, [*route.links, link])
                    queue += [reached[other]] if other.agent != agent else []
        passable = {route.member for route in queue}

        def newest_link(route: Route) -> int:
            return max(link.number for link in self.of(route.member) if passable & {link.source, link.target})

        found = [route for route in reached.values() if route.links and route.member.agent == agent]
        return sorted(found, key=newest_link, reverse=True)


def _read(folder: str, shape: type[T]) -> Iterator[T]:
    for entry in entries(folder):
        if entry.name.endswith(".json"):
            with open(entry.path, "rb") as file:
                content = file.read()
            try:
                require_known_format(entry.path, content, FORMAT)
                yield msgspec.json.decode(content, type=shape)
            except ValueError as error:
                hint = "Move that file elsewhere; the next hand-off of its conversation then makes a new copy."
                raise failure(
                    Code.UNREADABLE, "link_damaged", "{path} is damaged ({cause}).", hint, path=entry.path, cause=error
                ) from None
