"""What an agent says so that its conversations can be archived, read from the archive, and put back.

The archive holds a conversation's files and rows as they are. To read or restore one, it is unpacked into an empty
home, where the agent's own `store`, `read` and `parts` find it. So a keeper says only what belongs to a conversation,
and where each piece goes on this machine. Comparing, replacing, times and undo are the same for all agents.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from msgspec import Struct, field

from sessionferry import paths
from sessionferry.agents.interface import Agent
from sessionferry.agents.parts import Parts, StoredRow
from sessionferry.engine.plan import Changes
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.storage.files import is_link
from sessionferry.storage.patches import Patches


class Kept(Struct, kw_only=True):
    """What the archive takes of one conversation. Never credentials or settings. Paths here are absolute."""

    parts: Parts
    shared_files: dict[str, int | None] = {}
    """Files that it needs but does not own, each with how many of its bytes (None: all), such as a fork's base."""
    shared_rows: list[StoredRow] = []
    """Likewise, such as its project's."""
    excerpts: dict[str, bytes] = {}
    """Its own entries of files that list all conversations, for reading only."""
    version_rows: list[StoredRow] = []
    """Those by which the agent knows the layout of a database, for one that has to be made anew."""
    memory: str | None = None
    """The folder of its workspace's notes. It is archived once for all that workspace's conversations."""


class Arrival(Struct, frozen=True, kw_only=True):
    """A conversation that has been unpacked, on its way into this machine's store."""

    source: Source
    kept: Kept
    """As `unpacked.collect` gives it."""
    unpacked: Keeper
    """The keeper of the home that it was unpacked into."""
    workspace: str
    """Where it works from now on. The folder need not exist."""
    relocation: paths.Relocation
    """Takes its recorded workspace there. Old and new may be equal."""
    bases: Mapping[str, str]
    """The keeper's `bases` on the machine that it came from."""
    present: Source | None = None
    """What the store has of it now, if it is only behind."""
    is_from_here: bool = False
    """It was archived on this machine."""
    planned: Mapping[str, PlacedFile] = {}
    """By path, the files that the same plan writes ahead of it."""


class PlacedFile(Struct, frozen=True):
    source: str
    """In the unpacked home."""
    path: str
    patches: Patches = Patches()
    suffix: bytes = b""
    """Added to the end, such as a record that gives it a fresh time. The mtime is always fresh."""
    is_shared: bool = False
    """Then it is written only if there is no such file yet."""


class Placed(Struct, kw_only=True):
    """The conversation as this machine's store is to hold it, whatever the store has of it now."""

    files: list[PlacedFile] = []
    """In the order of writing: last the one by which the agent lists it."""
    rows: list[StoredRow] = []
    """With absolute paths of databases, each after the rows that it refers to."""
    shared_rows: list[StoredRow] = []
    """Inserted first, and only where they are missing."""
    old_rows: list[StoredRow] = []
    """Those that the store has of it now, each ahead of the rows that it refers to. Any not in `rows` are deleted."""
    new_databases: dict[str, str] = {}
    """Databases that may be made if they are missing, each with the unpacked one whose layout it gets."""
    memory: str | None = None
    """Where the notes of `Kept.memory` go."""
    changes: Changes = field(default_factory=Changes)
    """Whatever else registers it, run after the above; locks, warnings and next steps."""


class Keeper:
    """An agent's `keep` module has a subclass of this name. Each command makes one, so it may remember things.

    The defaults suit a store in one folder, whose files' names say nothing of the workspace, with `cwd` in records.
    """

    def __init__(self, agent: Agent, env: Environment) -> None:
        self.agent = agent
        self.env = env

    def bases(self) -> dict[str, str]:
        """The folders or databases in which conversations lie, whether they exist or not, under names that are the
        same on every machine. Archives hold these names, so they never change.
        """
        return {"store": self.agent.store.locations(self.env)[0]}

    def parent_id(self, source: Source) -> str | None:
        """Of a subagent, which is archived with its parent. Asked of every new source, so it should read little."""
        return self.agent.reader().open(source).info.parent_id

    def collect(self, source: Source) -> Kept:
        """With its subagents. Asked of every new conversation, so its cost must not grow with the store."""
        return Kept(parts=self.agent.inventory().parts(self.env, source))

    def place(self, arrival: Arrival) -> Placed:
        """Raises a SessionsError if the agent could not go on with it here."""
        own = [
            PlacedFile(file, self.here(arrival, file), self.patches(arrival, file))
            for file in reversed(list(own_files(arrival.kept.parts)))
        ]
        return Placed(files=[*self.shared_files(arrival), *own])

    def patches(self, arrival: Arrival, file: str) -> Patches:
        """What the default `place` changes in one of the conversation's own files."""
        from sessionferry.storage.fields import only_text, patch_lines

        return patch_lines(file, {"cwd": only_text(arrival.relocation.apply)}) if file.endswith(".jsonl") else Patches()

    def plan_memory(self, unpacked: str, folder: str) -> Changes:
        """Brings the notes of one folder into another, without overwriting any."""
        from sessionferry.agents.kit import memory
        from sessionferry.agents.kit.project_folders import ProjectFolders

        class Folders(ProjectFolders):
            agent = self.agent

        return memory.plan_copy(Folders(self.env, folder), unpacked, folder)

    def shared_files(self, arrival: Arrival) -> list[PlacedFile]:
        return [PlacedFile(file, self.here(arrival, file), is_shared=True) for file in arrival.kept.shared_files]

    def here(self, arrival: Arrival, unpacked_path: str) -> str:
        """The same place in this machine's store."""
        name, below = split_at_base(arrival.unpacked.bases(), unpacked_path)
        return os.path.join(self.bases()[name], *below)

    def moved(self, arrival: Arrival, recorded: str) -> str:
        """A path that the conversation records, into its store or its workspace, as it is on this machine."""
        try:
            name, below = split_at_base(arrival.bases, recorded)
        except LookupError:
            return arrival.relocation.apply(recorded)
        return os.path.join(self.bases().get(name, arrival.bases[name]), *below)


def parents_first(rows: list[StoredRow]) -> list[StoredRow]:
    """From the order of `Parts.rows` to that of `Placed.rows`. The rows of one table keep theirs."""
    last = {(row.database, row.table): at for at, row in enumerate(rows)}
    return sorted(rows, key=lambda row: -last[row.database, row.table])


def split_at_base(bases: Mapping[str, str], path: str) -> tuple[str, list[str]]:
    """The name of the innermost base that holds the path, the first of equals, and the parts below it."""
    holding = [(name, below) for name, base in bases.items() if (below := paths.parts_below(path, base)) is not None]
    if not holding:
        raise LookupError(f"{path} lies in none of {', '.join(bases.values())}")
    return min(holding, key=lambda each: len(each[1]))


def own_files(parts: Parts) -> Iterator[str]:
    """Each regular file among the parts, in their order."""
    for part in parts.files:
        yield from files_below(parts.absolute(part))


def files_below(path: str) -> Iterator[str]:
    """The path itself may be a link. Links below it could lead anywhere, and are left out."""
    if os.path.isfile(path):
        yield path
        return
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(name for name in subfolders if not is_link(os.path.join(folder, name)))
        files = (os.path.join(folder, name) for name in sorted(names))
        yield from (file for file in files if os.path.isfile(file) and not is_link(file))
