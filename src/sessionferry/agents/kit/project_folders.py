"""Stores shaped `projects/SLUG/ID.jsonl`: where a workspace's conversations lie, and what each consists of.

A slug is lossy, so several workspaces may share a project folder. Conversations are chosen by what they record.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product

import stringzilla
from msgspec import Struct
from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents.interface import Agent
from sessionferry.agents.moving import Rename
from sessionferry.agents.parts import Parts
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Source
from sessionferry.storage.decoding import ANY, Damage, text_at
from sessionferry.storage.fields import shared_length
from sessionferry.storage.files import blocks, entries, is_link
from sessionferry.storage.jsonl import lines, records_on

SUFFIX = ".jsonl"
_WINDOWS_STYLES = (r"C:\x", r"\\?\C:\x", "/mnt/c/x")
_UNHASHED_BYTES = 160
"""Agents cut a long slug somewhere after this, and add a hash."""


class Transcript(Struct, frozen=True):
    """A conversation's own file in a project folder."""

    path: str
    recorded: str
    """The workspace that its records name. Empty if none does."""
    workspace: str
    """The workspace that it belongs to, which may be known from elsewhere."""
    parent_id: str | None = None
    """Set for a subagent that lies beside its conversation."""
    folder: str = ""
    """The project folder in which it was found. That may be a link, and `path` the real place."""
    prefix: str = ""
    """What its name has ahead of the id, such as a time. A copy keeps it."""
    inner: str = ""
    """Which of `ProjectFolders.inner` it lies in."""

    @property
    def id(self) -> str:
        return os.path.basename(self.stem).removeprefix(self.prefix)

    @property
    def stem(self) -> str:
        return self.path.removesuffix(SUFFIX)

    @property
    def base(self) -> str:
        """The project folder as `path` spells it."""
        return os.path.dirname(self.path).removesuffix(os.sep + self.inner if self.inner else "")

    def carried(self, part: str, folder: str) -> str:
        """Where one of its parts lies once it is in another project folder."""
        return folder + part.removeprefix(self.base)


