"""The page's language. Templates are written in English; `languages/` holds a table for each other language."""

from __future__ import annotations

import tomllib
from gettext import NullTranslations
from pathlib import Path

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
