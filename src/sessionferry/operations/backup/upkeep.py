"""Reading an archive back against its checksums, and taking a conversation out of it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import asdict

from sessionferry.agents import AGENTS
from sessionferry.archive import snapshots
from sessionferry.archive.folder import FORGOTTEN, MEMORY, Archive, id_of, is_snapshot, quoted
from sessionferry.archive.seen import Seen
from sessionferry.engine import disk
from sessionferry.engine.plan import Changes, fingerprint
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.find.lookup import locate, open_conversation
from sessionferry.index.access import consult
from sessionferry.model import bare_id, id_starts_with
from sessionferry.notices import notice, printable
from sessionferry.operations.backup import access
from sessionferry.operations.backup.results import Damaged, Skipped, VerifyResult
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.run import require_agreed
from sessionferry.progress import SILENT, Progress


def verify_archive(
    folder: str | None = None, *, env: Environment | None = None, progress: Progress = SILENT
) -> VerifyResult:
    """Read every file of an archive back against its checksum. The next backup makes good what it can."""
    env = env or Environment.current()
    access.require_present(archive := Archive.of(env, folder))
    shelves = [(agent, archive.shelf(agent, *below)) for agent in AGENTS for below in ((), (MEMORY,))]
    files = [(agent, path) for agent, shelf in shelves for each in shelf.snapshots for path in shelf.paths(each)]
    damaged = []
    for done, (agent, path) in enumerate(files, 1):
        try:
            snapshots.check(path)
        except (OSError, SessionsError) as error:
            damaged.append(Damaged(**asdict(Skipped.by(agent, id_of(path), error)), path=printable(path)))
        progress.update("Verifying", done, len(files))
    if names := {os.path.basename(each.path) for each in damaged}:
        with suppress(OSError), access.one_at_a_time(env, progress):
            seen = Seen.of(env, archive.path)
            for copy in (*seen.conversations.values(), *seen.memories.values()):
                copy.size = -1 if copy.snapshot in names else copy.size
            seen.save(env)
    return VerifyResult(ok=not damaged, archive=printable(archive.path), checked=len(files), damaged=damaged)


def forget(
    session: str,
    folder: str | None = None,
    *,
    dry_run: bool = False,
    plan_id: str | None = None,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Remove a conversation from an archive for good, and keep it out. Its agent keeps its own. Asks nothing."""
    env = env or Environment.current()
    access.require_present(archive := Archive.of(env, folder))
    agent, session_id = named(env, archive, session, list(AGENTS))
    shelf, reference = archive.shelf(agent), f"{agent}:{session_id}"
    names = [*shelf.snapshots.get(session_id, ()), *shelf.forgotten.get(session_id, ())]
    changes = Changes()
    if names:
        changes.summary.append(notice("forget_step", "Delete its {count:file} there, for good", count=len(names)))
    if session_id not in shelf.forgotten:
        changes.summary.append(notice("forget_keep_out", "Keep it out of every later backup"))
    title = notice("forget_title", "Forget {id} in the archive {path}", id=reference, path=archive.path)
    outcome, this_plan = Outcome.of(title, changes, dry_run), fingerprint("forget", archive.path, reference)
    if dry_run:
        outcome.plan_id = this_plan
        return outcome
    require_agreed(this_plan, plan_id)
    with access.one_at_a_time(env, progress):
        disk.make_folders(shelf.folder)
        if session_id not in shelf.forgotten:
            disk.write_atomically(os.path.join(shelf.folder, quoted(session_id) + FORGOTTEN), b"")
        for name in archive.shelf(agent).forgotten[session_id]:
            disk.remove(os.path.join(shelf.folder, name))
    consult(env, [agent], lambda *_: None, progress)  # Its text leaves the index now, not at the next search.
    return outcome


def named(env: Environment, archive: Archive, typed: str, agents: Sequence[str]) -> tuple[str, str]:
    """The agent and the id that ID stands for: in the archive if it fits there, else in the stores."""
    typed = os.fspath(typed)
    agent, colon, rest = typed.partition(":")
    asked, start = ([agent.lower()], rest) if colon and agent.lower() in agents else (agents, typed)
    start = id_of(typed) if is_snapshot(typed) else start
    shelves = {name: archive.shelf(name) for name in asked}
    held = [(name, each) for name, shelf in shelves.items() for each in (*shelf.snapshots, *shelf.forgotten)]
    found = [each for each in held if each[1] == start] or [each for each in held if bare_id(each[1]) == start]
    found = found or [each for each in held if start and id_starts_with(each[1], start)]
    if len(found) > 1:
        template, hint = "{id!r} fits {count:conversation} in the archive.", "Give more of the id, or AGENT:ID."
        raise failure(Code.AMBIGUOUS, "ambiguous_in_archive", template, hint, id=typed, count=len(found))
    if found:
        return found[0]
    source = locate(env, typed, agents[0] if len(agents) == 1 else None)
    if parent_id := open_conversation(source).info.parent_id:
        raise failure(
            Code.UNSUPPORTED,
            "subagent_kept_with_parent",
            "A subagent is archived only with its conversation.",
            "Name the conversation that started it: {parent}",
            parent=parent_id,
        )
    return source.agent, source.id
