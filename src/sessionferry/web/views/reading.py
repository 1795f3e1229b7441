"""One conversation: its page, further turns as they are scrolled to, and its exports."""

from __future__ import annotations

import os
import re

from msgspec import Struct
from starlette.responses import Response

from sessionferry.errors import Code, failure
from sessionferry.find.masking import shown_session
from sessionferry.find.selection import Filters
from sessionferry.find.transcript import Transcript
from sessionferry.index.records import Session
from sessionferry.model import UNNUMBERED
from sessionferry.operations.handoff.counterpart import counterparts
from sessionferry.render.exports import FORMATS, exported
from sessionferry.render.json import encoded
from sessionferry.reports.blame import Change, blame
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
    session, linked = opened.session, opened.page_of(context.text("turn"))
    if context.flag("end"):
        first = last = opened.page_count - 1
    elif (scrolled_to := opened.page_of(context.text("at"))) is not None:
        first, last = scrolled_to, scrolled_to + 1  # Enough for that turn to stand at the top of the screen.
    else:
        first = last = linked or 0
    is_indexed = context.desktop.indexing.ends_within(PATIENCE_SECONDS)
    return context.render(
        "conversation.html",
        opened=opened,
        session=session,
        tab_title=shown_session(session, redact=True).heading,
        reading=Reading(session, context.flag("reveal")),
        first=first,
        last=last,
        entries=opened.pages(first, last),
        terms=search_terms(context.text("q")),
        turn_is_gone=linked is None and bool(context.text("turn")),
        folder_is_gone=session.workspace_path_confidence == "explicit"
        and os.path.isabs(session.workspace_path)
        and not os.path.isdir(session.workspace_path),
        counterparts=counterparts(context.env, session.provider, session.session_id) if is_indexed else [],
    )


def turns(context: RequestContext) -> Response:
    """A page by its number or by a turn `around` which it lies, or one turn `whole`."""
    opened, whole = context.conversation(), context.text("whole")
    reading = Reading(opened.session, context.flag("reveal"))
    number = opened.page_of(whole or context.text("around")) or context.count("page") or 0
    if whole:
        reading.most_characters = reading.most_lines = None
    entries = [each for each in opened.pages(number, number) if whole in ("", each.turn.turn_id)]
    return context.render("more_turns.html", opened=opened, reading=reading, first=number, last=number, entries=entries)


def find(context: RequestContext) -> Response:
    """Each turn that shows the phrase with its count, and how many matches come before the turn `from`."""
    opened, phrase = context.conversation(), context.text("find")
    found = opened.occurrences(phrase, context.flag("context")) if phrase else {}
    start = opened.indexes.get(context.text("from"), 0)
    before = sum(count for turn_id, count in found.items() if opened.indexes.get(turn_id, start) < start)
    return _json({"turns": list(found.items()), "before": before})


def secret(context: RequestContext) -> Response:
    number = context.count("number") or 0
    return _json(next(iter(context.conversation().secrets(context.text("turn"))[number:]), None))


def _json(value: object) -> Response:
    return Response(encoded(value), media_type="application/json")


def changed_files(context: RequestContext) -> Response:
    session = context.conversation().session
    found = blame(None, Filters(provider=session.provider, session_id=session.reference), env=context.env)
    files: dict[str, list[Change]] = {}
    for change in reversed(found.changes):
        files.setdefault(change.path, []).append(change)
    return context.render("changed_files.html", session=session, files=files, found=found)


def export_form(context: RequestContext) -> Response:
    return context.render("export_form.html", session=context.conversation().session)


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
    left_out = {kind.value for kind in UNNUMBERED if not context.flag(kind.value)}
    wanted = (turn for turn in transcript.turns(raw=True) if turn.kind not in left_out)
    content = b"".join(piece.encode(errors="replace") for piece in exported(transcript, wanted, format))
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{source.agent}-{source.id}")
    headers = {"content-disposition": f'attachment; filename="{name}.{format}"'}
    return Response(content, headers=headers, media_type="application/octet-stream")
