"""What a person is told about a change, as values: plan steps, warnings, next steps and errors.

A notice has a code and fields. It carries the terminal's English wording, and a front end with another language or
other controls words it again by its code.
"""

from collections.abc import Iterable, Sequence
from string import Formatter

from msgspec import Struct


class Notice(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """One thing to tell, and perhaps the way forward from it."""

    code: str
    """Stands for one pair of templates, wherever it is used."""
    template: str
    hint_template: str = ""
    fields: "dict[str, str | int | float | Notice | list[str]]" = {}

    @property
    def text(self) -> str:
        return self.fill(self.template)

    @property
    def hint(self) -> str:
        return self.fill(self.hint_template)

    def fill(self, template: str) -> str:
        """`{count:turn}` gives "1 turn" or "2 turns"; a list is joined with commas; a notice gives its text."""
        return _Wording().vformat(template, (), self.fields).strip()


class _Wording(Formatter):
    def format_field(self, value: object, format_spec: str) -> str:
        if isinstance(value, Notice):
            return value.text
        if isinstance(value, list):
            return ", ".join(value)
        if isinstance(value, int) and len(format_spec) > 1 and format_spec[0].isalpha():
            return counted(value, format_spec)
        return format(value, format_spec)


def notice(code: str, template: str, hint: str = "", /, **fields: object) -> Notice:
    """Templates are literals. Paths, ids and whatever else varies go into fields, where they stay text."""
    return Notice(code, template, hint, {name: _storable(value) for name, value in fields.items()})


def _storable(value: object) -> "str | int | float | Notice | list[str]":
    if isinstance(value, int | float | Notice):
        return value
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [printable(str(each)) for each in value]
    return printable(str(value))


def printable(name: str) -> str:
    """A file's name need not be valid Unicode, but JSON and terminals want that."""
    return name if name.isascii() else name.encode("utf-8", "replace").decode()


def distinct(notices: Iterable[Notice]) -> list[Notice]:
    return list({repr(each): each for each in notices}.values())


def texts(notices: Iterable[Notice]) -> list[str]:
    """Each as one line with its hint."""
    return [f"{each.text} {each.hint}".rstrip() for each in notices]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
