"""The durable record of operations.

operations/ID/operation.json   what was asked, and how far it got
operations/ID/plan.msgpack     the steps, written before any is taken; gone once the operation has ended
operations/ID/undo.msgpack     of a finished operation, the steps with only what reverses them
operations/ID/receipts.jsonl   per step, what undo must know; a line is durable before its write begins
operations/ID/backups/         what the steps removed

Format 1 differs in three ways: it has sentences for notices, keeps plan.msgpack for good, and backs up whole files.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from sessionferry.engine import disk
from sessionferry.engine.plan import Changes, Plan, Touched
from sessionferry.engine.steps import Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.notices import Notice, notice
from sessionferry.storage.files import entries

FORMAT = 2
_PLAN, _UNDO, _RECEIPTS = "plan.msgpack", "undo.msgpack", "receipts.jsonl"

D = TypeVar("D")

Status = Literal["running", "done", "undoing", "undone", "rolledBack", "abandoned"]


class Versioned(Struct):
    format: int


class Operation(Struct, kw_only=True):
    format: int = FORMAT
    id: str
    number: int
    """Orders operations even if the clock jumps."""
    kind: str
    request: str
    title: str
    heading: Notice | None = None
    """The title as a value. Format 1 has none."""
    command: list[str]
    status: Status
    started_ms: int
    touched: list[Touched]
    details: dict[str, Any]
    backs_up_databases: bool = False

    def details_as(self, shape: type[D]) -> D:
        return msgspec.convert(self.details, shape)

    @property
    def title_notice(self) -> Notice:
        return self.heading or _sentence(self.title)

    @property
    def undoes(self) -> str | None:
        """The id of the operation whose undo this one carries out."""
        return self.details.get("undoes")

    @property
    def can_undo(self) -> bool:
        return (self.is_unfinished or self.status == "done") and not self.undoes

    @property
    def is_unfinished(self) -> bool:
        return self.status in ("running", "undoing")


class Receipt(Struct, omit_defaults=True):
    step: int
    reverted: bool = False
    folders: list[str] = []
    """Created for this step."""
    digest: str | None = None
    """Of the file as the step leaves it."""
    mtime_ns: int | None = None
    mode: int | None = None
    untouched_rows: list[int] = []
    """Row changes that were in place before the step, and are not ours to reverse."""


def require_known_format(path: str, content: bytes, newest: int = FORMAT) -> None:
    if msgspec.json.decode(content, type=Versioned).format > newest:
        raise failure(
            Code.NEWER_STATE,
            "newer_state",
            "{path} was written by a newer sessionferry.",
            "Upgrade sessionferry.",
            path=path,
        )


def operations_folder(env: Environment) -> str:
    return os.path.join(env.state_dir, "operations")


def operations(env: Environment) -> list[Operation]:
    """Newest first."""
    found = []
    for entry in entries(operations_folder(env)):
        path = os.path.join(entry.path, "operation.json")
        try:
            with open(path, "rb") as file:
                content = file.read()
            require_known_format(path, content)
            stored = msgspec.json.decode(content, type=Operation)
            found.append(replace(stored, command=list(map(_unescaped, stored.command))))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except ValueError as error:
            raise _damaged(path, error) from None
    return sorted(found, key=lambda operation: operation.number, reverse=True)


def _damaged(path: str, error: Exception) -> SessionsError:
    return failure(
        Code.UNREADABLE,
        "journal_damaged",
        "The journal file {path} is damaged ({cause}).",
        "Move {folder} elsewhere; that one operation can then no longer be undone.",
        path=path,
        cause=error,
        folder=os.path.dirname(path),
    )


def has_plan(env: Environment, operation: Operation) -> bool:
    return os.path.exists(os.path.join(operations_folder(env), operation.id, _PLAN))


def drop_steps(env: Environment, operation: Operation) -> None:
    """Of an operation that has been reversed."""
    for name in (_PLAN, _UNDO):
        disk.remove(os.path.join(operations_folder(env), operation.id, name))


class Journal:
    """One operation's folder."""

    def __init__(self, env: Environment, operation: Operation, changes: Changes | None = None) -> None:
        self.operation = operation
        self.folder = os.path.join(operations_folder(env), operation.id)
        self.changes = changes or self._read_changes()
        self.steps = self.changes.steps + self.changes.deletions
        self.receipts = self._read_receipts()

    @classmethod
    def begin(cls, env: Environment, plan: Plan) -> Journal:
        now_ms = env.now_ms()
        number = max((earlier.number for earlier in operations(env)), default=0) + 1
        operation = Operation(
            id=time.strftime("%Y%m%d-%H%M%S-", time.gmtime(now_ms / 1000)) + f"{number:03}",
            number=number,
            kind=plan.kind,
            request=plan.request,
            title=plan.title.text,
            heading=plan.title,
            command=plan.command,
            status="running",
            started_ms=now_ms,
            touched=plan.changes.touched,
            details=msgspec.to_builtins(plan.details) or {},
            backs_up_databases=plan.backs_up_databases,
        )
        content = _encoded(plan.changes)
        for entry in entries(operations_folder(env)):
            if entry.is_dir() and not os.path.exists(os.path.join(entry.path, "operation.json")):
                disk.remove(entry.path)  # From a crash before anything was changed, or in the middle of pruning.
        journal = cls(env, operation, plan.changes)
        disk.make_folders(os.path.join(journal.folder, "backups"))
        disk.write(journal._path(_PLAN), [content])
        disk.write(journal._path(_RECEIPTS), [])
        journal.set_status("running")
        return journal

    @property
    def is_deleting(self) -> bool:
        """The steps are all taken and verified, and the deletions have begun."""
        return len(self.changes.steps) in self.receipts

    def set_status(self, status: Status) -> None:
        stored = replace(self.operation, status=status, command=list(map(_escaped, self.operation.command)))
        disk.write_atomically(self._path("operation.json"), msgspec.json.format(msgspec.json.encode(stored)) + b"\n")
        self.operation = replace(self.operation, status=status)

    def keep_only(self, changes: Changes) -> None:
        """In place of a finished operation's plan."""
        disk.write_atomically(self._path(_UNDO), _encoded(changes))
        disk.remove(self._path(_PLAN))

    def record(self, receipt: Receipt) -> None:
        # The leading newline closes a line that a crash may have torn.
        stored = replace(receipt, folders=list(map(_escaped, receipt.folders)))
        disk.append(self._path(_RECEIPTS), b"\n" + msgspec.json.encode(stored) + b"\n")
        _take(self.receipts, receipt)

    def backup_path(self, step: int, name: str) -> str:
        return self._path("backups", f"{step}-{os.path.basename(name)[-80:]}")

    def _path(self, *parts: str) -> str:
        return os.path.join(self.folder, *parts)

    def _read_changes(self) -> Changes:
        path = self._path(_UNDO if os.path.exists(self._path(_UNDO)) else _PLAN)
        try:
            with open(path, "rb") as file:
                return _decoded(file.read())
        except (FileNotFoundError, ValueError) as error:
            raise _damaged(path, error) from None

    def _read_receipts(self) -> dict[int, Receipt]:
        receipts: dict[int, Receipt] = {}
        if os.path.exists(self._path(_RECEIPTS)):
            with open(self._path(_RECEIPTS), "rb") as file:
                for line in file:
                    try:
                        stored = msgspec.json.decode(line, type=Receipt)
                        _take(receipts, replace(stored, folders=list(map(_unescaped, stored.folders))))
                    except ValueError:
                        continue
        return receipts


