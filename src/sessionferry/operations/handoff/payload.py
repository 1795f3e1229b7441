"""What travels: which turns, made legal, fitted to the budget and masked, with every loss counted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import inf

from msgspec import Struct
from msgspec.structs import asdict, replace

from sessionferry import shell
from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Agent
from sessionferry.agents.writing import Destination, Message, Prompt, Reply, ToolUse
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.links import Member
from sessionferry.model import (
    COMPACTION,
    FILLER,
    INJECTED,
    TOOL_CALL,
    TOOL_RESULT,
    UNNUMBERED,
    Action,
    Source,
    Todo,
    Turn,
)
from sessionferry.notices import Notice, notice
from sessionferry.operations.handoff.attachments import Attachments
from sessionferry.operations.handoff.budget import Fitter, Room, tokens_of
from sessionferry.operations.handoff.counterpart import Decision
from sessionferry.operations.handoff.lineage import Ending, Lineage, as_copy, is_material
from sessionferry.operations.handoff.messages import Finisher, MessageBuilder
from sessionferry.operations.handoff.note import Digest, Note
from sessionferry.operations.handoff.todos import with_todos
from sessionferry.operations.handoff.types import HandoffOptions, Losses, LossKind
from sessionferry.privacy import Privacy
from sessionferry.redact import mask, mask_counted, mask_data

_CUTS = (LossKind.TURN_OMITTED, LossKind.MATERIAL_OMITTED, LossKind.OUTPUT_SHORTENED, LossKind.TEXT_SHORTENED)
_TODOS_SET = "[sessionferry: these are the todos that were open at the hand-off.]"
_MASKING_LINE_TOKENS = 35
"""What the note gains once secrets turn out to be masked."""
_LARGEST_PAGE_BYTES = 16_000
"""Agents cut a command's output at about twice that."""


class Payload(Struct, kw_only=True):
    messages: list[Message] = []
    turns: list[Turn] = []
    carried: list[Turn] = []
    """The numbered turns that are no filler."""
    todos: list[Todo] | None = None
    """The open ones. None if the target's list is to stay as it is."""
    changes_todos: bool = False
    """One of the source's calls among those turns does."""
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
        self.carried = [turn for turn in self.turns if turn.origin != FILLER and turn.kind is not INJECTED]

    @property
    def is_cut(self) -> bool:
        return any(self.losses[kind] for kind in _CUTS)

    @property
    def is_partial(self) -> bool:
        return self.is_cut or self.losses[LossKind.COMPACTED] + self.losses[LossKind.OFF_BRANCH] > 0


class _Held(Struct):
    """What a counterpart's context holds already."""

    tokens: int = 0
    turns: int = 0
    image_sizes: list[int] = []
    notes: str = ""


