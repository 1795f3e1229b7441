"""The first versions' `tmp/HASH/chats/session-TIME-ID8.json`, which the agent has left behind.

Each of its messages is put into today's records, and read as those are.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, json

from sessionferry.agents.interface import Conversation
from sessionferry.agents.kit import genai
from sessionferry.agents.kit.hashed_folders import workspace_by_hash
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.qwen.records import Message, Outcome, Record
from sessionferry.agents.qwen.turns import Turns
from sessionferry.model import Info, Source, Turn
from sessionferry.storage.decoding import ANY, BadRecord, Damage, dig, list_at, text_at
from sessionferry.storage.files import open_stored

_COUNTS = {
    "promptTokenCount": "input",
    "cachedContentTokenCount": "cached",
    "candidatesTokenCount": "output",
    "thoughtsTokenCount": "thoughts",
    "totalTokenCount": "total",
}


class EarlyChat(Conversation):
    def __init__(self, source: Source) -> None:
        self._source, self.damage = source, Damage()
        with open_stored(source.path) as file:
            content = file.read()
        try:
            document = ANY.decode(content)
        except BadRecord as reason:
            self.damage.add(source.path, reason)
            document = {"messages": list(map(ANY.decode_or, genai.whole_messages(content)))}
        self._messages = list_at(document, "messages")
        updated_ms = parse_ms(dig(document, "lastUpdated")) or os.stat(source.path).st_mtime_ns // 1_000_000
        self.info = Info(
            workspace=workspace_by_hash([source.path], text_at(document, "projectHash")),
            created_ms=parse_ms(dig(document, "startTime")) or updated_ms,
            updated_ms=updated_ms,
            model=next(filter(None, (text_at(each, "model") for each in reversed(self._messages))), None),
        )

    def history(self) -> Iterator[Turn]:
        turns = Turns(self._source, self.info.workspace, None, {})
        for number, message in enumerate(self._messages, 1):
            try:
                for record in _records_of(message, text_at(message, "id") or f"{self._source.id}-{number}"):
                    yield from turns.of(record, None)
            except BadRecord as reason:
                self.damage.add(f"{self._source.path}, message {number}", reason)


def _records_of(message: Any, key: str) -> Iterator[Record]:
    def record(uuid: str, record_type: str, parts: object, **fields: Any) -> Record:
        content = Message(parts=Raw(json.encode(parts)))
        return Record(uuid, record_type, timestamp=message.get("timestamp"), message=content, **fields)

    if text_at(message, "type") == "user":
        yield record(key, "user", message.get("content"))
    elif text_at(message, "type") in ("qwen", "gemini"):
        calls, tokens = list_at(message, "toolCalls"), message.get("tokens")
        parts = [{"text": text_at(message, "content")}, *({"functionCall": call} for call in calls)]
        usage = Raw(json.encode({new: dig(tokens, old) for new, old in _COUNTS.items()})) if tokens else Raw()
        yield record(key, "assistant", parts, model=message.get("model"), usage_metadata=usage)
        for at, call in enumerate(calls):
            yield record(
                f"{key}-{at}", "tool_result", dig(call, "result"), tool_call_result=Outcome(dig(call, "status"))
            )
