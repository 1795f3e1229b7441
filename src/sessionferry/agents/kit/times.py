"""Between the stores' RFC 3339 times and epoch milliseconds."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

_YEAR_3000_MS = 32_503_680_000_000.0
_EPOCH, _MILLISECOND = datetime(1970, 1, 1), timedelta(milliseconds=1)
_from_iso = datetime.fromisoformat


def parse_ms(value: object) -> int | None:
    """From RFC 3339 text or epoch milliseconds; None for anything that is no plausible time."""
    if type(value) is str:
        try:
            moment = _from_iso(value)
        except ValueError:
            return None
        value = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000.0
    elif not isinstance(value, int | float):
        return None
    return round(value) if 1.0 < value < _YEAR_3000_MS else None


def iso(time_ms: int) -> str:
    return (_EPOCH + _MILLISECOND * time_ms).isoformat("T", "milliseconds") + "Z"
