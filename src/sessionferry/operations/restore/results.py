"""What a restore reports, and what the journal keeps of it."""

from __future__ import annotations

import os
from collections import Counter
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from sessionferry.agents import AGENTS
from sessionferry.engine.journal import operations
from sessionferry.engine.plan import fingerprint
from sessionferry.environment import Environment
from sessionferry.notices import Notice, notice
from sessionferry.operations.backup.results import Skipped
from sessionferry.operations.outcome import Outcome

if TYPE_CHECKING:
    from sessionferry.archive.comparing import Turns

_FOLDERS_SHOWN = 5


class Restored(Struct, kw_only=True, rename="camel", omit_defaults=True):
    """One conversation that a restore writes."""

    provider: str
    session_id: str
    action: Literal["restored", "updated"]
    workspace_path: str
    former_workspaces: list[str] = []
    """Where else it has been worked in. Its calls name files there."""
    other_side_of: str | None = None
    """Where both machines had gone on: the id of the conversation here, beside which this one is put."""
    snapshot: str
    """The archive's file."""
    turns: str
    """A digest of its turns' identities."""


class RestoreDetails(Struct, rename="camel"):
    """Stored in the journal."""

    conversations: list[Restored]
    unchanged: int
    skipped: list[Skipped]
    notes: list[str]
    """The folders of notes that it wrote to."""


class RestoreResult(Outcome, kw_only=True):
    """What `restore` did, or in a dry run would do. A conversation counts once, with its subagents."""

    archive: str
    restored: int
    updated: int
    unchanged: int
    skipped: list[Skipped]
    conversations: list[Restored]
    """The restored and the updated ones."""


def former_workspaces(env: Environment) -> dict[str, set[str]]:
    """By `AGENT:ID`, of the conversations that were restored here."""
    found: dict[str, set[str]] = {}
    for operation in operations(env):
        for each in operation.details_as(RestoreDetails).conversations if operation.kind == "restore" else ():
            found.setdefault(f"{each.provider}:{each.session_id}", set()).update(each.former_workspaces)
    return found


def digest_of(turns: Turns) -> str:
    return fingerprint(sorted(set(turns.own)))


def summary_of(written: list[Restored]) -> list[Notice]:
    found = []
    for (name, action), count in Counter((each.provider, each.action) for each in written).items():
        agent = AGENTS[name].label
        found.append(
            notice("restore_step", "{agent}: put back {count:conversation}", agent=agent, count=count)
            if action == "restored"
            else notice("update_step", "{agent}: bring {count:conversation} up to date", agent=agent, count=count)
        )
    return found


def warnings_of(written: list[Restored]) -> list[Notice]:
    found = [
        notice(
            "both_sides_kept",
            "{id} went on both here and elsewhere, so both are kept: the other side is {copy}",
            id=f"{each.provider}:{each.other_side_of}",
            copy=f"{each.provider}:{each.session_id}",
        )
        for each in written
        if each.other_side_of
    ]
    folders = {each.workspace_path for each in written if each.action == "restored" and each.workspace_path}
    if missing := sorted(folder for folder in folders if not os.path.isdir(folder)):
        found.append(
            notice(
                "restore_folders_missing",
                "These conversations' folders do not exist here: {folders}",
                "Make or clone them before resuming. For a folder that is elsewhere, restore with --map OLD=NEW,"
                " or afterwards run `sessions rename OLD NEW --history-only`.",
                folders=missing[:_FOLDERS_SHOWN] + ["…"] * (len(missing) > _FOLDERS_SHOWN),
            )
        )
    return found
