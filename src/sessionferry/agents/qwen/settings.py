"""What Qwen Code's settings and variables say of the model that a conversation would resume on."""

from __future__ import annotations

import os
from collections.abc import Iterator

from sessionferry.agents.kit.genai_setup import Settings, variable_values
from sessionferry.agents.kit.locality import Endpoint, sounds_local
from sessionferry.agents.qwen import store
from sessionferry.environment import Environment
from sessionferry.storage.decoding import list_at, number_at, table_at, text_at


def load(env: Environment, workspace: str) -> Settings:
    return Settings(os.path.join(workspace, ".qwen"), store.home_of(env))


class Model:
    """Settings, variables and `.env` files can each name one. Where they disagree, it counts as unknown."""

    def __init__(self, env: Environment, workspace: str, chosen: str | None) -> None:
        self._env, self._workspace, self._settings = env, workspace, load(env, workspace)
        named = [self._settings.get("model", "name"), *self._variable("OPENAI_MODEL"), *self._variable("QWEN_MODEL")]
        self.name = chosen or _agreed(named)
        providers = table_at(self._settings.get("modelProviders"))
        offered = [each for key in providers for each in list_at(providers, key) or list_at(providers, key, "models")]
        self._has_providers = bool(offered)
        self._entries = [each for each in offered if self.name and text_at(each, "id") == self.name]

    @property
    def endpoint(self) -> Endpoint:
        """Only the `openai` protocol is what local servers speak."""
        if self._settings.get("security", "auth", "selectedType") not in (None, "openai"):
            return Endpoint(self.name)
        if self._entries:
            urls = {text_at(each, "baseUrl") for each in self._entries}
            return Endpoint(self.name, url=urls.pop() if len(urls) == 1 else "")
        named = [self._settings.get("security", "auth", "baseUrl"), *self._variable("OPENAI_BASE_URL")]
        return Endpoint(self.name, url=_agreed(named))

    @property
    def may_be_served(self) -> bool:
        """A name that `modelProviders` lacks goes to whichever server the other settings give an address or key for."""
        auth = table_at(self._settings.get("security", "auth"))
        if auth.get("selectedType") == "qwen-oauth":  # It would fall back on its default.
            return not ("/" in self.name or sounds_local(self.name))
        if self._entries or not self._has_providers or auth.get("selectedType") != "openai":
            return True
        variables = [*self._variable("OPENAI_BASE_URL"), *self._variable("OPENAI_API_KEY")]
        return any([auth.get("baseUrl"), auth.get("apiKey"), *variables])

    @property
    def context_window(self) -> int | None:
        described = self._entries or [{"generationConfig": self._settings.get("model", "generationConfig")}]
        sizes = (number_at(each, "generationConfig", "contextWindowSize") for each in described)
        return min((size for size in sizes if size > 0), default=None)

    def _variable(self, name: str) -> Iterator[object]:
        """The agent's `.env` files never override a variable that is set."""
        if not self._env.variables.get(name):
            yield self._settings.get("env", name)
        yield from variable_values(self._env, name, self._workspace, store.home_of(self._env), ".qwen")


def _agreed(values: list[object]) -> str:
    given = set(filter(None, map(text_at, values)))
    return given.pop() if len(given) == 1 else ""
