"""Planning a hand-off: the images, the transcript, then the rows by which the app lists it."""

from __future__ import annotations

import os
from base64 import b64decode
from hashlib import sha256
from typing import Any

import msgspec

from sessionferry.agents.kit import provenance, task_files
from sessionferry.agents.workbuddy import layout, read
from sessionferry.agents.workbuddy.editions import DATABASE, edition_of
from sessionferry.agents.workbuddy.records import TOOLS, title_record
from sessionferry.agents.workbuddy.registration import registry_of
from sessionferry.agents.workbuddy.store import NAME, roots
from sessionferry.agents.writing import Destination, Draft, Prompt, Reply, ToolUse, Written, appended, room_in
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import CreateFile, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import INJECTED, Image, Source, Turn
from sessionferry.notices import notice
from sessionferry.storage import files
from sessionferry.storage.jsonl import encode_lines

Json = dict[str, Any]

MAX_TURNS = 900
"""The engine loads the last 1,000 records or so, and its own bookkeeping counts among them."""


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    root = _chosen_root(env, store)
    found = Destination(root=root, model=model, default_context_tokens=room_in(128_000), max_turns=MAX_TURNS)
    with registry_of(root) as registry:
        if registry:
            found.model = model or registry.account().get("model")
        elif edition_of(env, root).is_app:
            found.warnings.append(
                notice(
                    "workbuddy_no_database",
                    "{root} has no {database}, so the app may not list the conversation.",
                    root=root,
                    database=DATABASE,
                )
            )
    return found


def _chosen_root(env: Environment, chosen: str | None) -> str:
    if not (existing := roots(env)):
        hint = "Start one task in WorkBuddy or CodeBuddy, then run the same command again."
        raise failure(Code.STORE_MISSING, "workbuddy_never_ran", "WorkBuddy has never run here.", hint)
    if chosen is None:
        return max(existing, key=_last_used)
    for root in existing:
        if os.path.realpath(root) == os.path.realpath(env.absolute(chosen)):
            return root
    raise failure(
        Code.STORE_MISSING,
        "workbuddy_unknown_store",
        "{store} is not a WorkBuddy store.",
        "Choose from {stores}",
        store=chosen,
        stores=existing,
    )


def _last_used(root: str) -> float:
    projects = files.entries(os.path.join(root, "projects"))
    transcripts = (entry for project in projects for entry in files.entries(project.path) if entry.is_file())
    return max((entry.stat().st_mtime for entry in transcripts), default=0)


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    # The engine files a conversation under its folder's real path.
    workspace = os.path.realpath(draft.workspace) if os.path.isdir(draft.workspace) else draft.workspace
    session_id, app = env.new_uuid(), edition_of(env, destination.root).label
    encoded = _Encoded(env, destination.root, session_id, workspace, None, draft)
    if draft.copied_from:
        encoded.records[0][provenance.COPIED_FROM] = draft.copied_from
    if draft.title:
        encoded.records.append(title_record(env, session_id, workspace, draft.title))
    path = layout.transcript_path(destination.root, workspace, session_id)
    transcript = CreateFile(path, encode_lines(encoded.records))
    todos = task_files.plan(destination.root, session_id, draft.todos)
    changes = Changes(
        steps=[*encoded.blobs.values(), *todos, transcript, *_rows(env, destination, session_id, workspace, draft)],
        touched=[Touched(agent=NAME, root=destination.root, id=session_id, workspace=workspace, is_new=True)],
        summary=[notice("workbuddy_create", "{app}: create a conversation in {folder}", app=app, folder=workspace)],
    )
    return Written(id=session_id, path=path, changes=changes)


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    size, existing = os.path.getsize(target.path), read.open(target)
    workspace, app = existing.info.workspace or draft.workspace, edition_of(env, target.root).label
    encoded = _Encoded(env, target.root, target.id, workspace, existing.chain.tip.id, draft)
    addition = appended(target.path, size, encoded.records)
    todos = task_files.plan(target.root, target.id, draft.todos)
    changes = Changes(
        steps=[*encoded.blobs.values(), addition, *todos, *_rows(env, destination, target.id, workspace, draft)],
        touched=[Touched(agent=NAME, root=target.root, id=target.id, workspace=workspace)],
        summary=[notice("workbuddy_append", "{app}: add the missing turns to {id}", app=app, id=target.id)],
    )
    return Written(id=target.id, path=target.path, changes=changes)


