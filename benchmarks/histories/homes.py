"""Whole homes of invented conversations."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import apsw
from msgspec import Struct

from benchmarks.histories import claude, codex, cursor, opencode
from benchmarks.histories.script import Script, long_tailed
from benchmarks.histories.text import corpus

WORKSPACES = 40
_MEAN_BYTES = 500_000
_LEAST_BYTES = 28_000  # Room for a prompt after Codex's instructions.
_SPREAD = 1.6
_CLAUDE_SHARE = 0.6
_DATABASES = {"opencode": opencode, "cursor": cursor}


class Recipe(Struct, frozen=True):
    agent: str
    """`files` for a mix of Claude Code and Codex."""
    size: int
    conversations: int = 0
    """By default 2,000 per GB."""
    long_line: int = 0
    only_workspace: int | None = None
    """Leave out all other workspaces' conversations."""
    seed: int = 1
    planting: float = 1
    """Multiplies how often words are planted."""
    corpus_modules: int | None = None
    invented: bool = False
    """Other text, in more and shorter tool turns."""


class Contents(Struct):
    ids: list[str]
    planted: dict[str, int]

    def turns_with(self, word: str, *roles: str) -> int:
        return sum(self.planted.get(f"{word} {role}", 0) for role in roles)


def workspace(home: Path, number: int) -> Path:
    return home / "work" / f"project-{number:02}"


def _script(home: Path, recipe: Recipe, number: int, size: int) -> Script:
    folder = workspace(home, number % WORKSPACES)
    folder.mkdir(parents=True, exist_ok=True)
    text, output = corpus(recipe.corpus_modules, recipe.invented), 0.5 if recipe.invented else 1
    return Script(f"{recipe.seed} {number}", text, str(folder), size, recipe.planting, output)


def _scripts(home: Path, recipe: Recipe) -> list[Script]:
    chance = Random(recipe.seed)
    weights = [long_tailed(chance, 1, _SPREAD) for _ in range(recipe.conversations or recipe.size // _MEAN_BYTES or 1)]
    scale = recipe.size / sum(weights)
    return [
        _script(home, recipe, number, max(int(weight * scale), _LEAST_BYTES))
        for number, weight in enumerate(weights)
        if recipe.only_workspace in (None, number % WORKSPACES)
    ]


def build(home: Path, recipe: Recipe) -> Contents:
    planned = _scripts(home, recipe)
    if recipe.agent in _DATABASES:
        agent = _DATABASES[recipe.agent]
        with closing(agent.create_store(home)) as database:
            for script in planned:
                with database:
                    agent.write(database, script)
    else:
        _write_files(home, recipe, planned)
    return Contents([script.id for script in planned], dict(sum((script.planted for script in planned), Counter())))


def _write_files(home: Path, recipe: Recipe, planned: list[Script]) -> None:
    (home / ".claude/projects").mkdir(parents=True)
    with closing(codex.create_store(home)) as database, database:
        for script in planned:
            if recipe.agent == "claude" or (recipe.agent == "files" and script.chance.random() < _CLAUDE_SHARE):
                script.long_output = recipe.long_line // 2  # The row holds it twice.
                claude.Transcript(home, script).write()
            else:
                script.long_output = recipe.long_line
                rollout = codex.Rollout(home, script)
                rollout.write()
                rollout.register(database)


def add_exchange(home: Path, recipe: Recipe, prompt: str) -> None:
    """Goes on with the first conversation of a database."""
    script = _script(home, recipe, 0, size=1)
    script.go_on_with(prompt)
    agent = _DATABASES[recipe.agent]
    with closing(apsw.Connection(str(home / agent.DATABASE))) as database, database:
        agent.write(database, script)
