"""Which project folder a workspace has, and what a conversation consists of."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, count

from sessionferry import paths
from sessionferry.agents.gemini import AGENT, store
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.hashed_folders import project_hash
from sessionferry.agents.kit.project_folders import ProjectFolders, subagent_moves_with
from sessionferry.agents.parts import Parts
from sessionferry.engine.plan import Touched
from sessionferry.engine.steps import CreateFile, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import Source
from sessionferry.storage.files import entries

_BY_ID = ("chats/{id}", "{id}", "tool-outputs/session-{id}", "logs/session-{id}.jsonl")
"""What a conversation or a subagent has in its project folder: subagents, plans, long output, and activity."""


class Folders(ProjectFolders):
    """A slug cannot be computed. It is looked up, or chosen as the agent would, and then remembered."""

    agent = AGENT
    projects = "tmp"
    memory = "memory"

    def __init__(self, env: Environment, root: str) -> None:
        super().__init__(env, root)
        self.owners = store.owners(root, DiscoveryCache())
        self.registered = store.registered(root)
        self._claimed: set[str] = set()

    @cached_property
    def slugs(self) -> dict[str, str]:
        """By the key of each workspace that has one. The registry decides between folders that name the same."""
        owners = {os.path.basename(folder): owner for folder, owner in self.owners.items()}
        marked = (slug for slug, owner in owners.items() if owner and self._is_marked(slug))
        found = {self.key(owners[slug]): slug for slug in reversed(list(marked))}
        listed = ((self.key(path), slug) for path, slug in self.registered.items())
        return found | {key: slug for key, slug in listed if not owners.get(slug) or self.key(owners[slug]) == key}

    def key(self, workspace: str) -> str:
        """The agent ignores case on Windows only."""
        return paths.key(workspace, "linux")

    def slug(self, workspace: str) -> str:
        if (key := self.key(workspace)) not in self.slugs:
            self.slugs[key] = self._free_slug(workspace)
        return self.slugs[key]

    def _free_slug(self, workspace: str) -> str:
        # Once a workspace has a slug with anything in it, the agent no longer brings over what its hash holds.
        if os.path.isdir(os.path.join(self.root, self.projects, hashed := project_hash(workspace))):
            return hashed
        name = re.sub(r"[^a-z0-9]+", "-", paths.folder_name(workspace).lower()).strip("-") or "project"
        taken = {"bin", *self.slugs.values(), *self.registered.values()}
        taken |= {entry.name for base in ("tmp", "history") for entry in entries(os.path.join(self.root, base))}
        return next(slug for slug in chain([name], (f"{name}-{n}" for n in count(1))) if slug not in taken)

    def _is_marked(self, slug: str) -> bool:
        return os.path.isfile(os.path.join(self.root, self.projects, slug, store.MARKER))

    def claim(self, workspace: str, is_occupied: bool = False) -> list[Step]:
        """Marks the workspace's folder, once. The agent finds it by that, and registers it.

        An undo leaves the marker if others have moved into a folder that was free.
        """
        slug = self.slug(workspace)
        if slug in self._claimed or self._is_marked(slug):
            return []
        self._claimed.add(slug)
        marker = os.path.join(self.folder_of(workspace), store.MARKER)
        is_free = not (is_occupied or entries(os.path.dirname(marker)))
        return [CreateFile(marker, os.fsencode(spelled(workspace)), marks_folder=is_free)]


def conversations(env: Environment) -> list[Source]:
    """Without subagents."""
    return [each for each in store.discover(env, DiscoveryCache()) if not each.facts_as(store.Facts).parent_id]


def is_taken(chats: str, session_id: str) -> bool:
    """The agent takes files whose names end in the same eight characters for one, and deletes them together."""
    return any(os.path.splitext(entry.name)[0].endswith(f"-{session_id[:8]}") for entry in entries(chats))


def spelled(workspace: str) -> str:
    """As the agent writes it into markers and its registry."""
    return workspace.lower().replace("/", "\\") if paths.is_windows_path(workspace) else workspace


def workspace_of(source: Source) -> str:
    return source.facts_as(store.Facts).workspace


def files_read(source: Source) -> list[str]:
    """Last first."""
    return [source.path, *reversed(source.facts_as(store.Facts).earlier)]


def transcripts_of(source: Source) -> list[str]:
    """With the `.json` files that were copied to them."""
    read_from = files_read(source)
    twins = (path.removesuffix("l") for path in read_from if path.endswith(".jsonl"))
    return [*read_from, *filter(os.path.isfile, twins)]


def side_files(source: Source) -> list[str]:
    """Its subagents', too."""
    ids = [source.id, *subagent_ids(source)]
    return list(filter(os.path.lexists, side_places(store.project_folder(source), ids)))


def side_places(folder: str, ids: Iterable[str]) -> list[str]:
    """An id comes from a file, and one such as `chats` must not claim what belongs to all."""
    plausible = (each for each in ids if re.search(r"\d", each))
    return [os.path.join(folder, *place.format(id=each).split("/")) for each in plausible for place in _BY_ID]


def subagent_ids(source: Source) -> list[str]:
    names = (entry.name for entry in entries(os.path.join(store.project_folder(source), "chats", source.id)))
    return sorted({os.path.splitext(name)[0] for name in names if name.endswith(store.SUFFIXES)})


def parts(env: Environment, source: Source) -> Parts:
    facts = source.facts_as(store.Facts)
    if facts.parent_id:
        raise subagent_moves_with(facts.parent_id)
    if not source.facts:
        raise failure(
            Code.UNSUPPORTED,
            "gemini_file_outside",
            "{path} is not in a Gemini CLI store.",
            "Bring it in with `sessions open FILE --to gemini --cwd FOLDER`.",
            path=source.path,
        )
    own = transcripts_of(source)
    # What the agent copied this from would otherwise come to light again.
    names = {*own, *(path.removesuffix("l") for path in own)}
    hashes = {project_hash(facts.workspace), *(store.header_text(path, "projectHash") for path in own)}
    left = (
        os.path.join(source.root, "tmp", each, "chats", os.path.basename(path)) for each in hashes for path in names
    )
    files = dict.fromkeys([*own, *sorted(filter(os.path.isfile, left)), *side_files(source)])
    relative = [os.path.relpath(path, source.root) for path in files]
    return Parts(base=source.root, conversations=[touched(source)], files=relative)


def conversations_in(env: Environment, folder: str) -> list[Touched]:
    return [touched(each) for each in conversations(env) if paths.is_within(workspace_of(each), folder)]


def touched(source: Source) -> Touched:
    return Touched(agent=AGENT.name, root=source.root, id=source.id, workspace=workspace_of(source))
