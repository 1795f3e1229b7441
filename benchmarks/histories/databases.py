"""Empty databases with the agents' own tables, taken from the recorded homes."""

from pathlib import Path
from typing import Any

import apsw
import msgspec

_FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures"


def created(home: Path, fixture: str, name: str) -> apsw.Connection:
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    database = apsw.Connection(str(home / name))
    dump = (_FIXTURES / fixture / f"{name}.sql").read_text("utf-8")
    database.execute(f"PRAGMA synchronous = OFF; {dump}; PRAGMA journal_mode = WAL").fetchall()
    tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE '%migration%'"
    for (table,) in database.execute(tables).fetchall():
        database.execute(f'DELETE FROM "{table}"')
    return database


def insert(database: apsw.Connection, table: str, **row: Any) -> int:
    """Inserts or replaces a row, with dicts as JSON, and returns about how many bytes it takes."""
    values = [msgspec.json.encode(value).decode() if isinstance(value, dict) else value for value in row.values()]
    database.execute(f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", values)
    return sum(len(value) for value in values if isinstance(value, str))
