"""What travels: which turns, made legal, fitted to the budget and masked, with every loss counted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import inf

from msgspec import Struct

from sessionferry.agents import AGENTS
from sessionferry.agents.writing import Destination, Message, Reply
from sessionferry.changes.plan import Touched
from sessionferry.environment import Environment
from sessionferry.handoff.budget import Fitter, Room, tokens_of
from sessionferry.handoff.counterpart import Decision
from sessionferry.handoff.lineage import Lineage, as_copy, is_real
from sessionferry.handoff.losses import Losses, LossKind
from sessionferry.handoff.messages import Finisher, MessageBuilder, note
from sessionferry.handoff.request import HandoffOptions
from sessionferry.handoff.secrets import treat_secrets
from sessionferry.links import Member
from sessionferry.model import FILLER, UNNUMBERED, Kind, Source, Turn

_CUTS = (LossKind.TURN_OMITTED, LossKind.OUTPUT_SHORTENED, LossKind.TEXT_SHORTENED)


class Cargo(Struct, kw_only=True):
    messages: list[Message] = []
    losses: Losses
    secrets: int = 0
    """That travel unmasked."""
    estimated_tokens: int = 0
    """Of the target's whole context afterwards."""
    budget: int = 0
    source_mark: str | None = None
    warnings: list[str] = []

    @property
    def turns(self) -> list[Turn]:
        return [turn for message in self.messages for turn in message.turns()]

    @property
    def carried(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.origin != FILLER]

    @property
    def is_cut(self) -> bool:
        return any(self.losses[kind] for kind in _CUTS)

    @property
    def is_partial(self) -> bool:
        return self.is_cut or self.losses[LossKind.COMPACTED] > 0


def load_cargo(
    env: Environment,
    lineage: Lineage,
    source: Source,
    decision: Decision,
    destination: Destination,
    options: HandoffOptions,
) -> Cargo:
    budget = options.max_tokens
    if budget is None:
        budget = destination.context_tokens or destination.default_context_tokens
    cargo = Cargo(losses=Losses(), budget=budget)
    held = _held_by(lineage, decision.counterpart)
    cargo.estimated_tokens = int(held.tokens)
    if decision.kind == "resume":
        return cargo

    member = Member.of(source)
    conversation = lineage.conversation(member)
    builder = MessageBuilder(cargo.losses, lambda: _is_live(env, source, conversation.info.workspace))
    room = _room(cargo, held, destination, is_default=options.max_tokens is None)
    fitter = Fitter(room, cargo.losses, source.reference, keeps_first=decision.kind == "new")
    messages = fitter.fit(builder.build(_travelling(lineage, member, decision, options.full, cargo.losses)))
    if decision.kind == "new" and messages and isinstance(messages[0], Reply):
        messages.insert(0, note(f"[sessionferry: this conversation comes from {AGENTS[source.agent].label}.]"))

    now_ms = env.now_ms()
    times = (turn.time_ms for message in messages for turn in message.turns() if turn.time_ms)
    first_ms = next(times, None) or conversation.info.created_ms or now_ms
    finisher = Finisher(cargo.losses, destination.takes_result_images, first_ms, now_ms)
    cargo.messages = [finisher.finish(message) for message in messages]
    secrets = treat_secrets(cargo.messages, options.redact)
    cargo.losses[LossKind.SECRET_MASKED], cargo.secrets = (secrets, 0) if options.redact else (0, secrets)
    cargo.losses[LossKind.DAMAGED] = len(conversation.damage.places)
    cargo.estimated_tokens += sum(map(tokens_of, cargo.turns))
    sent = (
        each for each in reversed(lineage.places(member)) if each.is_real and each.identity not in builder.postponed
    )
    cargo.source_mark = next((place.identity for place in sent), None)
    if budget and cargo.estimated_tokens > budget:
        cargo.warnings.append(
            f"The conversation will hold about {cargo.estimated_tokens:,} tokens, over the budget of {budget:,}."
            " The agent may compact it first."
        )
    return cargo


def _held_by(lineage: Lineage, counterpart: Source | None) -> Room:
    held = Room(0, 0)
    for turn in lineage.conversation(Member.of(counterpart)).context() if counterpart else ():
        held.turns += 1
        held.tokens += tokens_of(turn) if turn.kind not in UNNUMBERED or turn.origin == FILLER else 0
    return held


def _room(cargo: Cargo, held: Room, destination: Destination, is_default: bool) -> Room:
    """A target that is nearly full still gets some room: it can compact, but it cannot guess what it was not given."""
    tokens = max(cargo.budget - held.tokens, cargo.budget / 8 if is_default else 0) if cargo.budget else inf
    limit = destination.max_turns
    return Room(tokens, max(limit - held.turns, limit / 8) if limit else inf)


def _travelling(lineage: Lineage, source: Member, decision: Decision, full: bool, losses: Losses) -> Iterator[Turn]:
    conversation = lineage.conversation(source)
    if decision.kind == "chain":
        for turn in lineage.read(decision.missing):
            losses[LossKind.SUMMARY] += turn.kind is Kind.COMPACTION
            if turn.kind is not Kind.COMPACTION and turn.origin != FILLER:
                yield turn
    elif full:
        yield from (as_copy(turn, source.agent) for turn in _without_needless_summaries(conversation.history(), losses))
    else:
        losses[LossKind.COMPACTED] = sum(place.is_real for place in lineage.places(source))
        for turn in conversation.context():
            losses[LossKind.COMPACTED] -= is_real(turn)
            yield as_copy(turn, source.agent)
        losses[LossKind.COMPACTED] = max(losses[LossKind.COMPACTED], 0)


def _without_needless_summaries(history: Iterable[Turn], losses: Losses) -> Iterator[Turn]:
    """A summary is needed only for turns that are not there: one that opens the history, or that was handed in."""
    has_begun = False
    for turn in history:
        if turn.kind is Kind.COMPACTION and has_begun and turn.origin is None:
            losses[LossKind.SUMMARY] += 1
        else:
            yield turn
        has_begun = has_begun or is_real(turn)


def _is_live(env: Environment, source: Source, workspace: str) -> bool:
    touched = Touched(agent=source.agent, root=source.root, id=source.id, workspace=workspace)
    return AGENTS[source.agent].runtime().blocker(env, [touched]) is not None
