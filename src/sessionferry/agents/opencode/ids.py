"""New ids in OpenCode's form: a prefix, twelve hex digits of the clock, and fourteen random characters."""

from __future__ import annotations

import string
from hashlib import blake2b
from itertools import count

from sessionferry.environment import Environment

_CLOCK_MASK = (1 << 48) - 1
_BASE62 = ((string.digits + string.ascii_letters) * 5)[:256].encode()


class Ids:
    """Always from the current clock: older releases never answer a prompt whose id sorts before another's."""

    def __init__(self, env: Environment) -> None:
        self._ticks = count(env.now_ms() * 4096 + 1)
        self._random_bytes = env.random_bytes

    def session(self) -> str:
        return self._id("ses", ~next(self._ticks))

    def message(self) -> str:
        return self._id("msg", next(self._ticks))

    def part(self) -> str:
        return self._id("prt", next(self._ticks))

    def _id(self, prefix: str, tick: int) -> str:
        return f"{prefix}_{tick & _CLOCK_MASK:012x}{self._random_bytes(14).translate(_BASE62).decode()}"


def session_id_from(seed: str) -> str:
    """The same for the same UUID, so that an interrupted copy can be finished."""
    return "ses_" + blake2b(seed.lower().encode(), digest_size=13).hexdigest()
