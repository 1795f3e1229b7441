"""The checks that are the same for every agent, and those of sessionferry's own data."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from sessionferry.agents.program import Finding
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError, explain
from sessionferry.index.records import Details
from sessionferry.operations.log import operation_log


def failure(error: Exception) -> Finding:
    cause = explain(error)
    return Finding(level="warning", code=cause.code.value, message=cause.message, hint=cause.hint)


def untested_version(label: str, version: str | None, tested: Sequence[str]) -> Iterator[Finding]:
    """A version is compared with the tested one of its own release line, if there is one."""
    if not (version and tested and _numbers(version)):
        return
    same_line = [each for each in tested if _numbers(each)[0] == _numbers(version)[0]]
    nearest = max(same_line or tested, key=_numbers)
    if _numbers(version) > _numbers(nearest):
        yield Finding(
            level="note",
            code="newer_than_tested",
            message=f"{label} {version} is newer than {nearest}, which sessionferry was tested with.",
            hint="Open a conversation in it after a hand-off or a move; `sessions undo` reverses either.",
        )


def _numbers(version: str) -> list[int]:
    release = re.search(r"\d{1,9}(\.\d{1,9})+", version)
    return [int(part) for part in release[0].split(".")] if release else []


def damage(conversations: Sequence[Details], may_name_unreadable: bool) -> Iterator[Finding]:
    """Nobody can tell whether a conversation that cannot be read lies in an excluded workspace."""
    if damaged := [each for each in conversations if each.skipped_records]:
        yield Finding(
            level="note",
            code="skipped_records",
            message=f"Damaged records that were skipped: {sum(each.skipped_records for each in damaged):,}.",
            hint="The rest of those conversations is read as usual.",
            examples=[note for each in damaged for note in each.notes[:1]],
        )
    if unreadable := [each for each in conversations if each.is_unreadable]:
        yield Finding(
            level="warning",
            code="unreadable",
            message=f"Conversations that cannot be read at all: {len(unreadable):,}.",
            hint="Check the files' permissions, or restore them from a backup.",
            examples=[note for each in unreadable for note in each.notes[:1] if may_name_unreadable],
        )


def unfinished_operations(env: Environment) -> list[Finding]:
    try:
        operations = operation_log(env=env).operations
    except (SessionsError, OSError) as error:
        return [failure(error)]
    return [
        Finding(
            level="warning",
            code="unfinished_operation",
            message=f"Operation {each.operation_id} is unfinished.",
            hint=f"The same command finishes it. To reverse it: sessions undo {each.operation_id}",
            examples=[each.command],
        )
        for each in operations
        if each.status == "unfinished"
    ]
