"""Spelling a draft as a chain of transcript rows."""

from __future__ import annotations

from typing import Any

from sessionferry.agents.claude import native_tools, prompts
from sessionferry.agents.claude.records import NO_MODEL, WORKDIR_KEY
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.times import iso
from sessionferry.agents.writing import Draft, Prompt, Reply
from sessionferry.environment import Environment
from sessionferry.model import Kind, Turn

Fields = dict[str, Any]
_LAST_PROMPT_LENGTH = 200


def spell(env: Environment, draft: Draft, session_id: str, parent: str | None) -> list[Fields]:
    """The draft's rows, hung on `parent`, and the row that makes their last one the live leaf."""
    chain = _Chain(env, draft.workspace, session_id, parent)
    last_prompt = {}
    for message in draft.messages:
        if isinstance(message, Prompt):
            chain.add_prompt(message.turn)
            if message.turn.kind is Kind.USER:
                last_prompt = {"lastPrompt": message.turn.text[:_LAST_PROMPT_LENGTH]}
        else:
            chain.add_reply(message)
    return [*chain.rows, {"type": "last-prompt", **last_prompt, "leafUuid": chain.leaf, "sessionId": session_id}]


def title_row(session_id: str, title: str) -> Fields:
    """It belongs at the end of a file: the picker reads only the first and last 64 KB."""
    return {"type": "custom-title", "customTitle": title, "sessionId": session_id}


def relocated_row(session_id: str, workspace: str) -> Fields:
    return {"type": "relocated", "sessionId": session_id, "relocatedCwd": workspace}


class _Chain:
    def __init__(self, env: Environment, workspace: str, session_id: str, leaf: str | None) -> None:
        self.rows: list[Fields] = []
        self.leaf = leaf
        self._env = env
        self._workspace = workspace
        self._session_id = session_id

    def add_prompt(self, turn: Turn) -> None:
        content, flags = _content(turn), {}
        if turn.kind is Kind.INJECTED:
            flags = {"isMeta": True}
        elif turn.origin is None and turn.kind is Kind.COMPACTION:
            flags = {"isCompactSummary": True}
        elif turn.origin is None and turn.skill and turn.text.startswith(f"/{turn.skill}") and not turn.images:
            content = prompts.as_command(turn.skill, turn.text)
        self._add(turn, {"role": "user", "content": content}, flags)

    def add_reply(self, reply: Reply) -> None:
        # One id for all of a reply's rows holds parallel calls together. A real model name would switch the session.
        message = {
            "id": self._new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": NO_MODEL,
            "stop_reason": "tool_use" if reply.uses else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }
        if reply.text:
            self._add(reply.text, {**message, "content": [{"type": "text", "text": reply.text.text}]}, {})
        results = []
        for use in reply.uses:
            # A fresh id, as the agent drops a call whose id it has seen anywhere in the file.
            call_id, native = self._new_id("toolu"), native_tools.spell(use, self._workspace)
            block = {"type": "tool_use", "id": call_id, "name": native.name, "input": native.input}
            self._add(
                use.call, {**message, "content": [block]}, {WORKDIR_KEY: native.workdir} if native.workdir else {}
            )
            outcome = f"Error: {use.result.text}" if use.result.failed else native.outcome
            results.append((use.result, call_id, {"toolUseResult": outcome, "sourceToolAssistantUUID": self.leaf}))
        for turn, call_id, fields in results:
            result = {"type": "tool_result", "tool_use_id": call_id, "content": _content(turn), "is_error": turn.failed}
            self._add(turn, {"role": "user", "content": [result]}, fields)

    def _add(self, turn: Turn, message: Fields, fields: Fields) -> None:
        uuid = self._env.new_uuid()
        row = {
            "parentUuid": self.leaf,
            "isSidechain": False,
            # Ahead of the message, which may be longer than the part of the file in which the picker looks for them.
            "entrypoint": "cli",
            "cwd": self._workspace,
            "type": message["role"],
            "message": message,
            "uuid": uuid,
            "timestamp": iso(turn.time_ms or self._env.now_ms()),
            **fields,
            "userType": "external",
            "sessionId": self._session_id,
        }
        if mark := provenance.mark(turn):
            row[provenance.KEY] = mark
        self.rows.append(row)
        self.leaf = uuid

    def _new_id(self, prefix: str) -> str:
        return f"{prefix}_{self._env.random_bytes(12).hex()}"


def _content(turn: Turn) -> str | list[Fields]:
    if not turn.images:
        return turn.text
    text: list[Fields] = [{"type": "text", "text": turn.text}] if turn.text.strip() else []
    return text + [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}
        for image in turn.images
    ]
