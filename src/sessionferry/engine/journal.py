"""The durable record of operations.

operations/ID/operation.json   what was asked, and how far it got
operations/ID/plan.msgpack     the steps, written before any is taken
operations/ID/receipts.jsonl   per step, what undo must know; a line is durable before its write begins
operations/ID/backups/         what the steps replaced or removed
"""

from __future__ import annotations

import os
import time
from typing import Any, Literal

import msgspec
from msgspec import Struct

from sessionferry.engine import disk
from sessionferry.engine.plan import Changes, OperationKind, Plan, Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.storage.files import entries

FORMAT = 1

Status = Literal["running", "done", "undoing", "undone", "rolledBack", "abandoned"]


class Versioned(Struct):
    format: int


class Operation(Struct, kw_only=True):
    format: int = FORMAT
    id: str
    number: int
    """Orders operations even if the clock jumps."""
    kind: OperationKind
    request: str
    title: str
    command: list[str]
    status: Status
    started_ms: int
    touched: list[Touched]
    details: dict[str, Any]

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


def require_known_format(path: str, content: bytes) -> None:
    if msgspec.json.decode(content, type=Versioned).format > FORMAT:
        raise SessionsError(Code.NEWER_STATE, f"{path} was written by a newer sessionferry.", "Upgrade sessionferry.")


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
            found.append(msgspec.json.decode(content, type=Operation))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except ValueError as error:
            raise _damaged(path, error) from None
    return sorted(found, key=lambda operation: operation.number, reverse=True)


def _damaged(path: str, error: Exception) -> SessionsError:
    hint = f"Move {os.path.dirname(path)} elsewhere; that one operation can then no longer be undone."
    return SessionsError(Code.UNREADABLE, f"The journal file {path} is damaged ({error}).", hint)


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
            title=plan.title,
            command=plan.command,
            status="running",
            started_ms=now_ms,
            touched=plan.changes.touched,
            details=plan.details,
        )
        content = msgspec.msgpack.encode(plan.changes)
        for entry in entries(operations_folder(env)):
            if entry.is_dir() and not os.path.exists(os.path.join(entry.path, "operation.json")):
                disk.remove(entry.path)  # From a crash before anything was changed, or in the middle of pruning.
        journal = cls(env, operation, plan.changes)
        disk.make_folders(os.path.join(journal.folder, "backups"))
        disk.write(journal._path("plan.msgpack"), [content])
        disk.write(journal._path("receipts.jsonl"), [])
        journal.set_status("running")
        return journal

    @property
    def is_deleting(self) -> bool:
        """The steps are all taken and verified, and the deletions have begun."""
        return len(self.changes.steps) in self.receipts

    def set_status(self, status: Status) -> None:
        changed = msgspec.structs.replace(self.operation, status=status)
        disk.write_atomically(self._path("operation.json"), msgspec.json.format(msgspec.json.encode(changed)) + b"\n")
        self.operation = changed

    def record(self, receipt: Receipt) -> None:
        # The leading newline closes a line that a crash may have torn.
        disk.append(self._path("receipts.jsonl"), b"\n" + msgspec.json.encode(receipt) + b"\n")
        _take(self.receipts, receipt)

    def backup_path(self, step: int, name: str) -> str:
        return self._path("backups", f"{step}-{os.path.basename(name)[-80:]}")

    def _path(self, *parts: str) -> str:
        return os.path.join(self.folder, *parts)

    def _read_changes(self) -> Changes:
        path = self._path("plan.msgpack")
        try:
            with open(path, "rb") as file:
                return msgspec.msgpack.decode(file.read(), type=Changes)
        except (FileNotFoundError, ValueError) as error:
            raise _damaged(path, error) from None

    def _read_receipts(self) -> dict[int, Receipt]:
        receipts: dict[int, Receipt] = {}
        if os.path.exists(self._path("receipts.jsonl")):
            with open(self._path("receipts.jsonl"), "rb") as file:
                for line in file:
                    try:
                        _take(receipts, msgspec.json.decode(line, type=Receipt))
                    except ValueError:
                        continue
        return receipts


def _take(receipts: dict[int, Receipt], receipt: Receipt) -> None:
    if receipt.reverted:
        receipts.pop(receipt.step, None)
    else:
        receipts[receipt.step] = receipt
