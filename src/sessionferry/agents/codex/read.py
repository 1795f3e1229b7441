"""Reading a Codex thread, across the rollouts that it inherits from. `outline` finds its turns, and this makes them."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice, tee
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents.codex import imported, prompts, store, tools
from sessionferry.agents.codex.entries import PROMPT_KINDS, Entry, Progress, digest, head_of
from sessionferry.agents.codex.outline import Outline
from sessionferry.agents.codex.records import (
    CONTENT,
    PAYLOADS,
    RECORD,
    Content,
    Header,
    Item,
    Payload,
    Record,
    images_in,
    is_image,
    joined,
    parts_of,
    read_header,
)
from sessionferry.agents.codex.store import Facts, Rollout
from sessionferry.agents.interface import Conversation
from sessionferry.agents.kit import provenance, skimming
from sessionferry.agents.kit.times import parse_ms
from sessionferry.environment import Environment
from sessionferry.model import (
    ASSISTANT,
    COMPACTION,
    INJECTED,
    REASONING,
    TOOL_CALL,
    TOOL_RESULT,
    UNNUMBERED,
    Info,
    Material,
    Source,
    Turn,
)
from sessionferry.storage import files
from sessionferry.storage.decoding import Damage, text_at, valid_unicode
from sessionferry.storage.jsonl import Position, RecordFile

_MEMORY_CITATION = re.compile(r"\s*<oai-mem-citation>.*", re.DOTALL)


def open(source: Source) -> Thread:
    thread = Thread(source)
    thread.scan()
    return thread


def open_after(source: Source, bookmark: bytes) -> Thread | None:
    try:
        reached = msgspec.msgpack.decode(bookmark, type=_Bookmark)
    except msgspec.DecodeError:
        return None
    thread = Thread(source)
    return thread if thread.scan_after(reached) else None


def identify(env: Environment, path: str) -> Source | None:
    try:
        header = read_header(path)
        status = os.stat(path)
    except OSError:
        return None
    if not (header and header.id):
        return None
    return Source(store.AGENT, header.id, path, store.home(env), files.stamp_of(status), status.st_size)


class _Segment(Struct):
    """One of the files that make up a thread."""

    path: str
    header: Header
    end_ordinal: int | None = None
    """Where the next segment takes over."""
    last_offset: int = -1
    """Of the last record before that, once it has been scanned."""


class _Bookmark(Struct):
    progress: Progress
    positions: list[Position | str]
    """For each segment. A compressed one cannot grow, and has its stamp here."""


class Thread(Conversation):
    def __init__(self, source: Source) -> None:
        self.damage = Damage()
        self._source, self._facts = source, source.facts_as(Facts)
        self._modified_ms = os.stat(source.path).st_mtime_ns // 1_000_000
        self._known_paths = {id: os.fsdecode(path) for id, path in self._facts.other_files.items()}
        self._is_whole = True
        self._segments = self._find_segments()
        self._files = [RecordFile(segment.path, RECORD, self.damage) for segment in self._segments]
        self._header = self._segments[-1].header
        self._bookmark: _Bookmark | None = None

    def _find_segments(self) -> list[_Segment]:
        """Oldest first. A fork, and a thread after an undo, go on from the start of another rollout."""
        found = [_Segment(self._source.path, read_header(self._source.path) or Header())]
        while base := found[-1].header.history_base:
            path = self._path_of(base.rollout_id)
            if path is None or any(path == segment.path for segment in found):
                self._lose(found[-1].path, f"the turns inherited from {base.rollout_id}, whose rollout is gone")
                break
            found.append(_Segment(path, read_header(path) or Header(), base.end_ordinal_exclusive))
        return found[::-1]

    def _path_of(self, rollout_id: str) -> str | None:
        if os.path.exists(path := self._known_paths.get(rollout_id, "")):
            return path
        # Files may have been copied out of their store together.
        beside = (Rollout.named(each.path, each.name) for each in files.entries(os.path.dirname(self._source.path)))
        for rollout in chain(filter(None, beside), store.rollouts(self._source.root).values()):
            self._known_paths[rollout.id] = rollout.path
        return path if os.path.exists(path := self._known_paths.get(rollout_id, "")) else None

    def _lose(self, place: str, what: str) -> None:
        self.damage.add(place, what)
        self._is_whole = False

    def scan(self) -> None:
        outline = Outline(self._header, Progress(digest(self._source.id)), self.damage)
        for number, segment in enumerate(self._segments):
            outline.begin_segment(number, segment.header)
            self._scan_segment(outline, number, 0)
        self._keep(outline)

    def scan_after(self, bookmark: _Bookmark) -> bool:
        *_, position = bookmark.positions
        if len(bookmark.positions) != len(self._segments) or isinstance(position, str):
            return False
        if not all(map(_still_holds, self._segments, bookmark.positions)):
            return False
        self._bookmark, live = bookmark, len(self._segments) - 1
        outline = Outline(self._header, bookmark.progress, self.damage, live)
        self._scan_segment(outline, live, position.offset)
        self._keep(outline)
        return not outline.revises_earlier_turns

    def _scan_segment(self, outline: Outline, number: int, start: int) -> None:
        file, segment = self._files[number], self._segments[number]
        records = file.scan(start)
        try:
            outline.take(
                file, self._before(segment, end, records) if (end := segment.end_ordinal) is not None else records
            )
        except OSError as error:
            if not (outline.entries and _is_damaged_compression(error)):
                raise
            self._lose(file.path, f"the rest ({error.strerror})")

    def _before(
        self, segment: _Segment, end: int, records: Iterator[tuple[int, Record]]
    ) -> Iterator[tuple[int, Record]]:
        """By ordinal rather than by byte offset, which other tools leave stale when they edit a parent."""
        for offset, record in records:
            if (record.ordinal or 0) >= end:
                return
            segment.last_offset = offset
            yield offset, record
            if record.ordinal == end - 1:
                return
        self._lose(segment.path, "inherited turns, which the end of this rollout no longer has")

    def _keep(self, outline: Outline) -> None:
        self._progress, self._entries = outline.progress, outline.entries
        self._undone = sorted(_own(outline.undone), key=lambda entry: (entry.segment, entry.offset))
        self.info = self._describe()
        self.is_all_context = not outline.has_other_context

    def _describe(self) -> Info:
        header, progress, facts = self._header, self._progress, self._facts
        recorded = progress.cwd or header.cwd or ""
        first = next(segment.header for segment in self._segments if segment.header.id == header.id)
        created = parse_ms(first.timestamp)
        updated = (None if header.is_bare else parse_ms(progress.last_time)) or self._modified_ms
        parent_id = header.parent_id or facts.parent_id or None
        is_subagent = header.is_subagent or facts.is_subagent or bool(facts.parent_id)
        forked_from = None if is_subagent else text_at(header.forked_from_id)
        titles = ((facts.name, "store-db"), (facts.indexed_name, "session-index"), (progress.title, "transcript"))
        title, title_source = next(((text.strip(), place) for text, place in titles if text.strip()), (None, None))
        return Info(
            workspace=recorded or facts.cwd or progress.stated_cwd,
            workspace_source="store-db" if facts.cwd and not recorded else "transcript",
            title=title,
            title_source=title_source,
            created_ms=created or updated,
            updated_ms=max(updated, created or 0),
            model=progress.full_model,
            branch=facts.branch or text_at(header.git, "branch") or text_at(first.git, "branch") or None,
            parent_id=parent_id,
            copied_from=f"{store.AGENT}:{forked_from}"
            if forked_from
            else text_at(header.copied_from) or facts.imported_from or None,
            is_subagent=is_subagent,
            is_automation=facts.is_automation or "automation" in (header.source, header.thread_source),
            is_headless=header.source == "exec",
            is_archived=store.is_archived(self._source.path),
            extra=self._extra(parent_id),
        )

    def _extra(self, parent_id: str | None) -> dict[str, str]:
        header = self._header
        values = {
            "threadId": self._source.id,
            "rolloutPath": self._source.path,
            "stateDbPath": self._facts.database,
            "source": msgspec.json.encode(header.source).decode() if isinstance(header.source, dict) else header.source,
            "threadSource": header.thread_source,
            "parentThreadId": parent_id,
            "agentRole": header.agent_role,
            "agentNickname": header.agent_nickname,
        }
        return {key: valid_unicode(value) for key, value in values.items() if text_at(value)}

    def history(self) -> Iterator[Turn]:
        return self._turns(_own(self._entries))

    def context(self) -> Iterator[Turn]:
        cut = max((at for at, entry in enumerate(self._entries) if entry.kind is COMPACTION), default=0)
        if cut:
            yield from self._kept_prompts(cut)
        yield from self._turns(islice(self._entries, cut, None))

    def _kept_prompts(self, cut: int) -> list[Turn]:
        """Codex keeps the latest prompts, without their images, and puts the summary after them."""
        entries = iter(self._entries)
        typed = list(self._turns((each for each in islice(entries, cut) if each.kind in PROMPT_KINDS), text_only=True))
        compaction = next(entries)
        (record,) = self._files[compaction.segment].fetch([compaction.offset])
        if (replacement := PAYLOADS.decode_or(record.payload.replacement_history)) is not None:
            typed = _matching(typed, replacement)
        return [turn for turn in typed if turn.text.strip()]

    def rewound(self) -> Iterator[Turn]:
        """A legacy rollout records an undo. A paginated one is left as it is, and the thread goes on in a new file."""
        if self._bookmark is None:
            reached = {segment.path: segment.last_offset for segment in self._segments}
            for path in self._abandoned_files():
                earlier = open(replace(self._source, path=path))
                own = (each for each in _own(earlier._entries) if each.segment == len(earlier._segments) - 1)
                yield from earlier._turns(each for each in own if each.offset > reached.get(path, -1))
        yield from self._turns(self._undone)

    def _abandoned_files(self) -> list[str]:
        named = filter(None, (Rollout.named(path, os.path.basename(path)) for path in self._known_paths.values()))
        live = os.path.basename(self._source.path).partition(".")[0]
        own = (
            file
            for file in named
            if file.thread_id == self._source.id and not os.path.basename(file.path).startswith(f"{live}.")
        )
        return [file.path for file in sorted(own, key=Rollout.order)]

    def skim(self) -> Iterator[Turn | int]:
        with closing(_TurnReader(self._source, self._files, self.damage, text_only=True)) as reader:
            entries, counted = tee(
                each for each in self._entries if not each.is_parents and each.kind not in UNNUMBERED
            )
            counts = (1 if each.is_plain_tool_turn else skimming.MUST_READ for each in counted)
            yield from skimming.skim(entries, counts, reader.turns_of)

    def _turns(self, entries: Iterable[Entry], text_only: bool = False) -> Iterator[Turn]:
        with closing(_TurnReader(self._source, self._files, self.damage, text_only)) as reader:
            yield from chain.from_iterable(map(reader.turns_of, entries))

    def bookmark(self) -> bytes | None:
        live = self._files[-1].position()
        if not (live and live.offset and self._is_whole):
            return None
        if self._bookmark:
            inherited = self._bookmark.positions[:-1]
        else:
            inherited = [file.position() or files.stamp(file.path) for file in self._files[:-1]]
        return msgspec.msgpack.encode(_Bookmark(self._progress, [*inherited, live]))


def _own(entries: Iterable[Entry]) -> Iterator[Entry]:
    return (entry for entry in entries if not entry.is_parents)


def _is_damaged_compression(error: OSError) -> bool:
    """That is damage like a torn line, and no failure that another try might get past."""
    return (error.strerror or "").startswith("Damaged compressed data")


def _still_holds(segment: _Segment, reached: Position | str) -> bool:
    return reached == files.stamp(segment.path) if isinstance(reached, str) else reached.still_holds(segment.path)


def _kept_head(message: Payload) -> str:
    text = prompts.typed_text(message, shown=True) or joined(message.content)
    return head_of(prompts.shell_escape(text) or prompts.share_of(text).text)


def _matching(turns: list[Turn], kept: list[Payload]) -> list[Turn]:
    """The turns that the kept messages are copies of. Of several with the same words, the latest count."""
    wanted = Counter(_kept_head(message) for message in kept if message.role == "user")
    found = []
    for turn in reversed(turns):
        head = head_of(prompts.share_of(turn.text).text)
        if wanted[head] > 0:
            wanted[head] -= 1
            found.append(turn)
    return found[::-1]


class _TurnReader:
    def __init__(self, source: Source, rollouts: list[RecordFile[Record]], damage: Damage, text_only: bool) -> None:
        self._damage, self._text_only = damage, text_only
        self._root, self._original = source.root, source.facts_as(Facts).imported_from
        # For the entries, for calls' items and for results' items, so that none has to go back.
        self._cursors = [(file.cursor(), file.cursor(), file.cursor()) for file in rollouts]

    def turns_of(self, entry: Entry) -> tuple[Turn, ...]:
        """One, and any material that came with it. None if there is nothing to show."""
        own, of_calls, of_results = self._cursors[entry.segment]
        items: Iterable[Item] = ()
        if entry.items:  # They are read only if need be.
            cursor = of_calls if entry.kind is TOOL_CALL else of_results
            items = (cursor.record_at(offset).payload.as_item() for offset in entry.items)
        try:
            return self._turn(entry, own.record_at(entry.offset), items)
        except OSError as error:
            if not _is_damaged_compression(error):  # Next to that, the first pass can get a little further.
                raise
            self._damage.add(error.filename, f"the rest ({error.strerror})")
            return ()

    def _turn(self, entry: Entry, record: Record, items: Iterable[Item]) -> tuple[Turn, ...]:
        payload = record.payload
        turn = Turn(entry.kind, entry.id, "", parse_ms(record.timestamp))
        turn.skill, turn.subagent_id, turn.model, turn.usage = entry.skill, entry.subagent_id, entry.model, entry.usage
        if entry.imported:
            turn.time_ms = parse_ms(entry.imported.time_ms) or turn.time_ms
            turn.origin = f"{self._original}#imported-{entry.id}" if self._original else None
        if entry.text:
            turn.text = entry.text
        elif entry.imported and entry.kind in (TOOL_CALL, TOOL_RESULT) and entry.imported.call_id:
            turn.call_id = entry.imported.call_id
            imported.fill_tool_turn(turn, joined(_content_of(entry, payload)))
        elif entry.kind is TOOL_CALL:
            turn.call_id = text_at(payload.call_id) or text_at(payload.id) or entry.id
            turn.call = tools.read_call(payload, items, record.exact_action)
            turn.skill = None if entry.is_plain_tool_turn else tools.skill_loaded_by(turn.call)
        elif entry.kind is TOOL_RESULT:
            turn.call_id = text_at(payload.call_id)
            tools.fill_result(turn, payload, items, entry.is_script)
            turn.failed |= entry.has_failed_item
        else:
            raw = joined(content := _content_of(entry, payload))
            turn.text = text = raw if record.mark is not None else _without_wrappers(entry, payload, raw)
            if entry.starts_turn and record.mark is None and (pasted := prompts.pasted_request(raw)):
                turn.text = text = _read_text(os.path.join(self._root, "attachments", *pasted)) or text
            if (not text or text.isspace()) and not any(map(is_image, parts_of(content))):
                return ()
            if not self._text_only:
                turn.raw_text = raw if raw != text else None
                turn.images = images_in(content) if isinstance(content, list) else ()
                if record.mark is None and entry.kind is not ASSISTANT:
                    return _with_material(turn, payload)
        return (turn if record.mark is None else provenance.restore(turn, record.mark),)

    def close(self) -> None:
        for cursor in chain.from_iterable(self._cursors):
            cursor.close()


def _with_material(turn: Turn, payload: Payload) -> tuple[Turn, ...]:
    if turn.kind is INJECTED:
        turn.material = Material.REPORT if payload.type == "agent_message" else prompts.MATERIALS.of(turn.text)
    elif turn.kind in PROMPT_KINDS and turn.raw_text:
        raw = turn.raw_text if turn.text.startswith("!") else prompts.typed_text(payload, shown=True) or turn.raw_text
        if found := prompts.material_beside(turn.text, raw):
            return turn, Turn(INJECTED, f"{turn.id}.1", found[1], turn.time_ms, material=found[0])
    return (turn,)


def _read_text(path: str) -> str:
    """Empty if the file is gone."""
    return Path(path).read_text("utf-8", "replace").strip() if os.path.isfile(path) else ""


def _content_of(entry: Entry, payload: Payload) -> Content:
    if entry.kind is COMPACTION:
        return prompts.summary_of(payload)
    if entry.kind is REASONING:
        return CONTENT.decode_or(payload.summary) or payload.content
    return payload.item.content if payload.item else payload.content or text_at(payload.message)


def _without_wrappers(entry: Entry, payload: Payload, raw: str) -> str:
    if entry.kind is ASSISTANT:
        return _MEMORY_CITATION.sub("", raw) if "<oai-mem-citation>" in raw else raw
    if entry.kind is COMPACTION:
        return prompts.summary_in(raw)
    if entry.kind not in PROMPT_KINDS:
        return raw
    if payload.type == "agent_message":
        return prompts.task_in(payload)
    typed = prompts.typed_text(payload, entry.is_shown)
    return prompts.shell_escape(raw) or prompts.share_of(raw if typed is None else typed, bool(entry.imported)).text
