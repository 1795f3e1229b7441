"""Who wrote what: the texts that OpenCode and its plugins put in the user's seat, and where typed text ends up."""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from html import unescape
from typing import NamedTuple

from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.prompts import Materials, Typed, Wrappers
from sessionferry.agents.opencode import commands
from sessionferry.agents.opencode.messages import Message
from sessionferry.agents.opencode.records import Part, ToolState
from sessionferry.model import Image, Info, Kind, Material, Turn
from sessionferry.paths import folder_name
from sessionferry.storage.decoding import ANY, list_at, text_at


class Form(NamedTuple):
    """A text that is not, or not wholly, the person's. OpenCode's page in the manual lists each by its `name`."""

    name: str
    pattern: str
    """Matches from the text's start. Its group `typed` is the person's share; without one there is none."""
    command: str | None = None
    """The slash command that expands to it, unless a group `command` has that command's name or folder."""
    decode: Callable[[str], str] = str


_REST = r"(?P<typed>.*)"
_REQUEST = r"(?:(?>.*\n<user-(?:request|task)>\n)(?P<typed>.*)</user-(?:request|task)>)?"
_ATTACHED = r"\[Attached [\w.+-]+/[\w.+-]+: [^\n]*\]"
_RULE = r"\n\n---\n\n"

FORMS = (
    # OpenCode's own.
    Form('"…"', r'"(?=.* )(?P<typed>(?:\\"|[^"])*+)"\n?\Z', decode=lambda text: text.replace('\\"', '"')),
    Form(
        "Base directory for this skill:",
        rf"(?:.*?\n)??Base directory for this skill: (?P<command>[^\n]+)\nRelative paths in this skill [^\n]*{_REST}",
    ),
    Form(
        "Create or update `AGENTS.md`",
        r"Create or update `AGENTS\.md` (?>.*?\(honor these\):\n)(?P<typed>.*)\n\n## How to investigate\n",
        "init",
    ),
    Form(
        "Please analyze this codebase",
        rf"Please analyze this codebase and create an AGENTS\.md file containing:.*?if it's located in [^\n]*{_REST}",
        "init",
    ),
    Form(
        "You are a code reviewer.",
        rf"You are a code reviewer\. [^\n]*{_RULE}Input: (?P<typed>.*){_RULE}## Determining What to Review\n",
        "review",
    ),
    Form(
        "Manage scheduled prompts",
        r"Manage scheduled prompts for this session\.\n\nRequest: (?P<typed>.*)\n\nUse the schedule tools ",
        "schedule",
    ),
    Form("You are a subagent spawned", rf"You are a subagent spawned by another session\.\n{_REST}"),
    Form("[Attached TYPE: NAME]", rf"{_ATTACHED}\Z"),
    # Those of oh-my-opencode, its forks, and opencode-pty.
    Form("<!-- OMO_INTERNAL_INITIATOR -->", r".*\n<!-- (?:OMO|SLIM)_INTERNAL_[A-Z]+ -->\s*\Z"),
    Form("[SYSTEM DIRECTIVE:", r"(?:ultrawork |ulw )?\[SYSTEM DIRECTIVE: OH-MY-OPEN"),
    Form("[SYSTEM REMINDER -", r"\[(?:SYSTEM REMINDER - |RALPH LOOP - |(?:ALL )?BACKGROUND TASKS? [A-Z])"),
    Form("[user interrupted]", r"\[user interrupted\]\Z"),
    Form(
        "[search-mode]",
        rf"\[(?:search|analyze|team)-mode\]\n.*?(?:{_RULE}|\n\n(?=<[a-z-]+-mode>\n)){_REST}",
    ),
    Form(
        "<ultrawork-mode>", rf"<(ultrawork|hyperplan|hyperplan-ultrawork)-mode>\n.*?\n</\1-mode>(?:\s*\n---\n)*{_REST}"
    ),
    Form("[Directory Context:", rf"\[Directory Context: [^\n]*\]\n.*?{_RULE}{_REST}"),
    Form(
        "<auto-slash-command>",
        r"<auto-slash-command>\n# /(?P<command>\S+) Command\n"
        r"(?:(?>.*\n## User Request\n)(?P<typed>.*)</auto-slash-command>)?",
    ),
    Form("<command-instruction>", rf"<command-instruction>\n{_REQUEST}"),
    Form("<skill-instruction>", rf"<skill-instruction>\nBase directory for this skill: (?P<command>[^\n]+){_REQUEST}"),
)
NOTICES = Wrappers(tags="system-reminder", closing_tags="pty_exited", trailing_tags="system-reminder")