def _take(receipts: dict[int, Receipt], receipt: Receipt) -> None:
    if receipt.reverted:
        receipts.pop(receipt.step, None)
    else:
        receipts[receipt.step] = receipt


def _encoded(changes: Changes) -> bytes:
    return msgspec.msgpack.encode(_with_paths(changes, _escaped))


def _decoded(content: bytes) -> Changes:
    stored = msgspec.msgpack.decode(content, type=dict[str, Any])
    for name in ("summary", "warnings", "next_steps"):
        lines = stored.get(name, [])
        stored[name] = [msgspec.to_builtins(_sentence(line)) if isinstance(line, str) else line for line in lines]
    return _with_paths(msgspec.convert(stored, Changes), _unescaped)


def _sentence(text: str) -> Notice:
    return notice("sentence", "{text}", text=text)


def _with_paths(changes: Changes, convert: Callable[[str], str]) -> Changes:
    def converted(step: Step) -> Step:
        return replace(step, **{name: convert(value) for name, value in asdict(step).items() if isinstance(value, str)})

    return replace(
        changes, steps=list(map(converted, changes.steps)), deletions=list(map(converted, changes.deletions))
    )


def _escaped(path: str) -> str:
    """A name's bytes that are not UTF-8 are stored as NUL, which no path has, and two hex digits."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"\0{ord(byte[0]) & 0xFF:x}", path)


def _unescaped(path: str) -> str:
    return re.sub("\0(..)", lambda byte: chr(0xDC00 + int(byte[1], 16)), path)
