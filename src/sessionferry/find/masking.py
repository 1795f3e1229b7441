"""Masking the secrets in what a query returns, unless the person asked to see them."""

from __future__ import annotations

import msgspec

from sessionferry.index.records import Session
from sessionferry.redact import mask


def shown_text(text: str, redact: bool) -> str:
    return mask(text) if redact else text


def shown_session(session: Session, redact: bool) -> Session:
    if not redact:
        return session
    return msgspec.structs.replace(
        session,
        title=session.title and mask(session.title),
        first_user_query=session.first_user_query and mask(session.first_user_query),
    )
