"""Reading a conversation as turns, wherever and by whichever release it is stored."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import chain

from sessionferry.agents.interface import Conversation
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.opencode import prompts, records, store
from sessionferry.agents.opencode.messages import Message
from sessionferry.agents.opencode.records import TOOLS, Metadata, Part, Times, ToolState
from sessionferry.agents.opencode.stored import InDatabase, InExport, InFolders, Session, Stored
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.model import Info, Kind, Source, ToolKind, Turn
from sessionferry.paths import is_within
from sessionferry.storage import files
from sessionferry.storage.decoding import ANY, Damage, number_at, text_at

_PLACEHOLDER_TITLE = re.compile(r"(New|Child) session - \d{4}-\d\d-\d\dT[\d:.]+Z( \(fork #\d+\))?")
_EXPORT_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(info|messages)"\s*:')
_CLEARED_OUTPUT = "[Old tool result content cleared]"
_IN_OUTPUT_FOLDER = re.compile(r".*[\\/](tool-output|shell)[\\/]([^\0]+)")
# The shell tool of 2.x names its file only in a note below the output.
_OUTPUT_NOTE = re.compile(r"; full output saved to ([^\n]{1,4096}?\.out)\]")
_NO_METADATA = Metadata()
_NO_TIMES = Times()


def open(source: Source) -> OpenCodeConversation:
    stored: Stored
    if store.is_in_database(source):
        stored = InDatabase(source.path, source.id)
    elif os.path.dirname(source.path) == source.root:
        stored = InExport(source.path)
    else:
        stored = InFolders(source.path, source.root)
    return OpenCodeConversation(stored, source.facts_as(store.Facts))


def identify(env: Environment, path: str) -> Source | None:
    try:
        with files.open_bytes(path) as file:
            if not _EXPORT_START.match(file.read(4096)):
                return None
        session_id = InExport(path).session.id
        size = os.path.getsize(path)
    except (OSError, SessionsError):
        return None
    if not session_id.startswith("ses"):
        return None
    facts = store.facts_for(env)
    return Source(store.NAME, session_id, path, os.path.dirname(path), files.stamp(path), size, facts)


class OpenCodeConversation(Conversation):
    def __init__(self, stored: Stored, facts: store.Facts) -> None:
        self.info = _info(stored.session, in_database=isinstance(stored, InDatabase))
        self.damage = Damage()
        self._stored = stored
        self._data_folder = facts.data_folder
        self._prompts = prompts.PromptReader(self.info, facts.personal_folders)

    def history(self) -> Iterator[Turn]:
        return self._each_once(self._messages())

    def context(self) -> Iterator[Turn]:
        return self._each_once(self._sent_messages(), as_sent=True)

    def rewound(self) -> Iterator[Turn]:
        session, found = self._stored.session, []
        live_keys: dict[str, str] = {}
        seen: set[str] = set()
        for version in self._stored.other_versions(self.damage):
            live_keys = live_keys or {message.id: key for key, message in self._messages()}
            seen = seen or {turn.id for turn in self.history()}
            for key, message in _keyed(version, session.lineage):
                # An undo may start inside a message, whose first part then stays.
                if message.id not in live_keys or (session.revert and message.id == session.revert.messageID):
                    turns = [turn for turn in self._turns(key, message) if turn.id not in seen]
                    seen.update(turn.id for turn in turns)
                    found.append((message.time_ms or 0, turns))
        return chain.from_iterable(turns for _, turns in sorted(found, key=lambda each: each[0]))

    def _each_once(self, messages: Iterable[tuple[str, Message]], as_sent: bool = False) -> Iterator[Turn]:
        keys: set[str] = set()
        for key, message in messages:
            if key not in keys:
                keys.add(key)
                yield from self._turns(key, message, as_sent)

    def _sent_messages(self) -> Iterator[tuple[str, Message]]:
        first_id = None
        if last := self._last_compaction():
            key, compaction, first_id = last
            yield key, compaction
        for key, message in self._messages():
            if message.id == first_id:
                first_id = None
            if first_id is None and message.role != "compaction" and message.is_replayed:
                yield key, message

    def _last_compaction(self) -> tuple[str, Message, str | None] | None:
        """The last summary with its key, and the id of the message from which the context goes on."""
        last, earlier = None, set()
        for key, message in self._messages():
            # A provider's own compaction leaves no summary that another model could read.
            if message.role == "compaction" and _summary(message).strip():
                last = key, message, message.kept_from if message.kept_from in earlier else message.id
            earlier.add(message.id)
        return last

    def _messages(self) -> Iterator[tuple[str, Message]]:
        session = self._stored.session
        return _keyed(self._stored.messages(self.damage, session.revert), session.lineage)

    def _turns(self, key: str, message: Message, as_sent: bool = False) -> Iterable[Turn]:
        """`as_sent` gives them as the model gets them next, which is less than is stored."""
        if message.role == "user":
            return self._prompts.turns(key, message, as_sent)
        if message.role == "compaction":
            summary = _summary(message)
            kept = f"\n\n{message.kept_text}" if as_sent and message.kept_text and not message.kept_from else ""
            turns = [Turn(Kind.COMPACTION, key, summary + kept, message.time_ms)] if summary.strip() else []
        else:
            turns = list(self._reply(key, message, as_sent))
        if message.role == "shell":
            command = next((text_at(turn.call.input, "command") for turn in turns if turn.call), "")
            return [Turn(Kind.USER, key, f"!{command}", message.time_ms), *turns] if command else turns
        _credit_model(turns, message)
        said_ms = max((turn.time_ms or 0 for turn in turns), default=0) or None
        said = enumerate(prompts.typed_in_results(message.parts), 1)
        return [*turns, *(Turn(Kind.USER, f"{key}.u{number}", words, said_ms) for number, words in said)]

    def _reply(self, key: str, message: Message, as_sent: bool) -> Iterator[Turn]:
        """In the stored order, except that calls made together come before their results."""
        results: list[Turn] = []
        texts = calls = thoughts = 0
        for part in message.parts:
            if part.type == "tool" and part.state:
                calls += 1
                call = _call(f"{key}.c{calls}", part, part.state, message)
                yield call
                if part.state.status in ("completed", "error"):
                    results.append(self._result(f"{key}.r{calls}", call, part, part.state, as_sent))
            elif not part.text or part.text.isspace():
                continue
            elif part.type == "text":
                yield from results
                results, texts = [], texts + 1
                turn = Turn(Kind.ASSISTANT, f"{key}.t{texts}", part.text, message.time_ms)
                yield provenance.restore(turn, part.metadata.mark("text")) if part.metadata else turn
            elif part.type == "reasoning":
                thoughts += 1
                yield Turn(Kind.REASONING, f"{key}.i{thoughts}", part.text, message.time_ms)
        yield from results

    def _result(self, turn_id: str, call: Turn, part: Part, state: ToolState, as_sent: bool) -> Turn:
        metadata, times = state.metadata or _NO_METADATA, state.time or part.time or _NO_TIMES
        turn = Turn(Kind.TOOL_RESULT, turn_id, call_id=call.call_id, subagent_id=call.subagent_id)
        turn.time_ms = parse_ms(times.end or times.completed) or call.time_ms
        turn.failed = state.status == "error" or number_at(metadata.exit) != 0
        if as_sent and times.compacted:
            turn.text = _CLEARED_OUTPUT
        else:
            items = records.PARTS.decode_or(state.content or state.attachments, [])
            turn.text = _output(state, items)
            if metadata.outputPath or metadata.truncated:
                turn.text = self._whole_output(text_at(metadata.outputPath), turn.text)
            turn.images = tuple(prompts.image_of(item) for item in items if item.type == "file")
        return provenance.restore(turn, metadata.mark("result"))

    def _whole_output(self, recorded_path: str, shown: str) -> str:
        """OpenCode cuts long output short in the conversation, and keeps it whole in a file for a week."""
        recorded_path = recorded_path or next(reversed(_OUTPUT_NOTE.findall(shown)), "")
        if not (self._data_folder and (match := _IN_OUTPUT_FOLDER.fullmatch(recorded_path))):
            return shown
        # In this store's own folder, wherever the store was when the path was recorded.
        folder = os.path.realpath(os.path.join(self._data_folder, match[1]))
        path = os.path.realpath(os.path.join(folder, *re.split(r"[\\/]", match[2])))
        is_there = is_within(path, folder) and os.path.isfile(path)
        return b"".join(files.blocks(path)).decode(errors="replace") if is_there else shown


def _keyed(messages: Iterable[Message], lineage: str) -> Iterator[tuple[str, Message]]:
    """Give each message the key that its turns' ids start with.

    A fork gives every message a new id and, in 1.x, does not say where it came from. So keys are made of what forks,
    copies and the upgrade all keep: the message's time, and the time and words of the prompt before it. A
    prompt that OpenCode stored a second time has the key of the first.
    """
    exchange = blake2b(lineage.encode(errors="replace"), digest_size=8)
    start = exchange.copy()
    seen: dict[bytes, int] = {}
    last_words = last_key = ""
    for message in messages:
        words = prompts.stored_words(message.parts) if message.role == "user" else ""
        if words:
            exchange = start.copy()
            exchange.update(f"{message.time_ms} {words}".encode())
        digest = exchange.copy()
        digest.update(f"|{message.role} {message.time_ms} {bool(words)}".encode())
        key = digest.digest()
        twins = seen[key] = seen.get(key, -1) + 1
        name = key.hex() + (f"-{twins}" if twins else "")
        if words:
            if message.follows_overflow and last_key and prompts.repeats(words, last_words):
                name = last_key
            last_words, last_key = words, name
        yield name, message


def _summary(message: Message) -> str:
    return "\n\n".join(part.text for part in message.parts if part.type == "text" and part.text)


def _credit_model(turns: list[Turn], message: Message) -> None:
    """A hand-off's copy names the model that it resumes on, which did not write it."""
    written = [turn for turn in turns if turn.kind is not Kind.TOOL_RESULT and not turn.origin]
    for turn in written:
        turn.model = message.model
    if written:
        next((turn for turn in written if turn.kind is not Kind.REASONING), written[0]).usage = message.usage


