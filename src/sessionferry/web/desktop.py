"""What one running desktop knows and remembers."""

from __future__ import annotations

import os
from functools import lru_cache

from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents import agent_named
from sessionferry.config import config_path
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.listing import list_sessions
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.privacy import Exclusions
from sessionferry.web.jobs import Job, Jobs
from sessionferry.web.paging import PagedTranscript

_CONVERSATIONS_KEPT_OPEN = 6


class _Version:
    """A conversation as it is stored now, under the exclusions that hold now."""

    def __init__(self, source: Source, exclusions: Exclusions) -> None:
        self.source = source
        self._key = (source.reference, source.path, source.stamp, exclusions)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Version) and self._key == other._key


class Desktop:
    def __init__(self, env: Environment, is_demo: bool) -> None:
        self.env = replace(env, cwd="")  # A page has no current folder; a relative path starts at the home.
        self.is_demo = is_demo
        self.jobs = Jobs()
        self.indexing = Job("index", lambda progress: list_sessions(limit=1, env=self.env, progress=progress))
        self.indexing.start()
        self._opened = lru_cache(_CONVERSATIONS_KEPT_OPEN)(self._open)

    def conversation(self, agent: str, session_id: str, redact: bool = True) -> PagedTranscript:
        """The only way from a request to a conversation: by its whole id, never by a path, and never a private one."""
        stored = [each for each in all_sources(self.env, [agent_named(agent).name]) if each.id == session_id]
        if not stored:
            hint = "It may have been moved or deleted. Search for what was said in it."
            raise SessionsError(Code.NOT_FOUND, f"There is no conversation {session_id!r}.", hint)
        source = max(stored, key=lambda each: each.size)
        return self._opened(_Version(source, Exclusions.of(self.env)), redact)

    def _open(self, version: _Version, redact: bool) -> PagedTranscript:
        return PagedTranscript(self.env, version.source, redact)

    def folder(self, typed: str) -> str:
        """A folder that a form names, if the desktop may work on it."""
        if not typed:
            raise SessionsError(Code.USAGE, "No folder was given.", "Type its path; ~ is your home.")
        spellings = [self.env.absolute(typed), os.path.realpath(self.env.absolute(typed))]
        if self.is_demo and not paths.is_within(spellings[1], self.env.home):
            raise SessionsError(Code.UNSAFE_PATH, "The demo stays inside its own home.", "Start the path with ~/")
        if any(paths.is_within(path, folder) for path in spellings for folder in Exclusions.of(self.env).folders):
            hint = f"It is listed under `exclude` in {config_path(self.env)}"
            raise SessionsError(Code.NOT_FOUND, "That folder is private.", hint)
        return typed