def _rows(env: Environment, destination: Destination, session_id: str, workspace: str, draft: Draft) -> list[Step]:
    times = [turn.time_ms for message in draft.messages for turn in message.turns() if turn.time_ms] or [env.now_ms()]
    with registry_of(destination.root) as registry:
        if not registry:
            return []
        if row := registry.session(session_id):
            registry.touch_session(row, times[-1])
        else:
            title = draft.title or None
            values = {"title": title, "custom_title": title, "model": destination.model}
            dates = {"created_at": times[0], "updated_at": times[-1], "last_activity_at": times[-1]}
            registry.add_session(session_id, workspace, values | dates)
        return [*registry.steps()]


class _Encoded:
    """A draft as records, each linked to the one before: the engine silently drops all that precedes a broken link."""

    def __init__(
        self, env: Environment, root: str, session_id: str, workspace: str, parent_id: str | None, draft: Draft
    ) -> None:
        self.records: list[Json] = []
        self.blobs: dict[str, CreateFile] = {}
        """The images that the store lacks. It keeps each once, under its hash, for all conversations."""
        self._env, self._root, self._workspace, self._parent_id = env, root, workspace, parent_id
        self._place = {"sessionId": session_id, "cwd": layout.engine_spelling(workspace)}
        for message in draft.messages:
            if isinstance(message, Prompt):
                self._add_prompt(message.turn)
            else:
                self._add_reply(message)

    def _add_prompt(self, turn: Turn) -> None:
        content: list[Json] = [{"type": "input_text", "text": turn.text}] if turn.text else []
        content += [{"type": "input_image", "image": self._blob(image)} for image in turn.images]
        flag = "isMeta" if turn.kind is INJECTED else "startsNewUserRequest"
        self._add(turn, "message", {flag: True}, role="user", content=content)

    def _add_reply(self, reply: Reply) -> None:
        step = {"messageId": self._env.random_bytes(16).hex()}
        if reply.text:
            content = [{"type": "output_text", "text": reply.text.text}]
            self._add(reply.text, "message", step, role="assistant", status="completed", content=content)
        names = [self._add_call(use.call, step) for use in reply.uses]
        for use, name in zip(reply.uses, names, strict=True):
            self._add_result(use, name, step)

    def _add_call(self, turn: Turn, step: Json) -> str:
        """Returns the tool's name. A call that the engine has no tool for stays as it is."""
        assert turn.call
        name, given = TOOLS.encode(turn.call, self._workspace) or (turn.call.name, turn.call.input)
        arguments = msgspec.json.encode(given).decode()
        self._add(turn, "function_call", step, callId=turn.call_id, name=name, arguments=arguments)
        return name

    def _add_result(self, use: ToolUse, name: str, step: Json) -> None:
        text = use.result.text
        details: Json = {"content": text}
        if use.result.images:
            blocks = [{"type": "text", "text": text}] * bool(text) + [self._blob(image) for image in use.result.images]
            details["content"], text = blocks, msgspec.json.encode(blocks).decode()
        if use.result.failed:
            details["rawResponse"] = {"is_error": True}
        payload = {"callId": use.call.call_id, "name": name, "status": "completed"}
        output = {"type": "text", "text": text}
        self._add(use.result, "function_call_result", step | {"toolResult": details}, **payload, output=output)

    def _add(self, turn: Turn, record_type: str, data: Json, **payload: Any) -> None:
        record: Json = {"id": self._env.new_uuid(), "parentId": self._parent_id, "timestamp": turn.time_ms}
        record |= {"type": record_type, **payload, "providerData": {"agent": "cli", **data}, **self._place}
        record[provenance.KEY] = provenance.mark(turn)
        self.records.append({key: value for key, value in record.items() if value is not None})
        self._parent_id = record["id"]

    def _blob(self, image: Image) -> Json:
        content = b64decode(image.base64)
        digest = sha256(content).hexdigest()
        path = layout.blob_path(self._root, digest, image.media_type)
        if not os.path.exists(path):
            self.blobs[path] = CreateFile(path, content, cited_in=os.path.join(self._root, "projects"))
        reference = {"blob_id": digest, "mime": image.media_type, "size": len(content), "blob_path": path}
        return {"type": "image_blob_ref", **reference}
