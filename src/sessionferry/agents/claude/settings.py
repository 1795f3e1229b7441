"""The few of Claude Code's settings that matter here, and moving those that it keeps for each workspace."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from sessionferry.agents.claude import layout
from sessionferry.agents.moving import Rename
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import AddLine, EditSharedFile, RenameKey, ReplaceValue, SharedEdit
from sessionferry.environment import Environment
from sessionferry.notices import notice
from sessionferry.paths import Relocation
from sessionferry.storage.decoding import ANY, Damage, Decoder, dig, list_at, number_at, table_at, text_at
from sessionferry.storage.fields import FieldRewriter
from sessionferry.storage.jsonl import lines

LONG_CONTEXT = "[1m]"
"""Follows a model's name to ask for its larger window."""
USUAL_WINDOW, _LONG_WINDOW = 200_000, 1_000_000
_ALIASES = ("opus", "sonnet", "haiku")
_UNDECIDED = ("", "default", "opusplan")
_PROMPTS_RECALLED = 100


class _Prompt(msgspec.Struct, gc=False, rename="camel"):
    project: str
    session_id: str | None = None


_PROMPT: Decoder[_Prompt] = Decoder(_Prompt)


def variable(env: Environment, root: str, workspace: str, name: str) -> str | None:
    """An environment variable as the agent sees it: its settings files outrank the shell."""
    for path in [*_by_rank(root, workspace), layout.config_file(env, root)]:
        if isinstance(value := dig(ANY.read_or(path), "env", name), str | int):
            return str(value)
    return env.variables.get(name)


def model(env: Environment, root: str, workspace: str, chosen: str | None) -> str:
    """The name that the agent would send, with `LONG_CONTEXT` if that is asked for. Empty or an alias if unknown."""
    configured = (text_at(ANY.read_or(path), "model") for path in _by_rank(root, workspace))
    wanted = chosen or variable(env, root, workspace, "ANTHROPIC_MODEL") or next(filter(None, configured), "")
    alias = wanted.removesuffix(LONG_CONTEXT)
    # Which of these two is the default depends on the account.
    families = ("opus", "sonnet") if alias.lower() in _UNDECIDED else {alias.lower()}.intersection(_ALIASES)
    names = {variable(env, root, workspace, f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL") for family in families}
    name = names.pop() if len(names) == 1 else None
    return name + wanted.removeprefix(alias) if name else wanted


def context_window(env: Environment, root: str, workspace: str, chosen: str | None) -> int | None:
    """In tokens, where the settings give another than the usual one."""

    def number(name: str) -> int:
        value = (variable(env, root, workspace, name) or "").strip()
        return int(value) if value.isascii() and value.isdigit() and len(value) < 10 else 0

    is_long = model(env, root, workspace, chosen).endswith(LONG_CONTEXT) and not number(
        "CLAUDE_CODE_DISABLE_1M_CONTEXT"
    )
    window = number("CLAUDE_CODE_MAX_CONTEXT_TOKENS") or (_LONG_WINDOW if is_long else None)
    configured = (number_at(ANY.read_or(path), "autoCompactWindow") for path in _by_rank(root, workspace))
    compacts_at = number("CLAUDE_CODE_AUTO_COMPACT_WINDOW") or next(filter(None, configured), 0)
    return compacts_at if 0 < compacts_at < (window or USUAL_WINDOW) else window


def _by_rank(root: str, workspace: str) -> list[str]:
    in_project = [os.path.join(workspace, ".claude", file) for file in ("settings.local.json", "settings.json")]
    return [*(in_project if workspace else []), layout.settings_file(root)]


def configs(env: Environment, root: str, rename: Rename | None) -> dict[str, Any]:
    """The content of each of `layout.config_files`, once if one is a link to the other."""
    readable = rename.located if rename else os.path.realpath
    files = {readable(path): path for path in layout.config_files(env, root)}
    return {path: ANY.read_or(real) for real, path in files.items()}


def plan_config(path: str, config: Any, relocation: Relocation, keep_old: bool) -> Changes:
    projects = table_at(config, "projects")
    changes = Changes()
    edits: list[SharedEdit] = []
    for old, new in _moves(projects, relocation):
        if new not in projects or _adds_to(projects[old], projects[new]):
            edits.append(RenameKey(("projects",), old, new, keep_old))
            if new in projects:
                changes.warnings.append(
                    notice(
                        "claude_settings_merged",
                        "Claude Code already has settings for {folder}; they gain only what they lack.",
                        folder=new,
                    )
                )
    if not keep_old:
        repositories = table_at(config, "githubRepoPaths")
        clones = (text_at(clone) for name in repositories for clone in list_at(repositories, name))
        edits += [ReplaceValue("githubRepoPaths.*.*", old, new) for old, new in _moves(clones, relocation)]
    if edits:
        changes.steps.append(EditSharedFile(path, "json", tuple(edits)))
        changes.summary.append(
            notice("claude_copy_settings", "Claude Code: copy the folder's trust and settings")
            if keep_old
            else notice("claude_move_settings", "Claude Code: move the folder's trust and settings")
        )
    return changes


def _adds_to(old: object, new: object) -> bool:
    """Whether a merge would change `new`, which takes only what it lacks or has left empty."""
    if isinstance(old, dict) and isinstance(new, dict):
        return any(key not in new or _adds_to(value, new[key]) for key, value in old.items())
    return new in (None, [], "") and bool(old)


def plan_prompts(root: str, rename: Rename, copied: Mapping[str, str] | None) -> Changes:
    """Move the prompts that the up arrow recalls, or copy those of some conversations, given old and new ids."""
    path, relocation = os.path.join(root, "history.jsonl"), rename.relocation
    prompts = _prompts_by_workspace(rename.located(path))
    edits: list[SharedEdit]
    if copied is None:
        edits = [ReplaceValue("project", old, new) for old, new in _moves(prompts, relocation)]
        summary = notice("claude_move_prompts", "Claude Code: move the prompt history")
    else:
        rewriter = FieldRewriter({"project": relocation.apply, "sessionId": copied.get})
        edits = [
            AddLine(rewriter.rewrite(line).decode("utf-8-sig", "replace").strip())
            for old, _ in _moves(prompts, relocation)
            for line in prompts[old][-_PROMPTS_RECALLED:]
            if _PROMPT.decode(line).session_id in copied
        ]
        summary = notice("claude_copy_prompts", "Claude Code: copy the prompt history")
    return Changes(steps=[EditSharedFile(path, "jsonl", tuple(edits))], summary=[summary]) if edits else Changes()


def _prompts_by_workspace(path: str) -> dict[str, list[bytes]]:
    found: dict[str, list[bytes]] = {}
    if os.path.isfile(path):
        for _, line in lines(path, Damage()):
            if prompt := _PROMPT.decode_or(line):
                found.setdefault(prompt.project, []).append(line)
    return found


def _moves(paths: Iterable[str], relocation: Relocation) -> list[tuple[str, str]]:
    return [(old, new) for old in dict.fromkeys(paths) if (new := relocation.apply(old)) != old]
