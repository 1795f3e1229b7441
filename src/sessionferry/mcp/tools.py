"""The table of tools, and the one place where a call becomes an answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from sessionferry.environment import Environment
from sessionferry.errors import Code, explain, failure
from sessionferry.mcp import arguments, bounds, checking, finding, reading, reporting
from sessionferry.render.json import encoded


class Tool(NamedTuple):
    run: Callable[[Environment, Any], object]
    takes: type[arguments.Arguments]
    description: str

    @property
    def schema(self) -> dict[str, Any]:
        """Flat: some models' APIs refuse a `$ref`."""
        _, definitions = msgspec.json.schema_components([self.takes])
        return {key: value for key, value in definitions[self.takes.__name__].items() if key != "title"}


TOOLS = {
    "search": Tool(
        finding.search,
        arguments.SearchArguments,
        "Find turns in past conversations with any coding agent that contain every term, as literal text in any "
        "case. Gives snippets, newest conversation first, but the last ten minutes' turns last.",
    ),
    "evidence": Tool(
        finding.evidence,
        arguments.EvidenceArguments,
        "Find prompts that the person typed with any of the terms, and the paths, commands, branches and URLs in "
        "them. A plain English word matches whole words only, so list its forms and synonyms. Without terms, gives "
        "requests that recur; their support counts conversations, and says nothing of importance.",
    ),
    "show": Tool(
        reading.show,
        arguments.ShowArguments,
        "Read a past conversation, a page at a time. For a match's context, start a little before its turnIndex. Go "
        "on with turn = nextTurn. A long turn is cut; to read on in it, give its turnIndex and its nextOffset.",
    ),
    "check_handoff": Tool(
        checking.check_handoff,
        arguments.CheckArguments,
        "Say what handing a conversation to another agent would write and lose, and whether anything is in the way. "
        "Changes nothing; gives the shell command that does it.",
    ),
    "list": Tool(
        finding.list_,
        arguments.QueryArguments,
        "List past conversations with any coding agent, newest first. For what was worked on in a folder or a period.",
    ),
    "blame": Tool(
        reporting.blame,
        arguments.BlameArguments,
        "Say which conversations wrote, edited, moved or deleted a file, or files below a folder, newest first, each "
        "with the prompt that led to it. Changes made by shell commands are not seen.",
    ),
    "usage": Tool(
        reporting.usage,
        arguments.UsageArguments,
        "Add up the tokens and the cost of all agents, each reply once. A costUsd of null is unknown, not free, and "
        "estimatedUsd is the part that comes from list prices. Pass on the notes.",
    ),
}


class Answer(NamedTuple):
    text: str
    """One JSON object."""
    is_error: bool = False


def answer(env: Environment, name: str, given: dict[str, Any]) -> Answer:
    try:
        return Answer(_result(env, name, given))
    except Exception as cause:  # The server outlives any one call.
        error = explain(cause)
        text, hint = bounds.brief(error.message, 2_000), bounds.brief(error.hint)
        return Answer(encoded({"ok": False, "error": text, "code": error.code.value, "hint": hint}), is_error=True)


def _result(env: Environment, name: str, given: dict[str, Any]) -> str:
    if name not in TOOLS:
        raise failure(
            Code.USAGE,
            "unknown_tool",
            "There is no tool {name!r}.",
            "Choose from {tools}.",
            name=name,
            tools=list(TOOLS),
        )
    tool = TOOLS[name]
    try:
        # Models send null for what they mean to leave out, and numbers in quotes.
        wanted = msgspec.convert(
            {key: each for key, each in given.items() if each is not None}, tool.takes, strict=False
        )
    except msgspec.ValidationError as error:
        raise failure(
            Code.USAGE, "bad_tool_arguments", "{cause}", "See the tool's input schema.", cause=error
        ) from None
    text = encoded(tool.run(env, wanted))
    if len(text.encode()) > bounds.ANSWER_BYTES:  # Only a store with absurd ids or paths gets here.
        raise failure(
            Code.UNREADABLE, "page_too_large", "This page is too large to return.", "Go on from the next item."
        )
    return text
