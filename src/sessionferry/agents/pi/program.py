"""Pi as a program on this machine: whether it runs, how to start it, and how it is set up."""

from __future__ import annotations

import os
from collections.abc import Sequence

import psutil

from sessionferry.agents.kit import running
from sessionferry.agents.kit.locality import Endpoint
from sessionferry.agents.pi import settings, store
from sessionferry.agents.pi.records import header_of
from sessionferry.agents.program import Finding, Resume
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Source
from sessionferry.storage.decoding import text_at
from sessionferry.storage.files import entries


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    if not (holders := running.holders(env, touched, _is_pi)):
        return None
    return failure(
        Code.AGENT_RUNNING,
        "pi_running",
        "Pi is running in a folder whose conversations this would change.",
        "Quit Pi there (/quit; process {pids}) and try again, or add --wait.",
        holders=holders,
        pids=[holder.pid for holder in holders],
    )


def _is_pi(process: psutil.Process) -> bool:
    """It takes its own name, and blanks its arguments, on the systems that let it."""
    names = (running.program_name(process), *process.cmdline()[:1])
    return not {"pi", "pi-rpc"}.isdisjoint(names) or running.runs_script(process, "pi-coding-agent")


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    """Pi finds an id only in the folder that it uses now, and only if the header has it."""
    header = header_of(source.path) if os.path.isfile(source.path) else {"id": source.id}
    is_found = source.root == store.active_root(env) and header.get("id") == source.id
    is_found = is_found and not settings.unknown_session_folder(env, text_at(header, "cwd"))
    return Resume(["pi", "--session", source.id if is_found else source.path, *(["--model", model] if model else [])])


def endpoint(env: Environment, root: str, workspace: str, model: str | None) -> Endpoint:
    described = settings.describe(env, model or settings.default_model(env, workspace) or "")
    return Endpoint(described["id"], described["provider"], text_at(described, "baseUrl"))


def instruction_names(env: Environment, root: str, workspace: str) -> list[str]:
    """Only the first that a folder has."""
    names = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")
    return [next((name for name in names if os.path.isfile(os.path.join(workspace, name))), "AGENTS.md")]


def version(env: Environment) -> str | None:
    """The last whose news it has shown."""
    return text_at(settings.load(env, ""), "lastChangelogVersion") or None


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    return [_own_folder(env, workspace, "skills"), os.path.join(workspace or env.home, ".agents", "skills")]


def skill_install_folders(env: Environment) -> list[str]:
    return [_own_folder(env, None, "skills")] if os.path.isdir(store.agent_folder(env)) else []


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return [_own_folder(env, workspace, "prompts")]


def _own_folder(env: Environment, workspace: str | None, name: str) -> str:
    return os.path.join(
        os.path.join(workspace, settings.PROJECT_FOLDER) if workspace else store.agent_folder(env), name
    )


def findings(env: Environment) -> list[Finding]:
    found = []
    if folder := settings.unknown_session_folder(env, ""):
        message = f"Pi keeps its conversations in {folder} inside each workspace, where they are not searched."
        hint = "Give `sessionDir` an absolute path, or name such a file in place of an id."
        found.append(Finding(level="warning", code="store_not_searched", message=message, hint=hint))
    if store.flat_folder(env) and entries(usual := os.path.join(store.agent_folder(env), store.SESSIONS)):
        message = f"Pi now lists only {store.flat_folder(env)}, and not the conversations in {usual}"
        found.append(Finding(level="note", code="unlisted", message=message, hint="`sessions open ID` resumes one."))
    return found
