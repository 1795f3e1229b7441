"""What the copies of a conversation say about it, put together."""

from __future__ import annotations

import os
from typing import Any

from sessionferry.agents.cursor import workspace
from sessionferry.agents.cursor.copies import Copy
from sessionferry.agents.cursor.locations import BLOBS, TRANSCRIPT
from sessionferry.model import Info, Source

_DEFAULT_TITLES = ("New Agent", "New Chat")


def describe(source: Source, copies: list[Copy]) -> Info:
    facts = source.facts

    def first(field: str) -> Any:
        return next(filter(None, (getattr(copy.info, field) for copy in copies)), None)

    titles = [title.strip() for title in (facts.get("title"), *(copy.info.title for copy in copies)) if title]
    title = next((title for title in titles if title and title not in _DEFAULT_TITLES), None)
    times = [time for copy in copies for time in copy.times]
    recorded = list(filter(None, [facts.get("updated"), first("updated_ms"), *times]))
    updated = max(recorded) if recorded else _modified_ms(copies[0].path)
    parent = facts.get("parent") or first("parent_id")
    info = Info(
        title=title,
        title_source="store-db" if title else None,
        created_ms=facts.get("created") or first("created_ms") or min(times, default=updated),
        updated_ms=updated,
        model=first("model"),
        parent_id=parent,
        is_subagent=bool(parent) or source.id.startswith("agent-"),
        is_headless=facts.get("headless", False),
        is_archived=facts.get("archived", False),
        extra={"chatId": source.id, **_locations(copies), **(first("extra") or {})},
    )
    _place(info, facts, copies)
    return info


def _modified_ms(path: str) -> int:
    # Opening a database creates an empty log, which is no change.
    log = path + "-wal"
    return os.stat(log if os.path.exists(log) and os.path.getsize(log) else path).st_mtime_ns // 1_000_000


def _locations(copies: list[Copy]) -> dict[str, str]:
    found = {}
    for copy in reversed(copies):
        found["jsonlPath" if copy.form == TRANSCRIPT else "storeDbPath"] = copy.path
        if copy.form == BLOBS and os.path.exists(meta := os.path.join(os.path.dirname(copy.path), "meta.json")):
            found["metaJsonPath"] = meta
    return found


def _place(info: Info, facts: dict[str, Any], copies: list[Copy]) -> None:
    """Set the workspace: as a store records it, else as the project's slug allows, else as the editor suggests."""
    placed = [copy.info for copy in copies if copy.info.workspace]
    stated = [found.workspace for found in placed if found.workspace_confidence == "explicit"]
    info.workspace, info.workspace_source = facts.get("workspace") or next(iter(stated), ""), "store-db"
    if info.workspace and not info.workspace.endswith(".code-workspace"):
        return
    info.workspace_confidence = "decoded"
    if info.workspace:  # A window on several folders goes by the folder of the file that lists them.
        info.workspace = info.workspace[: max(info.workspace.rfind("/"), info.workspace.rfind("\\"), 1)]
    elif "project" in facts:
        wanted, trusted, known, home = facts["project"]
        used = sorted(folder for copy in copies for folder in copy.folders_used)
        info.workspace, info.workspace_source = workspace.recover(wanted, [trusted, *known], used, home), "project-key"
        if trusted and info.workspace == trusted:
            info.workspace_confidence = "explicit"
    if placed and not info.workspace:
        info.workspace, info.workspace_source = placed[0].workspace, "store-db"
