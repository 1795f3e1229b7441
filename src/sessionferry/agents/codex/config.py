"""Codex's TOML settings: what they say about the model, and the paths in them that follow a folder."""

from __future__ import annotations

import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from sessionferry import paths
from sessionferry.agents.codex import store
from sessionferry.agents.kit.locality import Endpoint
from sessionferry.agents.moving import Rename
from sessionferry.engine.shared_edits import edited
from sessionferry.engine.steps import EditSharedFile, PatchFile, RenameKey, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.storage.decoding import list_at, number_at, table_at, text_at
from sessionferry.storage.files import entries
from sessionferry.storage.patches import Patch, Patches

VENDOR = "openai"
_LOCAL_PROVIDERS = ("ollama", "lmstudio", "oss")
_BUILT_IN_PROVIDERS = (VENDOR, "amazon-bedrock", *_LOCAL_PROVIDERS)
_COMPACTS_AT = "model_auto_compact_token_limit"

_PROSE = ("prompt", "name", "description", "instructions", "developer_instructions", "compact_prompt")
"""Keys whose text is the person's own, even where it starts with a path."""
_COMMENT_OR_STRING = re.compile(
    rb"""\#.*|"{3}(?s:\\.|[^\\])*?"{3,5}|'{3}(?s:.)*?'{3,5}|(?P<string>"(?:\\.|[^"\\\n])*"|'[^'\n]*')"""
)

Table = dict[str, Any]


def read_toml(path: str) -> Table:
    """Empty if there is no such file."""
    try:
        with open(path, "rb") as file:
            return _parse(file.read())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise failure(
            Code.BAD_CONFIG,
            "codex_bad_settings",
            "{path} cannot be read ({cause}).",
            "Mend the file; Codex cannot use it either.",
            path=path,
            cause=error,
        ) from None


def _parse(content: bytes) -> Table:
    return tomllib.loads(content.decode("utf-8-sig"))


class Config:
    """The person's settings, under the default profile's, under those of a trusted workspace."""

    def __init__(self, root: str, workspace: str = "") -> None:
        self._values = read_toml(os.path.join(root, store.CONFIG))
        if profile := text_at(self._values, "profile"):
            self._overlay(table_at(self._values, "profiles", profile))
            self._overlay(read_toml(os.path.join(root, f"{profile}.{store.CONFIG}")))
        if self._trusts(workspace):
            own = read_toml(os.path.join(workspace, ".codex", store.CONFIG))
            # Codex does not let a repository choose where requests go.
            self._overlay({key: own[key] for key in ("model", "model_context_window", _COMPACTS_AT) if key in own})
        self.provider = text_at(self._values, "model_provider") or VENDOR
        self.context_tokens = max(number_at(self._values, "model_context_window"), 0)
        self.compacts_at = max(number_at(self._values, _COMPACTS_AT), 0)
        self.instruction_names = ["AGENTS.override.md", "AGENTS.md"]
        self.instruction_names += filter(None, map(text_at, list_at(self._values, "project_doc_fallback_filenames")))
        self.providers = [*dict.fromkeys([*_BUILT_IN_PROVIDERS, *table_at(self._values, "model_providers")])]

    def _overlay(self, layer: Table) -> None:
        providers = table_at(self._values, "model_providers") | table_at(layer, "model_providers")
        self._values = self._values | layer | {"model_providers": providers}

    def _trusts(self, workspace: str) -> bool:
        projects = table_at(self._values, "projects")
        trusted = (folder for folder in projects if text_at(projects, folder, "trust_level") == "trusted")
        return any(paths.is_within(workspace, folder) for folder in trusted)

    def split(self, model: str | None) -> tuple[str, str]:
        """The provider and the name in `[PROVIDER/]MODEL`. A name may have slashes too, as `qwen/qwen3` has."""
        provider, _, name = (model or "").partition("/")
        if name and provider in self.providers:
            return provider, name
        return self.provider, model or text_at(self._values, "model")

    def may_serve(self, model: str) -> bool:
        """OpenAI has no model with a slash in its name. Elsewhere only a provider that is misspelled gives it away."""
        start, slash, _ = model.partition("/")
        if not slash or start in self.providers:
            return True
        is_vendor = self.provider == VENDOR and not text_at(self._values, "openai_base_url")
        return not (is_vendor or get_close_matches(start, self.providers, cutoff=0.85))

    def endpoint(self, env: Environment, model: str | None) -> Endpoint:
        provider, name = self.split(model)
        url = text_at(self._values, "model_providers", provider, "base_url")
        if provider == VENDOR:  # Codex 0.177 does not read OPENAI_BASE_URL.
            url = text_at(self._values, "openai_base_url")
        elif provider in _LOCAL_PROVIDERS:
            url = env.variables.get("CODEX_OSS_BASE_URL") or url
        return Endpoint(name, provider, url)


