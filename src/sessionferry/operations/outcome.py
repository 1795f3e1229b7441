"""The result of a move, an undo or an installation, and of their dry runs."""

from __future__ import annotations

from msgspec import Struct

from sessionferry.engine.journal import Journal
from sessionferry.engine.plan import Changes, Plan
from sessionferry.errors import Code, Holder, SessionsError
from sessionferry.notices import Notice, distinct, texts


class Blocked(Struct, rename="camel", omit_defaults=True):
    """Why a write cannot go ahead right now."""

    code: str
    error: str
    hint: str
    holders: list[Holder]
    notice: Notice | None = None
    """`error` and `hint` as a code and fields."""

    @classmethod
    def by(cls, error: SessionsError) -> Blocked:
        return cls(error.code.value, error.message, error.hint, error.holders, error.notice)

    def as_error(self) -> SessionsError:
        assert self.notice
        return SessionsError(Code(self.code), self.notice, self.holders)


class OutcomeNotices(Struct, rename="camel"):
    """An outcome's sentences as codes and fields, for a front end that has words of its own."""

    title: Notice
    steps: list[Notice]
    warnings: list[Notice]
    next_steps: list[Notice]


class Outcome(Struct, kw_only=True, rename="camel", omit_defaults=True):
    """What `migrate`, `rename` or `undo` did, or in a dry run would do."""

    ok: bool
    dry_run: bool
    title: str
    plan_id: str | None = None
    """In a dry run: pass it on with `--plan`, and only this plan will run."""
    operation_id: str | None = None
    """A dry run, or a command that had nothing to do, has none. An undo has that of what it reverses."""
    can_undo: bool = False
    session_id: str | None = None
    """Of the conversation that a migration made."""
    file_path: str | None = None
    steps: list[str]
    warnings: list[str]
    next_steps: list[str]
    resumed: bool = False
    """An interrupted run of the same command is being finished."""
    blocked: Blocked | None = None
    """In a dry run: what would stop it right now."""
    notices: OutcomeNotices

    @classmethod
    def of(cls, title: Notice, changes: Changes, dry_run: bool) -> Outcome:
        notices = OutcomeNotices(title, *map(distinct, (changes.summary, changes.warnings, changes.next_steps)))
        return cls(
            ok=True,
            dry_run=dry_run,
            title=title.text,
            steps=texts(notices.steps),
            warnings=texts(notices.warnings),
            next_steps=texts(notices.next_steps),
            notices=notices,
        )

    @classmethod
    def of_plan(cls, plan: Plan, dry_run: bool) -> Outcome:
        return cls.of(plan.title, plan.changes, dry_run)

    @classmethod
    def of_journal(cls, journal: Journal, dry_run: bool) -> Outcome:
        outcome = cls.of(journal.operation.title_notice, journal.changes, dry_run)
        if not dry_run:
            outcome.operation_id, outcome.can_undo = journal.operation.id, journal.operation.can_undo
        return outcome
