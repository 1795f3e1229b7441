"""What a store's `discover` is given: a place for warnings, and a memory between commands."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TypeVar

from sessionferry.errors import SessionsError
from sessionferry.notices import Notice
from sessionferry.storage import files

T = TypeVar("T")


class DiscoveryCache:
    """This one remembers nothing; the index's subclass does."""

    def __init__(self) -> None:
        self.notices: list[Notice] = []

    @property
    def warnings(self) -> list[str]:
        return [each.text for each in self.notices]

    def warn(self, notice: Notice) -> None:
        self.notices.append(notice)

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        """None if the folder is absent, and none with a warning if it may not be read."""
        try:
            return files.entries(folder)
        except OSError as error:
            self.warn(files.skipped(folder, error))
            return []

    def listing(self, folder: str, suffix: str | tuple[str, ...]) -> files.Listing:
        """As `entries`, but quicker for a folder of many transcripts."""
        try:
            return files.Listing.of(folder, suffix)
        except OSError as error:
            self.warn(files.skipped(folder, error))
            return files.Listing(folder, {}, [])

    def recall(
        self, key: str, stamp: str, shape: type[T], find: Callable[[T | None], T], has_titles: bool = True
    ) -> T | None:
        """What `find` returned last time, if the stamp is the same: an unchanged database need not be opened.

        `find` gets its previous answer, and returns anything that msgspec can decode as `shape`. If it raises a
        SessionsError, the previous answer stands (None if there is none), with a warning. An answer that
        `has_titles`, or other words of a conversation, is not kept while anything is excluded.
        """
        try:
            return find(None)
        except SessionsError as error:
            self.warn(error.notice)
            return None

    def is_indexed(self, agent: str, state: object) -> bool:
        """Whether the index is up to date with a store in this state, in which case `discover` need name nothing.

        `state` is plain data that changes whenever any of the agent's sources would.
        """
        return False
