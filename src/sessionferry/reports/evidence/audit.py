"""`sessions audit`: how often each skill and slash command is used."""

from __future__ import annotations

import os

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents.kit.times import iso
from sessionferry.environment import Environment
from sessionferry.find.copies import once_each
from sessionferry.find.masking import shown_text
from sessionferry.find.selection import Filters, Selection, limited, with_selection
from sessionferry.find.snippets import snippet
from sessionferry.index.records import TurnRef
from sessionferry.model import Kind
from sessionferry.progress import SILENT, Progress
from sessionferry.reports.evidence.citing import Citations
from sessionferry.reports.evidence.installed import Inventory
from sessionferry.reports.evidence.results import Audit, Installation, SkillExample, SkillUsage


class _Use(Struct, gc=False):
    row: int
    turn: TurnRef
    name: str

    @property
    def is_typed(self) -> bool:
        return self.turn.kind == Kind.USER


def audit(
    filters: Filters | None = None,
    *,
    evidence_limit: int = 3,
    redact: bool = True,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Audit:
    """Everything that is installed or was used, each with up to `evidence_limit` examples; 0 means all."""
    # Always with subagents: a skill that only they load is in use, and people delete skills on this answer.
    filters, env = replace(filters or Filters(), include_subagents=True), env or Environment.current()

    def query(selection: Selection) -> Audit:
        inventory = Inventory(env, filters.agents, _workspaces(env, filters, selection))
        uses: dict[str, list[_Use]] = {name: [] for name in inventory.by_name}
        for use in _uses(selection):
            uses.setdefault(inventory.name_of(use.name), []).append(use)
        cited = {name: limited(found, evidence_limit) for name, found in uses.items()}
        examples = _examples(selection, cited, redact)
        skills = [
            _usage(shown_text(name, redact), uses[name], inventory.by_name.get(name, []), examples[name])
            for name in sorted(uses, key=lambda name: (-len(uses[name]), name))
        ]
        return Audit(
            provider=filters.provider or "all",
            scanned_sessions=len(selection.entries),
            skills=skills,
            hidden=selection.hidden,
            warnings=selection.warnings + inventory.warnings,
        )

    return with_selection(env, filters, query, progress)


def _workspaces(env: Environment, filters: Filters, selection: Selection) -> list[str]:
    folders = {entry.workspace for entry in selection.entries.values()}
    if filters.workspace:  # Its skills are unused if it has no conversations.
        folders.add(env.absolute(filters.workspace))
    return sorted(folder for folder in folders if os.path.isabs(folder) and os.path.isdir(folder))


def _uses(selection: Selection) -> list[_Use]:
    """Newest first."""
    entries = selection.entries
    uses = once_each(
        (_Use(row, use.turn, use.name) for row, use in selection.index.skill_uses() if row in entries), entries
    )
    return sorted(uses, key=lambda use: (-(use.turn.time_ms or entries[use.row].updated_ms), -use.turn.index))


def _examples(selection: Selection, cited: dict[str, list[_Use]], redact: bool) -> dict[str, list[SkillExample]]:
    typed = {(use.row, use.turn.index) for uses in cited.values() for use in uses if use.is_typed}
    hits = selection.index.scan("prompts", {row for row, _ in typed}, [[]])
    prompts = {place: selection.index.text(hit) for hit in hits if (place := (hit.row, hit.turn.index)) in typed}
    citations = Citations(selection)

    def example(use: _Use) -> SkillExample:
        text = shown_text(prompts.get((use.row, use.turn.index)) or use.name, redact)
        how = "typed" if use.is_typed else "loaded"
        return SkillExample(**citations.of(use), text=snippet(text, [use.name]), use=how)

    return {name: [example(use) for use in uses] for name, uses in cited.items()}


def _usage(name: str, uses: list[_Use], installations: list[Installation], examples: list[SkillExample]) -> SkillUsage:
    typed = sum(use.is_typed for use in uses)
    last_ms = max((use.turn.time_ms for use in uses if use.turn.time_ms), default=None)
    return SkillUsage(
        name=name,
        typed=typed,
        loaded=len(uses) - typed,
        last_used_at=iso(last_ms) if last_ms else None,
        last_used_at_ms=last_ms,
        installed=bool(installations),
        agents=list(dict.fromkeys(agent for each in installations for agent in each.agents)),
        installations=installations,
        examples=examples,
    )
