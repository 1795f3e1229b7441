"""The Jinja set-up that the HTML export and the desktop share, and that export itself."""

from __future__ import annotations

from collections.abc import Iterator
from gettext import NullTranslations
from pathlib import Path

import jinja2
from markupsafe import Markup

from sessionferry.agents import AGENTS
from sessionferry.find.transcript import ExportedTurn
from sessionferry.index.records import Session
from sessionferry.render import html_entries, html_text, plain

STYLES = Path(__file__).with_name("styles")
_HUES = 10
_TEMPLATES = Path(__file__).with_name("templates")


def templates(translations: NullTranslations, *more_folders: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*more_folders, _TEMPLATES]),
        extensions=["jinja2.ext.i18n"],
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.install_gettext_translations(translations, newstyle=True)  # type: ignore[attr-defined]
    environment.globals["agents"] = AGENTS
    environment.filters.update(
        diff=html_entries.diff,
        highlighted=html_text.highlighted,
        hue=_hue,
        image_address=html_entries.image_address,
        local_time=plain.local_time,
        markdown=html_text.markdown,
        number="{:,}".format,
        plain=html_text.plain,
        size=plain.size,
    )
    return environment


def html_document(session: Session, turns: Iterator[ExportedTurn]) -> Iterator[str]:
    """One file that needs no script and loads nothing."""
    style = Markup("".join((STYLES / name).read_text(encoding="utf-8") for name in ("theme.css", "turns.css")))
    page = templates(NullTranslations()).get_template("export.html")
    return page.generate(session=session, entries=html_entries.entries(turns), style=style)


def _hue(agent: str) -> str:
    """The CSS class that gives an agent its colour."""
    return f"hue-{list(AGENTS).index(agent) % _HUES}"
