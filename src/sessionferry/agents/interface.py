"""What an agent's package provides: one module per job, each imported only when its job comes up.

Every command imports this file and every `store`, so both stay light.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from sessionferry.agents.moving import Mover
    from sessionferry.agents.running import Runtime, Setup
    from sessionferry.agents.skimming import Skim
    from sessionferry.agents.writing import Writer
    from sessionferry.environment import Environment
    from sessionferry.model import Info, Source, Turn
    from sessionferry.storage.decoding import Damage


class Survey:
    """Collects the warnings of one look at the stores. The index's subclass also remembers between commands."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def remembered(
        self, key: str, stamp: str, find: Callable[[list[Source]], list[Source]], has_titles: bool = True
    ) -> list[Source]:
        """What `find` returned last time, if the stamp is the same: an unchanged database need not be opened.

        `find` gets its previous answer. If it raises a SessionsError, that answer stands, with a warning.
        An answer that `has_titles`, or other words of a conversation, is not kept while anything is excluded.
        """
        from sessionferry.errors import SessionsError

        try:
            return find([])
        except SessionsError as error:
            self.warn(error.message)
            return []

    def is_indexed(self, agent: str, state: object) -> bool:
        """Whether the index is up to date with a store in this state, in which case `discover` need name nothing.

        `state` is plain data that changes whenever any of the agent's sources would.
        """
        return False


class Store(Protocol):
    def roots(self, env: Environment) -> list[str]:
        """The folders (or database files) that hold this agent's history and exist."""

    def discover(self, env: Environment, survey: Survey) -> Iterable[Source]:
        """Every conversation, subagents included, found without parsing any. Runs before each query."""


class Conversation(Protocol):
    """An opened conversation. Its streams can be asked for again and again, and hold little in memory."""

    @property
    def info(self) -> Info: ...

    @property
    def damage(self) -> Damage:
        """Complete once a stream has been read to its end."""

    def history(self, brief: bool = False) -> Iterator[Turn]:
        """The live branch from its start, across compactions.

        With `brief`, the numbered turns are the same, but tool turns may lack `call`, `text` and `failed`, any turn
        may lack `images` and `raw_text`, and unnumbered turns may be left out.
        """

    def skim(self, skim: Skim) -> Iterator[Turn | int]:
        """The history or the context, in which a number stands for so many tool turns that were passed over."""

    def context(self) -> Iterator[Turn]:
        """What the agent would send its model next: the last summary, what it kept, and all that follows."""

    def bookmark(self) -> bytes | None:
        """For `Reader.open_after`, once `history` has been read to its end. None if there is no going on."""


class Reader(Protocol):
    def open(self, source: Source) -> Conversation:
        """Raises OSError or SessionsError if none of it can be read."""

    def open_after(self, source: Source, bookmark: bytes) -> Conversation | None:
        """Read only what was appended. The result has the whole's `info`, and as `history` just the new turns.

        None unless the turns before the bookmark are certain to be the same as then.
        """

    def stored_bytes(self, source: Source) -> Iterator[bytes]:
        """All that tool text and summaries are read from (decompressed, side files too), in consecutive blocks.

        A search parses only conversations whose bytes could hold its terms, so each word of such a turn's `body`
        must occur here, plainly or JSON-escaped.
        """

    def identify(self, env: Environment, path: str) -> Source | None:
        """The conversation in a file outside the store, if the file is in this agent's format."""


class Agent(Struct, frozen=True, kw_only=True):
    name: str
    label: str
    parser_version: int
    """Raise it when the reader's output changes; only this agent's conversations are indexed again."""
    store: Store
    reader: Callable[[], Reader]
    runtime: Callable[[], Runtime]
    setup: Callable[[], Setup]
    writer: Callable[[], Writer] | None = None
    mover: Callable[[], Mover] | None = None