class ProjectFolders:
    """One root of such a store. An agent's subclass sets `agent` and `slug`, and whatever else is different there."""

    agent: Agent
    projects = "projects"
    inner: Sequence[str] = ("",)
    """The folders within a project folder in which conversations lie, if they do not lie directly in it."""
    beside: Sequence[str] = ("",)
    """What follows the id in the names of a conversation's side files and folders."""
    within: Sequence[str] = ()
    """What it has elsewhere in its project folder, such as `subagents/{id}`."""
    by_id: Sequence[str] = ()
    """What a conversation has elsewhere under the root, such as `tasks/{id}`."""
    never_copied: Sequence[str] = ()
    """Likewise, but a copy starts without it."""
    memory: str | None = None
    """The name of the folder of notes in a project folder."""
    finds_notes_by_name = False
    """Then notes of one name must be joined, and cannot lie side by side."""

    def __init__(self, env: Environment, root: str) -> None:
        self.env = env
        self.root = root
        self.label = self.agent.label

    def slug(self, workspace: str) -> str:
        """The name of a workspace's project folder."""
        raise NotImplementedError

    def look_at(self, path: str) -> Transcript:
        """By default the first `cwd` is the workspace."""
        found = (text_at(ANY.decode_or(line), "cwd") for line in records_with(path, b'"cwd"'))
        workspace = next(filter(None, found), "")
        return Transcript(path, workspace, workspace)

    def configured_workspaces(self) -> Sequence[str]:
        """Those that the agent's settings name. They may have memory and no conversation."""
        return ()

    def memory_owner(self, workspace: str) -> str:
        """The workspace whose project folder holds this one's memory."""
        return workspace

    def subagents_beside(self, conversation: Transcript) -> list[Transcript]:
        """Those of its subagents that are not in its side folder."""
        return []

    def folder_of(self, workspace: str) -> str:
        """One folder has one spelling here, also on a disk that ignores case: the disk's, or else the first."""
        folder = os.path.join(self.root, self.projects, self.slug(workspace))
        return self._spellings.setdefault(paths.key(folder), folder)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {paths.key(folder): folder for folder in self.all_folders()}

    def all_folders(self) -> list[str]:
        return sorted(entry.path for entry in entries(os.path.join(self.root, self.projects)))

    def folders_near(self, *workspaces: str) -> list[str]:
        """The project folders whose names could stand for one of these workspaces, or for a folder below it."""
        forms = {paths.spelled_like(path, style) for path in workspaces for style in (path, *_WINDOWS_STYLES)}
        names = {_loosely(self.slug(path)) for path in forms}
        children = ((self.slug(f"{path}/a"), self.slug(f"{path}/b")) for path in forms)
        below = (one[: shared_length(one, other)] for one, other in children)
        starts = tuple(os.fsencode(_loosely(start))[:_UNHASHED_BYTES] for start in below)
        named = ((folder, _loosely(os.path.basename(folder))) for folder in self.all_folders())
        return [folder for folder, name in named if name in names or os.fsencode(name).startswith(starts)]

    def transcripts_in(self, folders: Iterable[str], rename: Rename | None = None) -> list[Transcript]:
        """Each real file once. Of the folders that links make it appear in, its workspace's own counts."""
        found: dict[str, Transcript] = {}
        side_endings = tuple(filter(None, self.beside))
        for folder, inner in product(folders, self.inner):
            for entry in sorted(entries(os.path.join(reachable(folder, rename), inner)), key=lambda entry: entry.name):
                if entry.name.endswith(SUFFIX) and not entry.name.endswith(side_endings) and entry.is_file():
                    transcript = replace(self.look_at(entry.path), folder=folder, inner=inner)
                    real = os.path.realpath(entry.path)
                    if real not in found or self.folder_of(transcript.workspace) == folder:
                        found[real] = transcript
        return list(found.values())

    def with_blanks_placed(self, transcripts: list[Transcript], workspace: str) -> list[Transcript]:
        """One that names no workspace goes with the rest of its project folder, if all that lies in `workspace`."""
        users: dict[str, list[str]] = {self.folder_of(workspace): [workspace]}
        for path in self.configured_workspaces():
            users.setdefault(self.folder_of(path), []).append(path)
        for each in transcripts:
            if each.workspace:
                users.setdefault(each.folder, []).append(each.workspace)
        owners = {
            folder: known[0] for folder, known in users.items() if all(paths.is_within(it, workspace) for it in known)
        }
        return [
            each if each.workspace else replace(each, workspace=owners.get(each.folder, "")) for each in transcripts
        ]

    def conversation(self, source: Source) -> Transcript:
        """Raises UNSUPPORTED for what cannot be moved or deleted by itself."""
        below_root = os.path.relpath(source.path, os.path.join(self.root, self.projects)).split(os.sep)
        if below_root[0] == os.pardir or len(below_root) < 2:
            raise failure(
                Code.UNSUPPORTED,
                "file_outside_projects",
                "{path} is not in a {agent} store.",
                "Bring it in with `sessions open FILE --to {name} --cwd FOLDER`.",
                path=source.path,
                agent=self.label,
                name=self.agent.name,
            )
        transcript = replace(self.look_at(source.path), inner=os.sep.join(below_root[1:-1]))
        if transcript.parent_id or transcript.inner not in self.inner:
            raise subagent_moves_with(transcript.parent_id or below_root[1])
        return replace(transcript, folder=transcript.base)

    def transcripts_named(self, session_id: str) -> list[str]:
        candidates = (os.path.join(*place, session_id + SUFFIX) for place in product(self.all_folders(), self.inner))
        return [path for path in candidates if os.path.lexists(path)]

    def side_files(self, transcript: Transcript) -> list[str]:
        return list(filter(os.path.lexists, self.side_places(transcript.stem, transcript.base, transcript.id)))

    def side_places(self, stem: str, folder: str, session_id: str) -> list[str]:
        elsewhere = (os.path.join(folder, *place.format(id=session_id).split("/")) for place in self.within)
        return [*(stem + ending for ending in self.beside), *elsewhere]

    def holders_in(self, folder: str) -> list[str]:
        """A project folder's own subfolders that hold parts of many conversations, innermost first, then itself."""
        names = {*self.inner, *(os.path.normpath(os.path.dirname(place)) for place in self.within)} - {"", os.curdir}
        return [*(os.path.join(folder, name) for name in sorted(names, reverse=True)), folder]

    def path_by_id(self, place: str, session_id: str) -> str:
        return os.path.join(self.root, *place.format(id=session_id).split("/"))

    def files_by_id(self, session_id: str) -> list[str]:
        candidates = (self.path_by_id(place, session_id) for place in (*self.by_id, *self.never_copied))
        return [path for path in candidates if os.path.lexists(path)]

    def touched(self, session_id: str | None, workspace: str) -> Touched:
        return Touched(agent=self.agent.name, root=self.root, id=session_id, workspace=workspace)

    def parts(self, source: Source) -> Parts:
        conversation = self.conversation(source)
        files = [conversation.path, *self.side_files(conversation)]
        files += [subagent.path for subagent in self.subagents_beside(conversation)]
        by_id = self.files_by_id(source.id)
        if by_id and len(set(map(os.path.realpath, self.transcripts_named(source.id)))) == 1:
            files += by_id  # A copy that was made by hand would share these.
        return Parts(
            base=self.root,
            conversations=[self.touched(source.id, conversation.workspace)],
            files=[os.path.relpath(path, self.root) for path in files],
        )

    def conversations_in(self, folder: str) -> list[Touched]:
        nearby = self.with_blanks_placed(self.transcripts_in(self.folders_near(folder)), folder)
        return [
            self.touched(each.id, each.workspace)
            for each in nearby
            if not each.parent_id and paths.is_within(each.workspace, folder)
        ]


