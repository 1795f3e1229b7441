"""Kimi Code as a program on this machine. It is never started: the retired CLI's `kimi` may run an installer."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence

import psutil

from sessionferry.agents.kimi import parts, records, settings, store
from sessionferry.agents.kit import running
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.locality import Endpoint
from sessionferry.agents.program import Finding, Resume
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Source
from sessionferry.storage.decoding import ANY, table_at, text_at


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    if not (holders := running.holders(env, touched, _is_kimi)):
        return None
    return failure(
        Code.AGENT_RUNNING,
        "kimi_running",
        "Kimi Code is running in a folder whose conversations this would change.",
        "Quit Kimi Code there (/exit; process {pids}) and try again, or add --wait.",
        holders=holders,
        pids=[holder.pid for holder in holders],
    )


def _is_kimi(process: psutil.Process) -> bool:
    """It takes its own name, and blanks its arguments, on the systems that let it."""
    names = (running.program_name(process), *process.cmdline()[:1])
    return not {"kimi", "kimi-code"}.isdisjoint(names) or running.runs_script(process, "kimi-code")


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    if store.parent_of(source.id) or not store.folder_of_wire(source.path):
        return None
    alias = settings.alias_of(settings.load(source.root), model) if model else None
    return Resume(["kimi", "--session", source.id, *(["--model", alias] if alias else [])])


def endpoint(env: Environment, root: str, workspace: str, model: str | None) -> Endpoint:
    if name := settings.model_from_variables(env, model):
        return Endpoint(name, url=env.variables.get("KIMI_MODEL_BASE_URL", ""))
    config = settings.load(store.root_of(env))
    described = table_at(config, "models", settings.alias_of(config, model) or "")
    provider = text_at(described, "provider")
    url = text_at(described, "base_url") or text_at(config, "providers", provider, "base_url")
    return Endpoint(text_at(described, "model") or model or "", provider, url)


def instruction_names(env: Environment, root: str, workspace: str) -> list[str]:
    return ["AGENTS.md", ".kimi-code/AGENTS.md"]


def version(env: Environment) -> str | None:
    """Of the npm package that `kimi` leads to."""
    program = shutil.which("kimi", path=env.variables.get("PATH", ""))
    package = program and ANY.read_or(
        os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(program))), "package.json")
    )
    return text_at(package, "version") or None if text_at(package, "name") == "@moonshot-ai/kimi-code" else None


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    own = os.path.join(workspace, ".kimi-code") if workspace else store.root_of(env)
    return [os.path.join(own, "skills"), os.path.join(workspace or env.home, ".agents", "skills")]


def skill_install_folders(env: Environment) -> list[str]:
    return skill_folders(env, None)[:1] if os.path.isdir(store.root_of(env)) else []


def findings(env: Environment) -> list[Finding]:
    root, found, misfiled = store.root_of(env), [], []
    for folder in store.session_folders(root, DiscoveryCache()):
        workspace = records.workspace_of(folder)
        if workspace and os.path.basename(os.path.dirname(folder)) != parts.key_of(root, workspace):
            misfiled.append(os.path.basename(folder))
    if misfiled:
        message = f"{len(misfiled)} of Kimi Code's conversations are filed under another folder than they record."
        hint = "`sessions migrate ID FOLDER` makes a copy that it can resume."
        found.append(Finding(level="warning", code="workspace_mismatch", message=message, hint=hint, examples=misfiled))
    sources = (each for each in store.discover(env, DiscoveryCache()) if not store.parent_of(each.id))
    if retired := [each.id for each in sources if not store.folder_of_wire(each.path)]:
        message = f"{len(retired)} of these conversations are the retired Kimi CLI's: they are read, but never changed."
        hint = "`kimi migrate` brings them into Kimi Code."
        found.append(Finding(level="note", code="retired_store", message=message, hint=hint, examples=retired))
    return found
