"""Messages as lists of Google's `Part`s, and what Gemini CLI and the agents that descend from it put into them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Raw, Struct

from sessionferry.agents.kit.prompts import Wrappers
from sessionferry.model import INJECTED, TOOL_RESULT, USER, Image, Material, Turn
from sessionferry.storage.decoding import Decoder, dig, list_at, text_at
from sessionferry.storage.fields import children

Json = dict[str, Any]

SHELL_TOOL = "run_shell_command"
SUMMARY_RECEIVED = "Got it. Thanks for the additional context!"
"""What the agent has its model say after a summary."""

_ATTACHED = "\n--- Content from referenced files ---"
_SHELL_HEADING = re.compile(r"Command: .*?\nDirectory: [^\n]*\n(?:Output|Stdout): |Output: ", re.DOTALL)
_SHELL_FOOTING = re.compile(r"(Stderr|Error|Exit Code|Signal|Background PIDs|Process Group PGID): (.*)")
_NOTHING = ("(none)", "(empty)", "0")


class FunctionCall(Struct, gc=False):
    id: str | None = None
    name: str | None = None
    args: Any = None


class FunctionResponse(Struct, gc=False):
    id: str | None = None
    name: str | None = None
    response: Any = None
    parts: list[Part] | None = None


class Part(Struct, gc=False, rename="camel"):
    text: str | None = None
    thought: Any = None
    function_call: FunctionCall | None = None
    function_response: FunctionResponse | None = None
    inline_data: Any = None
    file_data: Any = None


_PARTS: Decoder[str | Part | list[str | Part] | None] = Decoder(str | Part | list[str | Part] | None)


def parts_of(content: Any) -> list[Part]:
    """From undecoded JSON: a text, a part, or a list of those. Raises BadRecord."""
    value = _PARTS.decode(content) if content else None
    listed = value if isinstance(value, list) else [value] if value else []
    return [Part(each) if isinstance(each, str) else each for each in listed]


def whole_messages(document: bytes) -> list[Raw]:
    """Those of a damaged JSON document's `messages` that lie ahead of the damage."""
    listed = re.search(rb'"messages":\s*\[', document)
    return [Raw(document[slice(*each.value)]) for each in children(document, listed.end() - 1)] if listed else []


def text_of(parts: Iterable[Part], between: str = "") -> str:
    return between.join([part.text for part in parts if part.text and not part.thought])


def thoughts_of(parts: Iterable[Part]) -> str:
    return "".join([part.text for part in parts if part.text and part.thought])


def images_of(parts: Iterable[Part]) -> tuple[Image, ...]:
    return tuple(_image(data) for part in parts if (data := part.inline_data or part.file_data))


def _image(data: object) -> Image:
    media_type = text_at(data, "mimeType") or "application/octet-stream"
    content = text_at(data, "data") if media_type.startswith("image/") else ""
    return Image(media_type, content, text_at(data, "displayName"))


def prompt_turns(parts: Sequence[Part], wrappers: Wrappers, typed: str | None = None) -> list[Turn]:
    """A message in the user's seat: what was typed, then a command's expansion and the files named with `@`.

    `typed` is the prompt as it was entered, if the agent noted that beside what it made of it.
    """
    whole = text_of(parts)
    said, marker, files = whole.partition(_ATTACHED)
    said = wrappers.strip(said).strip()
    text, images = said if typed is None else typed.partition(_ATTACHED)[0].strip(), images_of(parts)
    if not text and (whole.strip() or not images) and not marker:
        return [Turn(INJECTED, "", whole)] if whole.strip() else []
    turns = [Turn(USER, "", text, raw_text=whole if whole.strip() != text else None, images=images)]
    # An expansion may end with the command. A prompt that only opens with a path has it in first place.
    if text.startswith("/") and said and not said.lstrip("\u200b \n").startswith(text.split()[0]):
        turns[0].skill = text.split()[0][1:]
        turns.append(Turn(INJECTED, "", said, material=Material.COMMAND))
    if files:
        attached = files.rpartition("\n--- End of content ---")[0] or files
        turns.append(Turn(INJECTED, "", attached.strip(), material=Material.FILE))
    return turns


def results_in(parts: Sequence[Part]) -> Iterator[tuple[FunctionResponse, list[Part]]]:
    """Each response with its images, which lie inside it or follow it."""
    starts = [at for at, part in enumerate(parts) if part.function_response]
    for start, end in zip(starts, [*starts[1:], len(parts)], strict=False):
        if response := parts[start].function_response:
            yield response, [*(response.parts or ()), *parts[start + 1 : end]]


def result_turn(response: FunctionResponse, attached: Sequence[Part]) -> Turn:
    """With the text as the model got it."""
    given = response.response
    output, error = text_at(given, "output"), text_at(given, "error") or text_at(given, "error", "message")
    text = "\n".join(filter(None, (output, error))) or text_at(given)
    if not text and isinstance(given, dict) and given.keys() - {"output", "error"}:
        text = "\n".join(f"{key}: {value}" for key, value in given.items())
    failed = bool(dig(given, "error"))
    return Turn(TOOL_RESULT, "", text, images=images_of(attached), call_id=response.id or "", failed=failed)


def unframe_shell_output(result: Turn) -> None:
    """Leave what the command printed, and those lines of the agent's report that tell of a failure."""
    if not (heading := _SHELL_HEADING.match(result.text)):
        return
    output, footing = result.text[heading.end() :], {}
    while True:
        before, _, line = output.rpartition("\n")
        if not (before and (found := _SHELL_FOOTING.fullmatch(line))) or found[1] in footing:
            break
        output, footing[found[1]] = before, found[2]
    told = [f"{key}: {value}" for key, value in footing.items() if value not in _NOTHING and "PGID" not in key]
    result.raw_text = result.raw_text or result.text
    result.text = "\n".join([output, *reversed(told)])
    result.failed |= footing.get("Exit Code", "0") not in _NOTHING


def typed_answers(result: Turn, answers: Iterable[tuple[object, str]]) -> list[Turn]:
    """Of each question with its answer, what is none of the offered options. It is taken out of the result."""
    turns = []
    for question, answer in answers:
        labels = [text_at(option, "label") for option in list_at(question, "options")]
        labels += ["Yes", "No"] if text_at(question, "type") == "yesno" else []
        either = "|".join(map(re.escape, sorted(labels, key=len, reverse=True))) or "(?!)"
        if words := re.sub(rf"\A(?:(?:{either})(?:, |\Z))*", "", answer).strip():
            result.text = "…".join(result.text.rsplit(words, 1))
            turns.append(Turn(USER, "", words))
    return turns


def encode_prompt(turn: Turn) -> list[Json]:
    return [{"text": turn.text}] * bool(turn.text) + encode_images(turn)


def encode_images(turn: Turn) -> list[Json]:
    return [{"inlineData": {"mimeType": image.media_type, "data": image.base64}} for image in turn.images]


def encode_response(result: Turn, name: str) -> Json:
    return {"id": result.call_id, "name": name, "response": {"error" if result.failed else "output": result.text}}


def legal_name(name: str) -> str:
    """Google's API wants a tool's name to start with a letter or an underscore."""
    return name if re.match(r"[A-Za-z_]", name) else f"_{name}"[:64]