class Packer(Struct, kw_only=True):
    env: Environment
    lineage: Lineage
    source: Source
    source_name: str
    """What `sessions show` finds it by."""
    target: Agent
    decision: Decision
    destination: Destination
    workspace: str
    instruction_files: list[str]
    options: HandoffOptions

    def pack(self) -> Payload:
        budget = self.options.max_tokens
        if budget is None:
            budget = self.destination.context_tokens or self.destination.default_context_tokens
        held = self._held()
        payload = Payload(losses=Losses(), budget=budget, estimated_tokens=held.tokens)
        if self.decision.kind == "resume":
            return payload

        conversation = self.lineage.conversation(Member.of(self.source))
        note = self._blank_note(payload, held)
        messages = self._fitted(payload, self._room(budget, held), note)
        note.attachments.limit(messages, held.image_sizes)

        now_ms = self.env.now_ms()
        times = (turn.time_ms for message in messages for turn in message.turns() if turn.time_ms)
        finisher = Finisher(payload.losses, next(times, None) or conversation.info.created_ms or now_ms, now_ms)
        payload.load([finisher.finish(message) for message in messages])
        secrets = _treat_secrets(payload.turns, bool(self.options.redact))
        note.secrets, payload.secrets = (secrets, 0) if self.options.redact else (0, secrets)
        payload.losses[LossKind.SECRET_MASKED] = note.secrets
        if payload.carried and (opening := note.turn()):
            opening.text, opening.time_ms = self._masked(opening.text), payload.turns[0].time_ms
            payload.load([Prompt(opening), *payload.messages])

        payload.losses[LossKind.DAMAGED] = len(conversation.damage.places)
        payload.estimated_tokens += sum(map(tokens_of, payload.turns))
        if budget and payload.estimated_tokens > budget:
            template = "The conversation will hold about {tokens:,} tokens, over the budget of {budget:,}."
            hint = "The agent may compact it first."
            payload.warnings.append(
                notice("over_budget", template, hint, tokens=payload.estimated_tokens, budget=budget)
            )
        return payload

    def _held(self) -> _Held:
        held, counterpart = _Held(), self.decision.counterpart
        for turn in self.lineage.conversation(Member.of(counterpart)).context() if counterpart else ():
            is_note = turn.kind is INJECTED and turn.origin == FILLER
            held.turns += 1
            held.tokens += tokens_of(turn) if turn.kind not in UNNUMBERED or is_note or is_material(turn) else 0
            held.image_sizes += [len(image.base64) for image in turn.images]
            held.notes += turn.text * is_note
        return held

    def _room(self, budget: int, held: _Held) -> Room:
        """A target that is nearly full still gets some: it can compact, but it cannot guess what it was not given."""
        tokens = max(budget - held.tokens, budget / 8 if self.options.max_tokens is None else 0) if budget else inf
        limit = self.destination.max_turns
        return Room(tokens, max(limit - held.turns, limit / 8) if limit else inf)

    def _blank_note(self, payload: Payload, held: _Held) -> Note:
        budget, dialect = payload.budget or self.destination.default_context_tokens, shell.dialect(self.env)
        page = str(min(max(budget // 3, 1000), _LARGEST_PAGE_BYTES) // 100 * 100)
        search = ["sessions", "search", "WORDS", "--session-id", self.source_name, "--role", "all", "--limit", "5"]
        read = ["sessions", "show", self.source_name, "--max-bytes", page]
        info = self.lineage.conversation(Member.of(self.source)).info
        return Note(
            source_label=AGENTS[self.source.agent].label,
            workspace=self.workspace,
            earlier_workspace=info.workspace,
            instruction_files=self.instruction_files,
            read_command=None if Privacy(self.env).hides(self.source, info) else shell.command_line(read, dialect),
            search_command=shell.command_line(search, dialect) if self.source_name == self.source.reference else None,
            attachments=Attachments(payload.losses, self.destination),
            list_characters=min(max(budget // 16, 100), 2000),
            held=held.notes,
            digest=Digest(),
        )

    def _fitted(self, payload: Payload, room: Room, note: Note) -> list[Message]:
        """The messages that fit beside the note, which grows with what is left out."""
        losses, member = payload.losses, Member.of(self.source)
        conversation = self.lineage.conversation(member)
        builder = MessageBuilder(losses, note.attachments, self._is_source_live)
        fitter = Fitter(room, losses, note.digest, note.attachments)
        if self.decision.counterpart:
            ending, turns = self.lineage.ending(member), self._missing(self.decision.counterpart, losses)
            note.first_turn = next((each.index for each in self.decision.missing if each.holder == member), 0)
        else:
            ending = Ending(member.agent)
            turns = self._whole(ending, losses) if self.options.full else self._context(ending, losses, note)
        fitter.take(builder.build(self._without_filler(turns, payload, note)))
        payload.source_mark = next(
            (each for each in reversed(ending.identities) if each not in builder.postponed), None
        )

        todos = stored if (stored := conversation.todos()) is not None else ending.todos.items
        note.todos = [replace(each, text=self._masked(each.text)) for each in todos or () if each.status != "completed"]
        # A counterpart's list may be newer than the source's, unless the appended turns changed that.
        is_news = payload.changes_todos and todos is not None if self.decision.counterpart else bool(note.todos)
        payload.todos = note.todos if is_news else None
        setting = self._setting(payload.todos)

        is_settled = False
        while not is_settled:
            note.is_cut, note.omitted = fitter.is_cut, losses[LossKind.TURN_OMITTED]
            added = [*filter(None, [note.turn()]), *(setting.turns() if setting else ())]
            tokens = sum(map(tokens_of, added)) + _MASKING_LINE_TOKENS * bool(self.options.redact)
            is_settled = not fitter.make_room(Room(tokens, len(added)))
        messages = fitter.result()
        if setting:  # Ahead of the last words, which the next prompt answers.
            has_last_words = len(messages) > 1 and not (isinstance(messages[-1], Reply) and messages[-1].uses)
            messages.insert(len(messages) - has_last_words, setting)
        return messages

    def _setting(self, todos: list[Todo] | None) -> Reply | None:
        """The target's own call that sets its todo list."""
        call = None if todos is None or not self.destination.root else self.target.writer().todo_call(todos)
        if call is None or not self.destination.takes_todo_call:
            return None
        result = Turn(TOOL_RESULT, "", _TODOS_SET, origin=FILLER)
        return Reply(None, [ToolUse(Turn(TOOL_CALL, "", call=call, origin=FILLER), result)])

    def _without_filler(self, turns: Iterable[Turn], payload: Payload, note: Note) -> Iterator[Turn]:
        """Earlier hand-offs' notes and calls make way for this one's."""
        for turn in turns:
            if turn.call and with_todos(turn.call, turn.origin).todos is not None:
                payload.changes_todos = True
            if turn.origin != FILLER:
                yield turn
            elif turn.kind is INJECTED and not self.decision.counterpart:
                note.inherit(turn)

    def _missing(self, counterpart: Source, losses: Losses) -> Iterator[Turn]:
        material_held = self.lineage.ending(Member.of(counterpart)).material
        for turn in self.lineage.read(self.decision.missing):
            losses[LossKind.SUMMARY] += turn.kind is COMPACTION
            if turn.kind is not COMPACTION and turn.origin not in material_held:
                yield turn

    def _whole(self, ending: Ending, losses: Losses) -> Iterator[Turn]:
        for turn in self.lineage.conversation(Member.of(self.source)).history():
            if turn.kind is COMPACTION and ending.identities and turn.origin is None:
                # A summary is needed only for turns that are not there: one that opens the history, or was handed in.
                losses[LossKind.SUMMARY] += 1
            else:
                ending.take(turn)
                yield as_copy(turn, self.source.agent)

    def _context(self, ending: Ending, losses: Losses, note: Note) -> Iterator[Turn]:
        conversation = self.lineage.conversation(Member.of(self.source))
        if conversation.is_all_context:
            for turn in conversation.context():
                ending.take(turn)
                yield as_copy(turn, self.source.agent)
            return
        numbered, compacted, since_compaction = 0, 0, set[int]()
        for turn in conversation.history():
            ending.take(turn)
            numbered += turn.kind not in UNNUMBERED
            if turn.kind is COMPACTION and turn.origin is None:
                compacted, since_compaction = compacted + len(since_compaction), set()
                note.first_turn = numbered - 1
            elif turn.is_real:
                since_compaction.add(hash(turn.id))
        for turn in conversation.context():
            if turn.is_real:
                compacted -= hash(turn.id) not in since_compaction
                since_compaction.discard(hash(turn.id))
            yield as_copy(turn, self.source.agent)
        losses[LossKind.COMPACTED], losses[LossKind.OFF_BRANCH] = max(compacted, 0), len(since_compaction)

    def _is_source_live(self) -> bool:
        return _is_live(self.env, self.source, self.lineage.conversation(Member.of(self.source)).info.workspace)

    def _masked(self, text: str) -> str:
        return mask(text) if self.options.redact else text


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
