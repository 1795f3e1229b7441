"""The rows of a copy: everything under new ids, with the references between them renewed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sessionferry.agents.kit import provenance
from sessionferry.agents.opencode import records, schema, store
from sessionferry.agents.opencode.encode import encoded
from sessionferry.agents.opencode.ids import Ids
from sessionferry.agents.opencode.placement import Placement
from sessionferry.agents.opencode.records import Origin
from sessionferry.agents.opencode.relocating import changed_file_rules, rewritten
from sessionferry.agents.opencode.rows import session_of
from sessionferry.agents.opencode.schema import V1, V2, text
from sessionferry.engine.steps import InsertRow
from sessionferry.environment import Environment
from sessionferry.paths import Relocation
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY
from sessionferry.storage.fields import only_text
from sessionferry.storage.sqlite import Database, Row

_OWNED_TABLES = {
    V1: ("message", "part", "todo"),
    V2: ("session_message", "session_part", "blob_ref", "instruction_entry", "instruction_state", "event_sequence"),
}
_ID_COLUMNS = ("id", "session_id", "message_id", "aggregate_id", "parent_id")
_ID_FIELDS = (
    "parentID",
    "tail_start_id",
    "metadata.keepID",
    "state.attachments.*.sessionID",
    "state.attachments.*.messageID",
    *(
        f"{tool}state.metadata.{field}"
        for tool in ("", "content.*.")
        for field in ("sessionId", "sessionID", "parentSessionId")
    ),
)
# A copy is not shared, and not in the middle of a turn that the agent should take up again.
_CLEARED_COLUMNS = (
    "share_url",
    "workspace_id",
    "time_compacting",
    "time_suspended",
    "fork_session_id",
    "fork_boundary",
)


class Copier:
    def __init__(self, env: Environment, database: Database, placements: list[Placement]) -> None:
        self._database = database
        self._placements = placements
        self._ids = Ids(env)
        self._now_ms = env.now_ms()
        self.new_ids = {each.id: self._ids.session() for each in placements}
        """Old id to new. An upgraded conversation's two copies keep sharing theirs."""
        self.titles: dict[str, str] = {}

    def rows(self, relocation: Relocation | None) -> list[InsertRow]:
        """With a relocation, undo history that goes along is pointed at the new folder."""
        rows = [
            project.row(self._now_ms) for project in {each.after.id: each.after for each in self._placements}.values()
        ]
        for each in self._placements:
            owned = [(table, self._owned_rows(each, table)) for table in _OWNED_TABLES[each.layout]]
            self._renew_ids(owned)
            rows.append(self._inserted(each.layout.sessions, self._session(each)))
            for table, found in owned:
                rows += (self._inserted(table, row) for row in self._with_new_data(each, found, relocation))
        return rows

    def _owned_rows(self, each: Placement, table: str) -> list[Row]:
        columns = sqlite.columns(self._database, table)
        owner = "session_id" if "session_id" in columns else "aggregate_id"
        order = {each.layout.messages: each.layout.order, "part": "id"}.get(table, "rowid")
        return schema.select(self._database, table, f"{owner} = ? ORDER BY {order}", each.id) if columns else []

    def _renew_ids(self, owned: list[tuple[str, list[Row]]]) -> None:
        for table, found in owned:
            new_id = self._ids.part if table == "part" else self._ids.message
            for row in found:
                if "id" in row and row["id"] not in self.new_ids:
                    self.new_ids[row["id"]] = new_id()

    def _session(self, each: Placement) -> Row:
        (row,) = schema.select(self._database, each.layout.sessions, "id = ?", each.id)
        new: Row = dict.fromkeys(_CLEARED_COLUMNS) | each.columns()
        new["title"] = self.titles.get(each.id, row["title"])
        if row.get("revert"):
            renewed = only_text(self._renewed)
            new["revert"] = rewritten(text(row["revert"]), {"messageID": renewed, "partID": renewed})
        # With its original's lineage, its turns keep their identities.
        origin = Origin(self.new_ids[each.id], session_of(row).lineage, f"{store.NAME}:{each.id}")
        metadata = ANY.decode_or(text(row.get("metadata")))
        new["metadata"] = encoded((metadata if isinstance(metadata, dict) else {}) | {provenance.KEY: origin})
        return {name: new.get(name, value) for name, value in row.items()}

    def _with_new_data(self, each: Placement, found: list[Row], relocation: Relocation | None) -> Iterator[Row]:
        rules: dict[str, Any] = dict.fromkeys(_ID_FIELDS, only_text(self._renewed))
        if not each.takes_snapshots:
            rules["snapshot"] = lambda snapshot: {} if isinstance(snapshot, dict) else snapshot
        elif relocation:
            rules |= changed_file_rules(each, relocation)
        for row in found:
            if "data" not in row:
                yield row
            elif each.takes_snapshots or not _lists_changed_files(text(row["data"])):
                yield row | {"data": rewritten(text(row["data"]), rules)}

    def _inserted(self, table: str, row: Row) -> InsertRow:
        row = row | {name: self._renewed(row[name]) for name in _ID_COLUMNS if name in row}
        key = {name: row.pop(name) for name in schema.primary_key(self._database, table)}
        return InsertRow(table, key, row, watched=())

    def _renewed(self, old_id: str) -> str:
        return self.new_ids.get(old_id, old_id)


def _lists_changed_files(data: str) -> bool:
    """Undoing such a part without its snapshot would delete those files, in the original's folder."""
    part = records.PART.decode_or(data) if '"patch"' in data else None
    return part is not None and part.type == "patch"
