"""Transcripts as Claude Code 2.1 writes them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.histories.script import Script, Step

Row = dict[str, Any]

_MODEL = "claude-opus-5-6"
_SPILL_FROM = 30_000
_USAGE = {
    "input_tokens": 3,
    "cache_creation_input_tokens": 1210,
    "cache_read_input_tokens": 48211,
    "output_tokens": 220,
    "output_tokens_details": {"thinking_tokens": 0},
    "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
    "service_tier": "standard",
    "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": 1210},
    "inference_geo": "",
    "iterations": [],
    "speed": "standard",
}


class Transcript:
    def __init__(self, home: Path, script: Script) -> None:
        self.path = home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", script.workspace) / f"{script.id}.jsonl"
        self._script = script
        self._last: str | None = None

    def write(self) -> None:
        """Appends what the script has not yet said."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            for row in self._rows():
                self._script.written += file.write(msgspec.json.encode(row) + b"\n")

    def _rows(self) -> Iterator[Row]:
        script = self._script
        for prompt, steps in script.exchanges():
            is_first = self._last is None
            snapshot = {"messageId": script.uuid(), "trackedFileBackups": {}, "timestamp": script.tick()}
            yield {"type": "file-history-snapshot", "messageId": snapshot["messageId"], "snapshot": snapshot}
            message = {"role": "user", "content": prompt}
            yield self._linked("user", promptId=script.uuid(), message=message, origin={"kind": "human"})
            if is_first:
                yield from map(self._attachment, ("environment", "skill_listing", "instructions", "session_context"))
                yield {"type": "ai-title", "aiTitle": script.title, "sessionId": script.id}
            for step in steps:
                yield from self._step(step)
            yield self._linked("system", subtype="turn_duration", durationMs=2315, isMeta=False)
            yield {"type": "last-prompt", "lastPrompt": prompt[:200], "leafUuid": self._last, "sessionId": script.id}

    def _linked(self, kind: str, **fields: Any) -> Row:
        script = self._script
        parent, self._last = self._last, script.uuid()
        return {
            "parentUuid": parent,
            "isSidechain": False,
            "type": kind,
            **fields,
            "uuid": self._last,
            "timestamp": script.tick(),
            "userType": "external",
            "entrypoint": "cli",
            "cwd": script.workspace,
            "sessionId": script.id,
            "version": "2.1.358",
            "gitBranch": "main",
        }

    def _attachment(self, kind: str) -> Row:
        text = self._script.corpus.prose(self._script.chance, 600)
        rendered = [{"content": f"<system-reminder>\n{text}\n</system-reminder>"}]
        return self._linked("attachment", attachment={"type": kind, "content": text}, rendered=rendered)

    def _step(self, step: Step) -> Iterator[Row]:
        script = self._script
        reply_id, request_id, call_id = (prefix + script.hex(24) for prefix in ("msg_", "req_", "toolu_"))
        for block in _blocks(step, call_id):
            message = {
                "id": reply_id,
                "type": "message",
                "role": "assistant",
                "model": _MODEL,
                "content": [block],
                "stop_reason": "tool_use" if step.tool else "end_turn",
                "stop_sequence": None,
                "usage": _USAGE,
            }
            yield self._linked("assistant", message=message, requestId=request_id)
        if step.tool:
            output = self._spilled(step.output) if step.tool == "shell" else step.output
            message = {"role": "user", "content": [{"tool_use_id": call_id, "type": "tool_result", "content": output}]}
            outcome = _outcome(step, output)
            yield self._linked("user", message=message, toolUseResult=outcome, sourceToolAssistantUUID=self._last)

    def _spilled(self, output: str) -> str:
        """Long output goes to a side file. The huge line stays, as it did in older versions."""
        if len(output) < _SPILL_FROM or len(output) == self._script.long_output:
            return output
        path = self.path.with_suffix("") / "tool-results" / f"{self._script.hex(9)}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        self._script.written += path.write_bytes(output.encode())
        heading = f"Output too large ({len(output) / 1024:.1f}KB). Full output saved to: {path}"
        return f"<persisted-output>\n{heading}\n\nPreview (first 2KB):\n{output[:2000]}\n...\n</persisted-output>"


def _blocks(step: Step, call_id: str) -> Iterator[Row]:
    if step.reasoning:
        yield {"type": "thinking", "thinking": step.reasoning, "signature": step.signature}
    if step.text:
        yield {"type": "text", "text": step.text}
    if step.tool:
        name, arguments = {
            "read": ("Read", {"file_path": step.argument}),
            "shell": ("Bash", {"command": step.argument, "description": "Run the tests"}),
            "edit": ("Edit", {"file_path": step.argument, "old_string": step.old, "new_string": step.new}),
        }[step.tool]
        yield {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def _outcome(step: Step, output: str) -> Row:
    if step.tool == "read":
        return {"type": "text", "file": {"filePath": step.argument, "content": output, "numLines": output.count("\n")}}
    if step.tool == "shell":
        return {"stdout": output, "stderr": "", "interrupted": False, "isImage": False}
    patch = [{"oldStart": 1, "newStart": 1, "lines": ["+" + line for line in step.new.split("\n")]}]
    return {"filePath": step.argument, "oldString": step.old, "newString": step.new, "structuredPatch": patch}
