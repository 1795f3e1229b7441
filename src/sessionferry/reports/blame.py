"""`sessions blame`: which conversations changed a file, and what the person had asked."""

from __future__ import annotations

import ntpath
import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.find.copies import once_each
from sessionferry.find.delegation import Callers, with_subagents
from sessionferry.find.masking import shown_session, shown_text
from sessionferry.find.repository import Repository
from sessionferry.find.selection import Filters, Selection, limited
from sessionferry.index.database import Hit
from sessionferry.index.ledger import Changed, FileAction
from sessionferry.index.records import Entry
from sessionferry.model import USER
from sessionferry.notices import Notice, notice, texts
from sessionferry.operations.rename.history import renames
from sessionferry.operations.restore.results import former_workspaces
from sessionferry.progress import SILENT, Progress
from sessionferry.redact import start_of

PROMPT_CHARACTERS = 2000


class Change(Struct, kw_only=True, rename="camel", omit_defaults=True):
    """What one call did to one file."""

    provider: str
    session_id: str
    title: str
    turn_index: int | None = None
    """Of the call. A rewound one has none."""
    turn_id: str
    timestamp_ms: int
    path: str
    """Absolute, and following `sessions rename` and `restore`. Of a move: the side that was asked about."""
    action: FileAction
    moved_from: str | None = None
    moved_to: str | None = None
    prompt: str | None
    """The first 2,000 characters of what the person had last typed; for a subagent, into its parent."""
    parent_session_id: str | None = None
    """For a subagent: the person's own conversation."""
    rewound: bool = False


class Blame(Struct, kw_only=True, rename="camel"):
    """The changes of a file or below a folder, newest first."""

    changes: list[Change]
    total: int
    """Before the limit."""
    notes: list[str]
    """What cannot be seen, or was left out."""
    notices: list[Notice]
    warnings: list[str]


class _Found(Struct):
    changed: Changed
    time_ms: int
    path: str
    source: str
    destination: str | None


