"""A restore as a request: its plan, and reading the result back."""

from __future__ import annotations

import os
from collections.abc import Mapping as Pairs
from collections.abc import Sequence
from contextlib import closing
from functools import cache

from msgspec.structs import asdict

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.archive.comparing import Turns
from sessionferry.archive.folder import Archive
from sessionferry.archive.mapping import Mapping
from sessionferry.engine.journal import Journal, operations
from sessionferry.engine.plan import Plan
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.find.selection import Filters
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.notices import notice, printable
from sessionferry.operations.backup.access import require_present
from sessionferry.operations.backup.results import Skipped
from sessionferry.operations.restore.choosing import choose
from sessionferry.operations.restore.planning import Planner
from sessionferry.operations.restore.results import Restored, RestoreDetails, RestoreResult, digest_of
from sessionferry.operations.run import Request, preview, request_key, run
from sessionferry.progress import SILENT, Progress

_WORTH_REPEATING = (Code.IO_ERROR, Code.VERIFY_FAILED)
"""Such a skip may be this machine's passing trouble, so a script must hear of it."""


def restore(
    sessions: Sequence[str] = (),
    filters: Filters | None = None,
    *,
    folder: str | None = None,
    maps: Pairs[str, str] | None = None,
    dry_run: bool = False,
    wait: bool = False,
    plan_id: str | None = None,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> RestoreResult:
    """Put these conversations (default: all that are missing or behind) back into their own agents. Asks nothing.

    `folder` is the archive, and `maps` has new places by old. It raises if none of those that were named can be.
    """
    env = env or Environment.current()
    typed = [os.fspath(each) for each in ([sessions] if isinstance(sessions, str) else sessions)]
    request = _Restore(
        env, Archive.of(env, folder), typed, filters or Filters(), _relocations(env, maps or {}), progress
    )
    with closing(request):
        outcome = preview(request) if dry_run else run(request, plan_id, wait, progress)
    details = request.details or next(each for each in operations(env) if each.request == request.key).details_as(
        RestoreDetails
    )
    actions = [each.action for each in details.conversations]
    if typed and details.skipped and not (actions or details.unchanged):
        raise SessionsError(Code(details.skipped[0].code), details.skipped[0].notice)
    codes = {Code(each.code) for each in details.skipped} - {Code.UNSUPPORTED}
    outcome.ok = not codes or (bool(actions or details.unchanged) and codes.isdisjoint(_WORTH_REPEATING))
    return RestoreResult(
        **asdict(outcome),
        archive=printable(request.archive.path),
        restored=actions.count("restored"),
        updated=actions.count("updated"),
        unchanged=details.unchanged,
        skipped=details.skipped,
        conversations=details.conversations,
    )


def _relocations(env: Environment, maps: Pairs[str, str]) -> list[paths.Relocation]:
    """OLD may be a path of another system."""

    def absolute(path: str) -> str:
        if not (path := os.fspath(path)):
            raise failure(Code.USAGE, "map_incomplete", "A map needs two paths.", "Write it as --map OLD=NEW.")
        return path if paths.is_windows_path(path) or path.startswith("/") else env.absolute(path)

    return [paths.Relocation(absolute(old), absolute(new)) for old, new in maps.items()]


class _Restore(Request):
    def __init__(
        self,
        env: Environment,
        archive: Archive,
        typed: list[str],
        filters: Filters,
        maps: list[paths.Relocation],
        progress: Progress,
    ) -> None:
        self.env, self.archive = env, archive
        self._typed, self._filters, self._maps, self._progress = typed, filters, maps, progress
        self.key = request_key("restore", archive.path, typed, filters, maps)
        self.details: RestoreDetails | None = None
        """Of the latest plan, or of the operation that was verified."""
        self._planner: Planner | None = None
        self._failed: list[Skipped] = []

    def plan(self) -> Plan:
        env, archive, mapping = self.env, self.archive, Mapping(self.env, self._maps)
        require_present(archive)
        self.close()
        wanted = choose(env, archive, mapping, self._typed, self._filters, self._progress)
        self._planner = planner = Planner(env, archive, mapping, trusts_last_backup=not self._typed)
        planner.plan(wanted, self._failed, self._progress)
        self.details = RestoreDetails(
            planner.written, planner.unchanged, planner.skipped, list(planner.extras.memories)
        )
        return Plan(
            kind="restore",
            request=self.key,
            title=notice("restore_title", "Restore from the archive {path}", path=archive.path),
            command=["restore", *self._typed, f"--from={archive.path}", *self._options()],
            changes=planner.changes,
            details=self.details,
            basis=[(it.provider, it.session_id, it.action, it.workspace_path, it.turns) for it in planner.written],
        )

    def verify(self, journal: Journal) -> None:
        self.details = journal.operation.details_as(RestoreDetails)
        stored = cache(lambda agent: {each.id: each for each in all_sources(self.env, [agent])})
        error = None
        for each in self.details.conversations:
            if not _reads_back(each, stored(each.provider).get(each.session_id)):
                error = _read_back_wrong(each)
                self._failed.append(Skipped.by(each.provider, each.other_side_of or each.session_id, error))
        if error:
            raise error

    def can_retry(self, error: SessionsError) -> bool:
        """Without those that did not read back."""
        return error.code is Code.VERIFY_FAILED and bool(self._failed)

    def close(self) -> None:
        """Deletes what the latest plan has unpacked."""
        if self._planner:
            self._planner.close()

    def _options(self) -> list[str]:
        given = {name.replace("_", "-"): value for name, value in asdict(self._filters).items()}
        filters = (
            f"--{name}" if it is True else f"--{name}={it}"
            for name, it in given.items()
            if it is not None and it is not False
        )
        return [*filters, *(f"--map={each.old}={each.new}" for each in self._maps)]


def _reads_back(written: Restored, source: Source | None) -> bool:
    try:
        turns = Turns(source) if source else None
    except (OSError, SessionsError):
        return False
    if turns is None or digest_of(turns) != written.turns:
        return False
    return not turns.info.workspace or paths.key(turns.info.workspace) == paths.key(written.workspace_path)


def _read_back_wrong(written: Restored) -> SessionsError:
    return failure(
        Code.VERIFY_FAILED,
        "restored_wrong",
        "{id} did not read back from {agent} as it was archived, so it was taken out again.",
        "`sessions open {id} --to {name} --new` makes a copy of it instead.",
        id=written.other_side_of or written.session_id,
        agent=AGENTS[written.provider].label,
        name=written.provider,
    )
