"""Reading a conversation, wherever and by whichever release it is stored."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from sessionferry.agents.opencode import store, turns
from sessionferry.agents.opencode.documents import InExport, InFolders
from sessionferry.agents.opencode.messages import Message
from sessionferry.agents.opencode.rows import InDatabase
from sessionferry.agents.opencode.spills import spill_files_named_in
from sessionferry.agents.opencode.stored import Session, Stored
from sessionferry.agents.skimming import Skim
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.model import Info, Kind, Source, Turn
from sessionferry.storage import files
from sessionferry.storage.decoding import Damage

_PLACEHOLDER_TITLE = re.compile(r"(New|Child) session - \d{4}-\d\d-\d\dT[\d:.]+Z")
_EXPORT_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(info|messages)"\s*:')


class OpenCodeConversation:
    def __init__(self, stored: Stored, data_folder: str) -> None:
        self._stored = stored
        self._data_folder = data_folder
        self.info = _info(stored.session, in_database=isinstance(stored, InDatabase))
        self.damage = Damage()

    def history(self, brief: bool = False) -> Iterator[Turn]:
        view = self._view(brief=brief)
        for key, message in self._messages(with_media=not brief):
            yield from turns.turns_of(key, message, view)

    def skim(self, skim: Skim = Skim(brief=True)) -> Iterator[Turn]:
        return self.context() if skim.of_context else self.history(skim.brief)

    def context(self) -> Iterator[Turn]:
        view = self._view(as_sent=True)
        first_id = None
        if last := self._last_compaction():
            key, compaction, first_id = last
            yield from turns.turns_of(key, compaction, view)
        for key, message in self._messages(with_media=True):
            if message.id == first_id:
                first_id = None
            if first_id is None and message.role != "compaction":
                yield from turns.turns_of(key, message, view)

    def bookmark(self) -> None:
        return None

    def _last_compaction(self) -> tuple[str, Message, str | None] | None:
        """With its key, and the id of the message from which the context goes on."""
        last, earlier = None, set()
        for key, message in self._messages(with_media=False):
            # A provider's own compaction leaves no summary that another model could read.
            if message.role == "compaction" and turns.summary_of(message).strip():
                last = key, message, message.kept_from if message.kept_from in earlier else message.id
            earlier.add(message.id)
        return last

    def _messages(self, with_media: bool) -> Iterator[tuple[str, Message]]:
        try:
            yield from turns.keyed(self._stored.messages(self.damage, with_media), self._stored.session.lineage)
        except SessionsError as error:
            self.damage.add(self._stored.session.id, f"the rest ({error.message})")

    def _view(self, brief: bool = False, as_sent: bool = False) -> turns.View:
        prompt_kind = Kind.DELEGATION if self.info.is_subagent else Kind.USER
        return turns.View(data_folder=self._data_folder, prompt_kind=prompt_kind, brief=brief, as_sent=as_sent)


def open(source: Source) -> OpenCodeConversation:
    return OpenCodeConversation(_stored(source), _data_folder(source))


def open_after(source: Source, bookmark: bytes) -> None:
    return None


def stored_bytes(source: Source) -> Iterator[bytes]:
    for document in _stored(source).documents():
        yield document + b"\n"
        for path in spill_files_named_in(_data_folder(source), document):
            yield from files.blocks(path)
            yield b"\n"


def identify(env: Environment, path: str) -> Source | None:
    """The output of `opencode export` (1.x) or `opencode session export` (2.x)."""
    try:
        with files.open_bytes(path) as file:
            if not _EXPORT_START.match(file.read(4096)):
                return None
        session_id = InExport(path).session.id
        size = os.path.getsize(path)
    except (OSError, SessionsError):
        return None
    if not session_id.startswith("ses"):
        return None
    return Source(store.NAME, session_id, path, os.path.dirname(path), files.stamp(path), size, store.data_folder(env))


def _stored(source: Source) -> Stored:
    if store.is_in_database(source):
        return InDatabase(source.path, source.id)
    is_export = os.path.dirname(source.path) == source.root
    return InExport(source.path) if is_export else InFolders(source.path, source.root)


def _data_folder(source: Source) -> str:
    return source.facts if isinstance(source.facts, str) else os.path.dirname(source.root)


def _info(session: Session, in_database: bool) -> Info:
    is_titled = session.title.strip() and not _PLACEHOLDER_TITLE.fullmatch(session.title)
    return Info(
        workspace=session.directory,
        workspace_source="store-db" if in_database else "transcript",
        title=session.title if is_titled else None,
        title_source="session" if is_titled else None,
        created_ms=session.created_ms,
        updated_ms=session.updated_ms or session.created_ms,
        model=session.model,
        parent_id=session.parent_id,
        copied_from=_copied_from(session),
        is_subagent=session.parent_id is not None,
        is_headless=session.is_headless,
        is_archived=session.is_archived,
    )


def _copied_from(session: Session) -> str | None:
    if session.forked_from:
        return f"{store.NAME}:{session.forked_from}"
    if not session.origin:
        return None
    return session.origin.copied_from if session.origin.id == session.id else f"{store.NAME}:{session.origin.id}"
