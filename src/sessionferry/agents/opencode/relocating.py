"""The row changes by which conversations and their projects follow a folder."""

from __future__ import annotations

from collections.abc import Iterator

from sessionferry.agents.opencode import placement, schema
from sessionferry.agents.opencode.placement import Placement
from sessionferry.agents.opencode.projects import GLOBAL, column_spelling
from sessionferry.agents.opencode.schema import V1, V2, text
from sessionferry.engine.steps import DeleteRow, RowChange, UpdateRow
from sessionferry.paths import Relocation
from sessionferry.storage import sqlite
from sessionferry.storage.fields import FieldRewriter, Rules, only_text
from sessionferry.storage.sqlite import Database, Row

# What a project owns: each table's column with a path, and the columns that make a row unique.
_PROJECT_TABLES = {
    "project_directory": ("directory", ("project_id", "directory")),
    "worktree": ("directory", ("project_id", "directory")),
    "permission": ("resource", ("project_id", "action", "resource")),
    "workspace": ("directory", ("id",)),
}
# The table and the field that list the files a step changed.
_CHANGED_FILES = {V1: ("part", "files.*"), V2: ("session_message", "snapshot.files.*")}


def row_changes(
    database: Database, placements: list[Placement], relocation: Relocation, now_ms: int
) -> list[RowChange]:
    renamed = _renamed_projects(database, placements)
    arrivals = {each.after for each in placements if each.after.id not in (each.before.id, *renamed.values())}
    changes: list[RowChange] = [project.row(now_ms) for project in sorted(arrivals)]
    changes += _project_changes(database, relocation, renamed, placements)
    for each in placements:
        changes += _updates(each.layout.sessions, ("id",), each.row, each.columns())
        # Otherwise the old paths must stay: OpenCode's undo deletes a listed file that its snapshot lacks.
        if each.takes_snapshots:
            changes += _changed_file_updates(database, each, relocation)
    return changes


def _renamed_projects(database: Database, placements: list[Placement]) -> dict[str, str]:
    """Outside git, a 2.x project's id is made from its path. Its row goes along, if all its conversations do."""
    moving = {each.id for each in placements}
    staying = {row["project_id"] for _, row in placement.sessions(database) if row["id"] not in moving}
    existing = {row["id"] for row in schema.select(database, "project", only=("id",))}
    return {
        each.before.id: each.after.id
        for each in placements
        if each.layout is V2
        and not (each.before.is_git or each.after.is_git)
        and each.before.id not in (GLOBAL, *staying)
        and each.after.id not in existing
    }


def _project_changes(
    database: Database, relocation: Relocation, renamed: dict[str, str], placements: list[Placement]
) -> Iterator[RowChange]:
    new_roots = {each.after.id: each.after.root for each in placements}
    bound_to_path = set()
    for row in schema.select(database, "project", only=("id", "worktree", "sandboxes", "vcs")):
        sandboxes = rewritten(text(row["sandboxes"]), {"*": only_text(relocation.apply)})
        if row["id"] in renamed:
            new_id = renamed[row["id"]]
            new = {"id": new_id, "worktree": column_spelling(new_roots[new_id]), "sandboxes": sandboxes}
            yield from _updates("project", ("id",), row, new)
        elif row["id"] != GLOBAL and row.get("vcs"):
            new = {"worktree": relocation.apply(text(row["worktree"])), "sandboxes": sandboxes}
            yield from _updates("project", ("id",), row, new)
        elif row["id"] != GLOBAL:
            bound_to_path.add(row["id"])
    for table, (column, unique) in _PROJECT_TABLES.items():
        if {"project_id", column, *unique} <= set(sqlite.columns(database, table)):
            rows = [row for row in schema.select(database, table) if row["project_id"] not in bound_to_path]
            yield from _owned_row_changes(table, rows, relocation, renamed)


def _owned_row_changes(
    table: str, rows: list[Row], relocation: Relocation, renamed: dict[str, str]
) -> Iterator[RowChange]:
    column, unique = _PROJECT_TABLES[table]
    taken = {tuple(row[name] for name in unique) for row in rows}
    for row in rows:
        new = {"project_id": renamed.get(row["project_id"], row["project_id"])}
        new[column] = row[column] and relocation.apply(text(row[column]))
        was, becomes = (tuple(each[name] for name in unique) for each in (row, row | new))
        if becomes != was and becomes in taken:  # The agent has run in the new folder already.
            yield deletion(table, unique, row)
        else:
            taken.add(becomes)
            yield from _updates(table, unique, row, new)


def changed_file_rules(each: Placement, relocation: Relocation) -> Rules:
    return {_CHANGED_FILES[each.layout][1]: only_text(relocation.apply)}


def _changed_file_updates(database: Database, each: Placement, relocation: Relocation) -> Iterator[UpdateRow]:
    table, _ = _CHANGED_FILES[each.layout]
    rules = changed_file_rules(each, relocation)
    lists_files = """session_id = ? AND instr(data, '"files"')"""
    for row in schema.select(database, table, lists_files, each.id, only=("id", "data")):
        yield from _updates(table, ("id",), row, {"data": rewritten(text(row["data"]), rules)})


def rewritten(document: str, rules: Rules) -> str:
    return FieldRewriter(rules).rewrite(document.encode()).decode(errors="replace")


def deletion(table: str, key: tuple[str, ...], row: Row) -> DeleteRow:
    return DeleteRow(table, {name: row[name] for name in key}, {name: row[name] for name in row if name not in key})


def _updates(table: str, key: tuple[str, ...], row: Row, wanted: Row) -> list[UpdateRow]:
    """One, or none if nothing differs."""
    new = {name: value for name, value in wanted.items() if value != row[name]}
    return [UpdateRow(table, {name: row[name] for name in key}, {name: row[name] for name in new}, new)] if new else []
