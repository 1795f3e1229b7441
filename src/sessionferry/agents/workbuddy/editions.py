"""The three programs that keep this kind of store: two desktop apps, and the engine they bundle run on its own."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from sessionferry.environment import Environment

DATABASE = "workbuddy.db"


class Edition(Struct, frozen=True):
    label: str
    folder: str
    variable: str = ""
    """Names another root."""
    url_scheme: str = ""

    @property
    def is_app(self) -> bool:
        return bool(self.url_scheme)


CHINA = Edition("WorkBuddy", ".workbuddy", "WORKBUDDY_CONFIG_DIR", "workbuddy")
INTERNATIONAL = Edition("WorkBuddy AI", ".workbuddy-ai", url_scheme="workbuddy-ai")
STANDALONE = Edition("CodeBuddy", ".codebuddy", "CODEBUDDY_CONFIG_DIR")
EDITIONS = (CHINA, INTERNATIONAL, STANDALONE)


def root_of(env: Environment, edition: Edition) -> str:
    default = os.path.join(env.home, edition.folder)
    named = env.folder(edition.variable, edition.folder)
    # Inside a task of one app the variables name that app's root, which must not hide the other editions.
    return default if any(named == os.path.join(env.home, other.folder) for other in EDITIONS) else named


def edition_of(env: Environment, root: str) -> Edition:
    """In doubt an app: taking its root for the standalone engine's is the mistake that costs history."""
    for app in (INTERNATIONAL, CHINA):
        if os.path.basename(root) == app.folder or os.path.realpath(root) == os.path.realpath(root_of(env, app)):
            return app
    return CHINA if os.path.exists(os.path.join(root, DATABASE)) else STANDALONE
