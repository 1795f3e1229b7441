"""What Pi's settings say of models and of where conversations go. Its `auth.json` is never read."""

from __future__ import annotations

import os
import re
from typing import Any

from sessionferry.agents.pi import store
from sessionferry.environment import Environment
from sessionferry.storage import jsonc
from sessionferry.storage.decoding import list_at, table_at, text_at
from sessionferry.storage.files import entries

PROJECT_FOLDER = ".pi"
_MODEL_FILES = ("models.json", "models-store.json")
_BUILT_IN = re.compile(
    r"(?:amazon|ant|anthropic|azure|baseten|cerebras|cloudflare|deepseek|fireworks|github|google|groq|huggingface|kimi"
    r"|llama\.cpp|meta|minimax|mistral|moonshotai|nvidia|openai|opencode|openrouter|qwen|radius|together|typesafe"
    r"|vercel|xai|xiaomi|zai)(?:-.*)?",
    re.IGNORECASE,
)
"""The providers of Pi 1.11, with their regions and plans."""


def load(env: Environment, workspace: str) -> dict[str, Any]:
    own = jsonc.read(os.path.join(store.agent_folder(env), store.SETTINGS))
    return own | jsonc.read(os.path.join(workspace, PROJECT_FOLDER, store.SETTINGS)) if workspace else own


def default_model(env: Environment, workspace: str) -> str | None:
    settings = load(env, workspace)
    provider, model = text_at(settings, "defaultProvider"), text_at(settings, "defaultModel")
    return f"{provider}/{model}" if provider and model else None


def describe(env: Environment, name: str) -> dict[str, Any]:
    """`provider` and `id`, with `baseUrl`, `contextWindow` and `input` where the catalogue or the person gives them.

    `name` is `PROVIDER/MODEL`, or a model alone, whose own name may have a slash.
    """
    configured, catalogue = _providers(env)
    provider, _, model = name.partition("/") if "/" in name else ("", "", name)
    if provider not in configured and provider not in catalogue:
        offering = [each for each in configured if _listed(configured[each], name)]
        provider, model = (offering[0], name) if len(offering) == 1 else (provider, model)
    own = table_at(configured, provider)
    address = {"baseUrl": own["baseUrl"]} if "baseUrl" in own else {}
    known = _listed(catalogue.get(provider), model) | address | _listed(own, model)
    return known | table_at(own, "modelOverrides", model) | {"provider": provider, "id": model}


def may_have_provider(env: Environment, workspace: str, provider: str) -> bool:
    """An extension can add any."""
    folders = (store.agent_folder(env), os.path.join(workspace, PROJECT_FOLDER))
    settings = load(env, workspace)
    return bool(
        _BUILT_IN.fullmatch(provider)
        or any(provider.lower() == name.lower() for each in _providers(env) for name in each)
        or settings.get("extensions")
        or settings.get("packages")
        or any(entries(os.path.join(folder, "extensions")) for folder in folders)
    )


def _providers(env: Environment) -> tuple[dict[str, Any], dict[str, Any]]:
    """The person's own, and those of the catalogue that Pi last fetched."""
    own, fetched = (jsonc.read(os.path.join(store.agent_folder(env), name)) for name in _MODEL_FILES)
    return table_at(own, "providers"), fetched


def _listed(provider: object, model: str) -> dict[str, Any]:
    return next((each for each in list_at(provider, "models") if text_at(each, "id") == model), {})


def unknown_session_folder(env: Environment, workspace: str) -> str | None:
    """One that Pi uses in this workspace alone, and in which nothing here looks."""
    chosen = env.variables.get(store.FLAT_VARIABLE) or text_at(load(env, workspace), "sessionDir")
    is_known = not chosen or (store.is_fixed(chosen) and env.absolute(chosen) == store.flat_folder(env))
    return None if is_known else chosen
