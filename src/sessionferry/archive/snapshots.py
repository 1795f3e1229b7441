"""One file of the archive: a tar of a manifest, rows and files, compressed with zstd, and named by its checksum.

A snapshot may come from anywhere, so reading one trusts neither its names nor its sizes.
"""

from __future__ import annotations

import hashlib
import os
import re
import tarfile
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

import msgspec
from msgspec import Struct

from sessionferry.archive.folder import FORMAT, SUFFIX, id_of, newer_format, quoted
from sessionferry.engine import disk
from sessionferry.engine.journal import Versioned
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.links import Link
from sessionferry.notices import Notice, notice
from sessionferry.storage.compression import zstd
from sessionferry.storage.files import BLOCK_BYTES

MANIFEST = "manifest.json"
ROWS = "rows.jsonl"

MOST_BYTES = 16 << 30
MOST_MEMBERS = 200_000
_MOST_MANIFEST_BYTES = 16 << 20
_MOST_NAME_BYTES = 4096
_CHECKSUM_DIGITS = 32
_UNSAFE_PART = re.compile(r"\.{0,2}|.*[\\\0].*" + r"|.*:.*|.*[. ]" * (os.name == "nt"), re.DOTALL)
_OPTIONS: dict[int, int] = {zstd.CompressionParameter.compression_level: 3, zstd.CompressionParameter.checksum_flag: 1}


class Origin(Struct, frozen=True, rename="camel"):
    """Where a snapshot was made."""

    machine: str
    """A digest of the host's name and the home."""
    home: str
    bases: dict[str, str]
    """The folder that each name at the start of a member's stands for."""


class Manifest(Struct, kw_only=True, rename="camel"):
    format: int = FORMAT
    agent: str
    id: str
    made_ms: int
    origin: Origin
    workspace: str
    former_workspaces: list[str] = []
    """Where it was before it was restored into this one."""
    transcript: str = ""
    """The member, or the database, in which the agent finds it."""
    subagents: dict[str, str] = {}
    """By id, each with its workspace."""
    size: int = 0
    """Roughly the bytes of its transcripts."""
    depends_on: list[str] = []
    memory: str | None = None
    """The id of the snapshots of its workspace's notes."""
    databases: dict[str, list[str]] = {}
    """The statements that make each database that it has rows of."""
    links: list[Link] = []
    """The hand-offs into it."""
    originals: dict[str, str] = {}
    """`AGENT:ID` and last workspace of each conversation that it descends from, by our own records."""
    copy_of: str | None = None
    """`AGENT:ID` of the conversation that a move or a restore copied it from."""
    is_other_side: bool = False
    """It is that copy because two machines both went on."""


class Member(Struct, frozen=True):
    name: str
    size: int
    blocks: Iterable[bytes]
    """To be gone through once, and when reading, before the next member is asked for."""

    @classmethod
    def holding(cls, name: str, content: bytes) -> Member:
        return cls(name, len(content), [content])


