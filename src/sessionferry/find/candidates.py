"""`sessions resume`: the conversations to go on with, in the order in which the picker offers them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from msgspec import Struct

from sessionferry import paths
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.find.listing import SessionList, last_own_turn_ms
from sessionferry.find.masking import shown_session
from sessionferry.find.prose import Prose, load_prose
from sessionferry.find.ranking import Document, Ranker
from sessionferry.find.repository import Repository
from sessionferry.find.selection import Filters, Selection, limited, with_selection
from sessionferry.index.chunks import fold
from sessionferry.index.records import Session
from sessionferry.links import Links, Member
from sessionferry.model import bare_id
from sessionferry.notices import Notice
from sessionferry.progress import SILENT, Progress


class Candidate(Struct, eq=False, gc=False):
    """A conversation and its counterparts."""

    members: list[Session]
    """The one that was last worked in comes first."""
    is_here: bool

    @property
    def session(self) -> Session:
        return self.members[0]


class Offer(Struct):
    candidates: list[Candidate]
    terms: list[str] = []
    """What was found in them: the words, or what a mistyped one was taken for."""
    is_approximate: bool = False


class Candidates(SessionList):
    """Each conversation stands for its counterparts too."""

    approximate: bool = False
    """Nothing has the words as they were typed, so a typo was forgiven."""


class Catalogue:
    """All that the filters pass, held in memory so that a keystroke reads no file. Nothing in it is masked."""

    def __init__(self, env: Environment, filters: Filters, progress: Progress = SILENT) -> None:
        self._env, self._filters = env, filters
        links, is_here = Links(env), _here_test(env)

        def query(selection: Selection) -> tuple[list[Candidate], int, list[Notice]]:
            return list(_candidates(selection, links, is_here)), selection.hidden, selection.notices

        found, self.hidden, self.notices = with_selection(env, filters, query, progress)
        self.warnings = [each.text for each in self.notices]
        self.all = sorted(found, key=lambda each: not each.is_here)
        self.prose: dict[str, Prose] = {}
        """By reference."""
        self._ranker: Ranker | None = None

    def load(self) -> Ranker:
        """Fills in `prose`, which a list without words can do without."""
        if self._ranker is None:
            references = {member.reference for candidate in self.all for member in candidate.members}
            self.prose = load_prose(self._env, self._filters.agents, references, self._filters.include_rewound)
            self._ranker = Ranker([self._document(each) for each in self.all])
        return self._ranker

    def offer(self, typed: str) -> Offer:
        if not typed.split():
            return Offer(self.all)
        ranking = self.load().rank(typed)
        return Offer([self.all[number] for number in ranking.numbers], ranking.terms, ranking.is_approximate)

    def _document(self, candidate: Candidate) -> Document:
        members = candidate.members
        prose = [self.prose[each.reference] for each in members]
        return Document(
            title=fold(" " + "\n ".join(dict.fromkeys(each.heading for each in members))),
            folder=fold(" " + paths.folder_name(candidate.session.workspace_path)),
            agents=[fold(each.provider) for each in members],
            ids=fold("".join(f" {each.session_id} {bare_id(each.session_id)}" for each in members)),
            prompts=[chunk.key for each in prose for chunk in each.prompts],
            replies=[chunk.key for each in prose for chunk in each.replies],
            is_here=candidate.is_here,
        )


def resume_candidates(
    words: str | Sequence[str] = (),
    filters: Filters | None = None,
    *,
    limit: int = 25,
    redact: bool = True,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Candidates:
    """What the picker would offer: the best match first, or without words this repository's, newest first.

    Each word may be anywhere in a conversation's title, prompts and replies. A limit of 0 means all.
    """
    catalogue = Catalogue(env or Environment.current(), filters or Filters(), progress)
    offer = catalogue.offer(words if isinstance(words, str) else " ".join(words))
    sessions = [shown_session(each.session, redact) for each in limited(offer.candidates, limit)]
    return Candidates(
        sessions,
        len(offer.candidates),
        catalogue.hidden,
        catalogue.warnings,
        catalogue.notices,
        approximate=offer.is_approximate,
    )


def _candidates(selection: Selection, links: Links, is_here: Callable[[str, str | None], bool]) -> Iterable[Candidate]:
    """Newest first."""
    index, family_of = selection.index, _families(links)
    families: dict[object, list[int]] = {}
    for row in selection.active_rows():
        entry = selection.entries[row]
        families.setdefault(family_of.get(Member(entry.agent, entry.id), row), []).append(row)
    for rows in families.values():
        if len(rows) > 1:
            rows.sort(key=lambda row: last_own_turn_ms(index, selection.entries[row]), reverse=True)
        members = list(map(index.session, rows))
        yield Candidate(members, any(is_here(each.workspace_path, each.branch) for each in members))


def _families(links: Links) -> dict[Member, frozenset[Member]]:
    """A family has one conversation in an agent. One that a later hand-off replaced has gone its own way."""
    families: dict[Member, frozenset[Member]] = {}
    for link in reversed(links.all):
        one, other = (families.get(member, frozenset([member])) for member in (link.source, link.target))
        if {member.agent for member in one}.isdisjoint(member.agent for member in other):
            families |= dict.fromkeys(one | other, one | other)
    return families


def _here_test(env: Environment) -> Callable[[str, str | None], bool]:
    """Of a workspace and a branch: whether they are the current repository's, or outside one the current folder's."""
    try:
        return cache(Repository(env, ".").holds)
    except SessionsError:
        spellings = {env.absolute("."), os.path.realpath(env.absolute("."))}
        return cache(lambda workspace, _: any(paths.is_within(workspace, each) for each in spellings))
