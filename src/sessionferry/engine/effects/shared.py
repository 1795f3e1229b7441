"""The step that edits a file which running agents write too."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable

from sessionferry.engine import disk
from sessionferry.engine.effects.base import Effect, Later
from sessionferry.engine.steps import EditSharedFile
from sessionferry.errors import Code, SessionsError

_TRIES = 20


class Edit(Effect[EditSharedFile]):
    def prepare(self) -> None:
        self.receipt.folders = disk.missing_folders(os.path.dirname(self.step.path))

    def apply(self) -> None:
        from sessionferry.engine import shared_edits  # With its parsers, which a hand-off seldom needs.

        def edit(content: bytes | None) -> bytes | None:
            if content is not None and _digest(content) == self.receipt.digest:
                return content
            edited = shared_edits.edited(self.step, content)
            if edited != content and edited is not None:
                if content is not None:
                    disk.write_atomically(self.backup, content)
                self.receipt.digest = _digest(edited)
                self.journal.record(self.receipt)
            return edited

        _swap(self.step.path, edit)

    def obstacle(self, later: Later) -> str | None:
        return None

    def revert(self) -> None:
        from sessionferry.engine import shared_edits

        def restore(content: bytes | None) -> bytes | None:
            before = _read(self.backup)
            if self.receipt.digest is None or content is None or content == before:
                return content
            if _digest(content) == self.receipt.digest:
                return before
            return shared_edits.unedited(self.step, content, before or b"")

        _swap(self.step.path, restore)


def _swap(path: str, change: Callable[[bytes | None], bytes | None]) -> None:
    """Replace the content only if nobody else has meanwhile. None stands for no file."""
    path = os.path.realpath(path)  # Settings are often links into a repository of dotfiles.
    temporary = disk.temporary_name(path)
    disk.remove(temporary)
    for attempt in range(_TRIES):
        content = _read(path)
        wanted = change(content)
        if wanted == content:
            return
        if wanted is None:
            disk.remove(path)
            return
        disk.make_folders(os.path.dirname(path))
        disk.write(temporary, [wanted])
        if content is not None:
            disk.take_over_access(path, temporary)
        if _read(path) == content:
            disk.replace(temporary, path)
            return
        disk.remove(temporary)
        time.sleep(0.01 * attempt)
    raise SessionsError(Code.CHANGED, f"{path} keeps changing.", "Quit the agents that are running, then try again.")


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