def subagent_moves_with(parent_id: str) -> SessionsError:
    return failure(
        Code.UNSUPPORTED,
        "subagent_moves_with_parent",
        "A subagent moves only with its conversation.",
        "Name the conversation that started it: {parent}",
        parent=parent_id,
    )


def in_two_places(label: str, one: str, other: str) -> SessionsError:
    return failure(
        Code.COLLISION,
        "transcript_in_two_places",
        "{agent} has one conversation in two places: {one} and {other}",
        "Move the copy that you do not want out of the projects folder, then try again.",
        agent=label,
        one=one,
        other=other,
    )


def _loosely(name: str) -> str:
    """No disk takes more names for one than a Mac's."""
    return paths.folded(name, "darwin")


def records_with(path: str, text: bytes) -> Iterator[bytes]:
    """The undecoded records on those lines of a transcript that contain `text`."""
    if _contains(path, text):  # Most have none, and finding that out needs no lines.
        yield from (record for _, line in lines(path, Damage()) if text in line for _, record in records_on(line))


def _contains(path: str, text: bytes) -> bool:
    seam = b""
    for block in blocks(path):
        if text in seam + block[: len(text)] or stringzilla.contains(block, text):
            return True
        seam = block[-len(text) :]
    return False


def reachable(path: str, rename: Rename | None) -> str:
    """The path itself, unless it is a link that dangles because the renamed folder has moved already."""
    dangles = is_link(path) and not os.path.exists(path)
    return rename.located(path) if rename and dangles and os.path.exists(rename.located(path)) else path


def is_same_file(one: str, other: str) -> bool:
    """By way of links, or of a disk that ignores case. It holds for folders too."""
    return one == other or (os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other))


def files_in(part: str) -> Iterator[str]:
    """The part itself if it is a file. Inside a folder, a link and an empty folder each count as one file."""
    children = sorted(entries(part), key=lambda entry: entry.name)
    if not children:
        yield part
    for child in children:
        yield from files_in(child.path) if child.is_dir() and not is_link(child) else [child.path]
