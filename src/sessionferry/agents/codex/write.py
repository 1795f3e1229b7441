"""Planning a hand-off into Codex: a rollout first, then the row by which the picker finds it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents.codex import database, tools
from sessionferry.agents.codex.config import VENDOR, Config
from sessionferry.agents.codex.records import ACTION_KEY, ORIGINATOR, read_header
from sessionferry.agents.codex.store import AGENT, home, is_archived, lock_path, rollout_path
from sessionferry.agents.kit import patch_text, provenance, sql
from sessionferry.agents.kit.times import iso
from sessionferry.agents.writing import Destination, Draft, ImageLimits, Prompt, Reply, ToolUse, Written, room_in
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import AppendToFile, CopyFile, CreateFile, RemovePath, RowChange, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import Action, Edit, Image, Kind, Read, Shell, Source, Todo, ToolCall, Turn, Write
from sessionferry.notices import notice
from sessionferry.storage.decoding import Damage, Decoder
from sessionferry.storage.jsonl import encode_lines, lines
from sessionferry.storage.sqlite import Database, Row

Json = dict[str, Any]

_NO_TIME = {"secs": 0, "nanos": 0}
_VENDOR_CONTEXT_TOKENS = 258_400
_OTHER_CONTEXT_TOKENS = 128_000
_VENDOR_IMAGES = ImageLimits(count=400, pixels=6000, bytes_each=20 << 20, bytes_in_all=32 << 20)
"""OpenAI takes 500 images and 50 MB in a request, and scales images itself."""


class _Numbered(Struct, gc=False):
    ordinal: int = 0


_NUMBERED: Decoder[_Numbered] = Decoder(_Numbered)


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    root = env.absolute(store) if store else home(env)
    if not os.path.isdir(root):
        hint = "Start Codex once, or set CODEX_HOME to its folder."
        raise failure(
            Code.STORE_MISSING, "codex_never_ran", "Codex has never run here: there is no {root}", hint, root=root
        )
    database.writable_copies(_as_started_in(env, workspace), root)
    config = Config(root, workspace)
    provider, name = config.split(model)
    found = Destination(
        root=root,
        model=f"{provider}/{name}" if name else None,
        context_tokens=min(filter(None, [room_in(config.context_tokens), room_in(config.compacts_at)]), default=None),
        default_context_tokens=room_in(_VENDOR_CONTEXT_TOKENS if provider == VENDOR else _OTHER_CONTEXT_TOKENS),
    )
    if provider == VENDOR:
        found.images = _VENDOR_IMAGES
    if provider != config.provider:
        found.warnings.append(
            notice(
                "codex_other_provider",
                "Codex's picker lists only threads of {provider}, so resume this one by its id.",
                provider=config.provider,
            )
        )
    return found


def _as_started_in(env: Environment, workspace: str) -> Environment:
    """Codex resolves a relative CODEX_SQLITE_HOME against the folder that it is started in."""
    return replace(env, cwd=workspace)


def todo_call(todos: list[Todo]) -> ToolCall:
    """Codex keeps a plan nowhere but in this call."""
    return ToolCall("update_plan", {"plan": [{"step": each.text, "status": each.status} for each in todos]})


def require_model(env: Environment, root: str, workspace: str, model: str) -> None:
    config = Config(root, workspace)
    if not config.may_serve(model):
        raise failure(
            Code.NO_MODEL,
            "codex_unknown_provider",
            "Codex has no provider {provider} for the model {model}.",
            "Its providers are {known}. Others go under `model_providers` in config.toml.",
            provider=model.partition("/")[0],
            model=model,
            known=config.providers,
        )


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    root, thread_id, created = destination.root, env.new_uuid(), _first_time(draft)
    started = datetime.fromtimestamp(created / 1000).strftime("%Y-%m-%dT%H-%M-%S")  # Codex names files in local time.
    path = rollout_path(root, started, thread_id, thread_id)
    header = {
        "id": thread_id,
        "cwd": draft.workspace,
        "originator": ORIGINATOR,
        "cli_version": "0.0.0",
        "source": "cli",
        "model_provider": Config(root).split(destination.model)[0],
        "history_mode": "paginated",
    }
    encoder = _Encoder(env, thread_id, draft, first_ordinal=0)
    encoder.header({**header, "timestamp": iso(created), provenance.KEY: draft.copied_from})
    steps: list[Step] = [CreateFile(path, encode_lines(encoder.records()))]
    row = _thread_row(draft) | header | {"rollout_path": path}
    steps += database.change_state(
        _as_started_in(env, draft.workspace), root, lambda opened, at: [database.insert_thread(opened, at, row)]
    )
    changes = Changes(
        steps=steps + database.index_name(env, root, {thread_id: draft.title}),
        touched=[Touched(agent=AGENT, root=root, id=thread_id, workspace=draft.workspace, is_new=True)],
        summary=[notice("codex_create", "Codex: create the thread {id}", id=thread_id)],
    )
    return Written(id=thread_id, path=path, changes=changes)


def _thread_row(draft: Draft) -> Row:
    prompts = (message.turn for message in draft.messages if isinstance(message, Prompt))
    typed = (turn.text.strip() for turn in prompts if turn.kind is Kind.USER and turn.text.strip())
    # The picker leaves out a thread whose preview is empty.
    preview = next(typed, draft.title or "[Image]")
    row = database.new_thread_row(preview, _first_time(draft), _last_time(draft))
    return row | {"name": draft.title or None, "tokens_used": draft.estimated_tokens}


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    if is_archived(target.path):
        hint = "Run `codex unarchive {id}` first, or add --new."
        raise failure(
            Code.UNSUPPORTED,
            "codex_archived",
            "The Codex thread {id} is archived, so it cannot go on.",
            hint,
            id=target.id,
        )
    header = database.require_known_format(target.path, read_header(target.path))
    size, is_torn, next_ordinal = _end_of(target.path)
    encoder = _Encoder(env, target.id, draft, next_ordinal if header.history_mode == "paginated" else None)
    content = b"\n" * is_torn + encode_lines(encoder.records())
    path = target.path.removesuffix(".zst")
    changes = Changes(
        touched=[Touched(agent=AGENT, root=target.root, id=target.id, workspace=draft.workspace)],
        locks=[lock_path(target.root, target.id)],
        summary=[notice("codex_append", "Codex: add to the thread {id}", id=target.id)],
    )
    if path == target.path:
        changes.steps.append(AppendToFile(path, size, content))
    else:  # Codex too unpacks a rollout before it goes on with it.
        changes.steps.append(CopyFile(target.path, path, suffix=content))
        changes.deletions.append(RemovePath(target.path, successor=path))

    def refreshed(opened: Database, _: str) -> Iterator[RowChange]:
        time_ms = _last_time(draft)
        for row in sql.rows_with(opened, "threads", "id", [target.id]):
            registered = str(row["rollout_path"]).removesuffix(".zst")
            wanted = {"rollout_path": path if database.is_left_behind(registered, path) else registered}
            if isinstance(row["updated_at"], int) and row["updated_at"] < time_ms // 1000:
                wanted |= database.times("updated_at", time_ms) | database.times("recency_at", time_ms)
            yield from sql.updates("threads", row, ["id"], wanted)

    changes.steps += database.change_state(_as_started_in(env, draft.workspace), target.root, refreshed)
    return Written(id=target.id, path=path, changes=changes)


def _end_of(path: str) -> tuple[int, bool, int]:
    """The size, whether the last line lacks its end, and the next ordinal. A repeated ordinal freezes the screen."""
    size, is_torn, highest = 0, False, 0
    for offset, line in lines(path, Damage()):
        size, is_torn = offset + len(line), not line.endswith(b"\n")
        highest = max(highest, _NUMBERED.decode_or(line, _Numbered()).ordinal)
    return size, is_torn, highest + 1


class _Encoder:
    """Turns messages into the lines of a rollout: each once for the model and once for the screen.

    It writes no item ids, which the API would refuse, and no `turn_context`, which would set the model.
    """

    def __init__(self, env: Environment, thread_id: str, draft: Draft, first_ordinal: int | None) -> None:
        """Without an ordinal, the lines are those of a legacy rollout."""
        self._env = env
        self._thread_id = thread_id
        self._draft = draft
        self._first_ordinal = first_ordinal
        self._is_paginated = first_ordinal is not None
        self._records: list[Json] = []
        self._task_id: str | None = None
        self._has_drawn = False
        self._time_ms = _first_time(draft)
        self._timestamp = iso(self._time_ms)

    def header(self, payload: Json) -> None:
        self._add("session_meta", payload)

    def records(self) -> list[Json]:
        for message in self._draft.messages:
            if isinstance(message, Prompt):
                self._prompt(message.turn)
            else:
                self._reply(message)
        self._token_estimate()
        self._end_task()
        return self._records

    def _prompt(self, turn: Turn) -> None:
        """Like Codex's own injected text, ours is for the model only, and belongs to the task that is under way."""
        if self._task_id is None or (self._has_drawn and turn.kind is not Kind.INJECTED):
            self._end_task()
            self._start_task(turn)
        self._said(turn, {"type": "message", "role": "user", "content": _input_parts(turn.text, turn.images)})
        if turn.kind is Kind.INJECTED:
            return
        self._has_drawn = True
        urls = [_data_url(image) for image in turn.images]
        if self._is_paginated:
            text = [{"type": "text", "text": turn.text}] if turn.text else []
            self._item("UserMessage", content=[*text, *({"type": "image", "image_url": url} for url in urls)])
        else:
            self._event("user_message", message=turn.text, images=urls)

    def _reply(self, reply: Reply) -> None:
        if self._task_id is None:
            self._start_task(next(reply.turns()))
        self._has_drawn = True
        if turn := reply.text:
            part = {"type": "output_text", "text": turn.text}
            self._said(turn, {"type": "message", "role": "assistant", "content": [part]})
            if self._is_paginated:
                self._item("AgentMessage", content=[{"type": "Text", "text": turn.text}])
            else:
                self._event("agent_message", message=turn.text)
        for use in reply.uses:
            self._call(use.call)
        for use in reply.uses:
            self._result(use)

    def _call(self, turn: Turn) -> None:
        action = _only_action(turn)
        name, arguments = _native_call(turn)
        if isinstance(action, Write | Edit):
            payload = {"type": "custom_tool_call", "name": name, "input": arguments["input"]}
        else:
            payload = {"type": "function_call", "name": name, "arguments": msgspec.json.encode(arguments).decode()}
        record = self._said(turn, payload | {"call_id": turn.call_id})
        if action and turn.origin and tools.TOOLS.call(name, arguments).actions != (action,):
            record[ACTION_KEY] = tools.ExactAction.of(action)

    def _result(self, use: ToolUse) -> None:
        action, result = _only_action(use.call), use.result
        text = _with_header(result, action)
        kind = "custom_tool_call_output" if isinstance(action, Write | Edit) else "function_call_output"
        output = _input_parts(text, result.images) if result.images else text
        self._said(result, {"type": kind, "call_id": use.call.call_id, "output": output})
        if isinstance(action, Write | Edit):
            self._draw_file_change(use, action)
        elif action and self._is_paginated:  # A legacy rollout has no record that draws a command.
            self._draw_command(use, action)
        else:
            self._draw_other_call(use)

    def _draw_command(self, use: ToolUse, action: Shell | Read) -> None:
        command = _command(action)
        self._item(
            "CommandExecution",
            id=use.call.call_id,
            command=["bash", "-lc", command],
            cwd=_file_url(self._draft.workspace),
            # As a "read", the screen would show the file's name and hide the output.
            parsed_cmd=[{"type": "unknown", "cmd": command}],
            source="agent",
            status=_status(use),
            aggregated_output=use.result.text,
            exit_code=int(use.result.failed),
        )

    def _draw_file_change(self, use: ToolUse, action: Write | Edit) -> None:
        if isinstance(action, Write):
            change = {"type": "add", "content": action.content}
        else:
            change = {"type": "update", "unified_diff": patch_text.unified_diff(action)}
        failed, text = use.result.failed, use.result.text
        fields = {"changes": {action.path: change}, "stdout": "" if failed else text, "stderr": text if failed else ""}
        if self._is_paginated:
            self._item("FileChange", id=use.call.call_id, status=_status(use), **fields)
        else:
            ids = {"call_id": use.call.call_id, "turn_id": self._task_id}
            self._event("patch_apply_end", **ids, success=not failed, status=_status(use), **fields)

    def _draw_other_call(self, use: ToolUse) -> None:
        name, arguments = _native_call(use.call)
        agent = (self._draft.copied_from or "tool").partition(":")[0]
        invocation = {"server": agent, "tool": name, "arguments": arguments}
        result = {"content": [{"type": "text", "text": use.result.text}], "isError": use.result.failed}
        if self._is_paginated:
            self._item("McpToolCall", id=use.call.call_id, **invocation, status=_status(use), result=result)
        else:
            outcome = {"duration": _NO_TIME, "result": {"Ok": result}}
            self._event("mcp_tool_call_end", call_id=use.call.call_id, invocation=invocation, **outcome)

    def _token_estimate(self) -> None:
        """Without it Codex takes the context for empty, and does not compact one that is too long."""
        tokens = self._draft.estimated_tokens
        usage = dict.fromkeys(("cached_input_tokens", "output_tokens", "reasoning_output_tokens"), 0)
        usage |= {"input_tokens": tokens, "total_tokens": tokens}
        self._event("token_count", info={"total_token_usage": usage, "last_token_usage": usage})
        self._records[-1][provenance.KEY] = "estimate"  # Nobody spent these tokens.

    def _start_task(self, first: Turn) -> None:
        self._advance_to(first)
        self._task_id = self._env.new_uuid()
        self._event("task_started", turn_id=self._task_id, started_at=self._time_ms // 1000)

    def _end_task(self) -> None:
        if self._task_id:
            self._event("task_complete", turn_id=self._task_id)

    def _advance_to(self, turn: Turn) -> None:
        if turn.time_ms and turn.time_ms != self._time_ms:
            self._time_ms, self._timestamp = turn.time_ms, iso(turn.time_ms)

    def _said(self, turn: Turn, payload: Json) -> Json:
        self._advance_to(turn)
        record = self._add("response_item", payload)
        if mark := provenance.mark(turn):
            record[provenance.KEY] = mark
        return record

    def _item(self, kind: str, **fields: Any) -> None:
        item = {"type": kind, "id": f"{self._task_id}-{len(self._records)}", **fields}
        ids = {"thread_id": self._thread_id, "turn_id": self._task_id}
        self._event("item_completed", **ids, item=item, completed_at_ms=self._time_ms)

    def _event(self, kind: str, **fields: Any) -> None:
        self._add("event_msg", {"type": kind, **fields})

    def _add(self, kind: str, payload: Json) -> Json:
        ordinal = {} if self._first_ordinal is None else {"ordinal": self._first_ordinal + len(self._records)}
        self._records.append({"timestamp": self._timestamp, **ordinal, "type": kind, "payload": payload})
        return self._records[-1]


def _first_time(draft: Draft) -> int:
    return next(draft.messages[0].turns()).time_ms or 0


def _last_time(draft: Draft) -> int:
    return max(turn.time_ms or 0 for turn in draft.messages[-1].turns())


def _only_action(turn: Turn) -> Shell | Read | Write | Edit | None:
    actions = turn.call.actions if turn.call else ()
    return actions[0] if len(actions) == 1 and isinstance(actions[0], Shell | Read | Write | Edit) else None


def _native_call(turn: Turn) -> tuple[str, Json]:
    action, call = _only_action(turn), turn.call or ToolCall("tool", {})
    if isinstance(action, Write | Edit):
        return "apply_patch", {"input": patch_text.patch_for(action)}
    if isinstance(action, Read):  # Today's Codex has no tool for reading.
        call = replace(call, actions=(Shell(_command(action)),))
    return (action and tools.TOOLS.encode(call, "")) or (call.name, call.input)


def _command(action: Shell | Read) -> str:
    if isinstance(action, Shell):
        return action.command
    path = shlex.quote(action.path)
    if not (action.first_line or action.line_count):
        return f"cat {path}"
    first = action.first_line or 1
    return f"sed -n '{first},{first + action.line_count - 1 if action.line_count else '$'}p' {path}"


def _with_header(result: Turn, action: Action | None) -> str:
    """The header is how the model, and our reader, learn that a call failed."""
    if isinstance(action, Shell | Read):
        return f"Process exited with code {int(result.failed)}\nOutput:\n{result.text}"
    if action or result.failed or tools.unwrap_output(result.text) != (result.text, False):
        return f"Exit code: {int(result.failed)}\nOutput:\n{result.text}"
    return result.text


def _status(use: ToolUse) -> str:
    return "failed" if use.result.failed else "completed"


def _input_parts(text: str, images: tuple[Image, ...]) -> list[Json]:
    parts = [{"type": "input_text", "text": text}] if text else []
    return parts + [{"type": "input_image", "image_url": _data_url(image)} for image in images]


def _data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


@lru_cache
def _file_url(folder: str) -> str:
    if paths.is_windows_path(folder):
        return PureWindowsPath(paths.spelled_like(folder, "C:\\")).as_uri()
    return PurePosixPath("/", folder).as_uri()
