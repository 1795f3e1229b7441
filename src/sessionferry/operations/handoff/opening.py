"""`sessions open`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from sessionferry.agents import AGENTS, agent_named
from sessionferry.engine.journal import Operation
from sessionferry.engine.plan import Plan
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.latest import latest_in_folder
from sessionferry.find.lookup import locate, open_conversation
from sessionferry.model import UNNUMBERED, Kind, Turn
from sessionferry.operations.guard import Blocked
from sessionferry.operations.handoff.planning import Handoff
from sessionferry.operations.handoff.recording import plan_of
from sessionferry.operations.handoff.reporting import check_of, result_of, with_way_round
from sessionferry.operations.handoff.request import HandoffOptions
from sessionferry.operations.handoff.results import HandoffCheck, HandoffResult
from sessionferry.operations.perform import Performed, perform, predict, request_key
from sessionferry.operations.written import WrittenConversation
from sessionferry.progress import SILENT, Progress


def check_handoff(
    session: str | None = None,
    to: str | None = None,
    options: HandoffOptions | None = None,
    *,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> HandoffCheck:
    """What `hand_off` would do and lose, and whether it could write. Changes nothing."""
    request = _Request(env or Environment.current(), session, to, options, progress)
    handoff = request.work_out()
    if handoff.obstacle:
        return check_of(handoff, Blocked.by(handoff.obstacle))
    plan = plan_of(handoff, request.key)
    return check_of(handoff, predict(handoff.env, plan) if plan else None)


def hand_off(
    session: str | None = None,
    to: str | None = None,
    options: HandoffOptions | None = None,
    *,
    wait: bool = False,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> HandoffResult:
    """Give a conversation (default: the current folder's latest) to the agent `to`, and say how to resume it.

    Without `to`, it only says how to resume it where it is. `wait` waits for a running agent instead of failing.
    """
    env = env or Environment.current()
    request = _Request(env, session, to, options, progress)
    tried: list[Handoff] = []

    def make_plan() -> Plan | None:
        tried[:] = [request.work_out()]
        return plan_of(tried[0], request.key)

    def verify(operation: Operation) -> None:
        _read_back(env, WrittenConversation.in_details(operation.details), tried[0].payload.turns if tried else None)

    try:
        # Without a target there is nothing to write, so no other operation is in the way.
        performed = perform(env, request.key, make_plan, verify, wait, progress) if to else make_plan()
    except SessionsError as error:
        raise with_way_round(tried[0], error) if tried else error from None
    if not isinstance(performed, Performed):
        return result_of(tried[0])
    operation = performed.journal.operation
    return replace(msgspec.convert(operation.details["result"], HandoffResult), operation_id=operation.id)


class _Request:
    def __init__(
        self, env: Environment, session: str | None, to: str | None, options: HandoffOptions | None, progress: Progress
    ) -> None:
        options = options or HandoffOptions()
        if options.max_tokens is not None and options.max_tokens < 0:
            raise SessionsError(
                Code.USAGE, "--max-tokens cannot be negative.", "Give a number of tokens, or 0 for all."
            )
        if to is None and replace(options, model=None) != HandoffOptions():
            raise SessionsError(Code.USAGE, "These options shape a copy, and none was asked for.", "Add --to AGENT.")
        self._env = env
        self._options = replace(
            options,
            cwd=options.cwd and os.path.realpath(env.absolute(options.cwd)),
            store=options.store and env.absolute(options.store),
        )
        target = agent_named(to) if to is not None else None
        self._source = latest_in_folder(env, progress) if session is None else locate(env, session)
        self._target = target or AGENTS[self._source.agent]
        self.key = request_key("open", self._source.reference, self._target.name, self._options)

    def work_out(self) -> Handoff:
        return Handoff(self._env, self._source, self._target, self._options)


def _read_back(env: Environment, written: WrittenConversation, turns: list[Turn] | None) -> None:
    """`turns` are not at hand when an interrupted run is being finished; the count and the last turn still are."""
    source = written.require(env)
    if turns is None:
        if written.was_worked_in(source):
            raise written.mismatch("it does not end on the turns that were written")
        return
    history = open_conversation(source).history()
    numbered = [turn for turn in turns if turn.kind not in UNNUMBERED]
    found = [turn for turn in history if turn.kind not in UNNUMBERED]
    if len(found) != written.turn_count:
        raise written.mismatch(f"it has {len(found)} turns, not {written.turn_count}")
    if _tally(found[-len(numbered) :]) != _tally(numbered):
        raise written.mismatch("its turns differ from the ones that were written")


def _tally(turns: Iterable[Turn]) -> Counter[tuple[Kind, str | None, str]]:
    tools = (Kind.TOOL_CALL, Kind.TOOL_RESULT)
    return Counter((turn.kind, turn.origin, "" if turn.kind in tools else turn.text.strip()) for turn in turns)
