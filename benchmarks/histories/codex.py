"""Rollouts as Codex writes them: paginated as by 0.177, or in the legacy form of 0.123."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apsw
import msgspec

from benchmarks.histories.databases import created, insert
from benchmarks.histories.script import Script, Step

Payload = dict[str, Any]
Record = tuple[str, Payload]

_USAGE = {"input_tokens": 13244, "cached_input_tokens": 0, "output_tokens": 473, "total_tokens": 13717}
_TOKEN_COUNT = {
    "type": "token_count",
    "info": {"total_token_usage": _USAGE, "last_token_usage": _USAGE, "model_context_window": 258400},
    "rate_limits": {"limit_id": "codex", "primary": None, "secondary": None, "credits": None, "plan_type": None},
}


def create_store(home: Path) -> apsw.Connection:
    (home / ".codex/sessions").mkdir(parents=True)
    return created(home, "codex", ".codex/state_5.sqlite")


class Rollout:
    def __init__(self, home: Path, script: Script) -> None:
        self._started = script.tick()
        name = f"rollout-{self._started[:19].replace(':', '-')}-{script.id}.jsonl"
        self.path = home / ".codex/sessions" / self._started[:10].replace("-", "/") / name
        self._script = script
        self._is_paginated = script.chance.random() < 0.5
        self._ordinal = 0
        self._task = ""

    def write(self) -> None:
        """Appends what the script has not yet said."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            for kind, payload in self._records():
                ordinal = {"ordinal": self._ordinal} if self._is_paginated else {}
                record = {"timestamp": self._script.tick(), **ordinal, "type": kind, "payload": payload}
                self._script.written += file.write(msgspec.json.encode(record) + b"\n")
                self._ordinal += 1

    def register(self, database: apsw.Connection) -> None:
        script = self._script
        insert(
            database,
            "threads",
            id=script.id,
            rollout_path=str(self.path),
            created_at=script.started_ms // 1000,
            updated_at=script.time_ms // 1000,
            source="cli",
            model_provider="openai",
            cwd=script.workspace,
            title=script.title,
            sandbox_policy='{"type":"disabled"}',
            approval_mode="never",
            history_mode="paginated" if self._is_paginated else "legacy",
        )

    def _records(self) -> Iterator[Record]:
        script = self._script
        if not self._ordinal:
            yield from self._opening()
        for prompt, steps in script.exchanges():
            self._task = script.uuid()
            yield "event_msg", {"type": "task_started", "turn_id": self._task, "model_context_window": 258400}
            yield "turn_context", {"turn_id": self._task, "cwd": script.workspace, "model": "gpt-5.5"}
            yield self._message("user", prompt)
            yield self._shown("UserMessage", "user_message", prompt)
            for step in steps:
                yield from self._step(step)
            yield "event_msg", {"type": "task_complete", "turn_id": self._task, "last_agent_message": step.text}

    def _opening(self) -> Iterator[Record]:
        script = self._script
        header = {
            "id": script.id,
            "timestamp": self._started,
            "cwd": script.workspace,
            "originator": "codex-tui",
            "cli_version": "0.177.3" if self._is_paginated else "0.123.0",
            "source": "cli",
            "model_provider": "openai",
            "base_instructions": {"text": script.corpus.prose(script.chance, 14_000)},
        }
        yield "session_meta", header | ({"history_mode": "paginated"} if self._is_paginated else {})
        yield self._message("developer", script.corpus.prose(script.chance, 10_000))
        yield self._message("user", f"<environment_context>\n  <cwd>{script.workspace}</cwd>\n</environment_context>")

    def _step(self, step: Step) -> Iterator[Record]:
        if step.reasoning:
            summary = [{"type": "summary_text", "text": step.reasoning}]
            yield self._item("reasoning", summary=summary, content=None, encrypted_content="gAAAA" + step.signature)
        if step.text:
            yield self._shown("AgentMessage", "agent_message", step.text)
            yield self._message("assistant", step.text)
        if step.tool:
            yield from (self._patch if step.tool == "edit" else self._command)(step, "call_" + self._script.hex(24))
        if self._is_paginated:
            usages = {"usage": _USAGE, "turn_token_usage": _USAGE, "thread_token_usage": _USAGE}
            yield "token_usage_record", {"thread_id": self._script.id, "turn_id": self._task, **usages}
        yield "event_msg", _TOKEN_COUNT

    def _command(self, step: Step, call_id: str) -> Iterator[Record]:
        command = step.argument if step.tool == "shell" else f"cat {step.argument}"
        arguments = msgspec.json.encode({"cmd": command, "workdir": self._script.workspace}).decode()
        yield self._item("function_call", name="exec_command", arguments=arguments, call_id=call_id)
        ran = {"command": ["/bin/bash", "-c", command], "status": "completed", "aggregated_output": step.output}
        if self._is_paginated:
            yield self._completed({"type": "CommandExecution", "id": call_id, **ran, "exit_code": 0})
        else:
            yield "event_msg", {"type": "exec_command_end", "call_id": call_id, **ran, "exit_code": 0}
        heading = f"Chunk ID: {self._script.hex(6)}\nWall time: 0.0512 seconds\nProcess exited with code 0\nOutput:\n"
        yield self._item("function_call_output", call_id=call_id, output=heading + step.output)

    def _patch(self, step: Step, call_id: str) -> Iterator[Record]:
        hunk = "@@\n-" + step.old.replace("\n", "\n-") + "\n+" + step.new.replace("\n", "\n+")
        patch = f"*** Begin Patch\n*** Update File: {step.argument}\n{hunk}\n*** End Patch\n"
        yield self._item("custom_tool_call", status="completed", call_id=call_id, name="apply_patch", input=patch)
        if self._is_paginated:
            changes = {step.argument: {"type": "update", "unified_diff": hunk, "move_path": None}}
            yield self._completed({"type": "FileChange", "id": call_id, "changes": changes, "status": "completed"})
        output = f"Exit code: 0\nWall time: 0 seconds\nOutput:\n{step.output}"
        yield self._item("custom_tool_call_output", call_id=call_id, output=output)

    def _item(self, kind: str, **fields: Any) -> Record:
        if self._is_paginated:
            fields |= {
                "id": self._script.hex(24),
                "internal_chat_message_metadata_passthrough": {"turn_id": self._task},
            }
        return "response_item", {"type": kind, **fields}

    def _message(self, role: str, text: str) -> Record:
        part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return self._item("message", role=role, content=[part])

    def _shown(self, item_type: str, legacy_type: str, text: str) -> Record:
        if not self._is_paginated:
            return "event_msg", {"type": legacy_type, "message": text}
        part = {"type": "Text" if item_type == "AgentMessage" else "text", "text": text}
        return self._completed({"type": item_type, "id": self._script.uuid(), "content": [part]})

    def _completed(self, item: Payload) -> Record:
        times = {"started_at_ms": self._script.time_ms, "completed_at_ms": self._script.time_ms}
        ids = {"thread_id": self._script.id, "turn_id": self._task}
        return "event_msg", {"type": "item_completed", **ids, "item": item, **times}