def _call(turn_id: str, part: Part, state: ToolState, message: Message) -> Turn:
    metadata, times = state.metadata or _NO_METADATA, state.time or part.time or _NO_TIMES
    call = TOOLS.call(part.tool or part.name or "unknown", ANY.decode_or(state.input))
    turn = TOOLS.turn(call, part.callID or part.id or turn_id, turn_id)
    turn.time_ms = parse_ms(times.start or times.created) or message.time_ms
    if call.kind is ToolKind.SUBAGENT:
        turn.subagent_id = text_at(metadata.sessionId or metadata.sessionID) or None
    return provenance.restore(turn, metadata.mark("call"))


def _output(state: ToolState, items: list[Part]) -> str:
    error = ANY.decode_or(state.error)
    pieces = [text_at(ANY.decode_or(state.output)), *(item.text for item in items if item.type == "text")]
    pieces.append(text_at(error) or text_at(error, "message"))
    return "\n".join(filter(None, pieces))


def _info(session: Session, in_database: bool) -> Info:
    is_titled = session.title.strip() and not _PLACEHOLDER_TITLE.fullmatch(session.title)
    return Info(
        workspace=session.directory,
        workspace_source="store-db" if in_database else "transcript",
        title=session.title if is_titled else None,
        title_source="session" if is_titled else None,
        created_ms=session.created_ms,
        updated_ms=session.updated_ms or session.created_ms,
        model=session.model,
        parent_id=session.parent_id,
        copied_from=_copied_from(session),
        is_subagent=session.parent_id is not None,
        is_headless=session.is_headless,
        is_archived=session.is_archived,
    )


def _copied_from(session: Session) -> str | None:
    origin = session.origin
    if origin and origin.id == session.id:
        return origin.copied_from
    parent = session.forked_from or (origin.id if origin else None)
    return f"{store.NAME}:{parent}" if parent else None
