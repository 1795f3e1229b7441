"""Taking values out of JSON whose types vary between Cursor's versions."""

from __future__ import annotations

from typing import Any

from sessionferry.storage.decoding import ANY


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def string(value: Any, *keys: str) -> str:
    found = dig(value, *keys) if keys else value
    return found if isinstance(found, str) else ""


def items(value: Any, *keys: str) -> list[Any]:
    found = dig(value, *keys)
    return found if isinstance(found, list) else []


def unpacked(value: Any) -> Any:
    """The editor stores objects as JSON inside strings, but not always."""
    return ANY.decode_or(value, value) if isinstance(value, str) and value.startswith("{") else value


def present(**facts: Any) -> dict[str, Any]:
    return {name: value for name, value in facts.items() if value}
