"""Which of the text that Claude Code injects is about the task. docs/agents/claude.md has the same list."""

from __future__ import annotations

from collections.abc import Iterator

from sessionferry.agents.claude import authors
from sessionferry.agents.claude.records import Attachment, Block, Origin, Row
from sessionferry.agents.kit.prompts import Materials
from sessionferry.model import INJECTED, Image, Material, Turn
from sessionferry.storage.decoding import ANY, list_at, table_at, text_at

_SKILL = "Base directory for this skill:"
_OTHER_AUTHORS = ("task-notification", "peer", "channel", "coordinator")
_ELEMENTS = Materials(
    {
        kind: " ".join(
            mark
            for each in authors.NOT_TYPED
            if each.material is kind and "element" in each.form
            for mark in each.marks
        )
        for kind in (Material.SELECTION, Material.REPORT)
    }
)
_REPORTS = tuple(mark for each in authors.NOT_TYPED if each.material and each.form == "opening" for mark in each.marks)
_ATTACHMENTS = {
    **dict.fromkeys(("file", "directory", "mcp_resource", "plan_file_reference", "pdf_reference"), Material.FILE),
    **dict.fromkeys(("selected_lines_in_ide", "opened_file_in_ide"), Material.SELECTION),
    "invoked_skills": Material.SKILL,
}


def kind_of(text: str, row: Row, follows_command: bool) -> Material | None:
    """For injected text in the user's seat. The body of a command is known only by where it stands."""
    origin = row.attachment.origin if row.attachment else row.origin
    if (origin.kind if isinstance(origin, Origin) else origin) in _OTHER_AUTHORS or text.startswith(_REPORTS):
        return Material.REPORT
    if row.is_meta and (row.source_tool_use_id or text.startswith(_SKILL)):
        return Material.SKILL
    if row.is_meta and follows_command and authors.WRAPPERS.strip(text):
        return Material.COMMAND
    return _ELEMENTS.of(text)


def beside(prompt: Turn, blocks: list[Block]) -> Iterator[Turn]:
    """What an editor put ahead of a prompt, and the documents of plain text that came with it."""
    yield from _ELEMENTS.beside(prompt)
    for block in blocks:
        if text := plain_document(block):
            yield Turn(INJECTED, "", f"{text_at(block.title)}\n{text}".strip(), material=Material.FILE)


def plain_document(block: Block) -> str:
    source = ANY.decode_or(block.source) if block.type == "document" else None
    return text_at(source, "data") if text_at(source, "type") == "text" else ""


def in_attachment(attachment: Attachment) -> Turn | None:
    """From its fields, since only recent versions record how it was put to the model."""
    if (kind := _ATTACHMENTS.get(attachment.type)) is None:
        return None
    name = text_at(attachment.filename) or text_at(attachment.path) or text_at(attachment.uri)
    content = ANY.decode_or(attachment.content or attachment.plan_content)
    file = table_at(content, "file")
    texts = [
        text_at(content) or text_at(file, "content"),
        *(text_at(cell, "source") for cell in list_at(file, "cells")),
        *(text_at(each, "text") for each in list_at(content, "contents")),
        *(text_at(skill, "content") for skill in list_at(ANY.decode_or(attachment.skills))),
    ]
    turn = Turn(INJECTED, "", "\n".join(filter(None, [name, *texts])), material=kind)
    if text_at(content, "type") == "image":
        turn.images = (Image(text_at(file, "type"), text_at(file, "base64"), name),)
    elif text_at(content, "type") == "pdf" or attachment.type == "pdf_reference":
        turn.images = (Image("application/pdf", "", name),)
    return turn if turn.text else None
