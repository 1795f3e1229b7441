"""How WorkBuddy is set up here, for `doctor` and for skills."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from sessionferry import paths
from sessionferry.agents.running import Finding
from sessionferry.agents.workbuddy import database, retention, selection, store
from sessionferry.agents.workbuddy.editions import DATABASE, EDITIONS, edition_of
from sessionferry.agents.workbuddy.records import text_at
from sessionferry.agents.workbuddy.registration import registry_of
from sessionferry.agents.workbuddy.selection import Filed
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError, explain
from sessionferry.storage import files
from sessionferry.storage.decoding import ANY

TESTED_VERSIONS: tuple[str, ...] = ("2.163.0",)
"""Of the engine, CodeBuddy Code. The desktop apps were never run."""


def version(env: Environment) -> str | None:
    """The newest that a pid file names. The engine is not asked: started bare, it deletes old transcripts."""
    entries = (entry for root in store.roots(env) for entry in files.entries(os.path.join(root, "sessions")))
    named = (text_at(ANY.read_or(entry.path), "version") for entry in entries)
    versions = [text for text in named if re.fullmatch(r"\d{1,9}(\.\d{1,9})+", text)]
    return max(versions, key=lambda text: [int(part) for part in text.split(".")], default=None)


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    return _folders(env, workspace, "skills")


def skill_install_folders(env: Environment) -> list[str]:
    return _folders(env, None, "skills")


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return _folders(env, workspace, "commands")


def _folders(env: Environment, workspace: str | None, name: str) -> list[str]:
    if workspace:
        return [os.path.join(workspace, edition.folder, name) for edition in EDITIONS]
    return [os.path.join(root, name) for root in store.roots(env)]


def findings(env: Environment) -> list[Finding]:
    found: list[Finding] = []
    for root in store.roots(env):
        try:
            found += _findings_in(env, root)
        except (SessionsError, OSError) as failure:
            error = explain(failure)
            found.append(Finding(level="warning", code=error.code.value, message=error.message, hint=error.hint))
    return found


def _findings_in(env: Environment, root: str) -> Iterator[Finding]:
    projects = files.entries(os.path.join(root, "projects"))
    conversations = [item for project in projects for item in selection.conversations_in(project.path, {})]
    if days := retention.kept_days(env, root):
        soon = retention.expiry_warning(env, root, [item.path for item in conversations])
        message = soon or f"CodeBuddy deletes conversations after {days:g} idle days."
        if soon or days < 365:
            yield Finding(
                level="warning" if soon else "note", code="retention", message=message, hint=retention.remedy(root)
            )
    with registry_of(root) as registry:
        if registry:
            registry.check_schema()
            yield from _disagreements(edition_of(env, root).label, root, conversations)


def _disagreements(label: str, root: str, conversations: list[Filed]) -> Iterator[Finding]:
    rows = database.session_facts(os.path.join(root, DATABASE))
    for item in conversations:
        row = rows.get(item.id, {})
        listed = row.get("cwd")
        if listed and item.recorded and not row.get("deleted") and not _agree(item, listed):
            yield Finding(
                level="warning",
                code="workspace_mismatch",
                message=f"{label} lists {item.id} under {listed}, but its transcript is of {item.recorded}",
                hint="If the folder was moved, run `sessions rename OLD NEW --history-only`.",
            )
    filed = {item.id for item in conversations}
    if unlisted := sum(bool(item.recorded) and item.id not in rows for item in conversations):
        message = f"{label} does not list {unlisted} of the transcripts in {root}: they have no row in {DATABASE}."
        yield Finding(level="note", code="unlisted", message=message, hint="`sessions migrate ID FOLDER` lists a copy.")
    if empty := sum("cwd" in row and not row.get("deleted") and name not in filed for name, row in rows.items()):
        message = f"{empty} of the tasks that {label} lists have no transcript in {root}, and open empty."
        yield Finding(level="note", code="transcript_missing", message=message)


def _agree(conversation: Filed, listed: str) -> bool:
    return paths.is_same(listed, conversation.recorded) or os.path.realpath(listed) == conversation.recorded
