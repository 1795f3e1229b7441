"""The editor's `state.vscdb`: composers with their bubbles, and the chat tabs that came before them.

`ItemTable` also holds the login's tokens, so it is only ever asked for named keys. `cursorDiskKV` is only asked for
keys and key ranges, since LIKE would scan gigabytes.
"""

from __future__ import annotations

import os
import re
import zlib
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
from msgspec import Raw, Struct

from sessionferry.agents.cursor.prompts import UNSEEN_ATTACHMENT, typed_prompt
from sessionferry.agents.cursor.records import Chat, Composers, Copy, Notes, Window, damaged, path_of, unpacked
from sessionferry.agents.cursor.tools import call_turn, result_turn
from sessionferry.agents.kit.times import parse_ms
from sessionferry.model import Info, Kind, Material, Turn, Usage
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY, BadRecord, Decoder, dig, list_at, number_at, text_at
from sessionferry.storage.sqlite import Database

_TABS_KEY = "workbench.panel.aichat.view.aichat.chatdata"
_PANES_KEY = "workbench.panel.composerChatViewPane"
_HASHED_BYTES = 256 << 10
_USUAL_BUBBLE_BYTES = 4096
_USER, _ASSISTANT = 1, 2
_TIMING_KEYS = ("clientRpcSendTime", "clientStartTime", "clientEndTime")
_FAILED = ("error", "cancelled")


class _Tool(Struct, rename="camel", gc=False):
    tool_call_id: str | None = None
    name: str | None = None
    raw_args: Any = None
    params: Raw = Raw()
    result: Raw = Raw()
    error: Any = None
    status: Any = None
    additional_data: Any = None


class _Bubble(Struct, rename="camel", gc=False):
    type: Any = None
    bubble_id: str | None = None
    server_bubble_id: str | None = None
    text: str | None = None
    created_at: Any = None
    timing_info: Any = None
    thinking: Any = None
    model_info: Any = None
    token_count: Any = None
    images: list[Raw] | None = None
    context: Raw = Raw()
    attached_code_chunks: Raw = Raw()
    is_simulated_msg: Any = None
    tool_former_data: _Tool | None = None


class _Composer(Struct, rename="camel", gc=False):
    name: Any = None
    created_at: Any = None
    last_updated_at: Any = None
    unified_mode: Any = None
    model_config: Any = None
    git_worktree: Any = None
    tracked_git_repos: Any = None
    workspace_identifier: Any = None
    subagent_info: Any = None
    subagent_composer_ids: Any = None
    latest_conversation_summary: Any = None
    full_conversation_headers_only: list[Any] | None = None
    conversation: list[Raw] | None = None
    conversation_map: dict[str, Raw] | None = None


_BUBBLE: Decoder[_Bubble] = Decoder(_Bubble)
_COMPOSER: Decoder[_Composer] = Decoder(_Composer)


def window(root: str, path: str) -> Window:
    """From a workspace's own database."""
    record = ANY.read_or(os.path.join(os.path.dirname(path), "workspace.json"))
    found = Window(path_of(dig(record, "folder") or dig(record, "workspace")))
    with sqlite.reading(path) as database:
        if "ItemTable" not in sqlite.tables(database):
            return found
        listing = _item(database, "composer.composerData")
        query = "SELECT CAST(value AS BLOB) FROM ItemTable WHERE key >= ?1 AND key < ?1 || '~'"
        panes = b" ".join(value or b"" for (value,) in database.execute(query, (_PANES_KEY,)))
        for tab_id, tab in _tabs(database).items():
            copy = Copy("tab", path, root, str(zlib.crc32(msgspec.json.encode(tab))))
            found.tabs.append(Chat(tab_id, [copy], workspace=found.workspace))
    found.owned = _listed_heads(listing)
    found.mentioned = list(filter(text_at, list_at(listing, "selectedComposerIds")))
    found.mentioned += [chat.decode() for chat in re.findall(rb"workbench\.panel\.aichat\.view\.([\w-]+)", panes)]
    return found


def composers(root: str, path: str, previous: list[Chat]) -> Composers:
    """From the global database. A row is parsed only if it is not the one that a `previous` chat was made from."""
    known = {(chat.id, chat.copies[0].stamp.partition(" ")[0]): chat for chat in previous}
    with sqlite.reading(path) as database:
        if "cursorDiskKV" not in sqlite.tables(database):
            return Composers()
        found = Composers(headers=_headers(database))
        for chat_id, mark, size in _composer_rows(database):
            if chat := known.get((chat_id, mark)) or _composer_head(database, chat_id):
                bubbles = _bubbles_mark(database, chat_id)
                size += bubbles[0] * _USUAL_BUBBLE_BYTES
                chat.copies = [Copy("composer", path, root, f"{mark} {bubbles}", size)]
                found.chats.append(chat)
    return found


