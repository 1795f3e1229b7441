"""What backing up and verifying report."""

from __future__ import annotations

from msgspec import Struct

from sessionferry.errors import explain
from sessionferry.notices import Notice, printable


class Skipped(Struct, kw_only=True, rename="camel"):
    """A conversation that was left out."""

    provider: str
    session_id: str
    code: str
    """As a failure's."""
    reason: str
    hint: str
    notice: Notice
    """`reason` and `hint` as a code and fields."""

    @classmethod
    def by(cls, agent: str, session_id: str, error: Exception) -> Skipped:
        cause = explain(error)
        return cls(
            provider=agent,
            session_id=printable(session_id),
            code=cause.code.value,
            reason=cause.message,
            hint=cause.hint,
            notice=cause.notice,
        )


class BackupResult(Struct, kw_only=True, rename="camel"):
    """What `backup` did, or in a dry run would look at. A conversation counts once, with its subagents."""

    ok: bool
    """False if a conversation was skipped."""
    dry_run: bool
    archive: str
    added: int
    updated: int
    unchanged: int
    skipped: list[Skipped]
    warnings: list[str]
    notices: list[Notice]
    """The warnings as codes and fields."""


class Damaged(Skipped, kw_only=True):
    """A file of the archive that does not read back."""

    path: str


class VerifyResult(Struct, kw_only=True, rename="camel"):
    """What `backup --verify` found."""

    ok: bool
    archive: str
    checked: int
    """Files: one for each version of a conversation, and of a workspace's notes."""
    damaged: list[Damaged]
