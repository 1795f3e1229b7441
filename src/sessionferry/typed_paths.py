"""A folder's path as a person types or pastes it, with the slips that are not meant as part of a name."""

from __future__ import annotations

import os
import re

from sessionferry.environment import Environment

_HOME = re.compile(r"[~～〜](?:[/／\\]|$)")
"""A Chinese input method gives the full-width forms."""
_QUOTED = re.compile(r"""^(?:"(.*)"|'(.*)'|“(.*)”)$""")


def as_meant(env: Environment, typed: str) -> str:
    """Without quotes around it or spaces around a name, and with a plain `~`. What exists as it is typed stays so."""
    if typed and os.path.lexists(env.absolute(typed)):
        return typed
    path = _QUOTED.sub(r"\1\2\3", typed.strip()).strip()
    if _HOME.match(path):
        path = "~" + path[1:].replace("／", "/")
    return _without_spaces(env, path)


def _without_spaces(env: Environment, path: str) -> str:
    above, name = os.path.split(path)
    if above == path or os.path.lexists(env.absolute(path)):
        return path
    return os.path.join(_without_spaces(env, above), name.strip())
