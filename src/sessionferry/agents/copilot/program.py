"""Copilot CLI as a program on this machine: whether it runs, how to start it, and how it is set up."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import psutil

from sessionferry import processes
from sessionferry.agents.copilot import metadata, read, store
from sessionferry.agents.kit import running
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.locality import Endpoint
from sessionferry.agents.program import Finding, Resume
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, Holder, SessionsError, failure
from sessionferry.model import Source
from sessionferry.storage import jsonc
from sessionferry.storage.decoding import text_at
from sessionferry.storage.files import entries

_LOCK = re.compile(r"inuse\.(\d+)\.lock")
_CLOCK_SLACK_SECONDS = 5
_CONVERSATIONS_TO_TRY = 20


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    """Copilot locks a conversation only once something happens in it, so any Copilot in its folder counts too."""
    found = [
        *(holder for each in touched for holder in _lock_holders(each)),
        *running.holders(env, touched, _is_copilot),
    ]
    if not (holders := list({holder.pid: holder for holder in found}.values())):
        return None
    return failure(
        Code.AGENT_RUNNING,
        "copilot_running",
        "Copilot CLI is running in a conversation or folder that this would change.",
        "Quit Copilot CLI there (/exit; process {pids}) and try again, or add --wait.",
        holders=holders,
        pids=[holder.pid for holder in holders],
    )


def _lock_holders(touched: Touched) -> Iterator[Holder]:
    """A lock outlives a crash, and its pid may since have gone to a younger process."""
    for entry in entries(os.path.join(touched.root, store.SESSIONS, touched.id)) if touched.id else ():
        if (lock := _LOCK.fullmatch(entry.name)) and (process := processes.running(int(lock[1]))):
            with suppress(OSError, psutil.Error):
                if process.create_time() <= entry.stat().st_mtime + _CLOCK_SLACK_SECONDS:
                    yield processes.as_holder(process)


def _is_copilot(process: psutil.Process) -> bool:
    program = os.path.basename(process.exe()).lower().removesuffix(".exe")  # On Linux its name is `MainThread`.
    return program == "copilot"


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    return Resume(["copilot", f"--resume={source.id}", *(["--model", model] if model else [])])


def endpoint(env: Environment, root: str, workspace: str, model: str | None) -> Endpoint:
    settings = jsonc.read(os.path.join(root, "config.json")) | jsonc.read(os.path.join(root, "settings.json"))
    variable = env.variables.get
    name = variable("COPILOT_PROVIDER_WIRE_MODEL") or model or variable("COPILOT_MODEL") or text_at(settings, "model")
    url = variable("COPILOT_PROVIDER_BASE_URL", "")
    return Endpoint(name, variable("COPILOT_PROVIDER_TYPE", "openai") if url else "github", url)


def instruction_names(env: Environment, root: str, workspace: str) -> list[str]:
    return ["AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md"]


def version(env: Environment) -> str | None:
    """The one that started the newest conversation. Asking it would unpack, and perhaps update, the program."""
    newest = sorted(store.discover(env, DiscoveryCache()), key=_last_written, reverse=True)
    for source in newest[:_CONVERSATIONS_TO_TRY]:
        with suppress(OSError):
            if found := re.match(r"\d+\.\d+\.\d+", text_at(read.start_of(source.path), "copilotVersion")):
                return found[0]
    return None


def _last_written(source: Source) -> float:
    with suppress(OSError):
        return os.path.getmtime(source.path)
    return 0


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    if workspace:
        return [os.path.join(workspace, name, "skills") for name in (".github", ".agents", ".claude")]
    shared = [] if env.variables.get(store.VARIABLE) else [os.path.join(env.home, ".agents", "skills")]
    return [os.path.join(store.root_of(env), "skills"), *shared]


def skill_install_folders(env: Environment) -> list[str]:
    return [os.path.join(root, "skills") for root in store.roots(env)]


def findings(env: Environment) -> list[Finding]:
    sources = store.discover(env, DiscoveryCache())
    if not (lost := [each.id for each in sources if store.folder_of(each.path) and not metadata.read(each.path)]):
        return []
    message = f"Copilot CLI has lost the title and the folder of {len(lost)} of its conversations ({store.METADATA})."
    hint = "`sessions migrate ID FOLDER` makes a copy that has both."
    return [Finding(level="note", code="metadata_missing", message=message, hint=hint, examples=lost)]
