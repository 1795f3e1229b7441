"""Whose words a message holds. Cursor puts much in the user's seat, and answers to questions end up in results.

The lists come from Cursor's SDK (1.0.18) and from published chats, and are the tables in docs/agents/cursor.md.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec.structs import replace

from sessionferry.agents.kit.prompts import Materials
from sessionferry.agents.kit.times import parse_ms
from sessionferry.model import Image, Kind, Material, Turn

UNSEEN_ATTACHMENT = Image("application/octet-stream", "")

CONTEXT_TAGS = ("rules", "timestamp", "system-reminder")
"""Besides every tag in snake case, of which Cursor keeps adding more."""
FOLLOW_UPS = (
    "Briefly inform the user about the task result",
    "Perform any necessary follow-up actions",
    "The beginning of the above subagent result",
)
"""How the prompts start that Cursor sends when background work has ended."""
BUTTONS = (
    "Execute the selected diff-tab ",
    "Issue reproduced, please proceed",
    "The issue has been fixed. Please clean up the instrumentation.",
)
PLAN = "Implement the plan as specified, it is attached for your reference."
"""What the Build button sends, below the plan's heading."""
ANSWERS = "User questions responses:"

_MOVED = "…"
"""Stands in a result for typed words, which are a turn of their own."""
_MATERIALS = Materials(
    {
        Material.FILE: "attached_files",
        Material.SELECTION: "code_selection terminal_selection",
        Material.SKILL: "manually_attached_skills",
        Material.COMMAND: "cursor_commands",
        Material.REPORT: "system_notification task_notification agent_notification",
    }
)
_SNAKE_CASE = r"[a-z]{1,30}(?:_[a-z]{1,30}){1,6}"
_OPENING_TAG = re.compile(rf"<({'|'.join(CONTEXT_TAGS)}|{_SNAKE_CASE})(?: [^<>]{{0,400}})?>")
_ANSWER = re.compile(
    r"^(Question [^:\n]+: (?:Selected option\(s\) .*?(?:, freeform: |$)|No answer provided$)?)"
    r"((?s:.*?))(?=\nQuestion [^:\n]+: |\Z)",
    re.MULTILINE,
)
_ATTACHMENT = re.compile(r"^\[(?:Image|File: ([^\n]{1,300}))\]$", re.MULTILINE)
_TIMESTAMP = re.compile(
    r"<timestamp>\w+, (\w{3})\w* (\d\d?), (\d{4}),? (\d\d?):(\d\d)\s([AP])M(?: \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\))?"
)
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_SLASH_COMMAND = re.compile(r"/([\w:-]+)(?:\s|$)")
_ATTACHED_SKILL = re.compile(r"^(?:Skill Name|--- Cursor Command): ([\w:/-]+)", re.MULTILINE)


def typed_prompt(text: str, time_ms: int | None, images: tuple[Image, ...] = ()) -> Turn:
    """From text without wrappers, as the editor stores it."""
    text = text.strip() or ("[Image]" if images else "")
    if text.startswith(FOLLOW_UPS):
        return Turn(Kind.INJECTED, "", text, time_ms)
    command = _SLASH_COMMAND.match(text)
    return Turn(Kind.USER, "", text, time_ms, images=images, skill=command[1] if command else None)


def wrapped_prompt(raw: str, images: tuple[Image, ...] = ()) -> Turn:
    """From a user message as the model got it."""
    query, loose, context = _split(raw)
    if query is None and "user_info" in context:
        return Turn(Kind.INJECTED, "", raw.strip())
    images = images or tuple(replace(UNSEEN_ATTACHMENT, name=name) for name in _ATTACHMENT.findall(loose))
    skill = _ATTACHED_SKILL.search(context.get("manually_attached_skills", "") + context.get("cursor_commands", ""))
    text = (loose if query is None else query).strip() or (f"/{skill[1]}" if skill else "")
    turn = typed_prompt(text, _time(context.get("timestamp", "")), images)
    if not turn.text:
        return Turn(Kind.INJECTED, "", raw.strip(), turn.time_ms)
    turn.raw_text = raw if raw.strip() != turn.text else None
    if skill and turn.kind is Kind.USER:
        turn.skill = turn.skill or skill[1]
    return turn


def by_author(turn: Turn) -> Iterator[Turn]:
    """Disown what a button sent, and give typed answers and material turns of their own.

    This comes after the turns have their ids, which hand-offs cite and which count on from each apparent prompt.
    """
    if turn.kind in (Kind.USER, Kind.INJECTED) and not turn.material and f"\n\n{PLAN}" in f"\n\n{turn.text}":
        turn.kind, turn.skill = Kind.DELEGATION, None
    elif turn.kind is Kind.USER and turn.text.startswith(BUTTONS):
        turn.kind = Kind.INJECTED
    answers = []
    if turn.kind is Kind.INJECTED and not (turn.raw_text or turn.material):
        turn.material = _MATERIALS.of(turn.text)
    if turn.kind is Kind.TOOL_RESULT and turn.text.startswith(ANSWERS):
        answers = [words.strip() for _, words in _ANSWER.findall(turn.text) if words.strip() not in ("", _MOVED)]
        turn.text = _ANSWER.sub(lambda line: line[1] + _MOVED * bool(line[2].strip()), turn.text)
    yield turn
    yield from (Turn(Kind.USER, f"{turn.id}-{at}", words, turn.time_ms) for at, words in enumerate(answers, 1))
    if turn.raw_text:
        yield from (replace(each, id=f"{turn.id}-m{at}") for at, each in enumerate(_MATERIALS.beside(turn), 1))


def plan_heading(turn: Turn) -> str:
    return turn.text.partition(PLAN)[0].strip().partition("\n")[0].lstrip("# ")


def _split(raw: str) -> tuple[str | None, str, dict[str, str]]:
    """The query, the text outside all tags, and the context blocks by tag. An attached file may quote any tag."""
    query, position = None, 0
    loose: list[str] = []
    context: dict[str, str] = {}
    while tag := _OPENING_TAG.search(raw, position):
        name, closing = tag[1], f"</{tag[1]}>"
        end = raw.rfind(closing, tag.end()) if name == "user_query" else raw.find(closing, tag.end())
        if end < 0 and name != "user_query":
            break
        end = len(raw) if end < 0 else end
        loose.append(raw[position : tag.start()])
        position = min(end + len(closing), len(raw))
        if name == "user_query":
            query = (query or "") + re.sub(r"</user_query>\s*<user_query>", "", raw[tag.end() : end])
        else:
            context[name] = raw[tag.start() : end]
    if query is None and (start := raw.find("<user_query>", position)) >= 0:  # After a tag that is never closed.
        query = raw[start:].removeprefix("<user_query>").rsplit("</user_query>", 1)[0]
    return query, "".join([*loose, raw[position:]]), context


def _time(block: str) -> int | None:
    found = _TIMESTAMP.match(block)
    if not found or found[1] not in _MONTHS:
        return None
    month, day, year, hour, minute, half, sign, zone_hours, zone_minutes = found.groups()
    date = f"{year}-{_MONTHS.index(month) // 3 + 1:02}-{int(day):02}"
    zone = f"{sign or '+'}{int(zone_hours or 0):02}:{zone_minutes or '00'}"
    return parse_ms(f"{date}T{int(hour) % 12 + (12 if half == 'P' else 0):02}:{minute}{zone}")
