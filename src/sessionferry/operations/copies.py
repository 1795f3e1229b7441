"""Whether the conversation that a hand-off or a migration wrote may be taken back."""

from __future__ import annotations

import os

from sessionferry.agents import AGENTS
from sessionferry.agents.parts import plan_deletion
from sessionferry.engine.journal import Operation
from sessionferry.engine.steps import ChangeRows
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.lookup import open_conversation
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.operations.reversal import Reversal, require_nothing_built_on, would_lose
from sessionferry.operations.written import WrittenConversation


def consider_copy(env: Environment, reversal: Reversal) -> None:
    journal = reversal.journal
    operation = journal.operation
    ours = {(each.agent, each.id) for each in operation.touched if each.id}
    require_nothing_built_on(env, operation, lambda later: any((each.agent, each.id) in ours for each in later.touched))
    expected = WrittenConversation.in_details(operation.details)
    copy = expected.find(env)
    if copy is None:
        return
    is_untouched = not expected.was_worked_in(copy)
    if operation.status == "done":
        if not is_untouched:
            raise would_lose(operation, f"{copy.reference} has been worked in since")
        if _was_forked(env, operation, copy):
            raise would_lose(operation, f"a fork reads its earlier turns from {copy.reference}")
        if not (journal.changes.deletions or _source_has_it_all(env, expected)):
            raise would_lose(operation, f"its source {expected.source} is gone or rewound, so this is the only copy")
    if not any(step.path == copy.path for step in journal.steps):
        raise would_lose(operation, f"{copy.reference} has been moved, archived or compressed since")
    if is_untouched:
        reversal.only_opened = {copy.path, *(step.path for step in journal.steps if isinstance(step, ChangeRows))}


def _was_forked(env: Environment, operation: Operation, copy: Source) -> bool:
    """Since the operation, and by an agent whose forks point into their parent instead of copying it."""
    agent = AGENTS[copy.agent]
    try:
        if agent.has_module("parts"):
            plan_deletion(agent.inventory().parts(env, copy))
        elif agent.can_move:
            agent.mover().plan_deletion(env, copy)
    except SessionsError as error:
        if error.code is Code.HAS_DEPENDENTS:
            since = operation.started_ms
            recent = (each for each in all_sources(env, [copy.agent]) if os.stat(each.path).st_mtime * 1000 >= since)
            infos = (open_conversation(each).info for each in recent)
            return any(info.copied_from == copy.reference and (info.created_ms or 0) >= since for info in infos)
    return False


def _source_has_it_all(env: Environment, expected: WrittenConversation) -> bool:
    agent = expected.source.partition(":")[0]
    stored = all_sources(env, [agent])
    source = next((each for each in stored if each.reference == expected.source), None)
    if source is None:  # It may be a file outside the store.
        return os.path.isfile(expected.source_path) and all(each.path != expected.source_path for each in stored)
    history = open_conversation(source).history()
    return expected.source_mark is None or any(turn.identity(agent) == expected.source_mark for turn in history)
