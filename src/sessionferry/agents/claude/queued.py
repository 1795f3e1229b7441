"""Prompts typed mid-turn in versions (2.1.38 is one) that record them only as operations on a queue."""

from __future__ import annotations

from msgspec import Struct

from sessionferry.agents.claude.records import TEXT, Row

_MAX_WAITING = 16


class Queued(Struct, array_like=True, gc=False):
    text: str
    time: str | None


class Queue(Struct, array_like=True):
    waiting: list[Queued] = []
    absorbed: list[Queued] = []
    """Given to the model within its turn, and not (yet) recorded by a row of their own."""

    def operate(self, row: Row) -> None:
        text = TEXT.decode_or(row.content, "")
        if row.operation == "enqueue":
            self.waiting = [*self.waiting, Queued(text, row.timestamp)][-_MAX_WAITING:]
        elif row.operation == "popAll":  # Taken back into the editor.
            self.waiting = []
        elif self.waiting:
            at = next((at for at, item in enumerate(self.waiting) if text and item.text == text), 0)
            item = self.waiting.pop(at)
            # Versions that give a reason also write the prompt into the tree.
            if row.operation == "remove" and row.reason is None:
                self.absorbed.append(item)

    def take_absorbed(self) -> list[Queued]:
        absorbed, self.absorbed = self.absorbed, []
        return absorbed
