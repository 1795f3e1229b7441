"""What the person's `config.toml` says about the model."""

from __future__ import annotations

import os
import tomllib
from typing import Any

from sessionferry import paths
from sessionferry.agents.codex import layout
from sessionferry.agents.codex.records import text_of
from sessionferry.agents.kit.locality import Endpoint
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError

VENDOR = "openai"
_LOCAL_PROVIDERS = ("ollama", "lmstudio", "oss")
_BUILT_IN_PROVIDERS = (VENDOR, "amazon-bedrock", *_LOCAL_PROVIDERS)

Table = dict[str, Any]


def read_toml(path: str) -> Table:
    """Empty if there is no such file."""
    try:
        with open(path, "rb") as file:
            return tomllib.loads(file.read().decode("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        hint = "Mend the file; Codex does not start with it either."
        raise SessionsError(Code.BAD_CONFIG, f"{path} cannot be read ({error}).", hint) from None


def table(parent: Table, name: str) -> Table:
    value = parent.get(name)
    return value if isinstance(value, dict) else {}


class Config:
    """The person's settings, under the default profile's, under those of a trusted workspace."""

    def __init__(self, root: str, workspace: str = "") -> None:
        self._values = read_toml(os.path.join(root, layout.CONFIG))
        if profile := text_of(self._values.get("profile")):
            self._overlay(table(table(self._values, "profiles"), profile))
            self._overlay(read_toml(os.path.join(root, f"{profile}.{layout.CONFIG}")))
        if self._trusts(workspace):
            own = read_toml(os.path.join(workspace, ".codex", layout.CONFIG))
            # Codex does not let a repository choose where requests go.
            self._overlay({key: own[key] for key in ("model", "model_context_window") if key in own})

    def _overlay(self, layer: Table) -> None:
        providers = table(self._values, "model_providers") | table(layer, "model_providers")
        self._values = self._values | layer | {"model_providers": providers}

    def _trusts(self, workspace: str) -> bool:
        projects = table(self._values, "projects")
        trusted = (folder for folder in projects if table(projects, folder).get("trust_level") == "trusted")
        return any(paths.is_within(workspace, folder) for folder in trusted)

    @property
    def provider(self) -> str:
        return text_of(self._values.get("model_provider")) or VENDOR

    @property
    def model(self) -> str:
        return text_of(self._values.get("model"))

    @property
    def context_tokens(self) -> int | None:
        tokens = self._values.get("model_context_window")
        return tokens if type(tokens) is int and tokens > 0 else None

    def split(self, model: str | None) -> tuple[str, str]:
        """The provider and the name in `[PROVIDER/]MODEL`. A name may have slashes too, as `qwen/qwen3` has."""
        provider, _, name = (model or "").partition("/")
        if name and (provider in _BUILT_IN_PROVIDERS or provider in table(self._values, "model_providers")):
            return provider, name
        return self.provider, model or self.model

    def endpoint(self, env: Environment, model: str | None) -> Endpoint:
        provider, name = self.split(model)
        url = text_of(table(table(self._values, "model_providers"), provider).get("base_url"))
        if provider == VENDOR:  # Codex 0.177 does not read OPENAI_BASE_URL.
            url = text_of(self._values.get("openai_base_url"))
        elif provider in _LOCAL_PROVIDERS:
            url = env.variables.get("CODEX_OSS_BASE_URL") or url
        return Endpoint(name, provider, url)
