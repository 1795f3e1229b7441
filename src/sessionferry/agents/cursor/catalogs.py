"""Listing the conversations in Cursor's databases, for discovery, without reading any of them.

`ItemTable` also holds the login's tokens, so it is only ever asked for named keys. `cursorDiskKV` is only asked for
keys and key ranges, since LIKE would scan gigabytes.
"""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct

from sessionferry.agents.cursor.locations import AGENT, BLOBS, COMPOSER, TAB, checksum, path_of
from sessionferry.agents.cursor.values import dig, items, present, string
from sessionferry.agents.kit.times import parse_ms
from sessionferry.model import Source
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY, BadRecord, Decoder

_TABS_KEY = "workbench.panel.aichat.view.aichat.chatdata"
_PANES_KEY = "workbench.panel.composerChatViewPane"
_HASHED_BYTES = 256 << 10
_USUAL_BUBBLE_BYTES = 4096


class _Composer(Struct, rename="camel", gc=False):
    full_conversation_headers_only: Raw = Raw()
    conversation: Raw = Raw()
    conversation_map: Raw = Raw()
    workspace_identifier: Any = None
    subagent_info: Any = None
    subagent_composer_ids: Any = None


_COMPOSER: Decoder[_Composer] = Decoder(_Composer)


def cli_chats(root: str, stamps: dict[str, str], previous: list[Source]) -> list[Source]:
    known = {source.path: source for source in previous}
    found = []
    for folder, stamp in stamps.items():
        path = os.path.join(folder, "store.db")
        if path in known and known[path].stamp == stamp:
            found.append(known[path])
        elif os.path.exists(path) and (chat := cli_chat(root, path, stamp)):
            found.append(chat)
    return found


def cli_chat(root: str, path: str, stamp: str) -> Source | None:
    folder = os.path.dirname(path)
    meta = ANY.read_or(os.path.join(folder, "meta.json"))
    if dig(meta, "hasConversation") is False:
        return None
    facts = present(
        stores=[[BLOBS, path]],
        workspace=path_of(dig(meta, "cwd")),
        title=string(meta, "title"),
        created=parse_ms(dig(meta, "createdAtMs")),
        updated=parse_ms(dig(meta, "updatedAtMs")),
    )
    return Source(AGENT, os.path.basename(folder), path, root, stamp, _size(path), facts)


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def sdk_chats(root: str, index: str, previous: list[Source]) -> Iterator[Source]:
    wanted = ["agent_id", "latest_checkpoint_ref_json", "workspace_ref", "name", "created_at", "updated_at"]
    with sqlite.reading(index) as database:
        rows = _texts(database, "agents", wanted)
    for chat_id, checkpoint, workspace, name, created, updated in rows:
        digest = hashlib.sha256(chat_id.encode()).hexdigest()
        path = os.path.join(os.path.dirname(index), "agents", f"agent-{digest}", "store.db")
        facts = present(
            stores=[[BLOBS, path]],
            root=string(ANY.decode_or(checkpoint), "blobId"),
            workspace=path_of(workspace),
            title=name,
            created=parse_ms(created),
            updated=parse_ms(updated),
            headless=True,
        )
        if chat_id and "root" in facts:
            yield Source(AGENT, chat_id, path, root, checksum(facts), _size(path), facts)


def _texts(database: sqlite.Database, table: str, wanted: list[str]) -> list[list[str]]:
    """Every row's wanted columns as text, whatever their bytes. A missing table or column is empty."""
    existing = sqlite.columns(database, table)
    selected = ", ".join(f"CAST({name} AS BLOB)" if name in existing else "NULL" for name in wanted)
    rows = database.execute(f"SELECT {selected} FROM {table}") if existing else ()
    return [[(value or b"").decode(errors="replace") for value in row] for row in rows]


def _item(database: sqlite.Database, key: str) -> Any:
    row = database.execute("SELECT CAST(value AS BLOB) FROM ItemTable WHERE key = ?", (key,)).fetchone()
    return ANY.decode_or(row and row[0])


def tabs(database: sqlite.Database) -> dict[str, Any]:
    """The chats of the editor's first generation, by id."""
    found = items(_item(database, _TABS_KEY), "tabs")
    return {tab["tabId"]: tab for tab in found if string(tab, "tabId") and items(tab, "bubbles")}


