"""The step that edits a file which running agents write too."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from sessionferry.engine import disk
from sessionferry.engine.effects.base import Effect, digest_of
from sessionferry.engine.steps import EditSharedFile
from sessionferry.errors import Code, failure

if TYPE_CHECKING:  # It brings parsers, which a hand-off seldom needs.
    from sessionferry.engine.shared_edits import WayBack

_TRIES = 20


class Edit(Effect[EditSharedFile]):
    def prepare(self) -> None:
        self.receipt.folders = disk.missing_folders(os.path.dirname(self.step.path))

    def apply(self) -> None:
        from sessionferry.engine import shared_edits

        def edit(content: bytes | None) -> bytes | None:
            if content is not None and digest_of(content) == self.receipt.digest:
                return content
            edited, way_back = shared_edits.edited_reversibly(self.step, content)
            if edited != content and edited is not None:
                disk.write_atomically(self._way_back_path, msgspec.msgpack.encode(way_back))
                self.receipt.digest = digest_of(edited)
                self.journal.record(self.receipt)
            return edited

        _swap(self.step.path, edit)

    def revert(self) -> None:
        from sessionferry.engine import shared_edits

        def restore(content: bytes | None) -> bytes | None:
            if self.receipt.digest is None or content is None:
                return content
            way_back = self._way_back()
            if digest_of(content) == self.receipt.digest:
                return way_back.exactly(content)
            return content if way_back.is_start(content) else shared_edits.unedited(self.step, content, way_back)

        _swap(self.step.path, restore)

    @property
    def _way_back_path(self) -> str:
        return self.journal.backup_path(self.receipt.step, "way-back.msgpack")

    def _way_back(self) -> WayBack:
        from sessionferry.engine import shared_edits

        if stored := _read(self._way_back_path):
            return msgspec.msgpack.decode(stored, type=shared_edits.WayBack)
        return shared_edits.edited_reversibly(self.step, _read(self.backup))[1]  # Format 1 kept the whole file.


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
    hint = "Quit the agents that are running, then try again."
    raise failure(Code.CHANGED, "keeps_changing", "{path} keeps changing.", hint, path=path)


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None
