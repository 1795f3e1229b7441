"""An agent's declaration, and what its `store` and `read` modules provide.

A package has one module per job, which is imported only when that job comes up. A class here or beside this file is
the contract for one such module: the module defines its methods as plain functions, and leaves out those whose
default will do.

    store     Store     required        parts     parts.Inventory
    read      Reader    required        write     writing.Writer
    program   program.Program           move      moving.Mover

`keep` alone defines a class, a subclass of `keeping.Keeper`.

Every command imports this file and every `store`, so both stay light.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from sessionferry.errors import Code, failure
from sessionferry.model import COMPACTION

if TYPE_CHECKING:
    from sessionferry.agents.keeping import Keeper
    from sessionferry.agents.kit.discovery import DiscoveryCache
    from sessionferry.agents.moving import Mover
    from sessionferry.agents.parts import Inventory
    from sessionferry.agents.program import Program
    from sessionferry.agents.writing import Writer
    from sessionferry.environment import Environment
    from sessionferry.model import Info, Source, Todo, Turn
    from sessionferry.storage.decoding import Damage


class Contract:
    """Takes a module's functions in place of its own methods of the same names."""

    def __init__(self, agent: Agent, module: str) -> None:
        self.agent = agent
        if agent.has_module(module):
            provided = vars(import_module(f"{agent.package}.{module}"))
            vars(self).update(
                {name: provided[name] for name in vars(type(self)) if name in provided and name[0] != "_"}
            )


class Store(Contract):
    def roots(self, env: Environment) -> list[str]:
        """The folders (or database files) that hold this agent's history and exist."""
        raise NotImplementedError

    def discover(self, env: Environment, cache: DiscoveryCache) -> Iterable[Source]:
        """Every conversation, subagents included, found without parsing any. Runs before each query."""
        raise NotImplementedError

    def locations(self, env: Environment) -> list[str]:
        """All files and folders that are the agent's own, settings included, whether they exist or not.

        No export is written into one, and a rename keeps the links in them alive. The first is the archive's base
        unless `keep` says otherwise, so it lies below `env.home` when no variable is set.
        """
        raise NotImplementedError


class Conversation:
    """An opened conversation. Its streams can be asked for again and again, and hold little in memory.

    A record that cannot be understood is noted in `damage`, and costs only itself. A failure to read, such as a lock
    or a file that vanishes, is never caught: the stream raises, so that nobody takes a part for the whole.
    """

    info: Info
    damage: Damage
    """Complete once a stream has been read to its end."""
    is_all_context = False
    """Set it where `context` is known to give all of `history`, and a hand-off reads the conversation only once."""

    def history(self) -> Iterator[Turn]:
        """All that was said and not taken back, from the start and across compactions."""
        raise NotImplementedError

    def context(self) -> Iterator[Turn]:
        """What the agent would send its model next: the last summary, what it kept, and all that follows."""
        summaries = (at for at, turn in enumerate(self.history()) if turn.kind is COMPACTION and not turn.origin)
        start = max(summaries, default=0)
        return (turn for at, turn in enumerate(self.history()) if at >= start)

    def rewound(self) -> Iterator[Turn]:
        """The turns that the person rewound or undid and the store still holds, oldest first. No id is in `history`."""
        return iter(())

    def todos(self) -> list[Todo] | None:
        """The todo list as it stands. Only for an agent whose list is not simply that of its last `ToolCall.todos`."""
        return None


class Skimmable(Protocol):
    """What a conversation may add to make indexing quick. Only the index uses it."""

    def skim(self) -> Iterator[Turn | int]:
        """The history, in which a number stands for so many tool turns that are no copies and load no skill.

        Unnumbered turns may be left out. A turn may lack `images`, `raw_text`, `usage` and `model`, and a tool turn
        also `call`, `text` and `failed`.
        """


class Bookmarkable(Protocol):
    """What a conversation may add so that the index reads only what is appended. It goes with `Reader.open_after`."""

    def bookmark(self) -> bytes | None:
        """Once a stream has been read to its end. None if there is no going on from here."""


class Reader(Contract):
    def open(self, source: Source) -> Conversation:
        """Raises OSError or SessionsError if it cannot be read."""
        raise NotImplementedError

    def identify(self, env: Environment, path: str) -> Source | None:
        """The conversation in a file outside the store, if the file is in this agent's format."""
        return None

    def open_after(self, source: Source, bookmark: bytes) -> Conversation | None:
        """Read only what was appended. The result has the whole's `info`, and in its streams just the new turns.

        None unless the turns before the bookmark are certain to be the same as then.
        """
        return None


class Agent(Struct, frozen=True, kw_only=True):
    name: str
    label: str
    package: str
    parser_version: int
    """Raise it when the reader's output changes; only this agent's conversations are indexed again."""
    tested_versions: tuple[str, ...] = ()
    """One per release line; empty if the real agent was never run."""
    session_keys: tuple[str, ...] = ()
    """The keys that its reader may put into `Info.extra`. Each becomes a key of the `session` JSON."""
    conversation_variables: tuple[str, ...] = ()
    """The environment variables in which the agent gives the commands that it runs their conversation's id."""
    presence_variable: str = ""
    """One that it sets for those commands even where it gives no id."""

    @property
    def store(self) -> Store:
        return Store(self, "store")

    def reader(self) -> Reader:
        return Reader(self, "read")

    def program(self) -> Program:
        from sessionferry.agents.program import Program

        return Program(self, "program")

    def inventory(self) -> Inventory:
        from sessionferry.agents.parts import Inventory

        return Inventory(self, "parts")

    def keeper(self, env: Environment) -> Keeper:
        module = import_module(f"{self.package}.keep" if self.has_module("keep") else f"{__package__}.keeping")
        keeper: Keeper = module.Keeper(self, env)
        return keeper

    @property
    def can_write(self) -> bool:
        return self.has_module("write")

    def writer(self) -> Writer:
        from sessionferry.agents.writing import Writer

        if not self.can_write:
            raise failure(
                Code.UNSUPPORTED,
                "source_only",
                "{agent} is a source only: conversations cannot be written into it.",
                "`sessions export ID --format md` gives a text to paste there.",
                agent=self.label,
            )
        return Writer(self, "write")

    @property
    def can_move(self) -> bool:
        return self.has_module("move")

    def mover(self) -> Mover:
        from sessionferry.agents.moving import Mover

        if not self.can_move:
            raise failure(
                Code.UNSUPPORTED,
                "cannot_move",
                "{agent}'s conversations cannot be moved.",
                "Hand it to another agent there: sessions open ID --to AGENT --cwd DEST",
                agent=self.label,
            )
        return Mover(self, "move")

    def has_module(self, name: str) -> bool:
        return _exists(f"{self.package}.{name}")


@cache
def _exists(module: str) -> bool:
    return find_spec(module) is not None
