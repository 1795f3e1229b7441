"""Reading `agent-transcripts`: an export without ids or tool results, as JSON Lines or as plain text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from sessionferry.agents.cursor.prompts import wrapped_prompt
from sessionferry.agents.cursor.tools import call_turn
from sessionferry.model import Kind, Turn
from sessionferry.storage import jsonl
from sessionferry.storage.decoding import Damage, Decoder

_HIDDEN_REASONING = "[REDACTED]"
_MARKER = re.compile(r"\[(Thinking|Tool call|Tool result)\] ?")
_ARGUMENT = re.compile(r"  (\w+)(?:: ?|=)")


class _Part(Struct, gc=False):
    type: str = ""
    text: str | None = None
    name: str | None = None
    input: Any = None


class _Message(Struct, gc=False):
    content: str | list[_Part] | None = None


class _Line(Struct, gc=False):
    role: str | None = None
    message: _Message | str | None = None


_LINE: Decoder[_Line] = Decoder(_Line)


def turns(path: str, damage: Damage) -> Iterator[Turn]:
    return _text_turns(path, damage) if path.endswith(".txt") else _json_turns(path, damage)


def _json_turns(path: str, damage: Damage) -> Iterator[Turn]:
    for _, line in jsonl.RecordFile(path, _LINE, damage).scan():
        content = line.message.content if isinstance(line.message, _Message) else line.message
        parts = [_Part("text", content)] if isinstance(content, str) else content or []
        if line.role == "user":
            yield wrapped_prompt("\n".join(part.text for part in parts if part.text))
        elif line.role == "assistant":
            for part in parts:
                if part.type == "tool_use":
                    yield call_turn(part.name or "", part.input)
                elif part.type == "text" and part.text:
                    yield _reply(part.text)


def _reply(text: str) -> Turn:
    if _HIDDEN_REASONING in text:
        text = "\n".join(line for line in text.split("\n") if line != _HIDDEN_REASONING)
    return Turn(Kind.ASSISTANT, "", text.strip())


def _text_turns(path: str, damage: Damage) -> Iterator[Turn]:
    for role, lines in _blocks(path, damage):
        if role == "user":
            yield wrapped_prompt("\n".join(lines))
        else:
            yield from _assistant_turns(lines)


def _blocks(path: str, damage: Damage) -> Iterator[tuple[str, list[str]]]:
    """Nothing is escaped, so a line that names a role counts only after a blank line and outside a query."""
    role, in_query = "", False
    lines: list[str] = []
    for _, raw in jsonl.lines(path, damage):
        line = raw.replace(b"\0", b"").decode("utf-8-sig", "replace").rstrip("\r\n")
        if line in ("user:", "assistant:") and not in_query and not (lines and lines[-1]):
            if role:
                yield role, lines
            role, lines = line[:-1], []
            continue
        lines.append(line)
        if role == "user" and "user_query>" in line:
            in_query = line.rfind("<user_query>") > line.rfind("</user_query>")
    while lines and not lines[-1]:
        lines.pop()
    if role:
        yield role, lines[:-1] if lines and lines[-1].startswith("Turn ended: ") else lines
    elif lines:
        damage.add(path, "text in which no message begins")


def _assistant_turns(lines: list[str]) -> Iterator[Turn]:
    """A call's arguments run to the next marker, blank lines and all.

    Nothing marks where reasoning ends and the reply begins, so only its first line is taken for reasoning.
    """
    sections: list[tuple[str, list[str]]] = [("", [])]
    for line in lines:
        if marker := _MARKER.match(line):
            sections.append((marker[1], [line[marker.end() :]]))
        elif sections[-1][0] in ("Thinking", "Tool result"):
            sections.append(("", [line]))
        else:
            sections[-1][1].append(line)
    for kind, body in sections:
        if kind == "Tool call":
            yield call_turn(body[0].strip(), _arguments(body[1:]))
        elif kind == "Thinking":
            yield Turn(Kind.REASONING, "", "\n".join(body).strip())
        elif not kind:
            yield _reply("\n".join(body))


def _arguments(lines: list[str]) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    key = "input"
    for line in lines:
        if argument := _ARGUMENT.match(line):
            key, line = argument[1], line[argument.end() :]
        if line or key in values:
            values.setdefault(key, []).append(line)
    return {key: "\n".join(value).rstrip("\n") for key, value in values.items()}
