"""WorkBuddy as a program on this machine: whether it runs, how to start it, and how it is set up."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

import psutil

from sessionferry import paths, processes
from sessionferry.agents.kit import pid_files, running
from sessionferry.agents.kit.project_folders import Transcript
from sessionferry.agents.program import Finding, Resume
from sessionferry.agents.workbuddy import layout, settings, store
from sessionferry.agents.workbuddy.editions import (
    CHINA,
    DATABASE,
    EDITIONS,
    INTERNATIONAL,
    STANDALONE,
    Edition,
    edition_of,
)
from sessionferry.agents.workbuddy.parts import Folders
from sessionferry.agents.workbuddy.registration import Registry, listed_folders, registry_of
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, Holder, SessionsError, explain, failure
from sessionferry.model import Source
from sessionferry.storage.decoding import text_at

_PROGRAM_NAMES = {CHINA: "workbuddy", INTERNATIONAL: "workbuddyai"}
_OPENERS = {"darwin": ["open"], "win32": ["cmd", "/c", "start"]}


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    for root in dict.fromkeys(item.root for item in touched):
        edition = edition_of(env, root)
        here = [item for item in touched if item.root == root]
        if edition.is_app and (apps := _apps(env, edition)) and any(_is_written(env, item) for item in here):
            return failure(
                Code.AGENT_RUNNING,
                "workbuddy_app_running",
                "{agent} is running and would lose the change.",
                "Quit {agent} fully, from the tray too. From inside it, run this with --wait in a terminal.",
                holders=apps,
                agent=edition.label,
            )
        if engines := pid_files.holders(env, here):
            return failure(
                Code.AGENT_RUNNING,
                "workbuddy_engine_running",
                "CodeBuddy has an affected conversation open.",
                "Quit it there, or add --wait.",
                holders=engines,
            )
    return None


def _is_written(env: Environment, item: Touched) -> bool:
    """Every rename asks about its folder, and the app has no say in one that it has never seen."""
    if item.id or item.is_new:
        return True
    try:
        with registry_of(item.root) as registry:
            return _knows_workspace(Folders(env, item.root, listed_folders(registry)), registry, item.workspace)
    except SessionsError as error:
        is_broken = error.code is Code.UNREADABLE
        return not is_broken or _knows_workspace(Folders(env, item.root, {}), None, item.workspace)


def _knows_workspace(folders: Folders, registry: Registry | None, workspace: str) -> bool:
    return (
        os.path.lexists(folders.folder_of(workspace))
        or bool(folders.conversations_in(workspace))
        or any(paths.is_within(path, workspace) for path in settings.named_paths(folders.root, registry))
    )


def _apps(env: Environment, edition: Edition) -> list[Holder]:
    found = processes.matching(lambda process: _is_app(process, edition) and running.lives_in(process, env.home))
    return [Holder(process.pid, edition.label) for process in found]


def _is_app(process: psutil.Process, edition: Edition) -> bool:
    name = running.program_name(process)
    if name == "electron":  # As on macOS.
        return f"/{edition.label}.app/Contents/MacOS/" in process.exe()
    return name.replace(" ", "") == _PROGRAM_NAMES[edition]


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    if layout.parent_id(source.path) or source.root not in store.roots(env):
        return None
    edition = edition_of(env, source.root)
    if edition.is_app:
        # Never the bare engine: on an app's root it deletes every transcript that is over 30 days old.
        url = f"{edition.url_scheme}://chat/{quote(source.id, safe='')}"
        return Resume([*_OPENERS.get(env.platform, ["xdg-open"]), url])
    finds_it = env.folder(STANDALONE.variable, STANDALONE.folder) == source.root
    arguments = ["codebuddy", "--resume", source.id, *(["--model", model] if model else [])]
    return Resume(arguments, {} if finds_it else {STANDALONE.variable: source.root})


def instruction_names(env: Environment, root: str, workspace: str) -> list[str]:
    return ["CODEBUDDY.md", os.path.join(".codebuddy", "CODEBUDDY.md"), "AGENTS.md"]


def version(env: Environment) -> str | None:
    """The newest that a pid file names. The engine is not asked: started bare, it deletes old transcripts."""
    named = (text_at(session.version) for root in store.roots(env) for session in pid_files.announced(root))
    versions = [text for text in named if re.fullmatch(r"\d{1,9}(\.\d{1,9})+", text)]
    return max(versions, key=lambda text: [int(part) for part in text.split(".")], default=None)


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    return _folders(env, workspace, "skills")


def skill_install_folders(env: Environment) -> list[str]:
    return _folders(env, None, "skills")


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return _folders(env, workspace, "commands")


def _folders(env: Environment, workspace: str | None, name: str) -> list[str]:
    if workspace:
        return [os.path.join(workspace, edition.folder, name) for edition in EDITIONS]
    return [os.path.join(root, name) for root in store.roots(env)]


retention = settings.retention


def findings(env: Environment) -> list[Finding]:
    found: list[Finding] = []
    for root in store.roots(env):
        try:
            found += _findings_in(env, root)
        except (SessionsError, OSError) as cause:
            error = explain(cause)
            found.append(Finding(level="warning", code=error.code.value, message=error.message, hint=error.hint))
    return found


def _findings_in(env: Environment, root: str) -> Iterator[Finding]:
    folders = Folders(env, root, {})
    conversations = folders.transcripts_in(folders.all_folders())
    if period := retention(env, root):
        yield from period.findings({item.path: item.id for item in conversations})
    with registry_of(root) as registry:
        if registry:
            registry.check_schema()
            yield from _disagreements(folders.label, root, conversations, registry)


def _disagreements(label: str, root: str, conversations: list[Transcript], registry: Registry) -> Iterator[Finding]:
    rows = registry.sessions
    live = {key: row["cwd"] for key, row in rows.items() if row["cwd"] and not store.is_deleted(row)}
    for item in conversations:
        if (listed := live.get(item.id)) and item.recorded and not _agree(item, listed):
            yield Finding(
                level="warning",
                code="workspace_mismatch",
                message=f"{label} lists {item.id} under {listed}, but its transcript is of {item.recorded}",
                hint="If the folder was moved, run `sessions rename OLD NEW --history-only`.",
            )
    filed = {item.id for item in conversations}
    if unlisted := sum(bool(item.recorded) and item.id not in rows for item in conversations):
        message = f"{label} does not list {unlisted} of the transcripts in {root}: they have no row in {DATABASE}."
        yield Finding(level="note", code="unlisted", message=message, hint="`sessions migrate ID FOLDER` lists a copy.")
    if empty := len(live.keys() - filed):
        message = f"{empty} of the tasks that {label} lists have no transcript in {root}, and open empty."
        yield Finding(level="note", code="transcript_missing", message=message)


def _agree(conversation: Transcript, listed: str) -> bool:
    return paths.is_same(listed, conversation.recorded) or os.path.realpath(listed) == conversation.recorded
