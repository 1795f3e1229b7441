"""`sessions rename`: a folder moves together with every agent's history and settings for it."""

from __future__ import annotations

import errno
import os

from msgspec import Struct
from msgspec.structs import replace

from sessionferry import paths, shell
from sessionferry.agents import AGENTS
from sessionferry.agents.moving import Rename
from sessionferry.config import config_path
from sessionferry.engine import disk
from sessionferry.engine.journal import Operation
from sessionferry.engine.plan import Changes, Plan, Touched
from sessionferry.engine.steps import CopyTree, MovePath, RemoveCopiedTree
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.listing import list_sessions
from sessionferry.find.selection import Filters
from sessionferry.operations.exclusions import keep_folder_private, remember_copies
from sessionferry.operations.outcome import Outcome, carry_out, preview
from sessionferry.operations.perform import request_key
from sessionferry.operations.rename.refusals import require_sensible
from sessionferry.operations.rename.worktrees import plan_contents
from sessionferry.privacy import Exclusions
from sessionferry.progress import SILENT, Progress


class RenameRequest(Struct, frozen=True, kw_only=True):
    """Stored in the journal, for undo."""

    old: str
    new: str
    alias: str | None = None
    """Another spelling of `old` that has history too."""
    keep_source: bool = False
    history_only: bool = False
    sha256: bool = False
    leave: frozenset[str] = frozenset()
    undoes: str | None = None
    """The operation that this one reverses."""

    @property
    def key(self) -> str:
        return request_key("rename", self.old, self.new, self.keep_source, self.history_only, self.undoes)

    @property
    def command(self) -> list[str]:
        flags = ["--keep-source"] * self.keep_source + ["--history-only"] * self.history_only
        return ["undo", self.undoes] if self.undoes else ["rename", self.old, self.new, *flags]


