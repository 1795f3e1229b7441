"""Planning a hand-off into Claude Code."""

from __future__ import annotations

import os

from sessionferry.agents.claude import authors, layout, program, read, settings, store, tools
from sessionferry.agents.claude.records import NO_MODEL, ORIGIN_ROW, WORKDIR_KEY, Fields, relocated_row, title_row
from sessionferry.agents.claude.store import default_root
from sessionferry.agents.kit import provenance, task_files
from sessionferry.agents.kit.times import iso
from sessionferry.agents.writing import Destination, Draft, Prompt, Reply, Written, appended, room_in
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import CreateFile
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import Kind, Shell, Source, ToolCall, Turn
from sessionferry.notices import notice
from sessionferry.storage.jsonl import encode_lines

_LAST_PROMPT_LENGTH = 200
_USUAL_CONTEXT_TOKENS = room_in(settings.USUAL_WINDOW)
_RESERVED_TOKENS = 48_000
"""2.1.358 compacts once fewer than 33,000 tokens of the window are free, and its own prompt takes about 13,000."""


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    root = env.absolute(store) if store else default_root(env)
    if not (os.path.isdir(root) or os.path.isfile(layout.config_file(env, root))):
        raise failure(
            Code.STORE_MISSING,
            "claude_store_missing",
            "Claude Code has no store at {root}",
            "Run `claude` once, or name its folder with --store or CLAUDE_CONFIG_DIR.",
            root=root,
        )
    return Destination(
        root=root,
        model=model,
        context_tokens=_room_for(settings.context_window(env, root, workspace, model)),
        default_context_tokens=_USUAL_CONTEXT_TOKENS,
    )


def _room_for(window: int | None) -> int | None:
    return window and min(room_in(window), max(window - _RESERVED_TOKENS, window // 4))


def require_model(env: Environment, root: str, workspace: str, model: str) -> None:
    endpoint = program.endpoint(env, root, workspace, model)
    if "/" in model.removeprefix("anthropic/") and endpoint.provider == "anthropic" and not endpoint.url:
        raise failure(
            Code.NO_MODEL,
            "claude_foreign_model",
            "Claude Code would ask Anthropic for {model}, which is no model of theirs.",
            "Check the name, or set ANTHROPIC_BASE_URL to a server that has it.",
            model=model,
        )


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    session_id = env.new_uuid()
    folder = layout.project_folder(env, destination.root, _as_launched(draft.workspace))
    path = os.path.join(folder, session_id + store.SUFFIX)
    records = _rows(env, draft, session_id, None)
    if draft.copied_from:
        records.append({"type": ORIGIN_ROW, "copiedFrom": draft.copied_from, "sessionId": session_id})
    if draft.title.strip():
        records.append(title_row(session_id, draft.title))
    changes = Changes(
        steps=[*task_files.plan(destination.root, session_id, draft.todos), CreateFile(path, encode_lines(records))],
        touched=[
            Touched(agent=store.NAME, root=destination.root, id=session_id, workspace=draft.workspace, is_new=True)
        ],
        summary=[notice("claude_create", "Claude Code: create {path}", path=path)],
    )
    return Written(id=session_id, path=path, changes=changes)


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    # Measured first, so that a row which arrives while the file is read stops the write.
    size = os.path.getsize(target.path)
    transcript = read.open(target)
    if transcript.info.is_subagent:
        raise failure(
            Code.UNSUPPORTED,
            "claude_subagent_not_resumable",
            "Claude Code cannot resume a subagent's conversation.",
            "Add --new to make a new one.",
        )
    leaf = transcript.leaf_uuid
    records = _rows(env, draft, target.id, leaf) + _restated(transcript, target.id)
    changes = Changes(
        steps=[appended(target.path, size, records), *task_files.plan(target.root, target.id, draft.todos)],
        touched=[Touched(agent=store.NAME, root=target.root, id=target.id, workspace=transcript.info.workspace)],
        summary=[notice("claude_append", "Claude Code: add to {path}", path=target.path)],
    )
    return Written(id=target.id, path=target.path, changes=changes)


def _as_launched(workspace: str) -> str:
    """The agent resolves links in the folder that it starts in."""
    return os.path.realpath(workspace) if os.path.isdir(workspace) else workspace


def _restated(transcript: read.Transcript, session_id: str) -> list[Fields]:
    """The rows that the picker looks for at the end of the file."""
    facts, restated = transcript.outline.facts, []
    if facts.relocated_cwd:
        restated.append(relocated_row(session_id, facts.relocated_cwd))
    if facts.ai_title:
        restated.append({"type": "ai-title", "aiTitle": facts.ai_title, "sessionId": session_id})
    if facts.custom_title:
        restated.append(title_row(session_id, facts.custom_title))
    return restated


def _rows(env: Environment, draft: Draft, session_id: str, parent: str | None) -> list[Fields]:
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
            content = authors.as_command(turn.skill, turn.text)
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
            call_id, call = self._new_id("toolu"), use.call.call or ToolCall("tool", {})
            name, given = tools.encode(call, use.call.origin, self._workspace)
            block = {"type": "tool_use", "id": call_id, "name": name, "input": given}
            self._add(use.call, {**message, "content": [block]}, _workdir_mark(call))
            outcome = f"Error: {use.result.text}" if use.result.failed else tools.outcome(call, use.result.text)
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


def _workdir_mark(call: ToolCall) -> Fields:
    match call.actions:
        case [Shell(workdir=str(workdir))] if workdir:
            return {WORKDIR_KEY: workdir}
    return {}


def _content(turn: Turn) -> str | list[Fields]:
    if not turn.images:
        return turn.text
    text: list[Fields] = [{"type": "text", "text": turn.text}] if turn.text.strip() else []
    return text + [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}
        for image in turn.images
    ]
