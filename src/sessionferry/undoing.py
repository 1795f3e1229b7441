"""`sessions undo`: reversing a hand-off or a move, without ever losing later work."""

from __future__ import annotations

import os
from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.agents.moving import Rename
from sessionferry.changes import engine
from sessionferry.changes.journal import Journal, Operation, operations
from sessionferry.changes.plan import Changes, Touched
from sessionferry.changes.steps import ChangeRows
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.move.rename import RenameRequest, plan_history, plan_rename, run_rename
from sessionferry.operations import written
from sessionferry.operations.guard import Blocked, Guard
from sessionferry.operations.log import can_undo
from sessionferry.operations.outcome import Outcome, preview
from sessionferry.operations.perform import unfinished
from sessionferry.progress import SILENT, Progress


def undo(
    operation: str | None = None,
    *,
    dry_run: bool = False,
    wait: bool = False,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Reverse an operation (default: the last that is not undone yet). Asks nothing."""
    env = env or Environment.current()
    if dry_run:
        return _Undo(env, _choose(env, operation)).preview()
    guard = Guard(env)

    def step_by_step() -> _Undo:
        chosen = _Undo(env, _choose(env, operation))
        if chosen.reverse_rename is None:
            guard.require_clear(chosen.touched)
            engine.undo(chosen.journal, chosen.only_opened, progress)
        elif chosen.journal.operation.is_unfinished:  # Work was added to a half-moved history: get to one side first.
            guard.require_clear(chosen.touched)
            engine.finish(env, chosen.journal, progress=progress)
        return chosen

    chosen = guard.exclusively(step_by_step, wait, progress)
    outcome = chosen.outcome(dry_run=False)
    if chosen.reverse_rename:
        if not chosen.is_reversed_already:
            outcome = run_rename(env, chosen.reverse_rename, wait, progress)
        guard.exclusively(lambda: chosen.journal.set_status("undone"), wait, progress)
    return replace(outcome, operation_id=chosen.journal.operation.id)


def abandon(operation: str | None, dry_run: bool, env: Environment) -> Outcome:
    """Close an unfinished operation as it stands, when it can be neither finished nor undone. Its backups stay."""

    def close() -> Outcome:
        chosen = _choose(env, operation, also_reversals=True)
        if not chosen.is_unfinished:
            raise SessionsError(Code.USAGE, f"Operation {chosen.id} is not unfinished.", "Leave --abandon out.")
        journal = Journal(env, chosen)
        if not dry_run:
            journal.set_status("abandoned")
        changes = Changes(
            summary=["Leave it half done; it can then be neither finished nor undone"],
            next_steps=[f"Its backups are in {journal.folder}", "`sessions doctor` shows what is left to mend."],
        )
        return replace(Outcome.of(f"Abandon: {chosen.title}", changes, {}, dry_run), operation_id=chosen.id)

    return Guard(env).exclusively(close, False, SILENT)


def _choose(env: Environment, reference: str | None, also_reversals: bool = False) -> Operation:
    known = operations(env)
    if reference is None:
        for operation in known:
            if operation.is_unfinished if also_reversals else can_undo(operation):
                return operation
        raise SessionsError(Code.EMPTY, "There is nothing to undo.", "`sessions log` lists past operations.")
    found = [operation for operation in known if reference and operation.id.startswith(reference)]
    if len(found) != 1:
        message = f"{reference!r} fits {len(found)} operations." if found else f"There is no operation {reference!r}."
        raise SessionsError(Code.AMBIGUOUS if found else Code.NOT_FOUND, message, "`sessions log` lists their ids.")
    if not (can_undo(found[0]) or also_reversals):
        message = f"Operation {found[0].id} has been undone already, or is itself an undo."
        raise SessionsError(Code.EMPTY, message, "`sessions log` shows what can be undone.")
    return found[0]


class _Undo:
    """Steps are reversed one by one, which restores the start exactly. A rename with newer work is renamed back."""

    def __init__(self, env: Environment, operation: Operation) -> None:
        self._env = env
        self.journal = Journal(env, operation)
        self.touched = [replace(each, is_new=False) for each in operation.touched]
        self.only_opened: Collection[str] = ()
        self.reverse_rename: RenameRequest | None = None
        self.is_reversed_already = False
        if operation.kind == "rename":
            self._consider_rename(operation)
        elif operation.kind != "skills":
            self._consider_copy(operation)
        if self.reverse_rename is None and (reason := engine.obstacle(self.journal, self.only_opened)):
            raise _would_lose(operation, reason)

    def outcome(self, dry_run: bool) -> Outcome:
        lines = self.journal.changes.summary or [self.journal.operation.title]
        changes = Changes(summary=[f"Reverse: {line}" for line in reversed(lines)])
        outcome = Outcome.of(f"Undo: {self.journal.operation.title}", changes, {}, dry_run)
        return replace(outcome, operation_id=self.journal.operation.id)

    def preview(self) -> Outcome:
        request, operation = self.reverse_rename, self.journal.operation
        if request and not operation.is_unfinished and not self.is_reversed_already:
            outcome = preview(self._env, request.key, lambda: plan_rename(self._env, request))
            return replace(outcome, operation_id=operation.id)
        outcome = self.outcome(dry_run=True)
        try:
            Guard(self._env).require_clear(self.touched)
        except SessionsError as error:
            outcome.blocked = Blocked.by(error)
        return outcome

    def _consider_copy(self, operation: Operation) -> None:
        ours = {(each.agent, each.id) for each in operation.touched if each.id}
        for later in operations(self._env):
            touches_ours = any((each.agent, each.id) in ours for each in later.touched)
            if later.number > operation.number and can_undo(later) and touches_ours:
                hint = f"Undo that first: sessions undo {later.id}"
                raise SessionsError(Code.WOULD_LOSE_WORK, f"A later operation builds on this one: {later.title}", hint)
        expected = written.WrittenConversation.in_details(operation.details)
        copy = expected.find(self._env)
        if copy is None:
            return
        if operation.status == "done":
            if expected.was_worked_in(copy):
                raise _would_lose(operation, f"{copy.reference} has been worked in since")
            if self._was_forked(operation, copy):
                raise _would_lose(operation, f"a fork reads its earlier turns from {copy.reference}")
            self._require_original(operation, expected)
        if not any(step.path == copy.path for step in self.journal.steps):
            raise _would_lose(operation, f"{copy.reference} has been moved, archived or compressed since")
        if operation.status == "done" or not expected.was_worked_in(copy):
            databases = (step.path for step in self.journal.steps if isinstance(step, ChangeRows))
            self.only_opened = {copy.path, *databases}

    def _was_forked(self, operation: Operation, copy: Source) -> bool:
        """Since the operation, and by an agent whose forks point into their parent instead of copying it."""
        agent = AGENTS[copy.agent]
        try:
            if agent.mover:
                agent.mover().plan_deletion(self._env, copy)
        except SessionsError as error:
            if error.code == Code.HAS_DEPENDENTS:
                since = operation.started_ms
                stored = all_sources(self._env, [copy.agent])
                recent = (
                    agent.reader().open(each).info for each in stored if os.stat(each.path).st_mtime * 1000 >= since
                )
                return any(info.copied_from == copy.reference and (info.created_ms or 0) >= since for info in recent)
        return False

    def _require_original(self, operation: Operation, expected: written.WrittenConversation) -> None:
        agent, _, source_id = expected.source.partition(":")
        stored = all_sources(self._env, [agent])
        is_loose_file = os.path.isfile(expected.source_path) and all(
            each.path != expected.source_path for each in stored
        )
        if not (self.journal.changes.deletions or is_loose_file or any(each.id == source_id for each in stored)):
            raise _would_lose(operation, f"its source {expected.source} is gone, so this is the only copy")

    def _consider_rename(self, operation: Operation) -> None:
        request = msgspec.convert(operation.details["rename"], RenameRequest)
        leave = frozenset(operation.details["alreadyThere"])
        back = RenameRequest(
            old=request.new, new=request.old, history_only=request.history_only, leave=leave, undoes=operation.id
        )
        moves = paths.Relocation(request.old, request.new)
        self.touched += [replace(each, workspace=moves.apply(each.workspace)) for each in self.touched]
        reversals = (each for each in operations(self._env) if each.details.get("undoes") == operation.id)
        self.is_reversed_already = any(each.status == "done" for each in reversals) and not unfinished(
            self._env, back.key
        )
        if self.is_reversed_already or unfinished(self._env, back.key):
            self.reverse_rename = back
        elif request.keep_source:
            self.touched = [each for each in self.touched if paths.is_within(each.workspace, request.new)]
            if self._newer_conversations(operation, back):
                raise _would_lose(operation, f"{request.new} has new conversations")
        elif operation.status != "undoing" and (
            self._newer_conversations(operation, back) or engine.obstacle(self.journal)
        ):
            self.reverse_rename = back

    def _newer_conversations(self, operation: Operation, back: RenameRequest) -> list[Touched]:
        wanted = Rename(relocation=paths.Relocation(back.old, back.new), folder_now=back.old, leave=back.leave)
        try:
            there = plan_history(self._env, wanted).touched
        except SessionsError:
            if operation.is_unfinished:  # A half-moved history need not make sense to a mover.
                return []
            raise
        ours = {each.id for each in operation.touched}
        return [each for each in there if each.id and each.id not in ours]


def _would_lose(operation: Operation, reason: str) -> SessionsError:
    hint = "Nothing was changed. Delete by hand what you no longer need."
    if operation.is_unfinished:
        hint += f" `sessions undo {operation.id} --abandon` closes the operation as it stands."
    return SessionsError(Code.WOULD_LOSE_WORK, f"Undoing this would lose work: {reason}.", hint)
