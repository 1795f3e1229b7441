"""The two files that all workspaces share: `.claude.json` (trust, MCP servers) and `history.jsonl` (prompt recall)."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from sessionferry.agents.claude.settings import read_object
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import AddLine, EditSharedFile, RenameKey, ReplaceValue, SharedEdit
from sessionferry.paths import Relocation
from sessionferry.storage.decoding import Damage, Decoder
from sessionferry.storage.fields import FieldRewriter
from sessionferry.storage.jsonl import lines

_PROMPTS_RECALLED = 100


class _Prompt(msgspec.Struct, gc=False, rename="camel"):
    project: str
    session_id: str | None = None


_PROMPT: Decoder[_Prompt] = Decoder(_Prompt)


def configured_workspaces(config_file: str) -> list[str]:
    return list(_table(read_object(config_file), "projects"))


def plan_settings(config_file: str, relocation: Relocation, keep_old: bool) -> Changes:
    config = read_object(config_file)
    projects = _table(config, "projects")
    changes = Changes()
    edits: list[SharedEdit] = []
    for old, new in _moves(list(projects), relocation):
        if new not in projects or _adds_to(projects[old], projects[new]):
            edits.append(RenameKey(("projects",), old, new, keep_old))
            if new in projects:
                changes.warnings.append(f"Claude Code already has settings for {new}; they gain only what they lack.")
    if not keep_old:
        clones = [paths for paths in _table(config, "githubRepoPaths").values() if isinstance(paths, list)]
        paths = [path for paths in clones for path in paths if isinstance(path, str)]
        edits += [ReplaceValue("githubRepoPaths.*.*", old, new) for old, new in _moves(paths, relocation)]
    if edits:
        changes.steps.append(EditSharedFile(config_file, "json", tuple(edits)))
    return changes


def plan_prompt_move(root: str, relocation: Relocation) -> Changes:
    moves = _moves(list(_prompts(root)), relocation)
    return _edit_prompts(root, [ReplaceValue("project", old, new) for old, new in moves])


def plan_prompt_copy(root: str, relocation: Relocation, ids: Mapping[str, str]) -> Changes:
    """Where the old folder keeps its prompts: those of the conversations in `ids`, which maps old to new."""
    rewriter = FieldRewriter({"project": relocation.apply, "sessionId": ids.get})
    prompts = _prompts(root)
    copies = [
        rewriter.rewrite(line).decode("utf-8-sig", "replace").strip()
        for old, _ in _moves(list(prompts), relocation)
        for line in prompts[old][-_PROMPTS_RECALLED:]
        if _PROMPT.decode(line).session_id in ids
    ]
    return _edit_prompts(root, [AddLine(line) for line in copies])


def _prompts(root: str) -> dict[str, list[bytes]]:
    by_project: dict[str, list[bytes]] = {}
    if os.path.isfile(path := _prompt_file(root)):
        for _, line in lines(path, Damage()):
            if prompt := _PROMPT.decode_or(line):
                by_project.setdefault(prompt.project, []).append(line)
    return by_project


def _edit_prompts(root: str, edits: list[SharedEdit]) -> Changes:
    return Changes(steps=[EditSharedFile(_prompt_file(root), "jsonl", tuple(edits))] if edits else [])


def _prompt_file(root: str) -> str:
    return os.path.join(root, "history.jsonl")


def _moves(paths: list[str], relocation: Relocation) -> list[tuple[str, str]]:
    return [(old, new) for old in dict.fromkeys(paths) if (new := relocation.apply(old)) != old]


def _table(config: dict[str, Any], key: str) -> dict[str, Any]:
    table = config.get(key)
    return table if isinstance(table, dict) else {}


def _adds_to(old: object, new: object) -> bool:
    """Whether a merge would change `new`, which takes only what it lacks or has left empty."""
    if isinstance(old, dict) and isinstance(new, dict):
        return any(key not in new or _adds_to(value, new[key]) for key, value in old.items())
    return new in (None, [], "") and bool(old)
