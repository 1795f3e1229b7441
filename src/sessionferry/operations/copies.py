"""The conversations that operations write: reading one back, and whether it may be taken away again."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

import msgspec

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.engine.execute import would_lose
from sessionferry.engine.journal import Operation
from sessionferry.engine.steps import ChangeRows, CreateFile, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.find.lookup import open_conversation
from sessionferry.index.access import all_sources
from sessionferry.model import UNNUMBERED, Source, Turn
from sessionferry.notices import notice
from sessionferry.operations.reversal import Reversal, require_nothing_built_on


class WrittenConversation(msgspec.Struct, kw_only=True):
    """Stored in the journal, so that the conversation can later be told from one that was worked in."""

    agent: str
    id: str
    root: str
    source: str
    """`AGENT:ID` of what it was made from."""
    source_path: str
    source_mark: str | None = None
    """The identity of the source's last turn at the time."""
    turn_count: int
    """In all, afterwards."""
    last_identity: str | None

    def find(self, env: Environment) -> Source | None:
        found = (each for each in all_sources(env, [self.agent]) if each.id == self.id and each.root == self.root)
        return next(found, None)

    def require(self, env: Environment) -> Source:
        if source := self.find(env):
            return source
        raise self.mismatch("it is not among the agent's conversations")

    def mismatch(self, detail: str) -> SessionsError:
        return failure(
            Code.VERIFY_FAILED,
            "read_back_wrong",
            "What was written to {agent} does not read back right: {detail}.",
            "Please report this, with the output of `sessions doctor`.",
            agent=AGENTS[self.agent].label,
            detail=detail,
        )

    def was_worked_in(self, source: Source) -> bool:
        count, last = 0, None
        for count, turn in enumerate(numbered_turns(source), 1):
            if count <= self.turn_count:
                last = turn.identity(self.agent)
            elif not turn.is_local:
                return True
        return count < self.turn_count or self.last_identity not in (None, last)

    def find_source(self, env: Environment) -> Source | None:
        """What it was made from, in its store or as the file outside any that was named."""
        agent = self.source.partition(":")[0]
        stored = all_sources(env, [agent], with_archive=True)
        found = [each for each in stored if each.reference == self.source]
        if os.path.isfile(self.source_path) and all(each.path != self.source_path for each in stored):
            return AGENTS[agent].reader().identify(env, self.source_path)
        return max(found, key=lambda each: each.path == self.source_path, default=None)


def numbered_turns(source: Source) -> Iterator[Turn]:
    return (turn for turn in open_conversation(source).history() if turn.kind not in UNNUMBERED)


def identities(sources: Iterable[Source]) -> set[str]:
    """Of the turns that are the conversations' substance."""
    return {turn.identity(each.agent) for each in sources for turn in numbered_turns(each) if turn.is_real}


def require_other_copies(operation: Operation, copies: Iterable[Source], originals: Iterable[Source]) -> None:
    """The one rule for taking conversations away: each of their turns is still in one of the originals."""
    held = identities(originals)
    for copy in copies:
        if not identities([copy]) <= held:
            template = "{id} holds the only copy of turns that its original has lost, or never had"
            raise would_lose(operation, notice("only_copy_of_turns", template, id=copy.reference))


def consider_copy(env: Environment, reversal: Reversal, written: WrittenConversation) -> Source | None:
    """The refusals that a hand-off and a migration share. Returns the conversation, if it is still there."""
    journal, operation = reversal.journal, reversal.journal.operation
    ours = {(each.agent, each.id) for each in operation.touched if each.id}
    require_nothing_built_on(env, operation, lambda later: any((each.agent, each.id) in ours for each in later.touched))
    copy = written.find(env)
    if copy is None:
        return None
    is_untouched = not written.was_worked_in(copy)
    if operation.status == "done" and not is_untouched:
        raise would_lose(operation, notice("worked_in", "{id} has been worked in since", id=copy.reference))
    if operation.status == "done" and _was_forked(env, operation, copy):
        raise would_lose(operation, notice("forked", "a fork reads its earlier turns from {id}", id=copy.reference))
    if not any(step.path == copy.path for step in journal.steps):
        template = "{id} has been moved, archived or compressed since"
        raise would_lose(operation, notice("moved_since", template, id=copy.reference))
    if is_untouched:
        # Opening it may also have changed its rows, and the files that describe it.
        own = (step for step in journal.steps if isinstance(step, ChangeRows) or _is_state_file(step, copy))
        reversal.only_opened = {copy.path, *(step.path for step in own)}
    return copy


def _is_state_file(step: Step, copy: Source) -> bool:
    """One that was written directly into a folder that is named after the conversation and holds its transcript."""
    folder = os.path.dirname(step.path)
    return isinstance(step, CreateFile) and os.path.basename(folder) == copy.id and paths.is_within(copy.path, folder)


def _was_forked(env: Environment, operation: Operation, copy: Source) -> bool:
    """Since the operation, and by an agent whose forks point into their parent instead of copying it."""
    fork_ids = AGENTS[copy.agent].inventory().parts(env, copy).needed_by
    forks = (each for each in all_sources(env, [copy.agent]) if each.id in fork_ids)
    return any((open_conversation(fork).info.created_ms or 0) >= operation.started_ms for fork in forks)
