"""How Codex is set up on this machine."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from sessionferry import paths
from sessionferry.agents.codex import database, layout, store
from sessionferry.agents.codex.config import Config
from sessionferry.agents.codex.inventory import Inventory
from sessionferry.agents.codex.lineage import read_header
from sessionferry.agents.codex.records import RECORD
from sessionferry.agents.codex.write import ORIGINATOR
from sessionferry.agents.running import Finding
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.storage.decoding import Damage
from sessionferry.storage.jsonl import RecordFile

TESTED_VERSIONS: tuple[str, ...] = ("0.177.3",)

_OPENING_RECORDS = 20


def version(env: Environment) -> str | None:
    """From the newest rollout that Codex itself started. Running `codex --version` would write into its home."""
    found = layout.rollouts(layout.home(env), lambda _: None).values()
    for rollout in sorted(found, key=lambda file: file.started, reverse=True):
        with suppress(OSError):
            header = read_header(rollout.path)
            if header and header.originator != ORIGINATOR and isinstance(header.cli_version, str):
                return header.cli_version
    return None


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    if workspace:
        return [os.path.join(workspace, folder, "skills") for folder in (".agents", ".codex")]
    return [os.path.join(layout.home(env), "skills"), os.path.join(env.home, ".agents", "skills")]


def skill_install_folders(env: Environment) -> list[str]:
    # Not ~/.agents/skills: other agents read that too, and would offer each skill twice.
    return [os.path.join(root, "skills") for root in store.roots(env)]


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return [] if workspace else [os.path.join(layout.home(env), "prompts")]


def findings(env: Environment) -> list[Finding]:
    return [finding for root in store.roots(env) for finding in (*_unwritable(env, root), *_inconsistent(env, root))]


def _unwritable(env: Environment, root: str) -> Iterator[Finding]:
    for check in (lambda: database.writable_copies(env, root), lambda: Config(root)):
        try:
            check()
        except SessionsError as error:
            message = f"{error.message} Codex's threads can be read, but none written or moved."
            yield Finding(level="warning", code=error.code.value, message=message, hint=error.hint)


def _inconsistent(env: Environment, root: str) -> Iterator[Finding]:
    inventory = Inventory(env, root)
    for thread_id in sorted(inventory.threads):
        live = inventory.live(thread_id)
        header = inventory.headers.get(live.id)
        if header is None or header.is_bare:
            continue
        *_, oldest = inventory.ancestry(live.id)
        if base := inventory.base_of(oldest.id):
            message = f"The Codex thread {thread_id} inherits its earlier turns from {base}, whose rollout is gone."
            yield Finding(level="warning", code="missing_base", message=message, hint="Restore it from a backup.")
        with suppress(OSError):
            yield from _disagreement(inventory, thread_id)


def _disagreement(inventory: Inventory, thread_id: str) -> Iterator[Finding]:
    listed = inventory.registered_workspace(thread_id)
    # Only a thread that began elsewhere is worth reading to its end.
    if not listed or all(paths.is_same(listed, folder) for folder in _first_folders(inventory.live(thread_id).path)):
        return
    recorded = inventory.recorded_workspace(thread_id)
    if recorded and not paths.is_same(listed, recorded):
        yield Finding(
            level="warning",
            code="workspace_mismatch",
            message=f"Codex lists the thread {thread_id} in {listed}, but resumes it in {recorded}",
            hint=f"If the folder has moved: {shlex.join(['sessions', 'rename', recorded, listed, '--history-only'])}",
        )


def _first_folders(path: str) -> Iterator[str]:
    for _, record in islice(RecordFile(path, RECORD, Damage()).scan(), _OPENING_RECORDS):
        if isinstance(folder := (record.payload.thread_settings or record.payload).cwd, str):
            yield folder
