"""Steps that copy, move or remove a file or a whole folder."""

from __future__ import annotations

import os
import stat
import sys
from itertools import chain

import msgspec

from sessionferry.engine import disk, last_copy, tree_copy
from sessionferry.engine.effects.base import Effect, Later, changed, exists_again, gone
from sessionferry.engine.journal import Journal
from sessionferry.engine.steps import CopyTree, MovePath, RemoveCopiedTree, RemoveEmptyFolder, RemovePath, RepointLink
from sessionferry.errors import Code, failure
from sessionferry.notices import Notice, notice
from sessionferry.storage.files import is_link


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

    def obstacle(self, later: Later) -> Notice | None:
        path, source = later.where(self.step.path), later.where(self.step.source)
        if not os.path.lexists(path):
            return gone(path) if later.removed(self.step.source) else None
        manifest = _manifest(self.journal, self.receipt.step)
        for added in tree_copy.additions(path, manifest):
            if not later.wrote(added) and not any(ours.startswith(added + os.sep) for ours in later.paths):
                return notice("new_or_changed", "{path} is new or has changed since", path=added)
        if later.removed(self.step.source) and not os.path.lexists(source):
            return last_copy.mount_in(path)
        if reason := last_copy.danger(path, source):
            return reason
        # While the operation is unfinished, the source may have changed, and is still the one that counts.
        for lost in tree_copy.departures(source, manifest):
            if not later.removed(self.step.source) and (
                self.journal.operation.status == "done" or not os.path.lexists(lost)
            ):
                template = "{other} has changed or gone, so {path} holds the only copy of what it was"
                return notice("only_copy_of_earlier", template, other=lost, path=path)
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
        self.require_absent(self.step.source)

    def apply(self) -> None:
        if disk.exists_exactly(self.step.source):
            disk.make_folders(os.path.dirname(self.step.path), _folder_mode_beside(self.step.source))
            disk.move(self.step.source, self.step.path)
        elif not os.path.lexists(self.step.path):
            raise changed(self.step.source)

    def obstacle(self, later: Later) -> Notice | None:
        source, path = self.step.source, later.where(self.step.path)
        has_arrived = disk.exists_exactly(path) or later.removed(self.step.path)
        if has_arrived and disk.exists_exactly(source) and source not in later.paths:
            return exists_again(source)
        return None if has_arrived or os.path.lexists(later.where(source)) else gone(path)

    def revert(self) -> None:
        if disk.exists_exactly(self.step.path):
            disk.make_folders(os.path.dirname(self.step.source), _folder_mode_beside(self.step.path))
            disk.move(self.step.path, self.step.source)


class Remove(Effect[RemovePath]):
    def prepare(self) -> None:
        pass

    def apply(self) -> None:
        path, successor = self.step.path, self.step.successor
        if os.path.lexists(path):
            last_copy.require_safe(
                last_copy.danger_after_merge(path, successor) if successor else last_copy.mount_in(path)
            )
        tree_copy.transfer(path, self.backup)

    def obstacle(self, later: Later) -> Notice | None:
        path = self.step.path
        if self.journal.operation.status == "done" and not (os.path.lexists(self.backup) or os.path.lexists(path)):
            return gone(self.backup)
        if not (os.path.lexists(path) and os.path.lexists(self.backup)) or path in later.paths:
            return None
        # Between two disks there is a moment with a whole copy on each.
        backed_up = (os.path.normpath(os.path.join(self.backup, name)) for name, _ in tree_copy.walk(self.backup))
        is_whole_copy = all(tree_copy.is_alike(kept, path + kept[len(self.backup) :]) for kept in backed_up)
        return None if is_whole_copy else exists_again(path)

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

    def revert(self) -> None:
        if self.receipt.mode is not None:
            disk.make_folders(self.step.path, self.receipt.mode)


class RemoveCopied(Effect[RemoveCopiedTree]):
    def prepare(self) -> None:
        pass

    def apply(self) -> None:
        path, copy = self.step.path, self.step.copy
        if os.path.lexists(path):
            last_copy.require_safe(last_copy.danger(path, copy))
            self._require_all_copied()
        tree_copy.discard(path)

    def _require_all_copied(self) -> None:
        path, copy = self.step.path, self.step.copy
        copying = next(
            n for n, step in enumerate(self.journal.steps) if isinstance(step, CopyTree) and step.path == copy
        )
        manifest = _manifest(self.journal, copying)
        added = (
            each
            for each in tree_copy.additions(path, manifest)
            if not tree_copy.is_alike(each, copy + each[len(path) :])
        )
        names = map(os.fsdecode, manifest)
        missing = (tree_copy.join(path, name) for name in names if not os.path.lexists(tree_copy.join(copy, name)))
        for uncopied in chain(added, filter(os.path.lexists, missing)):
            raise failure(
                Code.CHANGED,
                "changed_while_copying",
                "{file} is not in the copy as it is now, so {path} was not deleted.",
                "The history has moved. Bring that over to {copy}, then run the same command again.",
                file=uncopied,
                path=path,
                copy=copy,
            )

    def obstacle(self, later: Later) -> Notice | None:
        is_finished = self.journal.operation.status == "done"
        return exists_again(self.step.path) if is_finished and os.path.lexists(self.step.path) else None

    def revert(self) -> None:
        if not os.path.lexists(self.step.path):
            tree_copy.duplicate(self.step.copy, self.step.path, self.progress)


class Repoint(Effect[RepointLink]):
    def prepare(self) -> None:
        if _link_text(self.step.path) != self.step.old:
            raise changed(self.step.path)

    def apply(self) -> None:
        self._swap(self.step.old, self.step.new)

    def revert(self) -> None:
        self._swap(self.step.new, self.step.old)

    def _swap(self, old: str, new: str) -> None:
        """A link that the person has changed since is left as it is."""
        path, temporary = self.step.path, disk.temporary_name(self.step.path)
        if is_link(temporary) and not os.path.lexists(path):
            disk.move(temporary, path)
        disk.remove(temporary)
        if _link_text(path) == old:
            disk.make_link(new, temporary, like=path)
            if sys.platform == "win32":  # It replaces no link to a folder. The first lines close the gap after a crash.
                disk.remove(path)
            disk.replace(temporary, path)


def _link_text(path: str) -> str | None:
    return disk.link_text(path) if is_link(path) else None
