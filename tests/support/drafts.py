"""One conversation with everything in it that a writer must be able to spell."""

from itertools import count

from sessionferry.agents.writing import Draft, Prompt, Reply, ToolUse
from sessionferry.model import FILLER, Edit, Image, Kind, Read, Shell, ToolCall, ToolKind, Turn, Write

PIXEL = Image(
    "image/png", "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
START_MS = 1_750_000_000_000
_KINDS = {Shell: ToolKind.SHELL, Read: ToolKind.READ, Write: ToolKind.WRITE, Edit: ToolKind.EDIT}


class Composer:
    """Makes messages with ascending times. With `origin=None` they are written as the agent's own turns."""

    def __init__(self, origin="other:t", start_ms=START_MS):
        self._numbers = count(1)
        self._origin = origin
        self._start_ms = start_ms

    def turn(self, kind, text="", **fields):
        number = next(self._numbers)
        fields.setdefault("origin", self._origin and f"{self._origin}{number}")
        return Turn(kind, f"t{number}", text, self._start_ms + number * 1000, **fields)

    def prompt(self, text, kind=Kind.USER, **fields):
        return Prompt(self.turn(kind, text, **fields))

    def reply(self, text=None, *uses):
        """Each use is (an action or a ToolCall, its output) and perhaps a dict of further fields of the result."""
        said = self.turn(Kind.ASSISTANT, text) if text else None
        calls = [self.turn(Kind.TOOL_CALL, call=as_call(use[0])) for use in uses]
        pairs = []
        for call, (_, output, *fields) in zip(calls, uses, strict=True):
            call.call_id = f"call_{self._start_ms}_{call.id}"
            pairs.append(ToolUse(call, self.turn(Kind.TOOL_RESULT, output, call_id=call.call_id, **dict(*fields))))
        return Reply(said, pairs)


def as_call(action):
    if isinstance(action, ToolCall):
        return action
    arguments = {name: getattr(action, name) for name in action.__struct_fields__ if getattr(action, name)}
    return ToolCall(_KINDS[type(action)].value, arguments, _KINDS[type(action)], (action,))


def draft_of(messages, workspace, title="Refund rounding", copied_from="other:s1"):
    return Draft(
        messages=messages, title=title, workspace=str(workspace), copied_from=copied_from, estimated_tokens=900
    )


def rich_draft(workspace, origin="other:t"):
    say = Composer(origin)
    path = f"{workspace}/refund.py"
    lookup = ToolCall("lookup_ticket", {"ticket": "SHOP-42", "fields": ["status"]})
    messages = [
        say.prompt("Refunds are off by a cent. 请检查退款的舍入 🙂"),
        say.reply(
            "I will run the tests and read the module.",
            (Shell("pytest -q tests/test_refund.py"), "1 failed: expected 1050, got 1049", {"failed": True}),
            (Read(path), "def cents(amount):\n    return int(amount * 100)"),
        ),
        say.reply(
            None, (Edit(path, "    return int(amount * 100)", "    return round(amount * 100)"), "Edited refund.py")
        ),
        say.prompt("Also note it in the changelog."),
        say.reply(
            None,
            (Write(f"{workspace}/CHANGES.md", "Refunds are rounded, not cut.\n"), "Wrote CHANGES.md"),
            (lookup, "SHOP-42 is waiting for review"),
        ),
        say.reply("Rounding is fixed and noted."),
        say.prompt("Does the receipt look right?", images=(PIXEL,)),
        say.reply(
            None, (Shell("sleep 600"), "[No result was recorded.]", {"failed": True, "origin": origin and FILLER})
        ),
        say.reply("The receipt shows 10.50, as it should."),
    ]
    return draft_of(messages, workspace, copied_from=origin and "other:s1")
