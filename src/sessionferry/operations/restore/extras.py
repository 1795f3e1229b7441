"""What comes back with restored conversations: their workspaces' notes, and our own records of where they came from."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache

from msgspec.structs import replace

from sessionferry.agents.keeping import Keeper
from sessionferry.archive.folder import MEMORY, Archive, scratch_folder
from sessionferry.archive.packing import Packer, machine_of
from sessionferry.archive.snapshots import Manifest, manifest_of
from sessionferry.archive.unpacking import Unpacked
from sessionferry.engine import disk
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import AppendToFile, CopyTree, PutFile, Step
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError, explain
from sessionferry.links import Copies, Link, Links
from sessionferry.operations.restore.results import Restored


class Extras:
    def __init__(self, env: Environment, archive: Archive, unpacked: list[Unpacked]) -> None:
        """`unpacked` gains what the steps read from."""
        self._env, self._unpacked = env, unpacked
        self.memories: dict[str, tuple[str, set[str]]] = {}
        """For each folder of notes, its agent, and the ids under which machines have archived it."""
        self._shelf_of = cache(lambda agent: archive.shelf(agent, MEMORY))
        self._links: list[Link] = []
        self._copies = {
            is_other_side: Copies(originals={}, are_other_sides=is_other_side) for is_other_side in (False, True)
        }

    def has_notes(self, agent: str) -> bool:
        return bool(self._shelf_of(agent).snapshots)

    def want_notes(self, folder: str | None, manifest: Manifest) -> None:
        """`folder` is where the notes of that snapshot's workspace go."""
        if folder and manifest.memory:
            self.memories.setdefault(folder, (manifest.agent, set()))[1].add(manifest.memory)

    def note(self, manifest: Manifest, written: Restored, root: str) -> None:
        reference = f"{written.provider}:{written.session_id}"
        if written.other_side_of:
            self._copies[True].originals[reference] = f"{written.provider}:{written.other_side_of}"
            return
        self._links += (replace(link, target_root=root) for link in manifest.links if str(link.target) == reference)
        if manifest.copy_of:
            copies = self._copies[manifest.is_other_side]
            copies.originals[reference] = manifest.copy_of
            copies.workspaces[manifest.copy_of] = manifest.originals.get(manifest.copy_of, "")

    def plan(self, keeper_of: Callable[[str], Keeper]) -> Changes:
        changes = Changes()
        for folder, (agent, memory_ids) in self.memories.items():
            try:
                changes.extend(self._plan_memory(keeper_of(agent), memory_ids, folder))
            except (OSError, SessionsError) as error:
                changes.warnings.append(explain(error).notice)
        return replace(changes, steps=[*changes.steps, *self._link_steps()])

    def _plan_memory(self, keeper: Keeper, memory_ids: set[str], folder: str) -> Changes:
        shelf, newest = self._shelf_of(keeper.agent.name), dict[tuple[str, str], str]()
        for memory_id in {*memory_ids, Packer(keeper).memory_id(folder)}:
            for path in shelf.paths(memory_id):
                newest.setdefault((memory_id, manifest_of(path).origin.machine), path)
        if not newest:
            return Changes()
        unpacked = [Unpacked(path, keeper.agent.name, scratch_folder(self._env)) for path in sorted(newest.values())]
        self._unpacked += unpacked
        first, *others = sorted(unpacked, key=lambda each: each.manifest.made_ms, reverse=True)
        notes = self._notes_of(first, folder)
        for other in others:  # They are joined among the unpacked files, since one plan can write a note only once.
            for step in first.agent.keeper(first.env).plan_memory(self._notes_of(other, folder), notes).steps:
                if isinstance(step, AppendToFile):
                    disk.append(step.path, step.content)
                elif isinstance(step, CopyTree):
                    os.renames(step.source, step.path)
        changes = keeper.plan_memory(notes, folder)
        steps = (PutFile(step.source, step.path) if isinstance(step, CopyTree) else step for step in changes.steps)
        return replace(changes, steps=list(steps))

    def _notes_of(self, unpacked: Unpacked, folder: str) -> str:
        """Of this machine's own, only those that `folder` lacks: a note that is there is the later one."""
        notes = unpacked.place_of(unpacked.manifest.transcript)
        if unpacked.manifest.origin.machine == machine_of(self._env):
            for path in unpacked.files.values():
                if path.startswith(notes) and os.path.lexists(folder + path.removeprefix(notes)):
                    os.unlink(path)
        return notes

    def _link_steps(self) -> list[Step]:
        links, steps = Links(self._env), list[Step]()
        known = list(map(_substance, links.stored))
        new = sorted((link for link in self._links if _substance(link) not in known), key=lambda link: link.number)
        steps += (links.step(replace(link, number=number)) for number, link in enumerate(new, links.next_number))
        recorded = {copy for each in links.copies() for copy in each.originals}
        return steps + [links.copies_step(each) for each in self._copies.values() if each.originals.keys() - recorded]


def _substance(link: Link) -> Link:
    """What is the same on every machine."""
    return replace(link, number=0, target_root="")
