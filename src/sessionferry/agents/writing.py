"""What a writer is given, and what it gives back. A writer only encodes: it returns steps and touches nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec import Struct

from sessionferry.agents.interface import Contract
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import AppendToFile
from sessionferry.environment import Environment
from sessionferry.model import Source, Todo, ToolCall, Turn
from sessionferry.notices import Notice
from sessionferry.storage.jsonl import encode_lines, line_break_after


class Prompt(Struct):
    """A message in the user's seat: a USER or DELEGATION turn, a COMPACTION summary, or INJECTED text.

    Each must reach the model in its place. A summary is a plain message here; it never cuts the context. Injected text
    is material or a note of ours; it can come first, last or after a result, and is not drawn as the person's if the
    agent has a way to avoid that.
    """

    turn: Turn

    def turns(self) -> Iterator[Turn]:
        yield self.turn


class ToolUse(Struct):
    call: Turn
    """With a Shell, Read, Write or Edit it becomes the target's own tool; with no action it stays a visible call."""
    result: Turn


class Reply(Struct):
    """One step of the model: perhaps some text, then calls that were made together."""

    text: Turn | None = None
    uses: list[ToolUse] = []

    def turns(self) -> Iterator[Turn]:
        if self.text:
            yield self.text
        for use in self.uses:
            yield use.call
        for use in self.uses:
            yield use.result


Message = Prompt | Reply


class Draft(Struct, kw_only=True):
    """History that every vendor's API accepts.

    No text is blank, except that of a prompt with an image. Every call has its result. Call ids are unique, and ids
    and names match `[A-Za-z0-9_-]`, within 40 and 64 characters. Images have data. Every turn has a time; times
    never decrease and lie before now. A new conversation starts with a prompt; what is appended may not.
    """

    messages: list[Message]
    title: str
    workspace: str
    copied_from: str | None
    """`AGENT:ID`, which the reader gives back as `Info.copied_from`."""
    estimated_tokens: int
    """Of the target's whole context afterwards."""
    todos: list[Todo] | None = None
    """The open todos, for an agent that stores its list outside the messages. None leaves its list as it is."""


def room_in(context_window: int) -> int:
    """The tokens that history may take: the agent's own prompt and the next reply need the rest."""
    return context_window * 4 // 5


class ImageLimits(Struct, frozen=True, kw_only=True):
    """What one request may hold. The defaults are Anthropic's, which are the lowest, with room left to go on."""

    count: int = 80
    """0 for a model that takes no images."""
    pixels: int = 2000
    """Of the longer side. It is the limit for a request with over 20 images, as any conversation may come to be."""
    bytes_each: int = 5 << 20
    bytes_in_all: int = 16 << 20
    """Both count base64."""


class Destination(Struct, kw_only=True):
    """The store that a hand-off goes into, and what it can take."""

    root: str
    model: str | None = None
    """The model that the copy resumes on, where it is known or was asked for."""
    context_tokens: int | None = None
    """What that model can take, where the agent's configuration says."""
    default_context_tokens: int
    max_turns: int | None = None
    """How many turns (each is one record) the agent loads."""
    takes_result_images: bool = True
    takes_todo_call: bool = True
    """False for a release that lacks the tool of `Writer.todo_call`."""
    images: ImageLimits = ImageLimits()
    warnings: list[Notice] = []


class Written(Struct, kw_only=True):
    id: str
    path: str
    changes: Changes


class Writer(Contract):
    """Each method raises a SessionsError where the write could not work: no store, an unknown schema, no model."""

    def destination(self, env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
        """`store` and `model` are the person's choices, or a counterpart's `Source.root`."""
        raise NotImplementedError

    def require_model(self, env: Environment, root: str, workspace: str, model: str) -> None:
        """Raises NO_MODEL if the agent is certain not to know the person's choice, so that no printed command fails."""

    def todo_call(self, todos: list[Todo]) -> ToolCall | None:
        """The agent's own call that sets its todo list, if it has one.

        It comes near the end of the draft with the origin `FILLER`, and is written with its name and input as they are.
        """
        return None

    def reason_to_leave(self, target: Source) -> Notice | None:
        """Why the agent could not go on with this counterpart, if so. The hand-off then makes a new conversation."""
        return None

    def plan_new(self, env: Environment, destination: Destination, draft: Draft) -> Written:
        raise NotImplementedError

    def plan_append(self, env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
        """Go on from the target's last live turn. Its earlier records stay byte for byte."""
        raise NotImplementedError


def appended(path: str, size: int, records: Iterable[object]) -> AppendToFile:
    """Adds lines to a JSON Lines file. Take `size` before reading the file, so that a write in between is noticed."""
    return AppendToFile(path, size, line_break_after(path, size) + encode_lines(records))