def _composer_rows(database: Database) -> Iterator[tuple[str, str, int]]:
    """Id, a mark that changes with the row, and size. Large rows hold whole chats, and go by rowid and length."""
    query = """
        SELECT CAST(substr(key, 14) AS BLOB), rowid, octet_length(value),
               CASE WHEN octet_length(value) < ? THEN CAST(value AS BLOB) END
        FROM cursorDiskKV WHERE key > 'composerData:' AND key < 'composerData;'
    """
    for chat_id, rowid, size, value in database.execute(query, (_HASHED_BYTES,)):
        if size:
            yield chat_id.decode(errors="replace"), f"{size}:{zlib.crc32(value) if value else rowid}", size


def _bubbles_mark(database: Database, chat_id: str) -> tuple[int, int, int]:
    """From the key index, where a replaced row has a new rowid, and the length of the row that may be growing."""
    query = """
        SELECT total, newest, (SELECT octet_length(value) FROM cursorDiskKV WHERE rowid = newest)
        FROM (SELECT count(*) AS total, max(rowid) AS newest FROM cursorDiskKV WHERE key >= ? AND key < ?)
    """
    total, newest, length = database.execute(query, (f"bubbleId:{chat_id}:", f"bubbleId:{chat_id};")).get
    return total, newest, length


def _composer_head(database: Database, chat_id: str) -> Chat | None:
    """None for a draft. A damaged row stays listed, so that its reader can say what is wrong."""
    value = _value(database, f"composerData:{chat_id}")
    if not (composer := _COMPOSER.decode_or(value)):
        return None if value == b"null" else Chat(chat_id)
    if not (composer.full_conversation_headers_only or composer.conversation or composer.conversation_map):
        return None
    chat = _head(
        chat_id, {"workspaceIdentifier": composer.workspace_identifier, "subagentInfo": composer.subagent_info}
    )
    chat.subagent_ids = list(filter(text_at, list_at(composer.subagent_composer_ids)))
    return chat


def _headers(database: Database) -> dict[str, Chat]:
    """From the list that Cursor 3.0 keeps and the table that 3.12 keeps; the table knows better."""
    tables = sqlite.tables(database)
    listing = _item(database, "composer.composerHeaders") if "ItemTable" in tables else None
    found = {chat.id: chat for chat in _listed_heads(listing)}
    for row in sqlite.select(database, "composerHeaders") if "composerHeaders" in tables else ():
        chat_id, value = text_at(row, "composerId"), row.get("value")
        chat = _head(chat_id, ANY.decode_or(value) if isinstance(value, str | bytes) else None)
        chat.learn(Chat(window=text_at(row, "workspaceId"))).learn(found.get(chat_id, Chat()))
        chat.is_archived = row.get("isArchived") == 1
        found[chat_id] = chat
    return found


def _listed_heads(listing: Any) -> list[Chat]:
    return [_head(head["composerId"], head) for head in list_at(listing, "allComposers") if text_at(head, "composerId")]


def _head(chat_id: str, head: Any) -> Chat:
    place = dig(head, "workspaceIdentifier")
    return Chat(
        chat_id,
        workspace=path_of(dig(place, "uri") or dig(place, "configPath")),
        window=text_at(place, "id"),
        parent_id=text_at(head, "subagentInfo", "parentComposerId"),
        is_archived=dig(head, "isArchived") is True,
    )


def _item(database: Database, key: str) -> Any:
    return ANY.decode_or(database.execute("SELECT CAST(value AS BLOB) FROM ItemTable WHERE key = ?", (key,)).get)


def _value(database: Database, key: str) -> bytes:
    return database.execute("SELECT CAST(value AS BLOB) FROM cursorDiskKV WHERE key = ?", (key,)).get or b""


def _tabs(database: Database) -> dict[str, Any]:
    found = list_at(_item(database, _TABS_KEY), "tabs")
    return {tab["tabId"]: tab for tab in found if text_at(tab, "tabId") and list_at(tab, "bubbles")}


