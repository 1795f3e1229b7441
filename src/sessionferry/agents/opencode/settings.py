"""OpenCode's configuration, and what it says of models: which a copy resumes on, where that runs, what it can take."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Raw

from sessionferry.agents.kit.locality import Endpoint, is_local
from sessionferry.agents.opencode import records, store
from sessionferry.agents.opencode.projects import folders_up_to_repository
from sessionferry.agents.opencode.schema import V1, Layout
from sessionferry.agents.opencode.stored import last_model, session_of
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.notices import Notice, notice
from sessionferry.storage import jsonc, sqlite
from sessionferry.storage.decoding import ANY, Decoder, dig, list_at, number_at, table_at, text_at

Config = dict[str, Any]

FILE_NAMES = ("opencode.json", "opencode.jsonc")
_VARIABLE = re.compile(r"\{env:([^}]+)\}")

_MOST_OUTPUT_TOKENS = 32_000
"""OpenCode keeps this much free for the answer, unless the model's own limit is lower."""
_OWN_PROMPT_TOKENS = 12_000
"""Its system prompt and tool definitions, and a next prompt."""
_USUAL_PROVIDERS = (
    "opencode", "anthropic", "openai", "google", "google-vertex", "amazon-bedrock", "azure", "github-copilot",
    "openrouter", "vercel", "xai", "mistral", "groq", "cerebras", "deepseek", "moonshotai", "zai", "alibaba",
    "lmstudio",
)  # fmt: skip
"""Of the catalogue that is built in, for when none is cached."""
_FOUND = ("ollama", "vllm")
"""2.x looks for these by itself."""
_CATALOGUE: Decoder[dict[str, Raw]] = Decoder(dict[str, Raw])


def config_files(env: Environment, workspace: str = "") -> Iterator[str]:
    """The person's own and a workspace's, in the agent's order: later ones win."""
    main, *others = store.personal_folders(env)
    yield from (os.path.join(main, name) for name in ("config.json", *FILE_NAMES))
    yield from store.named_by(env, "OPENCODE_CONFIG")
    skips_project = env.variables.get("OPENCODE_DISABLE_PROJECT_CONFIG", "").lower() in ("1", "true")
    nearest_first = [] if skips_project else folders_up_to_repository(workspace)
    hidden = [os.path.join(folder, ".opencode") for folder in nearest_first]
    for folder in [*reversed(nearest_first), *hidden, *others]:
        yield from (os.path.join(folder, name) for name in FILE_NAMES)


def load(env: Environment, workspace: str) -> Config:
    config: Config = {}
    for path in config_files(env, workspace):
        with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
            config = _merged(config, _parsed(env, file.read(), path))
    inline = env.variables.get("OPENCODE_CONFIG_CONTENT", "")
    return _merged(config, _parsed(env, inline, "OPENCODE_CONFIG_CONTENT"))


def _parsed(env: Environment, content: str, place: str) -> Config:
    content = _VARIABLE.sub(lambda match: env.variables.get(match[1], ""), content)
    value = jsonc.decode(content.encode(errors="replace"))
    if not isinstance(value, dict):
        raise failure(
            Code.BAD_CONFIG,
            "opencode_bad_config",
            "OpenCode's configuration in {place} is not a JSON object.",
            "Mend it; OpenCode does not start with it either.",
            place=place,
        )
    return value


def _merged(base: Config, over: Config) -> Config:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in over.items()
    }


def split_model(model: str) -> tuple[str, str]:
    """The provider, and the model's own id, which may hold further slashes."""
    provider, _, name = model.partition("/")
    return provider, name


def default_model(env: Environment, config: Config, path: str, layout: Layout) -> tuple[str | None, list[Notice]]:
    """The configured model, or else a guess and the warning that it is one."""
    agent = text_at(config, "default_agent") or "build"
    for setting in (dig(config, "agents", agent, "model"), dig(config, "agent", agent, "model"), config.get("model")):
        if model := _named(setting):
            return model, []
    hint = "Choose another with `--model`."
    for model in map(_named, list_at(ANY.read_or(os.path.join(store.state_folder(env), "model.json")), "recent")):
        if model and _is_enabled(config, model):
            guess = notice(
                "opencode_model_last_picked",
                "The model {model} is a guess: it is the one last picked in OpenCode.",
                hint,
                model=model,
            )
            return model, [guess]
    if (model := next(iter(_native_models(path, layout)), None)) and _is_enabled(config, model):
        guess = notice(
            "opencode_model_last_used",
            "The model {model} is a guess: it is that of OpenCode's newest conversation.",
            hint,
            model=model,
        )
        return model, [guess]
    return None, []


