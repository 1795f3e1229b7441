"""Whether a migration's copy may be taken away."""

from __future__ import annotations

from sessionferry.environment import Environment
from sessionferry.index.access import all_sources
from sessionferry.operations.copies import consider_copy, require_other_copies
from sessionferry.operations.migrate.planning import MigrationDetails
from sessionferry.operations.reversal import Reversal


def consider(env: Environment, reversal: Reversal) -> None:
    journal, operation = reversal.journal, reversal.journal.operation
    written = operation.details_as(MigrationDetails).written
    # An original that the operation deleted comes back from its backups first.
    if consider_copy(env, reversal, written) is None or journal.is_deleting:
        return
    copy_ids = {each.id for each in operation.touched if each.is_new}
    stored = all_sources(env, [written.agent])
    # Format 1 does not say which subagents were copied.
    is_known = any(each.copy_of for each in operation.touched)
    original_ids = {each.copy_of for each in operation.touched} if is_known else {written.source.partition(":")[2]}
    copies = [each for each in stored if each.id in (copy_ids if is_known else {written.id})]
    require_other_copies(operation, copies, (each for each in stored if each.id in original_ids))
