"""Planning a hand-off: the transcript and its images, then the app's rows."""

from __future__ import annotations

import os

from sessionferry.agents.workbuddy import layout, read, store
from sessionferry.agents.workbuddy.editions import DATABASE, edition_of
from sessionferry.agents.workbuddy.encode import Speller, title_record
from sessionferry.agents.workbuddy.records import COPIED_FROM
from sessionferry.agents.workbuddy.registration import registry_of
from sessionferry.agents.writing import Destination, Draft, Written, room_in
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import AppendToFile, ChangeRows, CreateFile, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Source
from sessionferry.storage import files
from sessionferry.storage.jsonl import encode_lines

MAX_TURNS = 900
"""The engine loads the last 1,000 records or so, and its own bookkeeping counts among them."""
DEFAULT_CONTEXT_TOKENS = room_in(128_000)


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    root = _chosen_root(env, store)
    found = Destination(
        root=root,
        model=model,
        default_context_tokens=DEFAULT_CONTEXT_TOKENS,
        max_turns=MAX_TURNS,
    )
    with registry_of(root) as registry:
        if registry:
            found.model = model or registry.account().get("model")
        elif edition_of(env, root).is_app:
            found.warnings.append(f"{root} has no {DATABASE}, so the app may not list the conversation.")
    return found


def _chosen_root(env: Environment, chosen: str | None) -> str:
    roots = store.roots(env)
    if not roots:
        hint = "Start one task in WorkBuddy or CodeBuddy, then run the same command again."
        raise SessionsError(Code.STORE_MISSING, "WorkBuddy has never run here.", hint)
    if chosen is None:
        return max(roots, key=_last_used)
    for root in roots:
        if os.path.realpath(root) == os.path.realpath(env.absolute(chosen)):
            return root
    raise SessionsError(Code.STORE_MISSING, f"{chosen} is not a WorkBuddy store.", f"Choose from {', '.join(roots)}")


def _last_used(root: str) -> float:
    projects = files.entries(os.path.join(root, "projects"))
    transcripts = (entry for project in projects for entry in files.entries(project.path) if entry.is_file())
    return max((entry.stat().st_mtime for entry in transcripts), default=0)


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    root, session_id = destination.root, env.new_uuid()
    # The engine files a conversation under its folder's real path.
    workspace = os.path.realpath(draft.workspace) if os.path.isdir(draft.workspace) else draft.workspace
    speller = _spelled(draft, Speller(env, root, session_id, workspace, None))
    if draft.copied_from:
        speller.records[0][COPIED_FROM] = draft.copied_from
    title = [title_record(env, session_id, workspace, draft.title)] if draft.title else []
    path = layout.transcript_path(root, workspace, session_id)
    transcript = CreateFile(path, encode_lines(speller.records + title))
    changes = Changes(
        steps=[*_new_blobs(speller, root), transcript, *_registered(env, destination, session_id, workspace, draft)],
        touched=[Touched(agent=store.NAME, root=root, id=session_id, workspace=workspace, is_new=True)],
        summary=[f"{edition_of(env, root).label}: create a conversation in {workspace}"],
    )
    return Written(id=session_id, path=path, changes=changes)


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    size, ends_with_newline = _ending(target.path)
    existing = read.open(target)
    workspace = existing.info.workspace or draft.workspace
    speller = _spelled(draft, Speller(env, target.root, target.id, workspace, existing.outline.tip.id))
    addition = AppendToFile(target.path, size, (b"" if ends_with_newline else b"\n") + encode_lines(speller.records))
    rows = _registered(env, destination, target.id, workspace, draft)
    changes = Changes(
        steps=[*_new_blobs(speller, target.root), addition, *rows],
        touched=[Touched(agent=store.NAME, root=target.root, id=target.id, workspace=workspace)],
        summary=[f"{edition_of(env, target.root).label}: add the missing turns to {target.id}"],
    )
    return Written(id=target.id, path=target.path, changes=changes)


def _spelled(draft: Draft, speller: Speller) -> Speller:
    for message in draft.messages:
        speller.add(message)
    return speller


def _new_blobs(speller: Speller, root: str) -> list[Step]:
    """An image is stored once, under its hash, for all conversations."""
    missing = {path: content for path, content in speller.blobs.items() if not os.path.exists(path)}
    return [CreateFile(path, content, cited_in=os.path.join(root, "projects")) for path, content in missing.items()]


def _ending(path: str) -> tuple[int, bool]:
    with open(path, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 1))
        return size, file.read(1) in (b"", b"\n")


def _registered(
    env: Environment, destination: Destination, session_id: str, workspace: str, draft: Draft
) -> list[ChangeRows]:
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
        return registry.steps()
