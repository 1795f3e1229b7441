"""Planning a hand-off into Codex: a rollout first, then the row by which the picker finds it."""

from __future__ import annotations

import os
from datetime import datetime

from msgspec import Struct

from sessionferry.agents.codex import database, encode, layout
from sessionferry.agents.codex.config import VENDOR, Config
from sessionferry.agents.codex.lineage import read_header
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.times import iso
from sessionferry.agents.writing import Destination, Draft, Prompt, Written, room_in
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import AppendToFile, CopyFile, CreateFile, RemovePath, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Kind, Source
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import Damage, Decoder
from sessionferry.storage.jsonl import encode_lines, lines
from sessionferry.storage.sqlite import Row

ORIGINATOR = "sessionferry"

_VENDOR_CONTEXT_TOKENS = 258_400
_OTHER_CONTEXT_TOKENS = 128_000


class _Numbered(Struct, gc=False):
    ordinal: int = 0


_NUMBERED: Decoder[_Numbered] = Decoder(_Numbered)


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    root = env.absolute(store) if store else layout.home(env)
    if not os.path.isdir(root):
        hint = "Start Codex once, or set CODEX_HOME to its folder."
        raise SessionsError(Code.STORE_MISSING, f"Codex has never run here: there is no {root}", hint)
    database.writable_copies(env, root)
    config = Config(root, workspace)
    provider, name = config.split(model)
    warnings = []
    if provider != config.provider:
        warnings.append(f"Codex's picker lists only threads of {config.provider}, so resume this one by its id.")
    return Destination(
        root=root,
        model=f"{provider}/{name}" if name else None,
        context_tokens=config.context_tokens and room_in(config.context_tokens),
        default_context_tokens=room_in(_VENDOR_CONTEXT_TOKENS if provider == VENDOR else _OTHER_CONTEXT_TOKENS),
        warnings=warnings,
    )


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    root, thread_id, created = destination.root, env.new_uuid(), encode.first_time(draft)
    started = datetime.fromtimestamp(created / 1000).strftime("%Y-%m-%dT%H-%M-%S")  # Codex names files in local time.
    path = layout.rollout_path(root, started, thread_id, thread_id)
    header = {
        "id": thread_id,
        "cwd": draft.workspace,
        "originator": ORIGINATOR,
        "cli_version": "0.0.0",
        "source": "cli",
        "model_provider": Config(root).split(destination.model)[0],
        "history_mode": "paginated",
    }
    speller = encode.Speller(env, thread_id, draft, first_ordinal=0)
    speller.header({**header, "timestamp": iso(created), provenance.KEY: draft.copied_from})
    steps: list[Step] = [CreateFile(path, encode_lines(speller.spell()))]
    row = _thread_row(draft) | header | {"rollout_path": path}
    for copy in database.writable_copies(env, root):
        with sqlite.reading(copy) as opened:
            steps += database.transaction(copy, [database.insert_thread(opened, copy, row)])
    changes = Changes(
        steps=steps + database.index_name(env, root, {thread_id: draft.title}),
        touched=[Touched(agent=layout.AGENT, root=root, id=thread_id, workspace=draft.workspace, is_new=True)],
        summary=[f"Codex: create the thread {thread_id}"],
    )
    return Written(id=thread_id, path=path, changes=changes)


def _thread_row(draft: Draft) -> Row:
    prompts = (message.turn for message in draft.messages if isinstance(message, Prompt))
    typed = (turn.text.strip() for turn in prompts if turn.kind is Kind.USER and turn.text.strip())
    # The picker leaves out a thread whose preview is empty.
    preview = next(typed, draft.title or "[Image]")
    row = database.new_thread_row(preview, encode.first_time(draft), encode.last_time(draft))
    return row | {"name": draft.title or None, "tokens_used": draft.estimated_tokens}


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    if layout.is_archived(target.path):
        hint = f"Run `codex unarchive {target.id}` first, or add --new."
        raise SessionsError(Code.UNSUPPORTED, f"The Codex thread {target.id} is archived, so it cannot go on.", hint)
    header = database.require_known_format(target.path, read_header(target.path))
    size, is_torn, next_ordinal = _end_of(target.path)
    speller = encode.Speller(env, target.id, draft, next_ordinal if header.history_mode == "paginated" else None)
    content = b"\n" * is_torn + encode_lines(speller.spell())
    path = target.path.removesuffix(".zst")
    changes = Changes(
        touched=[Touched(agent=layout.AGENT, root=target.root, id=target.id, workspace=draft.workspace)],
        locks=[layout.lock_path(target.root, target.id)],
        summary=[f"Codex: add to the thread {target.id}"],
    )
    if path == target.path:
        changes.steps.append(AppendToFile(path, size, content))
    else:  # Codex too unpacks a rollout before it goes on with it.
        changes.steps.append(CopyFile(target.path, path, suffix=content))
        changes.deletions.append(RemovePath(target.path))
    for copy in database.writable_copies(env, target.root):
        changes.steps += _refresh_row(copy, target.id, encode.last_time(draft))
    return Written(id=target.id, path=path, changes=changes)


def _end_of(path: str) -> tuple[int, bool, int]:
    """The size, whether the last line lacks its end, and the next ordinal. A repeated ordinal freezes the screen."""
    size, is_torn, highest = 0, False, 0
    for offset, line in lines(path, Damage()):
        size, is_torn = offset + len(line), not line.endswith(b"\n")
        highest = max(highest, _NUMBERED.decode_or(line, _Numbered()).ordinal)
    return size, is_torn, highest + 1


def _refresh_row(path: str, thread_id: str, time_ms: int) -> list[Step]:
    with sqlite.reading(path) as opened:
        row = next(database.rows_of(opened, "threads", "id", [thread_id]), None)
    if row is None:
        return []
    wanted = {"rollout_path": str(row["rollout_path"]).removesuffix(".zst")}
    if isinstance(row["updated_at"], int) and row["updated_at"] < time_ms // 1000:
        wanted |= database.times("updated_at", time_ms) | database.times("recency_at", time_ms)
    return database.transaction(path, database.updates("threads", row, ["id"], wanted))
