"""Gemini CLI as a program on this machine: whether it runs, how to start it, and how it is set up."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from sessionferry.agents.gemini import AGENT, parts, store
from sessionferry.agents.kit.genai_setup import SETTINGS, Settings, installed_version, variable_values
from sessionferry.agents.kit.retention import Retention
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.program import Finding, Resume
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Source
from sessionferry.storage.decoding import dig

_RETENTION = ("general", "sessionRetention")
_DAYS = {"h": 1 / 24, "d": 1, "w": 7, "m": 30}
_LAST_UPDATED = re.compile(rb'^(?:\{"\$set":\{|\{"sessionId":[^{]*?|  )"lastUpdated": ?"([^"]+)"', re.MULTILINE)
_SEARCHED_BYTES = 1 << 16


class _Retention(Retention):
    """Each start, and even `--list-sessions`, clears the folder's conversations by the time that they record."""

    setting = (*_RETENTION, "enabled")
    for_good = False

    def days_in(self, settings: object) -> float | None:
        """A period that it cannot read, or one of less than a day, turns the deletion off."""
        period = re.fullmatch(r"(\d{1,9})([hdwm])", str(dig(settings, *_RETENTION, "maxAge") or "30d"))
        days = int(period[1]) * _DAYS[period[2]] if period else 0
        return days if days >= 1 and dig(settings, *self.setting) is not False else None

    def last_used(self, transcript: str) -> float:
        with open(transcript, "rb") as file:
            status = os.fstat(file.fileno())
            file.seek(max(0, status.st_size - _SEARCHED_BYTES) if transcript.endswith(".jsonl") else 0)
            times = _LAST_UPDATED.findall(file.read(_SEARCHED_BYTES))
        time_ms = parse_ms(times[-1].decode(errors="replace")) if times else None
        return time_ms / 1000 if time_ms else status.st_mtime

    def exposed(self, resumed: str, transcripts: Iterable[str]) -> Iterable[str]:
        """0.72.0 clears only the folder that it starts in, and spares the conversation that it resumes."""
        return (path for path in transcripts if os.path.dirname(path) == os.path.dirname(resumed) and path != resumed)


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    from sessionferry.agents.kit import running

    if not (holders := running.holders(env, touched, lambda process: running.runs_script(process, "gemini-cli"))):
        return None
    return failure(
        Code.AGENT_RUNNING,
        "gemini_running",
        "Gemini CLI is running in a folder whose conversations this would change.",
        "Quit Gemini CLI there (/quit; process {pids}) and try again, or add --wait.",
        holders=holders,
        pids=[holder.pid for holder in holders],
    )


def root_in_use(env: Environment) -> str:
    chosen = env.variables.get("GEMINI_SANDBOX") or Settings(store.home_of(env)).get("tools", "sandbox")
    is_sandboxed = env.platform == "darwin" and str(chosen).lower() in ("true", "1", "sandbox-exec")
    return store.sandbox_root(env) if is_sandboxed and os.path.isdir(store.sandbox_root(env)) else store.home_of(env)


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    if os.path.basename(os.path.dirname(source.path)) != "chats":
        return None
    arguments = ["gemini", "--resume", source.id, *(["--model", model.removeprefix("google/")] if model else [])]
    if source.root == store.sandbox_root(env):
        return Resume([*arguments, "--sandbox"])
    return Resume(
        arguments, {} if source.root == store.home_of(env) else {"GEMINI_CLI_HOME": os.path.dirname(source.root)}
    )


def may_have_other_models(env: Environment, workspace: str) -> bool:
    """Than Google's own: through Vertex AI, another server, or aliases in the settings."""
    settings = Settings(os.path.join(workspace, ".gemini"), store.home_of(env))
    if settings.get("security", "auth", "selectedType") in ("vertex-ai", "gateway") or settings.get("modelConfigs"):
        return True
    names = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_GENAI_USE_VERTEXAI")
    return any(variable_values(env, name, workspace, store.home_of(env), ".gemini") for name in names)


def instruction_names(env: Environment, root: str, workspace: str) -> list[str]:
    return Settings(os.path.join(workspace, ".gemini"), store.home_of(env)).instruction_names("GEMINI.md")


def version(env: Environment) -> str | None:
    return installed_version(env, "gemini", "@google/gemini-cli")


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    return [os.path.join(workspace or env.folder("GEMINI_CLI_HOME"), name, "skills") for name in (".gemini", ".agents")]


def skill_install_folders(env: Environment) -> list[str]:
    return skill_folders(env, None)[:1] if os.path.isdir(store.home_of(env)) else []


def retention(env: Environment, root: str) -> Retention:
    return _Retention(env, AGENT.label, os.path.join(store.home_of(env), SETTINGS))


def findings(env: Environment) -> list[Finding]:
    if not store.roots(env):
        return []
    conversations, period = parts.conversations(env), retention(env, store.home_of(env))
    # It deletes all files of a conversation as soon as one of them is too old.
    ids = {min(parts.transcripts_of(each), key=os.path.getmtime): each.id for each in conversations}
    found = period.findings(ids)
    if period.days is not None and (most := Settings(store.home_of(env)).get(*_RETENTION, "maxCount")):
        message = f"Gemini CLI keeps only the last {most} conversations of each folder."
        hint = f"Remove `maxCount` from {period.settings_file}"
        found.append(Finding(level="warning", code="retention", message=message, hint=hint))
    if unplaced := [each.id for each in conversations if not parts.workspace_of(each)]:
        message = f"{len(unplaced)} of Gemini CLI's older conversations name their folder by a hash only."
        hint = "Starting `gemini` in such a folder makes it known, but also deletes what is too old."
        found.append(Finding(level="note", code="workspace_unknown", message=message, hint=hint, examples=unplaced))
    return found
