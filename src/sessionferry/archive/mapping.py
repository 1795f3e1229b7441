"""Where a workspace that a snapshot records is on this machine, now."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from sessionferry import paths
from sessionferry.environment import Environment
from sessionferry.paths import Relocation


class Mapping:
    """The innermost of the given maps that fits, or else the old home to this one; then our renames since."""

    def __init__(self, env: Environment, maps: Sequence[Relocation] = ()) -> None:
        self._env = env
        self._maps = maps

    def moves(self, workspace: str, home: str, made_ms: int) -> list[Relocation]:
        to_this_home = Relocation(home, self._env.home)
        if given := self._given(workspace):
            return [given]
        moves = [to_this_home] if home != self._env.home and to_this_home.covers(workspace) else []
        workspace = moves[0].apply(workspace) if moves else workspace
        if given := self._given(workspace):  # OLD may have been typed as `list` shows it.
            return [*moves, given]
        for time_ms, rename in self._renames:
            if time_ms > made_ms and rename.covers(workspace):
                moves.append(rename)
                workspace = rename.apply(workspace)
        return moves

    def relocation(self, workspace: str, home: str, made_ms: int) -> Relocation:
        """All the moves as one."""
        moves, moved = self.moves(workspace, home, made_ms), workspace
        for move in moves:
            moved = move.apply(moved)
        return moves[0] if len(moves) == 1 else Relocation(workspace, moved)

    def _given(self, workspace: str) -> Relocation | None:
        fitting = (each for each in self._maps if each.covers(workspace))
        return min(fitting, key=lambda each: len(paths.parts_below(workspace, each.old) or ()), default=None)

    @cached_property
    def _renames(self) -> list[tuple[int, Relocation]]:
        """Oldest first. An undone one, and the opposite that undid it, are left out."""
        from sessionferry.engine.journal import operations

        done = (each for each in reversed(operations(self._env)) if each.status == "done" and not each.undoes)
        asked = ((each.started_ms, each.details["rename"]) for each in done if each.kind == "rename")
        return [(time, Relocation(each["old"], each["new"])) for time, each in asked if not each.get("keep_source")]
