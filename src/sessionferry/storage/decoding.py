"""Typed JSON decoding that puts up with what agents really write."""

from __future__ import annotations

import re
from typing import Any, Generic, TypeVar

import msgspec

from sessionferry.notices import Notice, notice, texts

T = TypeVar("T")
Json = bytes | str | msgspec.Raw

_MAX_NOTES = 3


class BadRecord(ValueError):
    """One record cannot be used. The text says why, in words that follow "skipped"."""


class Damage(msgspec.Struct):
    """What a reader had to skip. A record that is met on several passes counts once."""

    places: dict[str, str] = {}
    unfinished: str | None = None
    """A file whose last line is incomplete; its agent may still be writing it."""

    def add(self, place: str, reason: object) -> None:
        self.places[place] = str(reason)

    @property
    def notices(self) -> list[Notice]:
        found = [
            notice("record_skipped", "{place}: skipped {reason}", place=place, reason=reason)
            for place, reason in list(self.places.items())[:_MAX_NOTES]
        ]
        if len(self.places) > _MAX_NOTES:
            found.append(notice("more_skipped", "and {count:more record}", count=len(self.places) - _MAX_NOTES))
        if self.unfinished:
            found.append(notice("last_line_skipped", "{path}: skipped an unfinished last line", path=self.unfinished))
        return found

    @property
    def notes(self) -> list[str]:
        return texts(self.notices)


class Decoder(Generic[T]):
    """Decodes with msgspec, mending lone surrogates, NaN and bad UTF-8 where it objects."""

    def __init__(self, shape: type[T] | Any) -> None:
        self.strictly = msgspec.json.Decoder(shape).decode

    def decode(self, data: Json) -> T:
        try:
            try:
                return self.strictly(data)  # type: ignore[no-any-return]
            except msgspec.ValidationError:
                raise
            except (msgspec.DecodeError, UnicodeError):
                return self.strictly(_mended(data))  # type: ignore[no-any-return]
        except msgspec.ValidationError as error:
            raise BadRecord(f"a record of the wrong shape ({error})") from None
        except RecursionError:
            raise BadRecord("a record nested beyond reason") from None
        except ValueError:
            raise BadRecord("a record that is not JSON") from None

    def decode_or(self, data: Json | None, default: Any = None) -> T | Any:
        """For optional extras, whose loss is not worth a warning."""
        try:
            return self.decode(data) if data else default
        except BadRecord:
            return default

    def read_or(self, path: str, default: Any = None) -> T | Any:
        """A small optional file: absent, forbidden and malformed are all the same. A passing failure raises."""
        try:
            with open(path, "rb") as file:
                return self.decode_or(file.read(), default)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
            return default


ANY: Decoder[Any] = Decoder(Any)


def valid_unicode(text: str) -> str:
    """Replace lone surrogates, which Node writes and UTF-8 cannot hold, with U+FFFD."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def _mended(data: Json) -> bytes:
    import json

    text = data if isinstance(data, str) else bytes(data).decode("utf-8-sig", "replace")
    value = json.loads(text, strict=False, parse_constant=lambda _: None)
    return valid_unicode(json.dumps(value, ensure_ascii=False)).encode()


def dig(value: Any, *keys: str) -> Any:
    """What lies under these keys in JSON of any shape, or None. The getters below also insist on a type."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *keys: str) -> str:
    found = dig(value, *keys) if keys else value
    return found if isinstance(found, str) else ""


def number_at(value: Any, *keys: str) -> int:
    found = dig(value, *keys) if keys else value
    return found if type(found) is int else 0


def list_at(value: Any, *keys: str) -> list[Any]:
    found = dig(value, *keys)
    return found if isinstance(found, list) else []


def table_at(value: Any, *keys: str) -> dict[str, Any]:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}