def only_tab(path: str, chat_id: str) -> tuple[str, object]:
    """The key and the value of the row of tabs, as if it had no other."""
    with sqlite.reading(path) as database:
        return _TABS_KEY, {"tabs": [tab for tab_id, tab in _tabs(database).items() if tab_id == chat_id]}


def composer_turns(path: str, chat_id: str, notes: Notes) -> Iterator[Turn]:
    with sqlite.reading(path) as database:
        if not (composer := _COMPOSER.decode_or(_value(database, f"composerData:{chat_id}"))):
            raise damaged(path)
        _describe(composer, notes.info)
        listed = _listed_turns(database, chat_id, composer, notes)
        unlisted = _unlisted_turns(database, chat_id, composer)
        yield from _merged(listed, unlisted, notes) if unlisted else listed


def _listed_turns(database: Database, chat_id: str, composer: _Composer, notes: Notes) -> Iterator[Turn]:
    summary = unpacked(dig(composer.latest_conversation_summary, "summary"))
    last_summarised = text_at(summary, "truncationLastBubbleIdInclusive")
    model = None
    for index, (names, data) in enumerate(_bubbles(database, chat_id, composer)):
        try:
            if not data:
                raise BadRecord("a message that is missing")
            bubble = _BUBBLE.decode(data)
        except BadRecord as reason:
            notes.damage.add(f"{database.filename}, chat {chat_id}, message {index + 1}", reason)
            bubble = _Bubble()
        model = text_at(bubble.model_info, "modelName") or model
        notes.info.model = model or notes.info.model
        yield from _bubble_turns(bubble, model)
        if last_summarised and last_summarised in (*names, bubble.bubble_id, bubble.server_bubble_id):
            yield Turn(Kind.COMPACTION, "", text_at(summary, "summary").strip())


def _unlisted_turns(database: Database, chat_id: str, composer: _Composer) -> list[Turn]:
    """Of the bubbles that stay in the table when the chat drops them, oldest first. Each is named after its bubble."""
    listed = {text_at(header, "bubbleId") for header in composer.full_conversation_headers_only or ()}
    query = "SELECT CAST(substr(key, length(?1) + 1) AS BLOB) FROM cursorDiskKV WHERE key >= ?1 AND key < ?2"
    rows = database.execute(f"{query} ORDER BY rowid", (f"bubbleId:{chat_id}:", f"bubbleId:{chat_id};"))
    found = []
    for name in [name.decode(errors="replace") for (name,) in rows]:
        if name not in listed and (bubble := _BUBBLE.decode_or(_value(database, f"bubbleId:{chat_id}:{name}"))):
            for number, turn in enumerate(_bubble_turns(bubble, None)):
                turn.id = f"{chat_id[:8]}-{name}-{number}"
                found.append(turn)
    return sorted(found, key=lambda turn: turn.time_ms or 0)


def _merged(listed: Iterator[Turn], unlisted: list[Turn], notes: Notes) -> Iterator[Turn]:
    """Put unlisted turns back by their times, but for those from a prompt on whose place a listed prompt took.

    One without a time has no place to go back to, and counts as rewound too.
    """
    notes.rewound += [turn for turn in unlisted if not turn.time_ms]
    waiting = deque(turn for turn in unlisted if turn.time_ms)
    previous = None
    for turn in chain(listed, [None]):
        is_rewound = False
        while waiting and (turn is None or (waiting[0].time_ms or 0) < (turn.time_ms or 0)):
            dropped = waiting.popleft()
            is_rewound |= dropped.kind is Kind.USER and turn is not None and turn.kind is Kind.USER
            if is_rewound:
                notes.rewound.append(dropped)
            elif not any(each and (each.kind, each.body) == (dropped.kind, dropped.body) for each in (previous, turn)):
                notes.aside.add(dropped.id)
                yield dropped
        if previous := turn:
            yield previous


def _describe(composer: _Composer, info: Info) -> None:
    info.title = text_at(composer.name)
    info.created_ms = parse_ms(composer.created_at)
    info.updated_ms = parse_ms(composer.last_updated_at)
    info.model = text_at(composer.model_config, "modelName") or None
    info.extra = {"mode": mode} if (mode := text_at(composer.unified_mode)) else {}
    repositories = list_at(composer.tracked_git_repos)
    repository = repositories[0] if len(repositories) == 1 else None
    info.workspace = path_of(dig(composer.git_worktree, "worktreePath") or dig(repository, "repoPath"))
    info.workspace_confidence = "decoded"
    latest = max(list_at(repository, "branches"), key=lambda each: number_at(each, "lastInteractionAt"), default=None)
    info.branch = text_at(composer.git_worktree, "branchName") or text_at(latest, "branchName") or None


