"""Spelling the desktop's own links."""

from __future__ import annotations

from urllib.parse import quote, urlencode


def address(path: str, /, **parameters: object) -> str:
    """Empty parameters are left out."""
    query = urlencode({name: value for name, value in parameters.items() if value}, errors="replace")
    return f"{path}?{query}" if query else path


def conversation_address(agent: str, session_id: str, /, **parameters: object) -> str:
    return address(f"/c/{agent}/{quote(session_id, safe='')}", **parameters)