FLAGGED_FORMS = (
    Form("The user made the following comment", rf"The user made the following comment regarding [^\n]*? of {_REST}"),
    Form(
        "A goal is now active",
        r"A goal is now active (?>.*?<untrusted_objective>\n)(?P<typed>.*?)\n</untrusted_objective>",
        "goal",
        unescape,
    ),
)
"""These hold typed text although OpenCode flags them `synthetic`, like all else that it adds as a part of its own."""

_REPORTS = Materials({Material.REPORT: "task subagent shell image pty_exited"})
_BACKGROUND_REPORT = re.compile(r"(?:<system-reminder>\s*)?\[(?:ALL )?BACKGROUND TASKS? [A-Z]")
_SELECTION = "<system-reminder>Note: The user "
_FILE_OPENINGS = ("Called the Read tool with", "Reading MCP resource:")
_TEXT_TYPES = ("text/", "application/x-directory")

_MOST_LAYERS = 8
_LOST_ATTACHMENT = re.compile(
    r"(?:\n\n|\A)\[Attachment unavailable after migration: ([^\n]*?) ?\((?P<mime>[^()\n]*)\)\]"
)
_FEEDBACK = re.compile(
    r"(?:Error: )?The user rejected permission to use this specific tool call with the following feedback: (.*)", re.S
)
_COMPILED = {form: re.compile(form.pattern, re.DOTALL) for form in FORMS + FLAGGED_FORMS}


class PromptReader:
    """Makes the turns of one conversation's messages in the user's seat."""

    def __init__(self, info: Info, personal_folders: list[str]) -> None:
        self._info = info
        self._personal_folders = personal_folders

    def turns(self, key: str, message: Message, as_sent: bool) -> Iterator[Turn]:
        """The prompt if there is one, and then each part that the person had no share in."""
        kind = Kind.DELEGATION if self._info.is_subagent else Kind.USER
        files = [part for part in message.parts if part.type == "file"]
        turn = Turn(kind, key, time_ms=message.time_ms, images=tuple(map(image_of, files)), skill=message.skill)
        marks = next((part.metadata for part in message.parts if part.metadata and part.metadata.sessionferry), None)
        typed, stored, injected = [], [], []
        for at, part in enumerate(message.parts):
            text = (part.prompt if part.type == "subtask" else part.text) or ""
            # A hand-off's text stands as it is, whatever it looks like.
            share = (
                Typed(text if _is_plain(part) or (part.metadata is marks and not part.ignored) else "")
                if marks
                else self._share_of(part, text)
            )
            if not marks and _is_plain(part):
                turn.images += tuple(Image(mime, "", name) for name, mime in _LOST_ATTACHMENT.findall(text))
            if share.text:
                typed.append(share.text)
                stored.append(text)
                turn.skill = share.skill or turn.skill
                if share.skill and share.text != text:
                    injected.append(
                        Turn(Kind.INJECTED, f"{key}.b{at}", text, message.time_ms, material=Material.COMMAND)
                    )
            elif part.type == "text" and text.strip() and not (part.ignored and as_sent):
                material = _material(part, text, message.parts[:at])
                injected.append(Turn(Kind.INJECTED, f"{key}.i{at}", text, message.time_ms, material=material))
            elif content := _text_in(part):
                injected.append(Turn(Kind.INJECTED, f"{key}.i{at}", content, message.time_ms, material=Material.FILE))
        if typed and any(each.material is Material.FILE for each in injected):  # Those files are there as text.
            turn.images = tuple(each for each in turn.images if not each.media_type.startswith(_TEXT_TYPES))
        turn.text = "\n\n".join(typed)
        turn.raw_text = "\n\n".join(stored) if stored != typed else None
        if marks:
            turn.skill = text_at(marks.mark("skill")) or None
            yield provenance.restore(turn, marks.mark("text"))
        elif turn.text.strip() or turn.images:
            yield turn
        yield from injected

    def _share_of(self, part: Part, text: str) -> Typed:
        if part.type == "subtask" and part.command:  # A command that runs in a subagent.
            found = self._unwrapped(text)
            return found if found.skill == part.command else _command(part.command, "")
        if not _is_plain(part):
            return (_in_form(text, FLAGGED_FORMS) if part.synthetic else None) or Typed("")
        if _LOST_ATTACHMENT.search(text):
            text = stored_words([part])
        found = self._unwrapped(text)
        # A plugin that starts a subagent marks the task as its own, and it is the subagent's prompt all the same.
        return Typed(text) if self._info.is_subagent and not found.text else found

    def _unwrapped(self, text: str) -> Typed:
        """Forms may be nested: a plugin puts its banners ahead of a command's text, or of a quoted argument."""
        for _ in range(_MOST_LAYERS):
            text = NOTICES.strip(text)
            if not (found := _in_form(text.lstrip(), FORMS + FLAGGED_FORMS)):
                break
            if found.skill:
                return found
            text = found.text
        for template in self._templates if len(text) >= commands.LEAST_FIXED_CHARACTERS else ():
            if (arguments := template.arguments_in(text.strip())) is not None:
                return _command(template.name, arguments)
        return Typed(text)

    @cached_property
    def _templates(self) -> list[commands.Template]:
        return commands.templates(self._personal_folders, self._info.workspace)


