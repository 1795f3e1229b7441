"""From a draft to entries, each the child of the one before: Pi sends only the ancestors of the last."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

from sessionferry import paths
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.times import iso
from sessionferry.agents.pi import AGENT, read, settings, store
from sessionferry.agents.pi.parts import folders_in, require_known_version
from sessionferry.agents.pi.records import OURS, TOOLS, VERSION
from sessionferry.agents.writing import Destination, Draft, ImageLimits, Prompt, Reply, Written, appended, room_in
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import CreateFile
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import Kind, Source, ToolCall, Turn
from sessionferry.notices import notice
from sessionferry.storage.decoding import list_at, number_at
from sessionferry.storage.jsonl import encode_lines

Json = dict[str, Any]

_USUAL_WINDOW = 128_000
_NONE = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
_NO_USAGE = {**_NONE, "totalTokens": 0, "cost": {**_NONE, "total": 0}}
"""Pi 1.11's screen crashes on a reply without this."""


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    found = Destination(root=_chosen_root(env, store), default_context_tokens=room_in(_USUAL_WINDOW))
    if name := model or settings.default_model(env, workspace):
        described = settings.describe(env, name)
        found.model = "/".join(filter(None, (described["provider"], described["id"])))
        found.context_tokens = room_in(number_at(described, "contextWindow")) or None
        if "input" in described and "image" not in list_at(described, "input"):
            found.images = ImageLimits(count=0)
    if folder := settings.unknown_session_folder(env, workspace):
        found.warnings.append(
            notice(
                "pi_own_session_folder",
                "Here Pi lists only the conversations in {folder}, and does not find this one by its id.",
                "`sessions open ID` gives a command that opens it by its path.",
                folder=folder,
            )
        )
    return found


def require_model(env: Environment, root: str, workspace: str, model: str) -> None:
    provider = settings.describe(env, model)["provider"]
    if provider and not settings.may_have_provider(env, workspace, provider):
        hint = "Add it to Pi's models.json, or choose one of those that `pi --list-models` shows, as PROVIDER/MODEL."
        raise failure(Code.NO_MODEL, "pi_no_provider", "Pi has no provider called {provider}.", hint, provider=provider)


def _chosen_root(env: Environment, chosen: str | None) -> str:
    if not (existing := store.roots(env)):
        raise failure(Code.STORE_MISSING, "pi_never_ran", "Pi has never run here.", "Start Pi once, then try again.")
    wanted = store.active_root(env) if chosen is None else env.absolute(chosen)
    for root in store.locations(env):
        if paths.is_same(os.path.realpath(root), os.path.realpath(wanted)):
            return root
    raise failure(
        Code.STORE_MISSING,
        "pi_unknown_store",
        "{store} is not a store of Pi's.",
        "Choose from {stores}",
        store=chosen,
        stores=existing,
    )


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    # Pi files a conversation under its folder's real path.
    workspace = os.path.realpath(draft.workspace) if os.path.isdir(draft.workspace) else draft.workspace
    session_id, now = env.new_uuid(), iso(env.now_ms())
    header = {"type": "session", "version": VERSION, "id": session_id, "timestamp": now, "cwd": workspace}
    if draft.copied_from:
        header[provenance.COPIED_FROM] = draft.copied_from
    entries = Entries(env, None)
    entries.add_draft(draft, destination.model)
    if draft.title:
        entries.add_title(draft.title)
    name = f"{re.sub('[:.]', '-', now)}_{session_id}{store.SUFFIX}"
    path = os.path.join(folders_in(env, destination.root).folder_of(workspace), name)
    changes = Changes(
        steps=[CreateFile(path, encode_lines([header, *entries.all]))],
        touched=[Touched(agent=AGENT.name, root=destination.root, id=session_id, workspace=workspace, is_new=True)],
        summary=[notice("pi_create", "Pi: create a conversation in {folder}", folder=workspace)],
    )
    return Written(id=session_id, path=path, changes=changes)


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    require_known_version(target.path)
    size, existing = os.path.getsize(target.path), read.open(target)
    entries = Entries(env, existing.last_id)
    entries.add_draft(draft, destination.model)
    changes = Changes(
        steps=[appended(target.path, size, entries.all)],
        touched=[Touched(agent=AGENT.name, root=target.root, id=target.id, workspace=existing.info.workspace)],
        summary=[notice("pi_append", "Pi: add the missing turns to {id}", id=target.id)],
    )
    return Written(id=target.id, path=target.path, changes=changes)


class Entries:
    def __init__(self, env: Environment, parent_id: str | None) -> None:
        self.all: list[Json] = []
        self._env, self._parent_id = env, parent_id

    def add_title(self, title: str) -> None:
        self._add("session_info", name=" ".join(title.splitlines()).strip())

    def add_draft(self, draft: Draft, model: str | None) -> None:
        """Pi resumes on the model that is named last. The replies name none of its own, so that it converts them."""
        for message in draft.messages:
            if isinstance(message, Prompt):
                self._add_prompt(message.turn)
            else:
                self._add_reply(message, draft.workspace)
        if model and "/" in model:
            provider, _, model_id = model.partition("/")
            self._add("model_change", provider=provider, modelId=model_id)

    def _add_prompt(self, turn: Turn) -> None:
        if turn.kind in (Kind.USER, Kind.DELEGATION):
            self._add_message([turn], role="user", content=_content(turn))
        else:
            is_shown = turn.kind is Kind.COMPACTION
            self._add("custom_message", [turn], customType=OURS, content=_content(turn), display=is_shown)

    def _add_reply(self, reply: Reply, workspace: str) -> None:
        said = [reply.text] if reply.text else []
        calls = [_call(use.call.call, use.call.call_id, workspace) for use in reply.uses if use.call.call]
        self._add_message(
            [*said, *(use.call for use in reply.uses)],
            role="assistant",
            content=[*({"type": "text", "text": turn.text} for turn in said), *calls],
            api=OURS,
            provider=OURS,
            model="hand-off",
            usage=_NO_USAGE,
            stopReason="toolUse" if calls else "stop",
        )
        for use, call in zip(reply.uses, calls, strict=True):
            answered = {"toolCallId": call["id"], "toolName": call["name"], "isError": use.result.failed}
            self._add_message([use.result], role="toolResult", content=_content(use.result), **answered)

    def _add_message(self, turns: Sequence[Turn], **message: Any) -> None:
        self._add("message", turns, message=message | {"timestamp": turns[0].time_ms})

    def _add(self, entry_type: str, turns: Sequence[Turn] = (), **fields: Any) -> None:
        # Longer than Pi's own, which it checks against the file's others: one taken twice would make a cycle.
        entry_id = self._env.random_bytes(8).hex()
        time_ms = (turns[0].time_ms if turns else None) or self._env.now_ms()
        entry = {"type": entry_type, "id": entry_id, "parentId": self._parent_id, "timestamp": iso(time_ms), **fields}
        if any(marks := list(map(provenance.mark, turns))):
            entry[provenance.KEY] = marks
        self.all.append(entry)
        self._parent_id = entry_id


def _content(turn: Turn) -> list[Json]:
    images = ({"type": "image", "data": image.base64, "mimeType": image.media_type} for image in turn.images)
    return [*([{"type": "text", "text": turn.text}] if turn.text else []), *images]


def _call(call: ToolCall, call_id: str, workspace: str) -> Json:
    encoded = TOOLS.encode(call, workspace)
    name, given = encoded or (call.name, call.input)
    if encoded and name == "edit":
        given = {"path": given.pop("path"), "edits": [given]}
    return {"type": "toolCall", "id": call_id, "name": name, "arguments": given}
