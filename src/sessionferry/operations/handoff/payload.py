"""What travels: which turns, made legal, fitted to the budget and masked, with every loss counted."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from msgspec import Struct
from msgspec.structs import asdict, replace

from sessionferry.agents import AGENTS
from sessionferry.agents.writing import Destination, Message, Reply
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.links import Member
from sessionferry.model import FILLER, UNNUMBERED, Action, Kind, Source, Turn
from sessionferry.notices import Notice, notice
from sessionferry.operations.handoff.budget import Fitter, Room, tokens_of
from sessionferry.operations.handoff.counterpart import Decision
from sessionferry.operations.handoff.lineage import Lineage, as_copy
from sessionferry.operations.handoff.messages import Finisher, MessageBuilder, note
from sessionferry.operations.handoff.types import HandoffOptions, Losses, LossKind
from sessionferry.redact import mask, mask_counted, mask_data

_CUTS = (LossKind.TURN_OMITTED, LossKind.OUTPUT_SHORTENED, LossKind.TEXT_SHORTENED)


class Payload(Struct, kw_only=True):
    messages: list[Message] = []
    turns: list[Turn] = []
    carried: list[Turn] = []
    """The turns that are no filler."""
    losses: Losses
    secrets: int = 0
    """How many secrets travel unmasked."""
    estimated_tokens: int = 0
    """Of the target's whole context afterwards."""
    budget: int = 0
    source_mark: str | None = None
    warnings: list[Notice] = []

    def load(self, messages: list[Message]) -> None:
        self.messages = messages
        self.turns = [turn for message in messages for turn in message.turns()]
        self.carried = [turn for turn in self.turns if turn.origin != FILLER]

    @property
    def is_cut(self) -> bool:
        return any(self.losses[kind] for kind in _CUTS)

    @property
    def is_partial(self) -> bool:
        return self.is_cut or self.losses[LossKind.COMPACTED] > 0


def build_payload(
    env: Environment,
    lineage: Lineage,
    source: Source,
    decision: Decision,
    destination: Destination,
    options: HandoffOptions,
) -> Payload:
    budget = options.max_tokens
    if budget is None:
        budget = destination.context_tokens or destination.default_context_tokens
    payload = Payload(losses=Losses(), budget=budget)
    held = _held_by(lineage, decision.counterpart)
    payload.estimated_tokens = int(held.tokens)
    if decision.kind == "resume":
        return payload

    member = Member.of(source)
    conversation = lineage.conversation(member)
    room = _room(payload, held, destination, is_default=options.max_tokens is None)
    ending = lineage.ending(member)
    builder = MessageBuilder(payload.losses, lambda: _is_live(env, source, conversation.info.workspace))
    fitter = Fitter(room, payload.losses, source.reference, keeps_first=decision.kind == "new")
    messages = fitter.fit(
        builder.build(_travelling(lineage, member, decision, options.full, ending.real_turns, payload.losses))
    )
    payload.source_mark = next((each for each in reversed(ending.identities) if each not in builder.postponed), None)
    if decision.kind == "new" and messages and isinstance(messages[0], Reply):
        messages.insert(0, note(f"[sessionferry: this conversation comes from {AGENTS[source.agent].label}.]"))

    now_ms = env.now_ms()
    times = (turn.time_ms for message in messages for turn in message.turns() if turn.time_ms)
    first_ms = next(times, None) or conversation.info.created_ms or now_ms
    finisher = Finisher(payload.losses, destination.takes_result_images, first_ms, now_ms)
    payload.load([finisher.finish(message) for message in messages])
    secrets = _treat_secrets(payload.turns, bool(options.redact))
    payload.losses[LossKind.SECRET_MASKED], payload.secrets = (secrets, 0) if options.redact else (0, secrets)
    payload.losses[LossKind.DAMAGED] = len(conversation.damage.places)
    payload.estimated_tokens += sum(map(tokens_of, payload.turns))
    if budget and payload.estimated_tokens > budget:
        template = "The conversation will hold about {tokens:,} tokens, over the budget of {budget:,}."
        hint = "The agent may compact it first."
        payload.warnings.append(notice("over_budget", template, hint, tokens=payload.estimated_tokens, budget=budget))
    return payload


def _held_by(lineage: Lineage, counterpart: Source | None) -> Room:
    held = Room(0, 0)
    for turn in lineage.conversation(Member.of(counterpart)).context() if counterpart else ():
        held.turns += 1
        held.tokens += tokens_of(turn) if turn.kind not in UNNUMBERED or turn.origin == FILLER else 0
    return held


def _room(payload: Payload, held: Room, destination: Destination, is_default: bool) -> Room:
    """A target that is nearly full still gets some room: it can compact, but it cannot guess what it was not given."""
    tokens = max(payload.budget - held.tokens, payload.budget / 8 if is_default else 0) if payload.budget else inf
    limit = destination.max_turns
    return Room(tokens, max(limit - held.turns, limit / 8) if limit else inf)


def _travelling(
    lineage: Lineage, source: Member, decision: Decision, full: bool, real_turns: int, losses: Losses
) -> Iterator[Turn]:
    conversation = lineage.conversation(source)
    if decision.kind == "chain":
        for turn in lineage.read(decision.missing):
            losses[LossKind.SUMMARY] += turn.kind is Kind.COMPACTION
            if turn.kind is not Kind.COMPACTION and turn.origin != FILLER:
                yield turn
        return
    real = 0
    for each in conversation.history() if full else conversation.context():
        if full and real and each.kind is Kind.COMPACTION and each.origin is None:
            # A summary is needed only for turns that are not there: one that opens the history, or was handed in.
            losses[LossKind.SUMMARY] += 1
        else:
            real += each.is_real
            yield as_copy(each, source.agent)
    if not full:
        losses[LossKind.COMPACTED] = max(real_turns - real, 0)


def _is_live(env: Environment, source: Source, workspace: str) -> bool:
    touched = Touched(agent=source.agent, root=source.root, id=source.id, workspace=workspace)
    return AGENTS[source.agent].program().blocker(env, [touched]) is not None


def _treat_secrets(turns: list[Turn], masks: bool) -> int:
    """How many secrets the turns hold. If it `masks`, it does so in place."""
    found = 0
    for turn in turns:
        text, count = mask_counted(turn.text)
        arguments, call_count = mask_data(turn.call.input) if turn.call else ({}, 0)
        found += count + call_count
        if masks:
            turn.text = text
        if masks and turn.call:
            turn.call = replace(turn.call, input=arguments, actions=tuple(map(_masked, turn.call.actions)))
    return found


def _masked(action: Action) -> Action:
    return replace(action, **{name: mask(value) for name, value in asdict(action).items() if isinstance(value, str)})
