"""Saying where a turn is."""

from __future__ import annotations

from typing import Any

from sessionferry.find.copies import Placed
from sessionferry.find.selection import Selection


class Citations:
    """Unpacks the facts of a conversation only when it is first cited."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._known: dict[int, tuple[dict[str, Any], int | None]] = {}

    def of(self, place: Placed) -> dict[str, Any]:
        """All fields of an `Example` but its text."""
        if place.row not in self._known:
            self._known[place.row] = self._conversation(place.row)
        shared, first_prompt_index = self._known[place.row]
        turn = place.turn
        return {
            **shared,
            "turn_index": turn.index,
            "turn_id": turn.id,
            "timestamp_ms": turn.time_ms,
            "is_first_user_turn": turn.index == first_prompt_index,
        }

    def _conversation(self, row: int) -> tuple[dict[str, Any], int | None]:
        details = self._selection.index.details(row)
        session = details.session or self._selection.index.session(row)
        shared = {
            "provider": session.provider,
            "session_id": session.session_id,
            "workspace_path": session.workspace_path,
            "workspace_path_confidence": session.workspace_path_confidence,
            "workspace_path_source": session.workspace_path_source,
            "is_subagent": session.is_subagent,
        }
        return shared, details.tally.first_prompt_index if details.tally else None