def _bubbles(database: Database, chat_id: str, composer: _Composer) -> Iterator[tuple[list[str], bytes | Raw | None]]:
    """The listed bubbles, each with its header's ids."""
    inline = composer.conversation_map or {}
    if not composer.full_conversation_headers_only:
        yield from (([], data) for data in composer.conversation or inline.values())
    for header in composer.full_conversation_headers_only or ():
        name = text_at(header, "bubbleId")
        data = _value(database, f"bubbleId:{chat_id}:{name}") or inline.get(name)
        yield [name, text_at(header, "serverBubbleId")], data


def _material(bubble: _Bubble) -> Iterator[Turn]:
    """Of an attached file the editor may keep only the path."""
    context, chunks = ANY.decode_or(bubble.context), list_at(ANY.decode_or(bubble.attached_code_chunks))
    files = [text_at(each, "uri", "path") for each in list_at(context, "fileSelections")]
    for chunk in chunks:
        files += [text_at(chunk, "relativeWorkspacePath"), "\n".join(map(text_at, list_at(chunk, "lines")))]
    selections = [*list_at(context, "selections"), *list_at(context, "terminalSelections")]
    selected = [text for each in selections for text in (text_at(each, "uri", "path"), text_at(each, "text"))]
    for kind, texts in ((Material.FILE, files), (Material.SELECTION, selected)):
        if any(texts):
            yield Turn(Kind.INJECTED, "", "\n".join(filter(None, texts)), material=kind)


def _bubble_turns(bubble: _Bubble, model: str | None) -> list[Turn]:
    text = (bubble.text or "").strip()
    turns = []
    if bubble.type == _USER and bubble.is_simulated_msg:
        turns.append(Turn(Kind.INJECTED, "", text))
    elif bubble.type == _USER:
        turns.append(typed_prompt(text, None, (UNSEEN_ATTACHMENT,) * len(bubble.images or ())))
        turns += _material(bubble)
    elif bubble.type == _ASSISTANT:
        said = {Kind.REASONING: text_at(unpacked(bubble.thinking), "text").strip(), Kind.ASSISTANT: text}
        turns += [Turn(kind, "", words, model=model) for kind, words in said.items() if words]
        if bubble.tool_former_data and bubble.tool_former_data.name:
            turns += _tool_turns(bubble.tool_former_data, model)
        tokens = number_at(bubble.token_count, "inputTokens"), number_at(bubble.token_count, "outputTokens")
        if turns and any(tokens):
            turns[0].usage = Usage(*tokens)
    time_ms = _time(bubble)
    for turn in turns:
        turn.time_ms = time_ms
    return turns


def _time(bubble: _Bubble) -> int | None:
    # Some versions count these from the window's start, which no date can be made of.
    timings = (parse_ms(dig(bubble.timing_info, key)) for key in _TIMING_KEYS)
    return parse_ms(bubble.created_at) or next((time for time in timings if time and time > 10**12), None)


def _tool_turns(tool: _Tool, model: str | None) -> Iterator[Turn]:
    """One bubble holds the call and, once it has ended, its result."""
    call = call_turn(tool.name or "", unpacked(tool.raw_args) or ANY.decode_or(tool.params), tool.tool_call_id or "")
    call.model, call.subagent_id = model, text_at(tool.additional_data, "subagentComposerId") or None
    yield call
    result = unpacked(ANY.decode_or(tool.result))
    failed = tool.status in _FAILED or text_at(tool.additional_data, "status") in _FAILED
    if failed or tool.status == "completed" or result is not None:
        yield result_turn(result or unpacked(tool.error), call.call_id, failed)


def tab_turns(path: str, chat_id: str, info: Info) -> Iterator[Turn]:
    with sqlite.reading(path) as database:
        if not (tab := _tabs(database).get(chat_id)):
            raise damaged(path)
    info.title = text_at(tab, "chatTitle")
    info.updated_ms = parse_ms(tab.get("lastSendTime"))
    for bubble in tab["bubbles"]:
        text = text_at(bubble, "text") or text_at(bubble, "rawText")
        if dig(bubble, "type") == "user":
            yield typed_prompt(text, None)
        elif dig(bubble, "type") == "ai":
            info.model = text_at(bubble, "modelType") or info.model
            yield Turn(Kind.ASSISTANT, "", text.strip(), model=info.model)
