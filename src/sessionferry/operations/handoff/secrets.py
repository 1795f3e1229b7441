"""Counting, and on request masking, the secrets in what a hand-off carries."""

from __future__ import annotations

from msgspec.structs import replace

from sessionferry.agents.writing import Message
from sessionferry.model import Action, ToolCall
from sessionferry.redact import mask, mask_counted, mask_data


def treat_secrets(messages: list[Message], redact: bool) -> int:
    """How many there are. With `redact`, the messages are masked in place."""
    found = 0
    for message in messages:
        for turn in message.turns():
            text, count = mask_counted(turn.text)
            call, call_count = _masked_call(turn.call, redact) if turn.call else (None, 0)
            found += count + call_count
            if redact:
                turn.text, turn.call = text, call
    return found


def _masked_call(call: ToolCall, redact: bool) -> tuple[ToolCall, int]:
    arguments, count = mask_data(call.input)
    return (replace(call, input=arguments, actions=tuple(map(_masked, call.actions))) if redact else call), count


def _masked(action: Action) -> Action:
    values = {name: getattr(action, name) for name in action.__struct_fields__}
    return replace(action, **{name: mask(value) for name, value in values.items() if isinstance(value, str)})