def write(folder: str, manifest: Manifest, members: Iterable[Member]) -> tuple[str, str]:
    """Returns a hidden file, and the path that it is to have once it is known to be wanted."""
    digest = hashlib.sha256()

    def compressed() -> Iterator[bytes]:
        compressor = zstd.ZstdCompressor(options=_OPTIONS)
        for block in _tar(manifest, members):
            digest.update(packed := compressor.compress(block))
            yield packed
        digest.update(packed := compressor.flush())
        yield packed

    hidden = os.path.join(folder, f"{hidden_prefix(manifest.origin.machine)}{os.urandom(8).hex()}.tmp")
    try:
        disk.write(hidden, compressed())
    except BaseException:
        disk.remove(hidden)
        raise
    made = time.strftime("%Y%m%dT%H%M%S", time.gmtime(manifest.made_ms // 1000)) + f"{manifest.made_ms % 1000:03}Z"
    return hidden, os.path.join(folder, f"{quoted(manifest.id)}.{made}.{digest.hexdigest()[:_CHECKSUM_DIGITS]}{SUFFIX}")


def hidden_prefix(machine: str) -> str:
    return f".sessionferry-{machine}-"


def _tar(manifest: Manifest, members: Iterable[Member]) -> Iterator[bytes]:
    """As blocks to be pulled, which `tarfile` cannot give."""

    def entry(member: Member) -> Iterator[bytes]:
        header = tarfile.TarInfo(member.name)
        header.size, header.mode, header.mtime = member.size, disk.PRIVATE_FILE, manifest.made_ms // 1000
        yield header.tobuf(tarfile.GNU_FORMAT, "utf-8")
        yield from member.blocks
        yield bytes(-member.size % tarfile.BLOCKSIZE)

    yield from entry(Member.holding(MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"))
    limits = _Limits()
    for member in members:
        if fault := limits.fault_of(member.name, member.size):
            hint = "`sessions export` can still save what was said in it."
            raise failure(Code.UNSUPPORTED, "cannot_archive", "It cannot be archived: {fault}.", hint, fault=fault)
        yield from entry(member)
    yield bytes(2 * tarfile.BLOCKSIZE)


class _Limits:
    """The same for writing and reading, so that whatever is written can be read."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._bytes = 0

    def fault_of(self, name: str, size: int) -> Notice | None:
        if name in self._names or any(map(_UNSAFE_PART.fullmatch, name.split("/"))):
            return outside_store(name)
        self._names.add(name)
        self._bytes += size
        return _too_large() if size < 0 or self._bytes > MOST_BYTES or len(self._names) > MOST_MEMBERS else None


class Snapshot:
    """An open snapshot. Its checksum has been compared once `members` has been gone through to the end."""

    def __init__(self, path: str, name: str | None = None) -> None:
        """`name` is for one that is still hidden."""
        self.path = path
        self._name = os.path.basename(name or path)
        self._members = _members(path, checksum=self._name.split(".")[2])
        try:
            self.manifest = self._read_manifest()
        except BaseException:
            self.close()
            raise

    def members(self) -> Iterator[Member]:
        for member in self._members:
            if member.name != ROWS and member.name.partition("/")[0] not in self.manifest.origin.bases:
                raise damaged(self.path, outside_store(member.name))
            yield member

    def close(self) -> None:
        self._members.close()

    def _read_manifest(self) -> Manifest:
        first = next(self._members, None)
        if first is None or first.name != MANIFEST or first.size > _MOST_MANIFEST_BYTES:
            raise damaged(self.path, _no_manifest())
        content = b"".join(first.blocks)
        try:
            if msgspec.json.decode(content, type=Versioned).format > FORMAT:
                raise newer_format(self.path)
            manifest = msgspec.json.decode(content, type=Manifest)
        except (ValueError, RecursionError):
            raise damaged(self.path, _no_manifest()) from None
        is_plain = not ("/" in manifest.id or _UNSAFE_PART.fullmatch(manifest.id))  # Agents make paths of an id.
        if not is_plain or id_of(self._name) != manifest.id:
            raise damaged(self.path, _no_manifest())
        return manifest


def manifest_of(path: str) -> Manifest:
    with closing(Snapshot(path)) as snapshot:
        return snapshot.manifest


def check(path: str) -> None:
    with closing(Snapshot(path)) as snapshot:
        for _ in snapshot.members():
            pass


class _Unpacker:
    """The decompressed bytes of a file, and the checksum of the compressed ones."""

    def __init__(self, path: str) -> None:
        self.digest = hashlib.sha256()
        self._path = path
        self._file = open(path, "rb")  # noqa: SIM115
        self._decompressor = zstd.ZstdDecompressor()

    def close(self) -> None:
        self._file.close()

    def blocks(self, size: int) -> Iterator[bytes]:
        while size:
            if not (block := self._next(min(size, BLOCK_BYTES))):
                raise damaged(self._path, _cut_short())
            size -= len(block)
            yield block

    def read(self, size: int) -> bytes:
        return b"".join(self.blocks(size))

    def finish(self) -> None:
        """Programs pad a tar to a whole record."""
        padding = 0
        while block := self._next(tarfile.RECORDSIZE):
            if (padding := padding + len(block)) > BLOCK_BYTES:
                raise damaged(self._path, _too_large())
        self.digest.update(self._file.read(BLOCK_BYTES))

    def _next(self, most: int) -> bytes:
        while not self._decompressor.eof:
            packed = self._file.read(BLOCK_BYTES // 8) if self._decompressor.needs_input else b""
            if self._decompressor.needs_input and not packed:
                raise damaged(self._path, _cut_short())
            self.digest.update(packed)
            try:
                if block := self._decompressor.decompress(packed, most):
                    return block
            except zstd.ZstdError:
                raise damaged(self._path, _wrong_checksum()) from None
        return b""


def _members(path: str, checksum: str) -> Generator[Member, None, None]:
    """Header by header, since `tarfile` would read an extended header of any size into memory."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise damaged(path, _no_manifest())
    limits, long_name = _Limits(), None
    with closing(_Unpacker(path)) as unpacker:
        while any(block := unpacker.read(tarfile.BLOCKSIZE)):
            try:
                header = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
            except tarfile.HeaderError:
                raise damaged(path, _wrong_checksum()) from None
            if header.type == tarfile.GNUTYPE_LONGNAME and long_name is None and 0 < header.size <= _MOST_NAME_BYTES:
                long_name = unpacker.read(header.size).rstrip(b"\0").decode(errors="surrogateescape")
            else:
                name, long_name = long_name or header.name, None
                if header.type != tarfile.REGTYPE:
                    raise damaged(path, notice("member_no_file", "{name!r} is a link, or no plain file", name=name))
                if fault := limits.fault_of(name, header.size):
                    raise damaged(path, fault)
                yield Member(name, header.size, blocks := unpacker.blocks(header.size))
                for _ in blocks:
                    pass
            unpacker.read(-header.size % tarfile.BLOCKSIZE)
        unpacker.finish()
    if checksum != unpacker.digest.hexdigest()[:_CHECKSUM_DIGITS]:
        raise damaged(path, _wrong_checksum())


def damaged(path: str, fault: Notice) -> SessionsError:
    return failure(
        Code.UNREADABLE,
        "snapshot_damaged",
        "{path} cannot be used: {fault}.",
        "If it is still being synced, try again later. Otherwise back up again where the conversation still is.",
        path=path,
        fault=fault,
    )


def outside_store(name: str) -> Notice:
    return notice("member_outside_store", "{name!r} is no place in the agent's store", name=name)


def _too_large() -> Notice:
    template = "it is past the limit of {gigabytes} GiB or {files:,} files"
    return notice("snapshot_too_large", template, gigabytes=MOST_BYTES >> 30, files=MOST_MEMBERS)


def _cut_short() -> Notice:
    return notice("snapshot_cut_short", "it is cut short")


def _wrong_checksum() -> Notice:
    return notice("snapshot_checksum", "its checksum is wrong")


def _no_manifest() -> Notice:
    return notice("snapshot_no_manifest", "it does not start with this conversation's manifest")
