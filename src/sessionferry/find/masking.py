"""Masking the secrets in what a query returns, unless the person asked to see them."""

from __future__ import annotations

import msgspec

from sessionferry.index.records import Session
from sessionferry.model import ToolCall, Turn
from sessionferry.redact import mask, mask_data


def shown_text(text: str, redact: bool) -> str:
    return mask(text) if redact else text


def shown_body(turn: Turn, redact: bool) -> str:
    """A call is masked as data, where a key's name can tell that its value is a secret."""
    if redact and turn.call:
        return ToolCall(turn.call.name, mask_data(turn.call.input)[0]).as_text()
    return shown_text(turn.body, redact)


def shown_session(session: Session, redact: bool) -> Session:
    if not redact:
        return session
    return msgspec.structs.replace(
        session,
        title=session.title and mask(session.title),
        first_user_query=session.first_user_query and mask(session.first_user_query),
    )
