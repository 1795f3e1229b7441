"""A conversation as one HTML file that needs no script and loads nothing."""

from __future__ import annotations

from collections.abc import Iterator
from gettext import NullTranslations

from markupsafe import Markup

from sessionferry.find.transcript import ExportedTurn
from sessionferry.index.records import Session
from sessionferry.render.html_entries import entries
from sessionferry.render.html_templates import STYLES, templates


def html_document(session: Session, turns: Iterator[ExportedTurn]) -> Iterator[str]:
    style = Markup("".join((STYLES / name).read_text(encoding="utf-8") for name in ("theme.css", "turns.css")))
    page = templates(NullTranslations()).get_template("export.html")
    return page.generate(session=session, entries=entries(turns), style=style)