def blame(
    path: str | os.PathLike[str] | None,
    filters: Filters | None = None,
    *,
    limit: int = 0,
    redact: bool = True,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Blame:
    """What agents' file tools did to a file or below a folder, newest first. None stands for every file.

    Subagents and automation always count. A limit of 0 means all.
    """
    env = env or Environment.current()
    if path == "":
        raise failure(Code.USAGE, "blame_no_path", "The path is empty.", "Give a file or a folder; `.` is this one.")
    typed = None if path is None else os.fspath(path)

    def query(selection: Selection, callers: Callers) -> Blame:
        found = [each for each in _changes(env, selection, callers, typed) if each.time_ms in selection.period]
        wanted = [each for each in found if selection.include_rewound or not each.changed.turn.rewound]
        changes = list(_described(selection, callers, limited(wanted, limit), redact))
        notices = [notice("blame_shell_unseen", "Changes made by shell commands are not seen.")]
        if left_out := len(found) - len(wanted):
            template, hint = "Left out: {count:change} in rewound turns.", "--include-rewound takes them in."
            notices.append(notice("blame_rewound_left_out", template, hint, count=left_out))
        return Blame(
            changes=changes, total=len(wanted), notes=texts(notices), notices=notices, warnings=selection.warnings
        )

    return with_subagents(env, filters or Filters(), query, progress)


def _changes(env: Environment, selection: Selection, callers: Callers, typed: str | None) -> Iterator[_Found]:
    """Newest first, so that a move is met before what was done to the file under its earlier name."""
    entries, places = selection.entries, _Places(env, typed, _arrivals(env, selection, callers))
    done = [each for each in once_each(selection.index.changed(entries), entries) if each.took_effect]
    done.sort(key=lambda each: entries[each.row].time_of(each.turn))
    for changed in reversed(done):
        entry = entries[changed.row]
        time_ms = entry.time_of(changed.turn)
        source, is_from = places.of(changed.path, entry, time_ms)
        destination, is_to = places.of(changed.to, entry, time_ms) if changed.to else (None, False)
        if is_to and not is_from:
            places.add(source)
        if is_from or is_to:
            yield _Found(changed, time_ms, destination if destination and is_to else source, source, destination)


def _arrivals(env: Environment, selection: Selection, callers: Callers) -> Callable[[int], list[paths.Relocation]]:
    """By row: from the folders that a restored or archived conversation had elsewhere, to the one that it has here."""
    restored = former_workspaces(env)

    @cache
    def of(row: int) -> list[paths.Relocation]:
        entry = callers[row][-1]
        former, session = restored.get(f"{entry.agent}:{entry.id}", set()), selection.index.session(entry.row)
        if session.only_in_archive:
            from sessionferry.archive.snapshots import manifest_of

            with suppress(OSError, SessionsError):
                manifest = manifest_of(session.file_path)
                former = {manifest.workspace, *manifest.former_workspaces}
        return [
            paths.Relocation(each, entry.workspace) for each in sorted(former - {"", entry.workspace}, reverse=True)
        ]

    return of


class _Places:
    """The paths that stand for what was asked about: through links, renames and restores, and in worktrees."""

    def __init__(self, env: Environment, typed: str | None, arrivals: Callable[[int], list[paths.Relocation]]) -> None:
        self._env, self._takes_all, self._arrivals = env, typed is None, arrivals
        self._renames = renames(env)
        self._wanted: set[str] = set()
        self._repository: Repository | None = None
        self._spellings = cache(self._spell)
        self._is_gone = False
        if typed is not None:
            path = _tidy(typed) if paths.is_foreign(typed) else env.absolute(typed)
            self._is_gone = not os.path.lexists(path)
            with suppress(SessionsError):
                self._repository = Repository(env, path) if os.path.isabs(path) else None
            self.add(path)

    def add(self, path: str) -> None:
        self._wanted.update(self._spellings(path, None))

    def of(self, named: str, entry: Entry, time_ms: int) -> tuple[str, bool]:
        """Where a file that a call named is now, and whether it is wanted."""
        recorded = self._env.absolute(named) if named.startswith("~/") else _tidy(named, entry.workspace)
        path, former = recorded, [recorded] if self._is_gone else []
        # A relative path has moved with its workspace.
        has_moved = not paths.is_within(named, named) and not named.startswith("~/") and AGENTS[entry.agent].can_move
        arrivals = [] if paths.is_within(path, entry.workspace) else self._arrivals(entry.row)
        if arrival := next((each for each in arrivals if each.covers(path)), None):
            path, has_moved = arrival.apply(path), True
        for rename in () if has_moved else self._renames:
            if time_ms <= rename.time_ms and rename.relocation.covers(path):
                former += [path] if rename.keeps_source or self._is_gone else []
                path = rename.relocation.apply(path)
        if self._takes_all:
            return path, True
        wanted = next((each for each in (path, *former) if self._is_wanted(each, entry.branch)), None)
        return (path if wanted is None or self._is_gone else wanted), wanted is not None

    def _is_wanted(self, path: str, branch: str | None) -> bool:
        return any(paths.is_within(each, wanted) for each in self._spellings(path, branch) for wanted in self._wanted)

    def _spell(self, path: str, branch: str | None) -> set[str]:
        if not os.path.isabs(path) or "\0" in path:
            return {path}
        real = os.path.realpath(path)
        return {path, real, self._repository.in_main_worktree(real, branch) if self._repository else real}


def _tidy(path: str, workspace: str = "") -> str:
    """Of any system."""
    system = ntpath if paths.is_windows_path(path) or paths.is_windows_path(workspace) else posixpath
    return str(system.normpath(system.join(workspace, path)))


def _described(selection: Selection, callers: Callers, found: list[_Found], redact: bool) -> Iterator[Change]:
    index = selection.index
    rows = {caller.row for each in found for caller in callers[each.changed.row]}
    prompts: dict[int, dict[str, Hit]] = {row: {} for row in rows}
    for hit in index.scan("prompts", rows, [[]], rewound=selection.include_rewound):
        prompts[hit.row][hit.turn.id] = hit
    title = cache(lambda row: shown_session(index.session(row), redact).heading)

    @cache
    def prompt(row: int, prompt_id: str | None) -> str | None:
        hit = prompts[row].get(prompt_id or "")
        for caller in callers[row][1:]:  # A subagent was started by whatever the person had typed by then.
            if hit is None or hit.turn.kind != USER:
                since_ms = (hit and hit.turn.time_ms) or callers[row][0].first_ms
                earlier = [each for each in prompts[caller.row].values() if caller.time_of(each.turn) <= since_ms]
                hit = max(earlier, key=lambda each: (caller.time_of(each.turn), each.turn.index), default=hit)
        if hit is None:
            return None
        text = shown_text(index.text(hit), redact)
        return start_of(text, PROMPT_CHARACTERS) or text[:PROMPT_CHARACTERS]

    for each in found:
        changed, (entry, *above) = each.changed, callers[each.changed.row]
        yield Change(
            provider=entry.agent,
            session_id=entry.id,
            title=title(above[-1].row if above else entry.row),
            turn_index=changed.turn.turn_index,
            turn_id=changed.turn.id,
            timestamp_ms=each.time_ms,
            path=each.path,
            action=changed.action,
            moved_from=each.source if each.destination else None,
            moved_to=each.destination,
            prompt=prompt(entry.row, changed.prompt_id),
            parent_session_id=above[-1].id if above else None,
            rewound=changed.turn.rewound,
        )
