"""Which model a copy resumes on, where that model runs, and how much it can take."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from msgspec import Raw

from sessionferry.agents.kit.locality import Endpoint, is_local_url
from sessionferry.agents.opencode import records, schema
from sessionferry.agents.opencode.config import Config, at
from sessionferry.agents.opencode.rows import last_model, session_of
from sessionferry.agents.opencode.schema import Layout, number, text
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY, Decoder

_LOCAL_PROVIDERS = frozenset({"ollama", "lmstudio", "vllm", "llamacpp", "localai", "sglang", "mlx", "jan", "local"})
_MOST_OUTPUT_TOKENS = 32_000
"""OpenCode keeps this much free for the answer, unless the model's own limit is lower."""
_OWN_PROMPT_TOKENS = 12_000
"""Its system prompt and tool definitions, and a next prompt."""
_CATALOGUE: Decoder[dict[str, Raw]] = Decoder(dict[str, Raw])


class Choice(NamedTuple):
    model: str | None
    guessed_from: str | None = None


def split(model: str) -> tuple[str, str]:
    """The model's own id may hold further slashes."""
    provider, _, name = model.partition("/")
    return provider, name


def choose(env: Environment, config: Config, path: str, layout: Layout, asked: str | None) -> Choice:
    if asked is not None:
        if not all(split(asked)):
            hint = "Write it as `--model ollama/qwen3`; `opencode models` lists them."
            raise SessionsError(Code.USAGE, f"{asked!r} is not of the form PROVIDER/MODEL.", hint)
        return Choice(asked)
    agent = text(config.get("default_agent")) or "build"
    for setting in (at(config, "agents", agent, "model"), at(config, "agent", agent, "model"), config.get("model")):
        if model := _named(setting):
            return Choice(model)
    state = ANY.read_or(os.path.join(env.folder("XDG_STATE_HOME", ".local", "state"), "opencode", "model.json"))
    recent = at(state, "recent")
    for model in map(_named, recent if isinstance(recent, list) else []):
        if model and _is_enabled(config, model):
            return Choice(model, "the one last picked in OpenCode")
    if (model := _newest_native_model(path, layout)) and _is_enabled(config, model):
        return Choice(model, "that of OpenCode's newest conversation")
    return Choice(None)


def _named(setting: object) -> str | None:
    if isinstance(setting, dict):
        setting = records.ModelName(setting.get("providerID"), setting.get("modelID") or setting.get("model")).full
    return setting if isinstance(setting, str) and all(split(setting)) else None


def _is_enabled(config: Config, model: str) -> bool:
    provider, enabled, disabled = split(model)[0], config.get("enabled_providers"), config.get("disabled_providers")
    is_left_out = isinstance(enabled, list) and provider not in enabled
    return not is_left_out and not (isinstance(disabled, list) and provider in disabled)


def _newest_native_model(path: str, layout: Layout) -> str | None:
    with sqlite.reading(path) as database:
        newest = "parent_id IS NULL ORDER BY time_updated DESC LIMIT 50"
        for row in schema.select(database, layout.sessions, newest, only=("id", "metadata", "model")):
            session = session_of(row)
            is_ours = session.origin and session.origin.lineage == session.id
            if not is_ours and (model := last_model(database, layout, session.id) or session.model):
                return model
    return None


def is_local(config: Config, model: str) -> bool:
    provider, name = split(model)
    if name.endswith((":cloud", "-cloud")):  # A local Ollama passes these on to its maker's servers.
        return False
    settings = _provider_settings(config, provider)
    address = at(settings, "options", "baseURL") or at(settings, "settings", "baseURL") or at(settings, "api")
    return is_local_url(address) if address else "".join(filter(str.isalnum, provider.lower())) in _LOCAL_PROVIDERS


def endpoint(config: Config, model: str) -> Endpoint:
    provider, name = split(model)
    settings = _provider_settings(config, provider)
    own = at(settings, "models", name)
    # A model may have an address of its own, and stand for another that the service knows.
    addresses = (
        at(own, "settings", "baseURL"),
        at(settings, "options", "baseURL"),
        at(settings, "settings", "baseURL"),
        at(own, "provider", "api"),
        at(settings, "api"),
    )
    served = text(at(own, "modelID")) or text(at(own, "id")) or name
    return Endpoint(served, provider, next(filter(None, map(text, addresses)), ""))


def room_for_history(env: Environment, config: Config, model: str) -> int | None:
    """In tokens, so that OpenCode need not compact the copy at once."""
    provider, name = split(model)
    limit = at(_provider_settings(config, provider), "models", name, "limit")
    if not number(at(limit, "context")) and not is_local(config, model):
        catalogue = os.path.join(env.folder("XDG_CACHE_HOME", ".cache"), "opencode", "models.json")
        limit = at(ANY.decode_or(_CATALOGUE.read_or(catalogue, {}).get(provider)), "models", name, "limit")
    context = number(at(limit, "context"))
    if context <= 0:
        return None
    usable = context - min(number(at(limit, "output")) or _MOST_OUTPUT_TOKENS, _MOST_OUTPUT_TOKENS)
    usable = min(usable, number(at(limit, "input")) or usable)
    return max(usable - _OWN_PROMPT_TOKENS, context // 4)


def _provider_settings(config: Config, provider: str) -> Any:
    """2.x says `providers`, and reads 1.x's spelling too."""
    return at(config, "providers", provider) or at(config, "provider", provider)
