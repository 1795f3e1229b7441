"""One conversation: its page, further turns as they are scrolled to, and its exports."""

from __future__ import annotations

import os
import re

from msgspec import Struct
from starlette.responses import Response

from sessionferry.errors import Code, failure
from sessionferry.find.transcript import Transcript
from sessionferry.index.records import Session
from sessionferry.operations.handoff.counterpart import counterparts
from sessionferry.render.exports import FORMATS, exported
from sessionferry.web.addresses import address, conversation_address
from sessionferry.web.context import PATIENCE_SECONDS, RequestContext
from sessionferry.web.views.browsing import search_terms


class Reading(Struct):
    """What the shared turn template needs from the desktop: links, and where to cut tool text."""

    session: Session
    reveals: bool
    most_characters: int | None = 6_000
    most_lines: int | None = 300

    def link(self, turn_id: str | None = None, **more: object) -> str:
        return conversation_address(self.session.provider, self.session.session_id, turn=turn_id, **more)

    def link_to(self, session_id: str) -> str:
        return conversation_address(self.session.provider, session_id)

    def link_to_whole(self, turn_id: str) -> str:
        return self.part("/-/turns", whole=turn_id)

    def part(self, path: str, **more: object) -> str:
        return address(path, agent=self.session.provider, id=self.session.session_id, reveal=int(self.reveals), **more)


def conversation(context: RequestContext) -> Response:
    opened = context.conversation()
    session, page = opened.session, opened.page_of(context.text("turn"))
    number = opened.page_count - 1 if context.flag("end") else page or 0
    is_indexed = context.desktop.indexing.ends_within(PATIENCE_SECONDS)
    return context.render(
        "conversation.html",
        opened=opened,
        session=session,
        reading=Reading(session, context.flag("reveal")),
        number=number,
        entries=opened.page(number),
        terms=search_terms(context.text("q")),
        turn_is_gone=page is None and bool(context.text("turn")),
        folder_is_gone=session.workspace_path_confidence == "explicit"
        and os.path.isabs(session.workspace_path)
        and not os.path.isdir(session.workspace_path),
        counterparts=counterparts(context.env, session.provider, session.session_id) if is_indexed else [],
    )


def turns(context: RequestContext) -> Response:
    opened = context.conversation()
    reading, number = Reading(opened.session, context.flag("reveal")), context.count("page") or 0
    if whole := context.text("whole"):
        number = opened.page_of(whole) or number
        reading.most_characters = reading.most_lines = None
    entries = [each for each in opened.page(number) if whole in ("", each.turn.turn_id)]
    return context.render("more_turns.html", opened=opened, reading=reading, number=number, entries=entries)


def export(context: RequestContext) -> Response:
    format = context.text("format")
    if format not in FORMATS:
        raise failure(
            Code.USAGE,
            "no_such_format",
            "There is no format {name!r}.",
            "Choose from {formats}.",
            name=format,
            formats=list(FORMATS),
        )
    source = context.conversation().source
    transcript = Transcript(context.env, source, redact=not context.flag("reveal"))
    content = b"".join(piece.encode(errors="replace") for piece in exported(transcript, transcript.turns(), format))
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{source.agent}-{source.id}")
    headers = {"content-disposition": f'attachment; filename="{name}.{format}"'}
    return Response(content, headers=headers, media_type="application/octet-stream")
