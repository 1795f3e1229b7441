"""What Pi's settings say of models and of where conversations go. Its `auth.json` is never read."""

from __future__ import annotations

import os
from typing import Any

from sessionferry.agents.pi import store
from sessionferry.environment import Environment
from sessionferry.storage import jsonc
from sessionferry.storage.decoding import list_at, table_at, text_at

PROJECT_FOLDER = ".pi"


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
    folder = store.agent_folder(env)
    configured = table_at(jsonc.read(os.path.join(folder, "models.json")), "providers")
    catalogue = jsonc.read(os.path.join(folder, "models-store.json"))
    provider, _, model = name.partition("/") if "/" in name else ("", "", name)
    if provider not in configured and provider not in catalogue:
        offering = [each for each in configured if _listed(configured[each], name)]
        provider, model = (offering[0], name) if len(offering) == 1 else (provider, model)
    own = table_at(configured, provider)
    address = {"baseUrl": own["baseUrl"]} if "baseUrl" in own else {}
    known = _listed(catalogue.get(provider), model) | address | _listed(own, model)
    return known | table_at(own, "modelOverrides", model) | {"provider": provider, "id": model}


def _listed(provider: object, model: str) -> dict[str, Any]:
    return next((each for each in list_at(provider, "models") if text_at(each, "id") == model), {})


def unknown_session_folder(env: Environment, workspace: str) -> str | None:
    """One that Pi uses in this workspace alone, and in which nothing here looks."""
    chosen = env.variables.get(store.FLAT_VARIABLE) or text_at(load(env, workspace), "sessionDir")
    is_known = not chosen or (store.is_fixed(chosen) and env.absolute(chosen) == store.flat_folder(env))
    return None if is_known else chosen
