"""How OpenCode is set up on this machine, and what may be wrong with its store."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from sessionferry.agents import provenance
from sessionferry.agents.opencode import config, installation, schema, store, writable
from sessionferry.agents.opencode.projects import folders_up_to_repository
from sessionferry.agents.opencode.schema import V1, V2
from sessionferry.agents.running import Finding
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.storage import sqlite
from sessionferry.storage.sqlite import Database

TESTED_VERSIONS: tuple[str, ...] = ("1.19.5", "2.2.5")

_BORROWED_SKILL_FOLDERS = (".claude", ".agents")


def version(env: Environment) -> str | None:
    return installation.installed_version(env) or _last_writer(env)


def _last_writer(env: Environment) -> str | None:
    newest = "version != ? ORDER BY time_created DESC LIMIT 1"
    for path in store.databases(env):
        with suppress(SessionsError), sqlite.reading(path) as database:
            for layout in reversed(schema.layouts(database)):
                for row in schema.select(database, layout.sessions, newest, provenance.KEY, only=("version",)):
                    return schema.text(row["version"]) or None
    return None


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    own = [os.path.join(folder, name) for folder in _own_folders(env, workspace) for name in ("skills", "skill")]
    places = folders_up_to_repository(workspace) if workspace else [env.home]
    return own + [os.path.join(place, name, "skills") for place in places for name in _BORROWED_SKILL_FOLDERS]


def skill_install_folders(env: Environment) -> list[str]:
    is_installed = os.path.isdir(config.global_folder(env)) or store.roots(env)
    return [os.path.join(config.global_folder(env), "skills")] if is_installed else []


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return [os.path.join(folder, name) for folder in _own_folders(env, workspace) for name in ("commands", "command")]


def _own_folders(env: Environment, workspace: str | None) -> list[str]:
    if workspace:
        return [os.path.join(folder, ".opencode") for folder in folders_up_to_repository(workspace)]
    return [config.global_folder(env), *config.personal_folders(env)]


def findings(env: Environment) -> list[Finding]:
    found: list[Finding] = []
    for path in store.databases(env):
        try:
            with sqlite.reading(path) as database:
                writable.require_known_schema(database, path, schema.layouts(database))
                found += _left_behind_by_the_upgrade(database)
        except SessionsError as error:
            found.append(Finding(level="warning", code=error.code.value, message=error.message, hint=error.hint))
    return found


def _left_behind_by_the_upgrade(database: Database) -> Iterator[Finding]:
    if schema.layouts(database) != [V1, V2]:
        return
    old, new = (
        {row["id"]: row for row in schema.select(database, layout.sessions, only=("id", "time_updated"))}
        for layout in (V1, V2)
    )
    unseen = [
        name
        for name, row in old.items()
        if name not in new or schema.live_layout(database, {V1: row, V2: new[name]}) is V1
    ]
    if unseen:
        yield Finding(
            level="note",
            code="upgrade_left_behind",
            message=f"Conversations with turns that OpenCode 1.x has and 2.x lacks: {len(unseen)}.",
            examples=unseen,
            hint="2.x imports only once. `sessions open ID --to opencode --new` makes a copy that it lists.",
        )
