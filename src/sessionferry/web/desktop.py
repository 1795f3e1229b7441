"""What one running desktop knows and remembers."""

from __future__ import annotations

import os
from functools import lru_cache

from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents import agent_named
from sessionferry.config import config_path
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.listing import list_sessions
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.privacy import Privacy
from sessionferry.typed_paths import as_meant
from sessionferry.web.jobs import Job, Jobs
from sessionferry.web.paging import PagedTranscript

_CONVERSATIONS_KEPT_OPEN = 6


class _Version:
    """A conversation as it is stored now, and whether it is private now."""

    def __init__(self, source: Source, is_private: bool) -> None:
        self.source = source
        self._key = (source.reference, source.path, source.stamp, is_private)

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
        sources = all_sources(self.env, [agent_named(agent).name], with_archive=True)
        stored = [each for each in sources if each.id == session_id]
        if not stored:
            hint = "It may have been moved or deleted. Search for what was said in it."
            raise failure(Code.NOT_FOUND, "conversation_gone", "There is no conversation {id!r}.", hint, id=session_id)
        source = max(stored, key=lambda each: each.size)
        return self._opened(_Version(source, Privacy(self.env).hides_reference(source.reference)), redact)

    def _open(self, version: _Version, redact: bool) -> PagedTranscript:
        return PagedTranscript(self.env, version.source, redact)

    def folder(self, typed: str, beside: str | None = None) -> str:
        """A folder that a form names, if the desktop may work on it.

        What a person has typed comes with the folder that it is `beside`, and a bare name means that one's sibling.
        """
        if not typed.strip():
            raise failure(Code.USAGE, "no_folder_given", "No folder was given.", "Type its path; ~ is your home.")
        env = replace(self.env, cwd=os.path.dirname(beside)) if beside and os.path.isabs(beside) else self.env
        path = typed if beside is None else as_meant(env, typed)
        if not paths.is_foreign(path):  # Another system's path is kept as it is spelled.
            path = env.absolute(path)
        if self.is_demo and not paths.is_within(os.path.realpath(path), self.env.home):
            raise failure(
                Code.UNSAFE_PATH, "outside_demo", "The demo stays inside its own home.", "Start the path with ~/"
            )
        if Privacy(self.env).hides_folder(path):
            hint = "It is listed under `exclude` in {config}"
            raise failure(
                Code.NOT_FOUND, "folder_is_private", "That folder is private.", hint, config=config_path(self.env)
            )
        return path
