"""Planning a hand-off into Claude Code."""

from __future__ import annotations

import os

from sessionferry.agents.claude import layout, program, read, rows, settings, store
from sessionferry.agents.claude.records import ORIGIN_ROW
from sessionferry.agents.claude.store import default_root
from sessionferry.agents.writing import Destination, Draft, Written, room_in
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import AppendToFile, CreateFile
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Source
from sessionferry.storage.jsonl import encode_lines

_USUAL_CONTEXT_TOKENS = room_in(200_000)
_LONG_CONTEXT_TOKENS = room_in(1_000_000)


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    root = env.absolute(store) if store else default_root(env)
    if not (os.path.isdir(root) or os.path.isfile(layout.config_file(env, root))):
        raise SessionsError(
            Code.STORE_MISSING,
            f"Claude Code has no store at {root}",
            "Run `claude` once, or name its folder with --store or CLAUDE_CONFIG_DIR.",
        )
    configured = settings.read_object(settings.settings_file(root)).get("model")
    expected = model or settings.variable(env, root, workspace, "ANTHROPIC_MODEL") or str(configured or "")
    return Destination(
        root=root,
        model=model,
        model_is_local=program.is_local_model(env, workspace, expected),
        context_tokens=_LONG_CONTEXT_TOKENS if expected.endswith("[1m]") else None,
        default_context_tokens=_USUAL_CONTEXT_TOKENS,
    )


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    session_id = env.new_uuid()
    folder = layout.project_folder(env, destination.root, _as_launched(draft.workspace))
    path = os.path.join(folder, session_id + store.SUFFIX)
    records = rows.spell(env, draft, session_id, None)
    if draft.copied_from:
        records.append({"type": ORIGIN_ROW, "copiedFrom": draft.copied_from, "sessionId": session_id})
    if draft.title.strip():
        records.append(rows.title_row(session_id, draft.title))
    changes = Changes(
        steps=[CreateFile(path, encode_lines(records))],
        touched=[
            Touched(agent=store.NAME, root=destination.root, id=session_id, workspace=draft.workspace, is_new=True)
        ],
        summary=[f"Claude Code: create {path}"],
    )
    return Written(id=session_id, path=path, changes=changes)


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    # Measured first, so that a row which arrives while the file is read stops the write.
    size = os.path.getsize(target.path)
    transcript = read.open(target)
    if transcript.info.is_subagent:
        raise SessionsError(
            Code.UNSUPPORTED, "Claude Code cannot resume a subagent's conversation.", "Add --new to make a new one."
        )
    leaf = transcript.leaf_uuid
    records = rows.spell(env, draft, target.id, leaf) + _restated(transcript, target.id)
    content = _line_break(target.path, size) + encode_lines(records)
    changes = Changes(
        steps=[AppendToFile(target.path, size, content)],
        touched=[Touched(agent=store.NAME, root=target.root, id=target.id, workspace=transcript.info.workspace)],
        summary=[f"Claude Code: add to {target.path}"],
    )
    return Written(id=target.id, path=target.path, changes=changes)


def _as_launched(workspace: str) -> str:
    """The agent resolves links in the folder that it starts in."""
    return os.path.realpath(workspace) if os.path.isdir(workspace) else workspace


def _restated(transcript: read.Transcript, session_id: str) -> list[rows.Fields]:
    """The rows that the picker looks for at the end of the file."""
    facts, restated = transcript.outline.facts, []
    if facts.relocated_cwd:
        restated.append(rows.relocated_row(session_id, facts.relocated_cwd))
    if facts.ai_title:
        restated.append({"type": "ai-title", "aiTitle": facts.ai_title, "sessionId": session_id})
    if facts.custom_title:
        restated.append(rows.title_row(session_id, facts.custom_title))
    return restated


def _line_break(path: str, size: int) -> bytes:
    """Keeps a torn last line from swallowing the first new row."""
    with open(path, "rb") as file:
        file.seek(max(0, size - 1))
        return b"" if file.read(1) in (b"", b"\n") else b"\n"
