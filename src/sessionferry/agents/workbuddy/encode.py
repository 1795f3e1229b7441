"""Spelling a draft as the engine's records."""

from __future__ import annotations

from base64 import b64decode
from hashlib import sha256
from typing import Any

import msgspec

from sessionferry.agents.kit import provenance
from sessionferry.agents.workbuddy import layout, tools
from sessionferry.agents.writing import Message, Prompt, Reply, ToolUse
from sessionferry.environment import Environment
from sessionferry.model import Image, Turn

Json = dict[str, Any]


def title_record(env: Environment, session_id: str, workspace: str, title: str) -> Json:
    stamp = {"id": env.new_uuid(), "timestamp": env.now_ms(), "sessionId": session_id}
    return {"type": "custom-title", "customTitle": title, **stamp, "cwd": layout.engine_spelling(workspace)}


class Speller:
    """Links each record to the one before: the engine silently drops all that precedes a broken link."""

    def __init__(self, env: Environment, root: str, session_id: str, workspace: str, parent_id: str | None) -> None:
        self.records: list[Json] = []
        self.blobs: dict[str, bytes] = {}
        """Images, by the path that the records cite."""
        self._env = env
        self._root = root
        self._workspace = workspace
        self._place = {"sessionId": session_id, "cwd": layout.engine_spelling(workspace)}
        self._parent_id = parent_id

    def add(self, message: Message) -> None:
        if isinstance(message, Prompt):
            self._add_prompt(message.turn)
        else:
            self._add_reply(message)

    def _add_prompt(self, turn: Turn) -> None:
        content: list[Json] = [{"type": "input_text", "text": turn.text}] if turn.text else []
        content += [{"type": "input_image", "image": self._blob(image)} for image in turn.images]
        self._add_record(turn, "message", {"startsNewUserRequest": True}, role="user", content=content)

    def _add_reply(self, reply: Reply) -> None:
        step = {"messageId": self._env.random_bytes(16).hex()}
        if reply.text:
            content = [{"type": "output_text", "text": reply.text.text}]
            self._add_record(reply.text, "message", step, role="assistant", status="completed", content=content)
        names = [self._add_call(use.call, step) for use in reply.uses]
        for use, name in zip(reply.uses, names, strict=True):
            self._add_result(use, name, step)

    def _add_call(self, turn: Turn, step: Json) -> str:
        assert turn.call
        name, given = tools.spell_call(turn.call, self._workspace)
        arguments = msgspec.json.encode(given).decode()
        self._add_record(turn, "function_call", step, callId=turn.call_id, name=name, arguments=arguments)
        return name

    def _add_result(self, use: ToolUse, name: str, step: Json) -> None:
        text = use.result.text
        details: Json = {"content": text}
        if use.result.images:
            blocks = [{"type": "text", "text": text}] * bool(text) + [self._blob(image) for image in use.result.images]
            details["content"], text = blocks, msgspec.json.encode(blocks).decode()
        if use.result.failed:
            details["rawResponse"] = {"is_error": True}
        self._add_record(
            use.result,
            "function_call_result",
            step | {"toolResult": details},
            callId=use.call.call_id,
            name=name,
            status="completed",
            output={"type": "text", "text": text},
        )

    def _add_record(self, turn: Turn, record_type: str, data: Json, **payload: Any) -> None:
        record: Json = {"id": self._env.new_uuid(), "parentId": self._parent_id, "timestamp": turn.time_ms}
        record |= {"type": record_type, **payload, "providerData": {"agent": "cli", **data}, **self._place}
        record[provenance.KEY] = provenance.mark(turn)
        self.records.append({key: value for key, value in record.items() if value is not None})
        self._parent_id = self.records[-1]["id"]

    def _blob(self, image: Image) -> Json:
        content = b64decode(image.base64)
        digest = sha256(content).hexdigest()
        path = layout.blob_path(self._root, digest, image.media_type)
        self.blobs[path] = content
        reference = {"blob_id": digest, "mime": image.media_type, "size": len(content), "blob_path": path}
        return {"type": "image_blob_ref", **reference}
