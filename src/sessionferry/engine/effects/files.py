"""Steps that write one file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from sessionferry.engine import disk, last_copy, tree_copy
from sessionferry.engine.effects.base import Effect, Later, S, changed, changed_since, digest_of, gone
from sessionferry.engine.steps import AppendToFile, CopyFile, CreateFile, FlagStale, PatchFile, PutFile
from sessionferry.notices import Notice
from sessionferry.storage.decoding import Damage
from sessionferry.storage.files import BLOCK_BYTES, blocks, open_bytes
from sessionferry.storage.jsonl import lines
from sessionferry.storage.patches import Patches, PatchMismatch


class _NewFile(Effect[S]):
    def prepare(self) -> None:
        self.require_absent()

    def obstacle(self, later: Later) -> Notice | None:
        path = later.where(self.step.path)
        if self.only_opened or self.step.path in later.paths or not self._was_edited(path):
            return None
        return changed_since(path)

    def revert(self) -> None:
        disk.remove(disk.temporary_name(self.step.path))
        if self._was_edited(self.step.path):
            tree_copy.transfer(self.step.path, self.backup)
        disk.remove(self.step.path)

    def _was_edited(self, path: str) -> bool:
        return os.path.lexists(path) and (not os.path.isfile(path) or disk.digest(path) != self.receipt.digest)


class Create(_NewFile[CreateFile]):
    def prepare(self) -> None:
        super().prepare()
        self.receipt.digest = digest_of(self.step.content)

    def apply(self) -> None:
        path = self.step.path
        if not os.path.lexists(path):
            disk.make_folders(os.path.dirname(path), disk.PRIVATE_FOLDER if self.step.private else 0o777)
            disk.write(
                disk.temporary_name(path), [self.step.content], disk.PRIVATE_FILE if self.step.private else 0o666
            )
            disk.move(disk.temporary_name(path), path)

    def revert(self) -> None:
        if not (os.path.exists(self.step.path) and self._is_relied_on()):
            super().revert()

    def _is_relied_on(self) -> bool:
        path = self.step.path
        if self.step.marks_folder:
            held = (os.path.join(at, name) for at, _, names in os.walk(os.path.dirname(path)) for name in names)
            return any(file not in (path, disk.temporary_name(path)) for file in held)
        return bool(self.step.cited_in and _is_cited(path, self.step.cited_in))

    def for_undo(self) -> CreateFile:
        return replace(self.step, content=b"")


def _is_cited(path: str, folder: str) -> bool:
    name, since = os.path.basename(path).encode(), os.path.getmtime(path)
    transcripts = (
        os.path.join(at, file) for at, _, files in os.walk(folder) for file in files if file.endswith(".jsonl")
    )
    newer = (file for file in transcripts if os.path.isfile(file) and os.path.getmtime(file) >= since)
    return any(name in line for file in newer for _, line in lines(file, Damage()))


class Copy(_NewFile[CopyFile]):
    def apply(self) -> None:
        step = self.step
        if os.path.lexists(step.path):
            return
        temporary = disk.temporary_name(step.path)
        disk.make_folders(os.path.dirname(step.path))
        disk.write(temporary, _encoded(step.path, _patched(step.source, step.patches, step.size, step.suffix)))
        disk.take_over_access(step.source, temporary)
        self.receipt.digest = disk.digest(temporary)
        self.journal.record(self.receipt)
        disk.move(temporary, step.path)

    def obstacle(self, later: Later) -> Notice | None:
        source = self.step.source
        is_needed = os.path.lexists(self.step.path) and not later.removed(source)
        return (last_copy.danger(self.step.path, later.where(source)) if is_needed else None) or super().obstacle(later)

    def for_undo(self) -> CopyFile:
        return CopyFile(self.step.source, self.step.path)


class Put(Effect[PutFile]):
    def prepare(self) -> None:
        if self.step.replaces is None:
            self.require_absent()
        elif _digest(self.step.path) != self.step.replaces:
            raise changed(self.step.path)

    def apply(self) -> None:
        step, temporary = self.step, disk.temporary_name(self.step.path)
        if self.receipt.digest and _digest(step.path) == self.receipt.digest:
            return
        if not os.path.exists(step.source):
            raise changed(step.source)
        disk.make_folders(os.path.dirname(step.path))
        disk.write(temporary, _encoded(step.path, _patched(step.source, step.patches, suffix=step.suffix)))
        if step.replaces and not os.path.lexists(self.backup):
            tree_copy.duplicate(step.path, self.backup)
        self.receipt.digest = disk.digest(temporary)
        self.journal.record(self.receipt)
        if _digest(step.path) != step.replaces:
            raise changed(step.path)
        disk.replace(temporary, step.path)

    def obstacle(self, later: Later) -> Notice | None:
        if not self._has_taken_place():
            return None
        if self.step.replaces and not os.path.lexists(self.backup):
            return gone(self.backup)
        is_as_we_left_it = _digest(self.step.path) in (self.receipt.digest, None)
        return None if is_as_we_left_it or self.only_opened else changed_since(self.step.path)

    def revert(self) -> None:
        path, temporary = self.step.path, disk.temporary_name(self.step.path)
        disk.remove(temporary)
        if not self._has_taken_place():
            return
        if self.step.replaces:  # With a fresh mtime, since an old one could have the agent delete it for age.
            disk.make_folders(os.path.dirname(path))
            with open(self.backup, "rb") as file:
                disk.write(temporary, iter(lambda: file.read(BLOCK_BYTES), b""))
            disk.take_over_access(self.backup, temporary)
            disk.replace(temporary, path)
        else:
            disk.remove(path)

    def for_undo(self) -> PutFile:
        return PutFile("", self.step.path, replaces=self.step.replaces)

    def _has_taken_place(self) -> bool:
        return self.receipt.digest is not None and _digest(self.step.path) != self.step.replaces


def _digest(path: str) -> str | None:
    return disk.digest(path) if os.path.isfile(path) else None


class Flag(Effect[FlagStale]):
    def prepare(self) -> None:
        pass

    def apply(self) -> None:
        if os.path.exists(self.step.cache) and not os.path.lexists(self.step.path):
            disk.make_folders(os.path.dirname(self.step.path))
            disk.write(self.step.path, [])

    def revert(self) -> None:
        self.apply()


class Append(Effect[AppendToFile]):
    def prepare(self) -> None:
        if os.path.getsize(self.step.path) != self.step.size:
            raise changed(self.step.path)

    def apply(self) -> None:
        tail, content = self._tail(self.step.path), self.step.content
        if tail is None or not (content.startswith(tail) or tail.startswith(content)):
            raise changed(self.step.path)
        disk.append(self.step.path, content[len(tail) :])

    def obstacle(self, later: Later) -> Notice | None:
        path = later.where(self.step.path)
        tail = self._tail(path) if os.path.exists(path) else None
        if tail is not None and (self._is_ours(tail) or self._was_overtaken(tail)):
            return None
        return changed_since(path)

    def revert(self) -> None:
        # The mtime stays fresh: an old one could have the agent delete the file for age at its next start.
        if (tail := self._tail(self.step.path)) and self._is_ours(tail):
            disk.truncate(self.step.path, self.step.size)

    def for_undo(self) -> AppendToFile:
        return replace(self.step, content=b"", written=(len(self.step.content), digest_of(self.step.content)))

    def _is_ours(self, tail: bytes) -> bool:
        return self.step.content.startswith(tail) or self.step.written == (len(tail), digest_of(tail))

    def _was_overtaken(self, tail: bytes) -> bool:
        """We were cut off before one whole record, and the agent has gone on from there."""
        first_record = self.step.content.lstrip().partition(b"\n")[0]
        return self.journal.operation.is_unfinished and first_record not in tail

    def _tail(self, path: str) -> bytes | None:
        """What follows the old end, up to one byte more than ours; None if the file has shrunk."""
        with open(path, "rb") as file:
            if file.seek(0, os.SEEK_END) < self.step.size:
                return None
            file.seek(self.step.size)
            return file.read((self.step.written[0] if self.step.written else len(self.step.content)) + 1)


class Patch(Effect[PatchFile]):
    def prepare(self) -> None:
        if not self._is_old(self.step.path):
            raise changed(self.step.path)
        self.receipt.mtime_ns = os.stat(self.step.path).st_mtime_ns

    def apply(self) -> None:
        if not self._is_new(self.step.path):
            _rewrite(self.step.path, self.step.patches)

    def obstacle(self, later: Later) -> Notice | None:
        path = later.where(self.step.path)
        if later.removed(self.step.path):
            return None
        if not os.path.exists(path):
            return gone(path)
        if self._is_old(path):
            return None
        is_as_we_left_it = os.stat(path).st_mtime_ns == self.receipt.mtime_ns and (
            self.step.path in later.paths or self._is_new(path)
        )
        return None if is_as_we_left_it else changed_since(path)

    def revert(self) -> None:
        disk.remove(disk.temporary_name(os.path.realpath(self.step.path)))
        if not self._is_old(self.step.path):
            _rewrite(self.step.path, self.step.patches.reversed())

    def _is_old(self, path: str) -> bool:
        return _fits(path, self.step.patches) and self._has_grown_by(path, 0)

    def _is_new(self, path: str) -> bool:
        return _fits(path, self.step.patches.reversed()) and self._has_grown_by(path, self.step.patches.growth)

    def _has_grown_by(self, path: str, growth: int) -> bool:
        return self.step.size is None or os.path.getsize(path) == self.step.size + growth


def _fits(path: str, patches: Patches) -> bool:
    with open_bytes(path) as file:
        return patches.fit(file)


def _rewrite(path: str, patches: Patches) -> None:
    path = os.path.realpath(path)
    before = os.stat(path)
    temporary = disk.temporary_name(path)
    disk.write(temporary, _encoded(path, _patched(path, patches)))
    os.utime(temporary, ns=(before.st_atime_ns, before.st_mtime_ns))
    disk.take_over_access(path, temporary)
    after = os.stat(path)
    if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
        raise changed(path)
    disk.replace(temporary, path)


def _patched(path: str, patches: Patches, size: int | None = None, suffix: bytes = b"") -> Iterator[bytes]:
    if patches or size is not None:
        with open_bytes(path) as file:
            try:
                yield from patches.stream(file, size)
            except PatchMismatch:
                raise changed(path) from None
    else:
        yield from blocks(path)
    yield suffix


def _encoded(path: str, content: Iterable[bytes]) -> Iterator[bytes]:
    if not path.endswith(".zst"):
        yield from content
        return
    from sessionferry.storage.compression import zstd

    compressor = zstd.ZstdCompressor()
    yield from map(compressor.compress, content)
    yield compressor.flush()