def settings_files(root: str) -> list[str]:
    """The main file, the profiles' files, and those of subagents' roles."""
    own = [entry.path for entry in entries(root) if f".{entry.name}".endswith(f".{store.CONFIG}")]
    return sorted(own + [entry.path for entry in entries(os.path.join(root, "agents")) if entry.name.endswith(".toml")])


def plan_rename(path: str, rename: Rename) -> list[Step]:
    """Any key or value that is a path in the folder follows it: trust, hooks' trust, sandbox roots, MCP servers.

    A copy of the folder gains what is set for the original by key. Values go on naming the original.
    """
    located = rename.located(path)
    try:
        document = read_toml(located)
    except SessionsError:
        with suppress(OSError), open(located, "rb") as file:
            if paths.folder_name(rename.relocation.old).encode(errors="replace") in file.read():
                raise
        return []
    if not document:
        return []
    with open(located, "rb") as file:
        content = file.read()
    steps: list[Step] = []
    if edits := tuple(_key_edits(document, (), rename)):
        steps.append(step := EditSharedFile(path, "toml", edits))
        content = edited(step, content) or content
    if not rename.keep_source and (patches := _value_patches(content, rename.relocation)):
        steps.append(PatchFile(path, patches))
    return steps


def _key_edits(table: Table, parent: tuple[str, ...], rename: Rename) -> Iterator[RenameKey]:
    for old in table:
        new, inner = rename.relocation.apply(old), table_at(table, old)
        yield from _key_edits(inner, (*parent, old), rename)
        if new not in table or inner.keys() - table_at(table, new).keys():
            yield RenameKey(parent, old, new, rename.keep_source)


def _value_patches(content: bytes, relocation: paths.Relocation) -> Patches:
    """No TOML parser gives offsets. So each string that would change is numbered, to see where the parser puts it."""
    candidates: dict[str, Patch] = {}

    def numbered(token: re.Match[bytes]) -> bytes:
        old = _parse(b"value = " + token[0])["value"] if token["string"] else ""
        if (new := relocation.apply(old)) == old or "://" in old:  # With a URL in it, it is a command line.
            return token[0]
        is_literal = token[0].startswith(b"'") and "'" not in new and new.isprintable()
        written = f"'{new}'" if is_literal else json.dumps(new, ensure_ascii=False)
        candidates[f"\0{token.start()}"] = Patch(token.start(), token[0], written.encode())
        return b'"\\u0000%d"' % token.start()

    document = _parse(_COMMENT_OR_STRING.sub(numbered, content))
    return Patches.of(candidates[value] for value in values_in(document) if value in candidates)


def values_in(setting: object) -> Iterator[str]:
    """The strings at any depth that might be paths."""
    if isinstance(setting, str):
        yield setting
    elif isinstance(setting, dict):
        yield from values_in([inner for key, inner in setting.items() if key not in _PROSE])
    elif isinstance(setting, list):
        for inner in setting:
            yield from values_in(inner)
