"""What comes back with restored conversations: their workspaces' notes, and our own records of where they came from."""

from __future__ import annotations

import os
from collections.abc import Callable

from msgspec.structs import replace

from sessionferry.agents.keeping import Keeper
from sessionferry.archive.folder import MEMORY, Archive, scratch_folder
from sessionferry.archive.packing import machine_of
from sessionferry.archive.snapshots import Manifest
from sessionferry.archive.unpacking import Unpacked
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import CopyTree, PutFile, Step
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError, explain
from sessionferry.links import Copies, Link, Links
from sessionferry.operations.restore.results import Restored


class Extras:
    def __init__(self, env: Environment, archive: Archive, unpacked: list[Unpacked]) -> None:
        """`unpacked` gains what the steps read from."""
        self._env, self._archive, self._unpacked = env, archive, unpacked
        self.memories: dict[str, Manifest] = {}
        """For each folder of notes, the newest snapshot that names one."""
        self._links: list[Link] = []
        self._copies = {
            is_other_side: Copies(originals={}, are_other_sides=is_other_side) for is_other_side in (False, True)
        }

    def note(self, manifest: Manifest, written: Restored, root: str, memory: str | None) -> None:
        if memory and manifest.memory and manifest.made_ms >= self.memories.get(memory, manifest).made_ms:
            self.memories[memory] = manifest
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
        for folder, manifest in self.memories.items():
            try:
                changes.extend(self._plan_memory(keeper_of(manifest.agent), str(manifest.memory), folder))
            except (OSError, SessionsError) as error:
                changes.warnings.append(explain(error).notice)
        return replace(changes, steps=[*changes.steps, *self._link_steps()])

    def _plan_memory(self, keeper: Keeper, memory_id: str, folder: str) -> Changes:
        agent = keeper.agent.name
        if not (snapshots := self._archive.shelf(agent, MEMORY).paths(memory_id)):
            return Changes()
        self._unpacked.append(unpacked := Unpacked(snapshots[0], agent, scratch_folder(self._env)))
        notes = unpacked.place_of(unpacked.manifest.transcript)
        if unpacked.manifest.origin.machine == machine_of(self._env):  # Then a note that is here is the later one.
            for path in unpacked.files.values():
                if path.startswith(notes) and os.path.lexists(folder + path.removeprefix(notes)):
                    os.unlink(path)
        changes = keeper.plan_memory(notes, folder)
        steps = (PutFile(step.source, step.path) if isinstance(step, CopyTree) else step for step in changes.steps)
        return replace(changes, steps=list(steps))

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
