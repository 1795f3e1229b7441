"""Reading the editor's `state.vscdb`: composers with their bubbles, and the chat tabs that came before them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct

from sessionferry.agents.cursor import catalogs
from sessionferry.agents.cursor.locations import path_of
from sessionferry.agents.cursor.prompts import UNSEEN_ATTACHMENT, typed_prompt
from sessionferry.agents.cursor.tools import call_turn, result_turn
from sessionferry.agents.cursor.values import dig, items, present, string, unpacked
from sessionferry.agents.kit.times import parse_ms
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Info, Kind, Turn
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY, BadRecord, Damage, Decoder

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
    images: list[Raw] | None = None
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
    latest_conversation_summary: Any = None
    full_conversation_headers_only: list[Any] | None = None
    conversation: list[Raw] | None = None
    conversation_map: dict[str, Raw] | None = None


_BUBBLE: Decoder[_Bubble] = Decoder(_Bubble)
_COMPOSER: Decoder[_Composer] = Decoder(_Composer)


def composer_turns(path: str, chat: str, info: Info, damage: Damage, brief: bool) -> Iterator[Turn]:
    """Fills `info` on the way."""
    with sqlite.reading(path) as database:
        try:
            composer = _COMPOSER.decode(_value(database, f"composerData:{chat}") or b"")
        except BadRecord:
            raise _unreadable(path, chat) from None
        _describe(composer, info)
        summary = unpacked(dig(composer.latest_conversation_summary, "summary"))
        last_summarised = string(summary, "truncationLastBubbleIdInclusive")
        for index, (names, data) in enumerate(_bubbles(database, chat, composer)):
            try:
                bubble = _BUBBLE.decode(data) if data else _Bubble()
            except BadRecord as reason:
                damage.add(f"{path}, chat {chat}, message {index + 1}", reason)
                bubble = _Bubble()
            info.model = string(bubble.model_info, "modelName") or info.model
            yield from _bubble_turns(bubble, brief)
            if last_summarised and last_summarised in (*names, bubble.bubble_id, bubble.server_bubble_id):
                yield Turn(Kind.COMPACTION, "", string(summary, "summary").strip())


def _unreadable(path: str, chat: str) -> SessionsError:
    hint = "Check that Cursor itself can open this chat."
    return SessionsError(Code.UNREADABLE, f"The chat {chat} in {path} is damaged or gone.", hint)


def _value(database: sqlite.Database, key: str) -> bytes | None:
    row = database.execute("SELECT CAST(value AS BLOB) FROM cursorDiskKV WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None


def _describe(composer: _Composer, info: Info) -> None:
    info.title = string(composer.name)
    info.created_ms = parse_ms(composer.created_at)
    info.updated_ms = parse_ms(composer.last_updated_at)
    info.model = string(composer.model_config, "modelName") or None
    info.extra = present(mode=string(composer.unified_mode))
    repositories = items(composer.tracked_git_repos)
    only_repository = dig(repositories[0], "repoPath") if len(repositories) == 1 else None
    info.workspace = path_of(dig(composer.git_worktree, "worktreePath") or only_repository)
    info.workspace_confidence = "decoded"


def _bubbles(
    database: sqlite.Database, chat: str, composer: _Composer
) -> Iterator[tuple[tuple[str, ...], bytes | Raw | None]]:
    """The live bubbles, each with its header's ids. Abandoned ones stay in the table, and listed ones may be gone."""
    inline = composer.conversation_map or {}
    if not composer.full_conversation_headers_only:
        yield from (((), data) for data in composer.conversation or inline.values())
    for header in composer.full_conversation_headers_only or ():
        name = string(header, "bubbleId")
        yield (name, string(header, "serverBubbleId")), _value(database, f"bubbleId:{chat}:{name}") or inline.get(name)


def _bubble_turns(bubble: _Bubble, brief: bool) -> list[Turn]:
    time_ms = parse_ms(bubble.created_at)
    if time_ms is None and isinstance(bubble.timing_info, dict):
        # Some versions count these from the window's start, which no date can be made of.
        times = (parse_ms(bubble.timing_info.get(key)) for key in _TIMING_KEYS)
        time_ms = next((time for time in times if time and time > 10**12), None)
    text = (bubble.text or "").strip()
    if bubble.type == _USER and bubble.is_simulated_msg:
        return [Turn(Kind.INJECTED, "", text, time_ms)]
    if bubble.type == _USER:
        return [typed_prompt(text, time_ms, (UNSEEN_ATTACHMENT,) * len(bubble.images or ()))]
    if bubble.type != _ASSISTANT:
        return []
    turns = []
    if bubble.thinking and not brief:
        turns.append(Turn(Kind.REASONING, "", string(unpacked(bubble.thinking), "text").strip(), time_ms))
    if text:
        turns.append(Turn(Kind.ASSISTANT, "", text, time_ms))
    if bubble.tool_former_data and bubble.tool_former_data.name:
        for turn in _tool_turns(bubble.tool_former_data, brief):
            turn.time_ms = time_ms
            turns.append(turn)
    return turns


def _tool_turns(tool: _Tool, brief: bool) -> Iterator[Turn]:
    """One bubble holds the call and, once it has ended, its result."""
    arguments = unpacked(tool.raw_args) or ANY.decode_or(tool.params)
    call = call_turn(tool.name or "", arguments, tool.tool_call_id or "")
    call.subagent_id = string(tool.additional_data, "subagentComposerId") or None
    yield call
    failed = tool.status in _FAILED or string(tool.additional_data, "status") in _FAILED
    if failed or tool.status == "completed" or (tool.result and tool.result != Raw(b"null")):
        result = None if brief else unpacked(ANY.decode_or(tool.result)) or unpacked(tool.error)
        yield result_turn(result, call.call_id, failed)


def tab_turns(path: str, chat: str, info: Info) -> Iterator[Turn]:
    with sqlite.reading(path) as database:
        tab = catalogs.tabs(database).get(chat)
    if tab is None:
        raise _unreadable(path, chat)
    info.title = string(tab, "chatTitle")
    info.updated_ms = parse_ms(tab.get("lastSendTime"))
    for bubble in tab["bubbles"]:
        text = string(bubble, "text") or string(bubble, "rawText")
        if dig(bubble, "type") == "user":
            yield typed_prompt(text, None)
        elif dig(bubble, "type") == "ai":
            info.model = string(bubble, "modelType") or info.model
            yield Turn(Kind.ASSISTANT, "", text.strip())