def _named(setting: object) -> str | None:
    if isinstance(setting, dict):
        setting = records.ModelName(setting.get("providerID"), setting.get("modelID") or setting.get("model")).full
    return setting if isinstance(setting, str) and all(split_model(setting)) else None


def _is_enabled(config: Config, model: str) -> bool:
    provider, enabled, disabled = (
        split_model(model)[0],
        config.get("enabled_providers"),
        config.get("disabled_providers"),
    )
    is_left_out = isinstance(enabled, list) and provider not in enabled
    return not is_left_out and not (isinstance(disabled, list) and provider in disabled)


def require_available(env: Environment, config: Config, path: str, layout: Layout, model: str) -> None:
    """OpenCode has the providers of its configuration and of its catalogue, and plugins may add more."""
    provider, name = split_model(model)
    configured = [*table_at(config, "provider"), *table_at(config, "providers")]
    is_listed = provider in _USUAL_PROVIDERS or provider in _catalogue(env) or (layout is not V1 and provider in _FOUND)
    if not _is_enabled(config, model) or not (provider in configured or is_listed or _has_run(path, layout, provider)):
        raise failure(
            Code.NO_MODEL,
            "opencode_unknown_provider",
            "OpenCode has no provider {provider} for the model {model}.",
            "`opencode models` lists what it has; a provider of your own goes into opencode.json.",
            provider=provider,
            model=model,
        )
    offered = table_at(_provider_settings(config, provider), "models")
    if offered and name not in offered and not (is_listed or config.get("plugin") or config.get("plugins")):
        raise failure(
            Code.NO_MODEL,
            "opencode_unknown_model",
            "OpenCode's provider {provider} has no model {model}.",
            "It has {known}. Others go under its `models` in opencode.json.",
            provider=provider,
            model=name,
            known=list(offered),
        )


def _has_run(path: str, layout: Layout, provider: str) -> bool:
    return any(split_model(model)[0] == provider for model in _native_models(path, layout))


def takes_images(config: Config, model: str) -> bool:
    """Unless its settings say otherwise."""
    provider, name = split_model(model)
    inputs = list_at(_provider_settings(config, provider), "models", name, "modalities", "input")
    return not inputs or "image" in inputs


def _catalogue(env: Environment) -> dict[str, Raw]:
    found: dict[str, Raw] = _CATALOGUE.read_or(os.path.join(store.cache_folder(env), "models.json"), {})
    return found


def _native_models(path: str, layout: Layout) -> list[str]:
    """Those that its recent conversations ran on, newest first."""
    found = []
    with sqlite.reading(path) as database:
        newest = "parent_id IS NULL ORDER BY time_updated DESC LIMIT 50"
        for row in sqlite.select(database, layout.sessions, newest, only=("id", "metadata", "model")):
            session = session_of(row)
            is_ours = session.origin and session.origin.lineage == session.id
            if not is_ours and (model := last_model(database, layout, session.id) or session.model):
                found.append(model)
    return found


def endpoint(config: Config, model: str) -> Endpoint:
    provider, name = split_model(model)
    settings = _provider_settings(config, provider)
    own = dig(settings, "models", name)
    # A model may have an address of its own, and stand for another that the service knows.
    addresses = (
        dig(own, "settings", "baseURL"),
        dig(settings, "options", "baseURL"),
        dig(settings, "settings", "baseURL"),
        dig(own, "provider", "api"),
        dig(settings, "api"),
    )
    served = text_at(own, "modelID") or text_at(own, "id") or name
    return Endpoint(served, provider, next(filter(None, map(text_at, addresses)), ""))


def room_for_history(env: Environment, config: Config, model: str) -> int | None:
    """In tokens, so that OpenCode need not compact the copy at once."""
    provider, name = split_model(model)
    limit = dig(_provider_settings(config, provider), "models", name, "limit")
    if not number_at(limit, "context") and not is_local(endpoint(config, model)):
        limit = dig(ANY.decode_or(_catalogue(env).get(provider)), "models", name, "limit")
    context = number_at(limit, "context")
    if context <= 0:
        return None
    usable = context - min(number_at(limit, "output") or _MOST_OUTPUT_TOKENS, _MOST_OUTPUT_TOKENS)
    usable = min(usable, number_at(limit, "input") or usable)
    return max(usable - _OWN_PROMPT_TOKENS, context // 4)


def _provider_settings(config: Config, provider: str) -> Any:
    """2.x says `providers`, and reads 1.x's `provider` too."""
    return dig(config, "providers", provider) or dig(config, "provider", provider)
