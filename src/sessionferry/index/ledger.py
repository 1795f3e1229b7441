"""What a conversation spent, and which files it changed. It is read when `usage` or `blame` first asks for it."""

# No postponed annotations here: every query would have msgspec compile each of them.
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from sessionferry.agents.interface import Conversation
from sessionferry.index.records import REWOUND, TurnRef
from sessionferry.model import TOOL_RESULT, UNNUMBERED, Delete, Edit, Move, ToolCall, ToolKind, Turn, Usage, Write

FileAction = Literal["write", "edit", "move", "delete"]
_NAME_OF_ACTION: dict[type, FileAction] = {Write: "write", Edit: "edit", Move: "move", Delete: "delete"}


class Spent(Struct, array_like=True, gc=False):
    """One reply."""

    turn: TurnRef
    model: str | None
    usage: Usage
    row: int = 0
    """Set when it is read from the index."""


class Changed(Struct, array_like=True, gc=False):
    """One file in one call."""

    turn: TurnRef
    action: FileAction
    path: str
    to: str | None
    prompt_id: str | None
    """Of the last prompt before it."""
    took_effect: bool = True
    """A failed call is kept, since it also speaks for its copies in agents that cannot record a failure."""
    row: int = 0


class Ledger(Struct, array_like=True, gc=False):
    spent: list[Spent] = []
    changed: list[Changed] = []


def ledger_of(conversation: Conversation) -> Ledger:
    """Always of the whole: what is appended can revise a reply's usage, or fail a call."""
    ledger = Ledger()
    _enter(ledger, _numbered(conversation.history()), conversation.info.model)
    _enter(ledger, ((REWOUND, turn) for turn in conversation.rewound()), conversation.info.model)
    return ledger


def _numbered(turns: Iterable[Turn]) -> Iterator[tuple[int, Turn]]:
    index = 0
    for turn in turns:
        yield index, turn
        index += turn.kind not in UNNUMBERED


def _enter(ledger: Ledger, turns: Iterable[tuple[int, Turn]], last_model: str | None) -> None:
    unanswered: dict[str, list[Changed]] = {}
    prompt_id, has_results = None, False
    for index, turn in turns:
        ref = TurnRef(index, turn.id, turn.origin, turn.time_ms, turn.kind)
        if turn.usage:
            ledger.spent.append(Spent(ref, turn.model or last_model, turn.usage))
        if turn.kind in ("user", "delegation") and not turn.is_local:
            prompt_id = turn.id
        elif turn.call and (changes := [Changed(ref, *each, prompt_id) for each in _files_changed_by(turn.call)]):
            ledger.changed += changes
            unanswered[turn.call_id] = changes
        elif turn.kind is TOOL_RESULT:
            has_results = True
            for change in unanswered.pop(turn.call_id, ()):
                change.took_effect = not turn.failed
    # Such a call was interrupted, or waits for permission. But some stores record no results at all.
    for change in (each for changes in unanswered.values() for each in changes):
        change.took_effect = not has_results


def _files_changed_by(call: ToolCall) -> Iterable[tuple[FileAction, str, str | None]]:
    """Several edits of one file are one change."""
    found = [
        (name, action.path, action.to if isinstance(action, Move) else None)
        for action in call.actions
        if isinstance(action, Write | Edit | Move | Delete) and (name := _NAME_OF_ACTION[type(action)])
    ]
    found += [("write" if call.kind is ToolKind.WRITE else "edit", path, None) for path in call.other_changes]
    return dict.fromkeys(found)
