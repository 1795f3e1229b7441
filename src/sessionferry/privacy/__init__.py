"""The one answer to "is this private?": what `exclude` names, and all that descends from it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from typing import TYPE_CHECKING

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.model import Info, Source, id_starts_with
from sessionferry.notices import Notice
from sessionferry.privacy.entries import Exclusions

if TYPE_CHECKING:
    from sessionferry.engine.journal import Operation
    from sessionferry.engine.plan import Touched
    from sessionferry.privacy.ancestry import Ancestry

__all__ = ["Exclusions", "Privacy"]

_PATH_START = r"(?<![\w./\\-])(?:~?/|[A-Za-z]:[\\/]|\\\\)"
_PATH_END = r"[\s,;:'\"`)]|\.(?!\w)|$"
_LONGEST_PATH = 1024


class Privacy:
    """It remembers its answers, so each command or request makes its own. It is false if nothing is excluded.

    With `moves`, private folders are also private where that rename takes them.
    """

    def __init__(self, env: Environment, moves: paths.Relocation | None = None) -> None:
        self._env = env
        self._back = moves and paths.Relocation(moves.new, moves.old)
        self._exclusions = Exclusions.of(env)
        self._holds = cache(self._exclusions.holds)
        self._named_in = cache(self._find_named)
        self._known: dict[str, bool] = {}

    def __bool__(self) -> bool:
        return bool(self._exclusions)

    def hides_folder(self, path: str) -> bool:
        return self._holds(path) or bool(self._back and self._holds(self._back.apply(path)))

    def hides(self, source: Source, info: Info) -> bool:
        """Raises OSError or SessionsError if that depends on a conversation that cannot be read."""
        if not self:
            return False
        return self._is_listed(source, info) or self._any_private(self._parents(source, info))

    def hides_reference(self, reference: str) -> bool:
        """`AGENT:ID`, of a conversation that need not exist any more. Doubt means private."""
        try:
            return bool(self) and self._any_private([reference])
        except (OSError, SessionsError):
            return True

    def hides_touched(self, touched: Touched) -> bool:
        ids = filter(None, (touched.id, touched.copy_of))
        return self.hides_folder(touched.workspace) or any(self.hides_reference(f"{touched.agent}:{x}") for x in ids)

    def hides_operation(self, operation: Operation) -> bool:
        """Not a rename that only takes private history along with other history."""
        if written := operation.details.get("written"):
            return self.hides_reference(written["source"]) or any(map(self.hides_touched, operation.touched))
        request = operation.details.get("rename", {})
        names_private = any(self.hides_folder(request.get(end, "")) for end in ("old", "new"))
        return names_private or (bool(operation.touched) and all(map(self.hides_touched, operation.touched)))

    def reveals(self, told: Notice | str) -> bool:
        """Whether it names a private folder or conversation."""
        if not self:
            return False
        if isinstance(told, Notice):
            values = (
                each for field in told.fields.values() for each in (field if isinstance(field, list) else [field])
            )
            return any(self.reveals(value) for value in values if isinstance(value, Notice | str))
        folders = (self._env.absolute(path) if path[0] == "~" else path for path in _paths_in(told))
        return any(map(self.hides_folder, folders)) or any(map(self._names_private, re.findall(r"[\w-]+", told)))

    @cached_property
    def _ancestry(self) -> Ancestry:
        from sessionferry.privacy.ancestry import Ancestry

        return Ancestry(self._env)

    def _is_listed(self, source: Source, info: Info) -> bool:
        came_from = self._ancestry.copied_along.get(source.reference, "")
        return self._exclusions.cover(source, info) or self._holds(came_from)

    def _any_private(self, references: Iterable[str]) -> bool:
        """Among these and their ancestors. Hand-offs there and back make circles."""
        queue = list(dict.fromkeys(references))
        seen = set(queue)
        for reference in queue:
            if self._known.get(reference) is False:
                continue
            if self._known.get(reference) or self._is_listed_reference(reference):
                self._known[reference] = True
                return True
            parents = set(self._ancestry.recorded(reference))
            for source in self._ancestry.sources(reference):
                parents.update(self._parents(source, self._ancestry.info(source)))
            queue += sorted(parents - seen)
            seen |= parents
        self._known |= dict.fromkeys(seen, False)
        return False

    def _is_listed_reference(self, reference: str) -> bool:
        if self._exclusions.names(reference) or self._holds(self._ancestry.copied_along.get(reference, "")):
            return True
        if sources := self._ancestry.sources(reference):
            return any(self._exclusions.cover(source, self._ancestry.info(source)) for source in sources)
        if reference not in self._ancestry.last_workspaces:
            self._ancestry.require_gone(reference)
        return self._holds(self._ancestry.last_workspaces.get(reference, ""))

    def _parents(self, source: Source, info: Info) -> list[str]:
        if declared := list(self._ancestry.parents(source, info)):
            return declared
        as_old = self._named_in(source.agent).get(info.created_ms, ())
        return [named.reference for named in as_old if self._ancestry.may_be_fork(source, named)]

    def _find_named(self, agent: str) -> dict[int | None, list[Source]]:
        """The agent's conversations that an entry names, by when they began."""
        found: dict[int | None, list[Source]] = {}
        if self._exclusions.may_name(agent):
            for source in chain.from_iterable(self._ancestry.store(agent).values()):
                if self._exclusions.names(source.reference):
                    with suppress(OSError, SessionsError):  # Else one bad file would hide all of the agent's history.
                        found.setdefault(self._ancestry.info(source).created_ms, []).append(source)
        return found

    def _names_private(self, word: str) -> bool:
        """As an id, at the end of a transcript's name, or as the name that a store gives a workspace's folder."""
        if any(f"{_slug(word)}-".startswith(f"{slug}-") for slug in self._slugs):
            return True
        endings = [word, *(word[dash.end() :] for dash in re.finditer("-", word[:_LONGEST_PATH]))]
        if any(
            start and id_starts_with(ending.lower(), start) for _, start in self._exclusions.ids for ending in endings
        ):
            return True
        references = (f"{agent}:{ending}" for agent in AGENTS for ending in endings)
        return any(self._ancestry.knows(each) and self.hides_reference(each) for each in references)

    @cached_property
    def _slugs(self) -> set[str]:
        from unicodedata import normalize

        bases = (normalize(form, place.base) for place in self._exclusions.places for form in ("NFC", "NFD"))
        return {slug for base in bases if "-" in (slug := _slug(base))}


def _slug(path: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", path.lower()).strip("-")


def _paths_in(text: str) -> Iterator[str]:
    """Every stretch that could be one, since a path may hold spaces and punctuation."""
    for start in re.finditer(_PATH_START, text):
        rest = text[start.start() : start.start() + _LONGEST_PATH].partition("\n")[0].partition("\0")[0]
        yield from (rest[: end.start()] for end in re.finditer(_PATH_END, rest) if end.start() >= len(start[0]))
