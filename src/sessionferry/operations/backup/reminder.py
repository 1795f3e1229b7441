"""Saying, once a day, that an agent is about to delete what no archive holds, or that the archive is not there."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from sessionferry.agents import AGENTS
from sessionferry.archive.folder import Archive
from sessionferry.archive.seen import Seen, seen_folder
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.index.access import all_sources, index_stamp
from sessionferry.model import Source
from sessionferry.notices import Notice, notice


def daily_reminder(env: Environment) -> list[Notice]:
    """For after a query. Nothing if it has been given today, or if that could not be noted."""
    path, today = os.path.join(seen_folder(env), "reminded"), time.strftime("%F", time.localtime(env.now_ms() / 1000))
    nothing_to_say = f"{today} {index_stamp(env)}"
    with suppress(OSError), open(path, encoding="ascii", errors="replace") as file:
        if file.read() in (today, nothing_to_say):
            return []
    try:
        os.makedirs(seen_folder(env), 0o700, exist_ok=True)
        with open(path, "w", encoding="ascii") as file:
            found = [_reminder(AGENTS[name].label, count) for name in AGENTS if (count := len(at_risk(env, name)))]
            found += missing_archive(env)
            file.write(today if found else nothing_to_say)
    except (OSError, SessionsError):
        return []
    return found


def at_risk(env: Environment, name: str) -> list[Source]:
    """The agent's conversations that it will delete within a week, and that a backup would take in."""
    agent = AGENTS[name]
    periods = {root: agent.program().retention(env, root) for root in agent.store.roots(env)}
    stored = all_sources(env, [name]) if any(period and period.deletes for period in periods.values()) else []
    expiring = {
        path
        for root, period in periods.items()
        for path in (period.expiring(each.path for each in stored if each.root == root) if period else ())
    }
    if not expiring:
        return []
    from sessionferry.privacy import Privacy

    keeper, privacy, backups, shelf = (
        agent.keeper(env),
        Privacy(env),
        list(Seen.every(env)),
        Archive.of(env).shelf(name),
    )

    def is_safe(source: Source) -> bool:
        # An archive that is not plugged in still holds it.
        copies = ((seen.holding(source), seen) for seen in backups)
        if any(
            copy and (copy.is_in_place(os.fsdecode(at.archive), name) or at.is_unplugged(env)) for copy, at in copies
        ):
            return True
        newer = (os.path.getmtime(path) > os.path.getmtime(source.path) for path in shelf.paths(source.id))
        return source.id in shelf.forgotten or (not backups and any(newer))

    unsafe = (each for each in stored if each.path in expiring and not keeper.parent_id(each) and not is_safe(each))
    return [each for each in unsafe if not privacy.hides_reference(each.reference)]


def missing_archive(env: Environment) -> list[Notice]:
    archive = Archive.of(env)
    if archive.exists or not Seen.of(env, archive.path).is_unplugged(env):
        return []
    template = "The archive {path} is not there, so what only it has is not found."
    return [notice("archive_missing", template, "Plug in or mount its disk.", path=archive.path)]


def _reminder(agent: str, count: int) -> Notice:
    return notice(
        "unarchived_expiring",
        "{agent} will delete {count:conversation} for age within a week, and no archive has a copy.",
        "`sessions backup` makes one, and `sessions doctor --fix` stops the deletion.",
        agent=agent,
        count=count,
    )
