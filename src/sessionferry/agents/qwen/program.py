"""Qwen Code as a program on this machine: whether it runs, how to start it, and how it is set up."""

from __future__ import annotations

import os
from collections.abc import Sequence

import psutil
from msgspec.structs import replace

from sessionferry.agents.kit import pid_files, running
from sessionferry.agents.kit.genai_setup import Settings, installed_version
from sessionferry.agents.kit.locality import Endpoint
from sessionferry.agents.program import Finding, Resume
from sessionferry.agents.qwen import settings, store
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Source
from sessionferry.storage.decoding import text_at


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    """A session on a screen announces itself. A headless one, or that of an early version, has only its process."""
    home = store.home_of(env)
    announced = {session.pid for session in pid_files.announced(home)}

    def is_unannounced(process: psutil.Process) -> bool:
        if not running.runs_script(process, "qwen-code"):
            return False
        return announced.isdisjoint(each.pid for each in (process, *process.children(recursive=True)))

    holders = pid_files.holders(env, [replace(each, root=home) for each in touched])
    if not (holders := holders + running.holders(env, touched, is_unannounced)):
        return None
    return failure(
        Code.AGENT_RUNNING,
        "qwen_running",
        "Qwen Code is running in a conversation or folder that this would change.",
        "Quit Qwen Code there (/quit; process {pids}) and try again, or add --wait.",
        holders=holders,
        pids=[holder.pid for holder in holders],
    )


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    if os.path.basename(os.path.dirname(source.path)) != store.CHATS or source.path.endswith(store.EARLY_SUFFIX):
        return None
    arguments = ["qwen", "--resume", source.id, *(["--model", model] if model else [])]
    return Resume(arguments, {} if source.root == store.root_in_use(env) else {"QWEN_RUNTIME_DIR": source.root})


def endpoint(env: Environment, root: str, workspace: str, model: str | None) -> Endpoint:
    return settings.Model(env, workspace, model).endpoint


def instruction_names(env: Environment, root: str, workspace: str) -> list[str]:
    return settings.load(env, workspace).instruction_names("QWEN.md", "AGENTS.md")


def version(env: Environment) -> str | None:
    return installed_version(env, "qwen", "@qwen-code/qwen-code")


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    return [
        os.path.join(_own_folder(env, workspace), "skills"),
        os.path.join(workspace or env.home, ".agents", "skills"),
    ]


def skill_install_folders(env: Environment) -> list[str]:
    return skill_folders(env, None)[:1] if os.path.isdir(store.home_of(env)) else []


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return [os.path.join(_own_folder(env, workspace), "commands")]


def _own_folder(env: Environment, workspace: str | None) -> str:
    return os.path.join(workspace, ".qwen") if workspace else store.home_of(env)


def findings(env: Environment) -> list[Finding]:
    chosen = text_at(Settings(store.home_of(env)).get("advanced", "runtimeOutputDir"))
    if not chosen or os.path.isabs(chosen) or chosen.startswith("~"):
        return []
    message = f"Qwen Code keeps its conversations in {chosen} inside each workspace, where they are not searched."
    hint = "Give `advanced.runtimeOutputDir` an absolute path, or name such a file in place of an id."
    return [Finding(level="warning", code="store_not_searched", message=message, hint=hint)]
