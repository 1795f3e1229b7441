"""Steps that copy, move or remove a file or a whole folder."""

from __future__ import annotations

import os
import stat

import msgspec

from sessionferry.engine import disk, tree_copy
from sessionferry.engine.effects.base import Effect, Later, changed
from sessionferry.engine.journal import Journal
from sessionferry.engine.steps import CopyTree, MovePath, RemoveCopiedTree, RemoveEmptyFolder, RemovePath, RepointLink
from sessionferry.errors import Code, SessionsError


def _manifest_path(journal: Journal, step: int) -> str:
    return journal.backup_path(step, "manifest.msgpack")


def _manifest(journal: Journal, step: int) -> tree_copy.Manifest:
    if not os.path.exists(_manifest_path(journal, step)):
        return {}
    with open(_manifest_path(journal, step), "rb") as file:
        return msgspec.msgpack.decode(file.read(), type=tree_copy.Manifest)


class Copy(Effect[CopyTree]):
    def prepare(self) -> None:
        self.require_absent()

    def apply(self) -> None:
        step = self.step
        if os.path.lexists(step.path):
            if not _manifest(self.journal, self.receipt.step):
                raise disk.taken(step.path)
            return
        temporary = disk.temporary_name(step.path)
        disk.make_folders(os.path.dirname(step.path), _folder_mode_beside(step.source))
        disk.remove(temporary)
        copy = tree_copy.TreeCopy(step.source, temporary, step.keep_times, self.progress)
        copy.copy()
        copy.verify(step.compare_content)
        disk.write_atomically(_manifest_path(self.journal, self.receipt.step), msgspec.msgpack.encode(copy.manifest))
        disk.move(temporary, step.path)

    def obstacle(self, later: Later) -> str | None:
        path, source = later.where(self.step.path), later.where(self.step.source)
        if not os.path.lexists(path):
            return f"{path} is gone" if later.removed(self.step.source) else None
        manifest = _manifest(self.journal, self.receipt.step)
        for added in tree_copy.additions(path, manifest):
            if not later.wrote(added) and not any(ours.startswith(added + os.sep) for ours in later.paths):
                return f"{added} is new or has changed since"
        # While the operation is unfinished, the source is still the one that counts.
        if self.journal.operation.status == "done" and not later.removed(self.step.source):
            for lost in tree_copy.departures(source, manifest):
                return f"{lost} has changed or gone, so {path} holds the only copy of what it was"
        elif not (os.path.lexists(source) or later.removed(self.step.source)):
            return f"{source} is gone, so {path} is the only copy"
        return None

    def revert(self) -> None:
        tree_copy.discard(self.step.path)


def _folder_mode_beside(source: str) -> int:
    """New parents are as private as the one that the source lies in."""
    return stat.S_IMODE(os.stat(os.path.dirname(source)).st_mode) & 0o777 | stat.S_IRWXU


class Move(Effect[MovePath]):
    def prepare(self) -> None:
        if not os.path.lexists(self.step.source):
            raise changed(self.step.source)
        self.require_absent()

    def apply(self) -> None:
        if disk.exists_exactly(self.step.source):
            disk.make_folders(os.path.dirname(self.step.path), _folder_mode_beside(self.step.source))
            disk.move(self.step.source, self.step.path)
        elif not os.path.lexists(self.step.path):
            raise changed(self.step.source)

    def obstacle(self, later: Later) -> str | None:
        source, path = self.step.source, later.where(self.step.path)
        has_arrived = disk.exists_exactly(path) or later.removed(self.step.path)
        if has_arrived and disk.exists_exactly(source) and source not in later.paths:
            return f"{source} exists again"
        return None if has_arrived or os.path.lexists(later.where(source)) else f"{path} is gone"

    def revert(self) -> None:
        if disk.exists_exactly(self.step.path):
            disk.make_folders(os.path.dirname(self.step.source), _folder_mode_beside(self.step.path))
            disk.move(self.step.path, self.step.source)


class Remove(Effect[RemovePath]):
    def prepare(self) -> None:
        pass

    def apply(self) -> None:
        tree_copy.transfer(self.step.path, self.backup)

    def obstacle(self, later: Later) -> str | None:
        path = self.step.path
        if not (os.path.lexists(path) and os.path.lexists(self.backup)) or path in later.paths:
            return None
        # Between two disks there is a moment with a whole copy on each.
        backed_up = (os.path.normpath(os.path.join(self.backup, name)) for name, _ in tree_copy.walk(self.backup))
        is_whole_copy = all(tree_copy.is_alike(kept, path + kept[len(self.backup) :]) for kept in backed_up)
        return None if is_whole_copy else f"{path} exists again"

    def revert(self) -> None:
        disk.remove(disk.temporary_name(self.step.path))
        if os.path.lexists(self.backup):
            disk.make_folders(os.path.dirname(self.step.path))
            tree_copy.transfer(self.backup, self.step.path)


class RemoveEmpty(Effect[RemoveEmptyFolder]):
    def prepare(self) -> None:
        if os.path.isdir(self.step.path):
            self.receipt.mode = stat.S_IMODE(os.stat(self.step.path).st_mode)

    def apply(self) -> None:
        disk.remove_if_empty(self.step.path)

    def obstacle(self, later: Later) -> str | None:
        return None

    def revert(self) -> None:
        if self.receipt.mode is not None:
            disk.make_folders(self.step.path, self.receipt.mode)


class RemoveCopied(Effect[RemoveCopiedTree]):
    def prepare(self) -> None:
        pass

    def apply(self) -> None:
        path, copy = self.step.path, self.step.copy
        if os.path.lexists(path):
            if not os.path.lexists(copy):
                raise changed(copy)
            self._require_all_copied()
        tree_copy.discard(path)

    def _require_all_copied(self) -> None:
        path, copy = self.step.path, self.step.copy
        copying = next(
            n for n, step in enumerate(self.journal.steps) if isinstance(step, CopyTree) and step.path == copy
        )
        for added in tree_copy.additions(path, _manifest(self.journal, copying)):
            if not tree_copy.is_alike(added, copy + added[len(path) :]):
                raise SessionsError(
                    Code.CHANGED,
                    f"{added} changed while the folder was being copied, so {path} was not deleted.",
                    f"The history has moved. Bring that change over to {copy}, then run the same command again.",
                )

    def obstacle(self, later: Later) -> str | None:
        is_finished = self.journal.operation.status == "done"
        return f"{self.step.path} exists again" if is_finished and os.path.lexists(self.step.path) else None

    def revert(self) -> None:
        if not os.path.lexists(self.step.path):
            tree_copy.duplicate(self.step.copy, self.step.path, self.progress)


class Repoint(Effect[RepointLink]):
    def prepare(self) -> None:
        if _link_text(self.step.path) != self.step.old:
            raise changed(self.step.path)

    def apply(self) -> None:
        self._swap(self.step.old, self.step.new)

    def obstacle(self, later: Later) -> str | None:
        return None  # A link that the person has changed since is left as it is.

    def revert(self) -> None:
        self._swap(self.step.new, self.step.old)

    def _swap(self, old: str, new: str) -> None:
        temporary = disk.temporary_name(self.step.path)
        disk.remove(temporary)
        if _link_text(self.step.path) == old:
            os.symlink(new, temporary, os.path.isdir(os.path.join(os.path.dirname(temporary), new)))
            disk.replace(temporary, self.step.path)


def _link_text(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None
