"""Opening a conversation."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from sessionferry.agents.gemini import AGENT, store
from sessionferry.agents.gemini.log import Log
from sessionferry.agents.gemini.records import Record
from sessionferry.agents.gemini.turns import Turns
from sessionferry.agents.interface import Conversation
from sessionferry.agents.kit.hashed_folders import workspace_by_hash
from sessionferry.agents.kit.times import parse_ms
from sessionferry.environment import Environment
from sessionferry.model import Info, Source, Turn
from sessionferry.storage import files
from sessionferry.storage.decoding import Damage, text_at

_HEADER = re.compile(rb'\W*"sessionId":\s*"[^"]+",\s*"projectHash":')


class Chat(Conversation):
    def __init__(self, source: Source) -> None:
        self.damage = Damage()
        self._source, self._facts = source, source.facts_as(store.Facts)
        self.log = Log([*self._facts.earlier, source.path], self.damage)
        self.info = self._info()

    def history(self) -> Iterator[Turn]:
        return self._turns(self.log.history())

    def context(self) -> Iterator[Turn]:
        return self._turns(self.log.context())

    def rewound(self) -> Iterator[Turn]:
        return self._turns(self.log.rewound())

    def _turns(self, messages: Iterable[Record]) -> Iterator[Turn]:
        return Turns(self._source, self.info.is_subagent, self.damage).of(messages)

    def _info(self) -> Info:
        header, path = self.log.header, self._source.path
        updated_ms = parse_ms(self.log.last_time) or parse_ms(header.last_updated) or int(os.path.getmtime(path) * 1000)
        workspace = self._facts.workspace or workspace_by_hash([path], text_at(header.project_hash))
        title = text_at(header.summary).strip()
        return Info(
            workspace=workspace,
            workspace_source="project-key" if self._facts.workspace else "transcript",
            title=title or None,
            title_source="summary" if title else None,
            created_ms=min(parse_ms(header.start_time) or updated_ms, updated_ms),
            updated_ms=updated_ms,
            model=self.log.model or None,
            parent_id=self._facts.parent_id,
            copied_from=self._imported_from() or text_at(header.copied_from) or None,
            is_subagent=bool(self._facts.parent_id) or header.kind == "subagent",
        )

    def _imported_from(self) -> str | None:
        """`--session-file` notes only the file's path."""
        if named := re.search(r"session-[\w-]+\.jsonl?", self.log.imported_from):
            original = os.path.join(store.project_folder(self._source), "chats", named[0])
            if os.path.isfile(original) and (session_id := store.session_id_in(original)):
                return f"{AGENT.name}:{session_id}"
        return None


def open(source: Source) -> Chat:
    return Chat(source)


def identify(env: Environment, path: str) -> Source | None:
    with files.open_bytes(path) as file:
        if not _HEADER.match(file.read(500)):
            return None
    session_id = store.session_id_in(path)
    return Source(AGENT.name, session_id, path, os.path.dirname(path), files.stamp(path), os.path.getsize(path))
