"""What travels: which turns, made legal, fitted to the budget and masked, with every loss counted."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from msgspec import Struct

from sessionferry.agents import AGENTS
from sessionferry.agents.skimming import Skim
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
from sessionferry.handoff.skimmed import Skimmed, turns_to_read
from sessionferry.links import Member
from sessionferry.model import FILLER, UNNUMBERED, Kind, Source, Turn

_CUTS = (LossKind.TURN_OMITTED, LossKind.OUTPUT_SHORTENED, LossKind.TEXT_SHORTENED)


class Cargo(Struct, kw_only=True):
    messages: list[Message] = []
    turns: list[Turn] = []
    carried: list[Turn] = []
    """The turns that are no filler."""
    losses: Losses
    secrets: int = 0
    """That travel unmasked."""
    estimated_tokens: int = 0
    """Of the target's whole context afterwards."""
    budget: int = 0
    source_mark: str | None = None
    warnings: list[str] = []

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
    room = _room(cargo, held, destination, is_default=options.max_tokens is None)
    # With enough turns to read none is passed over, so this ends.
    for newest in turns_to_read(room.tokens, room.turns):
        cargo.losses = Losses()
        turns = Skimmed(_travelling(lineage, member, decision, options.full, newest, cargo.losses))
        builder = MessageBuilder(cargo.losses, lambda: _is_live(env, source, conversation.info.workspace))
        fitter = Fitter(room, cargo.losses, source.reference, keeps_first=decision.kind == "new")
        fitter.fit(builder.build(turns))
        if turns.lacks_nothing_after(fitter.omitted):
            messages = fitter.result(also_omitted=turns.passed)
            cargo.source_mark = lineage.last_real(member, besides=builder.postponed)
            break
    if decision.kind == "new" and messages and isinstance(messages[0], Reply):
        messages.insert(0, note(f"[sessionferry: this conversation comes from {AGENTS[source.agent].label}.]"))

    now_ms = env.now_ms()
    times = (turn.time_ms for message in messages for turn in message.turns() if turn.time_ms)
    first_ms = next(times, None) or conversation.info.created_ms or now_ms
    finisher = Finisher(cargo.losses, destination.takes_result_images, first_ms, now_ms)
    cargo.load([finisher.finish(message) for message in messages])
    secrets = treat_secrets(cargo.messages, options.redact)
    cargo.losses[LossKind.SECRET_MASKED], cargo.secrets = (secrets, 0) if options.redact else (0, secrets)
    cargo.losses[LossKind.DAMAGED] = len(conversation.damage.places)
    cargo.estimated_tokens += sum(map(tokens_of, cargo.turns))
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


def _travelling(
    lineage: Lineage, source: Member, decision: Decision, full: bool, newest: int, losses: Losses
) -> Iterator[Turn | int]:
    """A number stands for so many tool turns, which are not among the `newest`."""
    conversation = lineage.conversation(source)
    if decision.kind == "chain":
        for turn in lineage.read(decision.missing):
            losses[LossKind.SUMMARY] += turn.kind is Kind.COMPACTION
            if turn.kind is not Kind.COMPACTION and turn.origin != FILLER:
                yield turn
        return
    real = 0
    for each in conversation.skim(Skim(until=-newest, of_context=not full)):
        if isinstance(each, int):
            real += each
            yield each
        elif full and real and each.kind is Kind.COMPACTION and each.origin is None:
            # A summary is needed only for turns that are not there: one that opens the history, or was handed in.
            losses[LossKind.SUMMARY] += 1
        else:
            real += is_real(each)
            yield as_copy(each, source.agent)
    if not full:
        losses[LossKind.COMPACTED] = max(lineage.real_turns(source) - real, 0)


def _is_live(env: Environment, source: Source, workspace: str) -> bool:
    touched = Touched(agent=source.agent, root=source.root, id=source.id, workspace=workspace)
    return AGENTS[source.agent].runtime().blocker(env, [touched]) is not None
