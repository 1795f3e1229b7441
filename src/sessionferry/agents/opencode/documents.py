"""A conversation in JSON files: the folders of releases before 1.2, or the output of `opencode export`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import Raw, Struct

from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.opencode import messages, records
from sessionferry.agents.opencode.messages import Message
from sessionferry.agents.opencode.records import MessageV1, MessageV2, Part, SessionMetadata, Times
from sessionferry.agents.opencode.schema import text
from sessionferry.agents.opencode.stored import Session
from sessionferry.errors import Code, SessionsError
from sessionferry.storage import files
from sessionferry.storage.decoding import BadRecord, Damage, Decoder

T = TypeVar("T")


class _SessionDocument(Struct):
    id: str
    directory: str = ""
    location: dict[str, Any] = {}
    """Holds the directory in 2.x."""
    title: str | None = None
    parentID: str | None = None
    time: Times | None = None
    revert: Raw = Raw()
    model: Raw = Raw()
    metadata: Raw = Raw()


class _Export(Struct):
    info: _SessionDocument
    messages: list[Raw]


class _ExportedMessage(Struct):
    """1.x exports `info` and `parts`; 2.x the message itself, with its `type`."""

    info: MessageV1 | None = None
    parts: list[Raw] = []
    type: str = ""


_SESSION: Decoder[_SessionDocument] = Decoder(_SessionDocument)
_EXPORT: Decoder[_Export] = Decoder(_Export)
_EXPORTED_MESSAGE: Decoder[_ExportedMessage] = Decoder(_ExportedMessage)


class InExport:
    def __init__(self, path: str) -> None:
        export = _whole_file(_EXPORT, path)
        self._messages = export.messages
        self.session = _session_of(export.info, path, reversed(export.messages))

    def messages(self, damage: Damage, with_media: bool) -> Iterator[Message]:
        v1: list[tuple[MessageV1, list[Part]]] = []
        v2: list[MessageV2] = []
        for number, data in enumerate(self._messages, 1):
            place = f"message {number}"
            for entry in _decoded(_EXPORTED_MESSAGE, [(place, data)], damage):
                if entry.info:
                    parts = [(f"{place} part {at}", part) for at, part in enumerate(entry.parts, 1)]
                    v1.append((entry.info, _decoded(records.PART, parts, damage)))
                elif entry.type in messages.V2_TYPES:
                    v2 += _decoded(records.MESSAGE_V2, [(place, data)], damage)
        return messages.from_v1(v1, self.session.revert) if v1 else messages.from_v2(v2, self.session.revert)

    def documents(self) -> Iterator[bytes]:
        return map(bytes, self._messages)


class InFolders:
    def __init__(self, path: str, storage: str) -> None:
        self._storage = storage
        document = _whole_file(_SESSION, path)
        document.id = os.path.basename(path).removesuffix(".json")
        self._message_files = _json_files(os.path.join(storage, "message", document.id))
        newest = (data for _, data in _contents(reversed(self._message_files), Damage()))
        self.session = _session_of(document, path, newest)

    def messages(self, damage: Damage, with_media: bool) -> Iterator[Message]:
        found = []
        for path, data in _contents(self._message_files, damage):
            for record in _decoded(records.MESSAGE_V1, [(path, data)], damage):
                record.id = os.path.basename(path).removesuffix(".json")
                found.append((record, path))
        # By time first, because ids wrap around.
        found.sort(key=lambda each: (each[0].time and parse_ms(each[0].time.created)) or 0)
        stored = (
            (record, _decoded(records.PART, _contents(self._part_files(path), damage), damage))
            for record, path in found
        )
        return messages.from_v1(stored, self.session.revert)

    def documents(self) -> Iterator[bytes]:
        for path in self._message_files:
            yield from (data for _, data in _contents(self._part_files(path), Damage()))

    def _part_files(self, message_file: str) -> list[str]:
        return _json_files(os.path.join(self._storage, "part", os.path.basename(message_file).removesuffix(".json")))


def legacy_directory(path: str) -> str:
    document = _SESSION.read_or(path)
    return document.directory if document else ""


def _session_of(document: _SessionDocument, path: str, newest_first: Iterable[Raw | bytes]) -> Session:
    times = document.time or Times()
    modified_ms = os.stat(path).st_mtime_ns // 1_000_000
    chosen = records.MODEL_NAME.decode_or(document.model)
    return Session(
        id=document.id,
        directory=document.directory or text(document.location.get("directory")),
        title=document.title or "",
        created_ms=parse_ms(times.created) or modified_ms,
        updated_ms=parse_ms(times.updated) or modified_ms,
        parent_id=document.parentID,
        model=next(filter(None, map(_model_of, newest_first)), chosen.full if chosen else None),
        revert=records.REVERT.decode_or(document.revert),
        origin=records.SESSION_METADATA.decode_or(document.metadata, SessionMetadata()).sessionferry,
        is_archived=bool(times.archived),
    )


def _model_of(data: Raw | bytes) -> str | None:
    use = records.MODEL_USE.decode_or(data)
    return (use.info or use).full if use else None


def _whole_file(decoder: Decoder[T], path: str) -> T:
    with open(path, "rb") as file:
        content = file.read()
    try:
        return decoder.decode(content)
    except BadRecord as problem:
        raise SessionsError(Code.UNREADABLE, f"{path} holds {problem}.", "Restore or export it again.") from None


def _json_files(folder: str) -> list[str]:
    with suppress(OSError):
        return sorted(entry.path for entry in files.entries(folder) if entry.name.endswith(".json"))
    return []


def _contents(paths: Iterable[str], damage: Damage) -> Iterator[tuple[str, bytes]]:
    for path in paths:
        try:
            yield path, b"".join(files.blocks(path))
        except OSError as error:
            damage.add(path, f"a file that cannot be read ({error.strerror})")


def _decoded(decoder: Decoder[T], placed: Iterable[tuple[str, Raw | bytes]], damage: Damage) -> list[T]:
    found = []
    for place, data in placed:
        try:
            found.append(decoder.decode(data))
        except BadRecord as problem:
            damage.add(place, problem)
    return found