def window(root: str, path: str, previous: list[Source]) -> Iterator[Source]:
    """A workspace's own database: its tabs, and a Source without an id that says which composers belong to it."""
    folder = os.path.dirname(path)
    record = ANY.read_or(os.path.join(folder, "workspace.json"))
    workspace = path_of(dig(record, "folder") or dig(record, "workspace"))
    with sqlite.reading(path) as database:
        if "ItemTable" not in sqlite.tables(database):
            return
        listing = _item(database, "composer.composerData")
        query = "SELECT CAST(value AS BLOB) FROM ItemTable WHERE key >= ?1 AND key < ?1 || '~'"
        panes = b" ".join(value or b"" for (value,) in database.execute(query, (_PANES_KEY,)))
        for tab_id, tab in tabs(database).items():
            facts = present(stores=[[TAB, path]], workspace=workspace)
            yield Source(AGENT, tab_id, path, root, checksum(tab), 0, facts)
    mentioned = [chat for chat in items(listing, "selectedComposerIds") if string(chat)]
    mentioned += [chat.decode() for chat in re.findall(rb"workbench\.panel\.aichat\.view\.([\w-]+)", panes)]
    owned = {chat: {"window": os.path.basename(folder), **facts} for chat, facts in _heads(listing).items()}
    yield Source(AGENT, "", path, root, "", 0, {"workspace": workspace, "owned": owned, "mentioned": mentioned})


def _heads(listing: Any) -> dict[str, dict[str, Any]]:
    heads = items(listing, "allComposers")
    return {head["composerId"]: _head_facts(head) for head in heads if string(head, "composerId")}


def _head_facts(head: Any) -> dict[str, Any]:
    place = dig(head, "workspaceIdentifier")
    return present(
        workspace=path_of(dig(place, "uri") or dig(place, "configPath")),
        window=string(place, "id"),
        parent=string(head, "subagentInfo", "parentComposerId"),
        archived=dig(head, "isArchived") is True,
    )


def _headers(database: sqlite.Database) -> dict[str, dict[str, Any]]:
    """From the list that Cursor 3.0 keeps and the table that 3.12 keeps; the table knows better."""
    found = _heads(_item(database, "composer.composerHeaders")) if sqlite.columns(database, "ItemTable") else {}
    wanted = ["composerId", "workspaceId", "isArchived", "value"]
    for chat, window_id, archived, value in _texts(database, "composerHeaders", wanted):
        head = _head_facts(ANY.decode_or(value))
        found[chat] = {**found.get(chat, {}), **present(window=window_id), **head, "archived": archived == "1"}
    return found


def composers(root: str, path: str, previous: list[Source]) -> Iterator[Source]:
    known = {source.id: source.facts["row"] for source in previous}
    with sqlite.reading(path) as database:
        if "cursorDiskKV" not in sqlite.tables(database):
            return
        headers = _headers(database)
        for chat, rowid, mark, size in _composer_rows(database):
            old_mark, own = known.get(chat, (None, None))
            if old_mark != mark and (own := _composer_facts(database, rowid)) is None:
                continue
            bubbles = _bubbles_mark(database, chat)
            facts = {**headers.get(chat, {}), **own, "stores": [[COMPOSER, path]], "row": [mark, own]}
            yield Source(AGENT, chat, path, root, f"{mark} {bubbles}", size + bubbles[0] * _USUAL_BUBBLE_BYTES, facts)


def _composer_rows(database: sqlite.Database) -> Iterator[tuple[str, int, str, int]]:
    """Each row with a mark that changes with it. Large ones hold whole chats, and go by their rowid and length."""
    query = """
        SELECT CAST(substr(key, 14) AS BLOB), rowid, octet_length(value),
               CASE WHEN octet_length(value) < ? THEN CAST(value AS BLOB) END
        FROM cursorDiskKV WHERE key > 'composerData:' AND key < 'composerData;'
    """
    for chat, rowid, size, value in database.execute(query, (_HASHED_BYTES,)):
        if size:
            yield chat.decode(errors="replace"), rowid, f"{size}:{zlib.crc32(value) if value else rowid}", size


def _composer_facts(database: sqlite.Database, rowid: int) -> dict[str, Any] | None:
    """None for a draft. A damaged row stays listed, so that its reader can say what is wrong."""
    value = database.execute("SELECT CAST(value AS BLOB) FROM cursorDiskKV WHERE rowid = ?", (rowid,)).get
    try:
        composer = _COMPOSER.decode(value)
    except BadRecord:
        return None if value == b"null" else {}
    holders = (composer.full_conversation_headers_only, composer.conversation, composer.conversation_map)
    if all(len(holder) <= len("null") for holder in holders):
        return None
    head = {"workspaceIdentifier": composer.workspace_identifier, "subagentInfo": composer.subagent_info}
    return _head_facts(head) | present(subagents=list(filter(string, items(composer.subagent_composer_ids))))


def _bubbles_mark(database: sqlite.Database, chat: str) -> tuple[int, int, int]:
    """From the key index, where a replaced row has a new rowid, and the length of the row that may be growing."""
    query = """
        SELECT total, newest, (SELECT octet_length(value) FROM cursorDiskKV WHERE rowid = newest)
        FROM (SELECT count(*) AS total, max(rowid) AS newest FROM cursorDiskKV WHERE key >= ? AND key < ?)
    """
    total, newest, length = database.execute(query, (f"bubbleId:{chat}:", f"bubbleId:{chat};")).get
    return total, newest, length
