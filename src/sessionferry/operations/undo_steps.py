"""What an undo does, in words: to each agent's history, and to each of the person's own files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.engine.journal import Journal
from sessionferry.engine.plan import Touched
from sessionferry.engine.steps import CopyFile, CopyTree, CreateFile, MovePath, RemoveCopiedTree, RemovePath, Step
from sessionferry.environment import Environment
from sessionferry.notices import Notice, notice

_FOLDERS_SHOWN = 3


def undo_steps(env: Environment, journal: Journal) -> list[Notice]:
    touched = journal.operation.touched
    stores = {env.state_dir, *(each.root for each in touched)}
    # Some agents make workspaces inside their store.
    inner = {each.workspace for each in touched if any(paths.parts_below(each.workspace, store) for store in stores)}

    def is_the_persons(step: Step) -> bool:
        places = (step.path, step.source) if isinstance(step, MovePath) else (step.path,)
        in_workspace = any(paths.is_within(place, workspace) for place in places for workspace in inner)
        return in_workspace or not any(paths.is_within(step.path, store) for store in stores)

    files = [_of_file(step) for step in reversed(journal.steps) if is_the_persons(step)]
    return [*_of_histories(touched), *files] or [notice("undo_all", "Put back what it changed")]


def _of_histories(touched: list[Touched]) -> Iterator[Notice]:
    for name in dict.fromkeys(each.agent for each in touched):
        agent = AGENTS[name].label
        made = {each.id: each.workspace for each in touched if each.agent == name and each.id and each.is_new}
        changed = {each.id: each.workspace for each in touched if each.agent == name and each.id and not each.is_new}
        if changed:
            template = "{agent}: put {count:conversation} back as before, in {folder}"
            yield notice("undo_changed", template, agent=agent, count=len(changed), folder=_some(changed.values()))
        if made:
            template = "{agent}: delete {count:conversation} that this added in {folder}"
            yield notice("undo_made", template, agent=agent, count=len(made), folder=_some(made.values()))


def _some(folders: Iterable[str]) -> str:
    known = sorted(set(folders))
    return ", ".join(known[:_FOLDERS_SHOWN] + ["…"] * (len(known) > _FOLDERS_SHOWN))


def _of_file(step: Step) -> Notice:
    if isinstance(step, MovePath):
        return notice("undo_move", "Move {path} back to {source}", path=step.path, source=step.source)
    if isinstance(step, CreateFile | CopyFile | CopyTree):
        return notice("undo_create", "Delete {path}", path=step.path)
    if isinstance(step, RemovePath | RemoveCopiedTree):
        return notice("undo_remove", "Bring back {path}", path=step.path)
    return notice("undo_edit", "Reverse the change to {path}", path=step.path)