def _material(part: Part, text: str, earlier: list[Part]) -> Material | None:
    """An attached file is a part that announces it, and then parts with what was read."""
    if part.ignored:
        return None
    if part.tool == "skill":
        return Material.SKILL
    if text.startswith(_SELECTION):
        return Material.SELECTION
    announcing = next((each for each in reversed([*earlier, part]) if not _may_be_content(each)), part)
    if announcing.synthetic and (announcing.text or "").startswith(_FILE_OPENINGS):
        return Material.FILE
    return Material.REPORT if _BACKGROUND_REPORT.match(text) else _REPORTS.of(text)


def _may_be_content(part: Part) -> bool:
    return bool(part.synthetic and part.text and not part.text.startswith((*_FILE_OPENINGS, "<system-reminder>")))


def _text_in(part: Part) -> str:
    """2.x keeps an attached text file in the message."""
    if part.type == "file" and text_at(part.data) and (part.mime or "").startswith(_TEXT_TYPES):
        with suppress(ValueError):
            return f"{part.name or ''}\n{b64decode(part.data).decode(errors='replace')}".strip()
    return ""


def _in_form(text: str, forms: tuple[Form, ...]) -> Typed | None:
    for form in forms:
        if match := _COMPILED[form].match(text):
            groups = match.groupdict("")
            typed = form.decode(groups.get("typed", "")).strip()
            name = form.command or folder_name(groups.get("command", ""))
            return _command(name, typed) if name else Typed(typed)
    return None


def _command(name: str, arguments: str) -> Typed:
    return Typed(f"/{name} {arguments}".rstrip(), name)


def _is_plain(part: Part) -> bool:
    return part.type == "text" and not (part.synthetic or part.ignored)


def stored_words(parts: list[Part]) -> str:
    """What turn ids are made of. Hand-offs have recorded those, so it must not depend on the list of forms."""
    joined = "\n\n".join(part.text for part in parts if _is_plain(part) and part.text)
    return _LOST_ATTACHMENT.sub("", joined).strip()


def repeats(words: str, earlier: str) -> bool:
    """When OpenCode stores a prompt again, it puts a note in the place of each image."""
    return re.sub(_ATTACHED, "", words).split() == earlier.split()


def typed_in_results(parts: list[Part]) -> list[str]:
    """The person's own answers to a reply's questions, and reasons for rejecting its calls."""
    said: list[str] = []
    for part in parts:
        # What was typed in a copy's original has come along as a prompt of its own.
        if part.state and not (part.state.metadata and part.state.metadata.sessionferry):
            is_question = (part.tool or part.name) == "question"
            said += ["\n".join(_own_answers(part.state)) if is_question else "", _feedback(part.state)]
    return list(dict.fromkeys(filter(str.strip, said)))


def _own_answers(state: ToolState) -> Iterator[str]:
    """An option that the person picked is in the model's words."""
    questions = list_at(ANY.decode_or(state.input), "questions")
    offered = {text_at(option, "label") for question in questions for option in list_at(question, "options")}
    for answers in list_at(state.metadata.answers) if state.metadata else ():
        yield from (answer for answer in map(text_at, list_at(answers)) if answer not in offered)


def _feedback(state: ToolState) -> str:
    error = ANY.decode_or(state.error)
    message = text_at(error) or text_at(error, "message")
    if found := _FEEDBACK.match(message):
        return found[1]
    # 2.x stores the bare words, under the type that it also gives a rule's refusal.
    is_rejection = text_at(error, "type") == "permission.rejected" and not message.startswith("Permission denied: ")
    return message if is_rejection else ""


def image_of(part: Part) -> Image:
    mime, url = part.mime or "application/octet-stream", part.url or part.uri or ""
    header, _, inline = url.partition(",")
    data = inline if header.startswith("data:") and header.endswith(";base64") else text_at(part.data)
    return Image(mime, data if mime.startswith("image/") else "", text_at(part.filename) or part.name or "")
