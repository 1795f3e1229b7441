"""The page's language.

Templates are written in English, and `languages/` holds a table for each other language. Notices are worded by their
code, in a `LANGUAGE.toml` beside the code that makes them. There, `en.toml` has only those whose own English speaks of
the command line.
"""

from __future__ import annotations

import re
import tomllib
from functools import cache
from gettext import NullTranslations
from pathlib import Path

import sessionferry
from sessionferry.notices import Notice
from sessionferry.render.plain import from_home

ENGLISH = "en"
_TABLES = {path.stem: path for path in Path(__file__).with_name("languages").glob("*.toml")}
_BY_FIRST_PART = {language.partition("-")[0]: language for language in (ENGLISH, *_TABLES)}


class Table(NullTranslations):
    """For a language without plural forms. What it lacks stays English."""

    def __init__(self, language: str) -> None:
        super().__init__()
        self.words: dict[str, str] = tomllib.loads(_TABLES[language].read_text(encoding="utf-8"))

    def gettext(self, message: str) -> str:
        return self.words.get(message, message)

    def ngettext(self, singular: str, plural: str, count: int) -> str:
        return self.words.get(singular) or super().ngettext(singular, plural, count)


def translations(language: str) -> NullTranslations:
    return NullTranslations() if language == ENGLISH else Table(language)


def preferred(accept_language: str) -> str:
    """The first of the browser's languages that we speak; browsers list them best first."""
    asked = (each.partition(";")[0].partition("-")[0].strip().lower() for each in accept_language.split(","))
    return next((_BY_FIRST_PART[each] for each in asked if each in _BY_FIRST_PART), ENGLISH)


def without_flags(meaning: str) -> str:
    """Of a kind of loss, which may name a flag in brackets."""
    return re.sub(r" \([^()]*--[^()]*\)", "", meaning)


@cache
def catalogue(language: str) -> dict[str, dict[str, str]]:
    """The `text` and `hint` of notices, by their code."""
    packages = (path.parent for path in Path(sessionferry.__file__).parent.rglob("__init__.py"))
    files = (path for package in packages for path in package.glob(f"{language}.toml"))
    return {code: words for path in files for code, words in tomllib.loads(path.read_text(encoding="utf-8")).items()}


def reworded(notice: Notice, language: str, home: str) -> Notice:
    """As the page says it: with the notices in its fields reworded too, and paths starting at `~`."""
    words, fields = catalogue(language).get(notice.code, {}), dict(notice.fields)
    for name, value in fields.items():
        if isinstance(value, Notice):
            fields[name] = reworded(value, language, home)
        elif isinstance(value, str):
            fields[name] = from_home(value, home)
    return Notice(notice.code, words.get("text", notice.template), words.get("hint", notice.hint_template), fields)
