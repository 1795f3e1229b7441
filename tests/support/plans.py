"""Running bare changes through the engine."""

from sessionferry.engine import execute, journal
from sessionferry.engine.plan import Plan
from sessionferry.notices import notice


def apply_changes(env, changes, kind="handoff"):
    plan = Plan(
        kind=kind,
        request="test",
        title=notice("test", "Test"),
        command=[],
        changes=changes,
        backs_up_databases=kind != "handoff",
    )
    operation_id = execute.apply(env, plan).operation.id
    execute.tidy(env)
    return operation_id


def undo_changes(env, operation_id, only_opened=()):
    (operation,) = (operation for operation in journal.operations(env) if operation.id == operation_id)
    execute.undo(journal.Journal(env, operation), only_opened)
