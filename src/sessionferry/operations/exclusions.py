"""Keeping private what is moved or copied: `exclude` names places and ids, and must follow."""

from __future__ import annotations

from sessionferry import paths
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import AddToList, EditSharedFile
from sessionferry.environment import Environment
from sessionferry.find.lookup import open_conversation
from sessionferry.index.access import all_sources
from sessionferry.links import Copies, Links
from sessionferry.notices import notice
from sessionferry.privacy.entries import Exclusions, escaped


def keep_folder_private(config: str, exclusions: Exclusions, relocation: paths.Relocation) -> Changes:
    """Names the private places in the renamed folder as they will be called, unless an entry already does."""

    def rests_below(folder: str) -> set[tuple[str, ...]]:
        rests = {rest for place in exclusions.places for rest in place.rests_below(folder)}
        return {()} if () in rests else rests

    covered = rests_below(relocation.new)
    exposed = [] if () in covered else sorted(rests_below(relocation.old) - covered)
    new = relocation.new
    return keep_private(config, [escaped(paths.spelled_like(new, new, list(rest))) for rest in exposed])


def keep_private(config: str, entries: list[str]) -> Changes:
    if not entries:
        return Changes()
    step = EditSharedFile(config, "toml", tuple(AddToList("exclude", entry) for entry in entries))
    told = notice("keep_private", "Keep it private: add {entries} to `exclude`", entries=entries)
    return Changes(steps=[step], summary=[told])


def remember_copies(env: Environment, changes: Changes) -> Changes:
    """An original may be excluded later, and its copies must then be too."""
    copies = (each for each in changes.touched if each.copy_of)
    originals = {f"{each.agent}:{each.id}": f"{each.agent}:{each.copy_of}" for each in copies}
    if not originals:
        return Changes()
    wanted = set(originals.values())
    sources = all_sources(env, {reference.partition(":")[0] for reference in wanted})
    workspaces = {
        each.reference: open_conversation(each).info.workspace for each in sources if each.reference in wanted
    }
    return Changes(
        steps=[Links(env).copies_step(Copies(originals=originals, workspaces=dict(sorted(workspaces.items()))))]
    )