def rename(
    old: str,
    new: str,
    *,
    keep_source: bool = False,
    history_only: bool = False,
    sha256: bool = False,
    dry_run: bool = False,
    wait: bool = False,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Move the folder `old` to `new` with its history, or with `keep_source` copy both. Asks nothing.

    `history_only` mends the history of a folder that was moved already.
    """
    env = env or Environment.current()
    old, new = os.fspath(old), os.fspath(new)
    if not old or not new:
        raise SessionsError(Code.USAGE, "OLD or NEW is empty.", "Give both paths: sessions rename OLD NEW")
    typed, old, new = env.absolute(old), _resolved(env, old), _resolved(env, new)
    if history_only and os.path.isdir(new):
        new = _in_true_case(os.path.realpath(new))
    elif not history_only:
        old = _in_true_case(old)
    # History from before a parent folder became a link is filed under the path as it was typed.
    alias = typed if typed != old and _ids_in(env, typed, new) else None
    if alias and history_only:
        old, alias = alias, None
    request = RenameRequest(
        old=old, new=new, alias=alias, keep_source=keep_source, history_only=history_only, sha256=sha256
    )
    if dry_run:
        return preview(env, request.key, lambda: plan_rename(env, request))
    return run_rename(env, request, wait, progress)


def run_rename(env: Environment, request: RenameRequest, wait: bool, progress: Progress) -> Outcome:
    def run(request: RenameRequest, must_copy: bool = False) -> Outcome:
        def verify(_: Operation) -> None:
            if not (request.history_only or os.path.isdir(request.new)):
                raise SessionsError(Code.VERIFY_FAILED, f"{request.new} has vanished.", "Put it back there.")

        return carry_out(env, request.key, lambda: plan_rename(env, request, must_copy), verify, wait, progress)

    try:
        outcome = run(request)
    except SessionsError as error:
        # Two mounts of one disk look alike until the rename is tried.
        if getattr(error.__cause__, "errno", None) != errno.EXDEV or request.history_only:
            raise
        outcome = run(request, must_copy=True)
    if outcome.resumed and not request.keep_source and not paths.is_within(request.old, request.new):
        # Agents may have run between the crash and now, and filed more under the old path.
        sweep = run(replace(request, history_only=True))
        outcome.steps += sweep.steps if sweep.operation_id else []
    return outcome


def _resolved(env: Environment, path: str) -> str:
    """As agents record it, with links resolved; but the last part is the thing itself."""
    if paths.is_windows_path(path) and os.name != "nt" and not path.startswith("/"):
        return path.rstrip("\\/")
    folder, name = os.path.split(env.absolute(path))
    return os.path.join(_in_true_case(os.path.realpath(folder)), name)


def _in_true_case(path: str) -> str:
    """On a disk that ignores case, a path typed in another case finds the folder, but would not find its history."""
    folder, name = os.path.split(path)
    if not name:
        return path
    if os.path.lexists(path) and not disk.exists_exactly(path):
        name = next(each for each in os.listdir(folder) if each.lower() == name.lower())
    return os.path.join(_in_true_case(folder), name)


def plan_rename(env: Environment, request: RenameRequest, must_copy: bool = False) -> Plan:
    old, new = request.old, request.new
    if not (request.undoes and request.history_only):
        require_sensible(env, old, new, request.history_only)
    folder_now = new if request.history_only and not request.undoes else old
    wanted = Rename(
        relocation=paths.Relocation(old, new),
        folder_now=folder_now,
        keep_source=request.keep_source,
        leave=request.leave,
    )
    history = plan_history(env, wanted)
    changes = Changes() if request.history_only else _plan_folder(request, must_copy)
    if not (request.undoes and request.history_only):
        changes.extend(plan_contents(wanted, {each.workspace for each in history.touched}))
    if exclusions := Exclusions.of(env):
        changes.extend(keep_folder_private(config_path(env), exclusions, wanted.relocation))
    changes.extend(remember_copies(env, history))
    changes.extend(history)
    changes.touched += _agents_in_folder(env, old) if not request.keep_source else []
    changes.warnings += _warnings(env, request, history)
    changes.next_steps += _next_steps(env, request)
    verb = "Copy" if request.keep_source else "Relink" if request.history_only else "Rename"
    details: dict[str, object] = {"rename": request, "alreadyThere": _ids_in(env, new, old)}
    return Plan(
        kind="rename",
        request=request.key,
        title=f"{'Undo: ' if request.undoes else ''}{verb} {old} to {new}",
        command=request.command,
        changes=changes,
        details=details | ({"undoes": request.undoes} if request.undoes else {}),
    )


def plan_history(env: Environment, wanted: Rename) -> Changes:
    changes = Changes()
    for agent in AGENTS.values():
        if agent.can_move and agent.store.roots(env):
            changes.extend(agent.mover().plan_rename(env, wanted))
    return changes


def _plan_folder(request: RenameRequest, must_copy: bool) -> Changes:
    old, new = request.old, request.new
    if request.keep_source:
        step = CopyTree(old, new, keep_times=True, compare_content=request.sha256)
        return Changes(steps=[step], summary=[f"Copy the folder to {new}"])
    if disk.same_disk(old, new) and not must_copy:
        return Changes(steps=[MovePath(old, new)], summary=[f"Rename the folder to {new}"])
    return Changes(
        steps=[CopyTree(old, new, keep_times=True)],
        deletions=[RemoveCopiedTree(old, new)],
        summary=[f"Copy the folder to {new} on another disk, verify every file, and delete {old} last"],
    )


def _agents_in_folder(env: Environment, folder: str) -> list[Touched]:
    """An agent that has only just started there has no conversation yet, and would file it under the old path."""
    return [
        Touched(agent=agent.name, root=root, id=None, workspace=folder)
        for agent in AGENTS.values()
        if agent.can_move
        for root in agent.store.roots(env)
    ]


def _ids_in(env: Environment, folder: str, elsewhere: str) -> list[str]:
    """The conversations that NEW has already, which an undo must not take back to OLD."""
    try:
        there = plan_history(env, Rename(relocation=paths.Relocation(folder, elsewhere), folder_now=folder))
    except SessionsError:
        return []
    return sorted({each.id for each in there.touched if each.id and paths.is_within(each.workspace, folder)})


def _warnings(env: Environment, request: RenameRequest, history: Changes) -> list[str]:
    warnings = []
    for agent in AGENTS.values():
        if not agent.can_move and agent.store.roots(env):
            filters = Filters(provider=agent.name, workspace=request.old, include_subagents=True)
            if staying := list_sessions(filters, limit=1, env=env).total:
                chats = f"{staying} {agent.label} chats stay" if staying > 1 else f"1 {agent.label} chat stays"
                warnings.append(f"{chats} behind under the old path: {agent.label}'s chats cannot be moved.")
    if request.alias:
        mending = shell.command_line(
            ["sessions", "rename", request.alias, request.new, "--history-only"], shell.dialect(env)
        )
        warnings.append(f"Some history is filed under {request.alias}, and stays there. Afterwards run: {mending}")
    elif not history.steps:
        warnings.append(f"No history to move was found for {request.old}. Is the path spelled as the agents know it?")
    if request.history_only and not request.keep_source and not request.undoes and _is_another_folder(request):
        warnings.append(f"{request.old} still exists, and will have no history.")
    return warnings


def _is_another_folder(request: RenameRequest) -> bool:
    return os.path.isdir(request.old) and os.path.realpath(request.old) != request.new


def _next_steps(env: Environment, request: RenameRequest) -> list[str]:
    steps = []
    if request.keep_source:
        steps.append(f"Resume a conversation in {request.new} and check its files before deleting anything by hand.")
    elif env.cwd and paths.is_within(env.cwd, request.old):
        steps.append(
            f"Your shell is still under the old path: go to {paths.Relocation(request.old, request.new).apply(env.cwd)}"
        )
    return steps
