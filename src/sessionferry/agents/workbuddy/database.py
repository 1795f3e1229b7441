"""Reading `workbuddy.db`, whose `sessions` table has had 22, 30 and 40 columns."""

from __future__ import annotations

from typing import Any

from sessionferry.storage import sqlite
from sessionferry.storage.sqlite import Database, Row

_TEXTS = ("id", "cwd", "title", "custom_title", "status", "model")
_NUMBERS = ("created_at", "updated_at", "deleted_at", "is_background_automation")


def session_facts(path: str) -> dict[str, dict[str, Any]]:
    """By conversation, what its transcript does not say. A key is left out where the row has nothing."""
    with sqlite.reading(path) as database:
        present = sqlite.columns(database, "sessions")
        if "id" not in present:
            return {}
        # As bytes, since Node can store a lone surrogate, which SQLite hands back as bad UTF-8.
        selected = [f"CAST({name} AS BLOB) AS {name}" for name in _TEXTS if name in present]
        selected += [f"CAST({name} AS INTEGER) AS {name}" for name in _NUMBERS if name in present]
        scheduled = _scheduled_ids(database)
        rows = map(_decoded, sqlite.rows(database, f"SELECT {', '.join(selected)} FROM sessions"))
        return {row["id"]: _facts(row, row["id"] in scheduled) for row in rows if row["id"]}


def is_deleted(row: Row) -> bool:
    """NULL is a live local conversation and -1 a live one in the cloud."""
    return isinstance(row.get("deleted_at"), int | float) and row["deleted_at"] > 0


def _scheduled_ids(database: Database) -> set[str]:
    if "thread_id" not in sqlite.columns(database, "automation_runs"):
        return set()
    return {thread_id for (thread_id,) in database.execute("SELECT thread_id FROM automation_runs")}


def _decoded(row: Row) -> Row:
    return {name: value.decode(errors="replace") if isinstance(value, bytes) else value for name, value in row.items()}


def _facts(row: Row, is_scheduled: bool) -> dict[str, Any]:
    facts = {name: row.get(name) for name in ("cwd", "title", "custom_title", "model", "created_at", "updated_at")}
    facts["deleted"] = is_deleted(row)
    facts["archived"] = (row.get("status") or "").lower() == "archived"
    facts["automation"] = is_scheduled or bool(row.get("is_background_automation"))
    return {name: value for name, value in facts.items() if value}
