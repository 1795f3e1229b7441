"""The recorded homes in `tests/fixtures`, and comparing a home before and after."""

import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

import apsw

from sessionferry.agents import AGENTS

FIXTURES = Path(__file__).parent.parent / "fixtures"
RECORDED_HOME = "/home/dev"
APP_DATA = {"win32": "AppData/Roaming", "darwin": "Library/Application Support"}.get(sys.platform, ".config")
"""Where desktop apps keep their data."""
_ABOVE_OURS = {
    "win32": ("AppData", "AppData/Local"),
    "darwin": ("Library", "Library/Caches", "Library/Application Support"),
}.get(sys.platform, (".cache", ".local", ".local/state"))


def restore(home, *fixtures):
    """Lay recorded homes into `home`. Their workspaces stay under /home/dev, which is never touched."""
    for fixture in fixtures:
        shutil.copytree(FIXTURES / fixture, home, dirs_exist_ok=True, copy_function=shutil.copyfile)
    if APP_DATA != ".config" and Path(home, ".config/Cursor").is_dir():
        os.renames(Path(home, ".config/Cursor"), Path(home, APP_DATA, "Cursor"))
    for dump in list(Path(home).rglob("*.sql")):
        # The one kind of path that a store follows back into itself.
        script = dump.read_text(encoding="utf-8").replace(f"'{RECORDED_HOME}/.codex/", f"'{home}/.codex/")
        with closing(apsw.Connection(str(dump.with_suffix("")))) as database:
            database.execute(f"PRAGMA synchronous = OFF; {script}; PRAGMA journal_mode = WAL").fetchall()
        dump.unlink()


def restore_absent(home, env):
    """The recorded homes of the agents that have no store here, as the demo has only some."""
    restore(home, *(name for name, agent in AGENTS.items() if not agent.store.roots(env)))


def query(path, statement, parameters=()):
    with closing(apsw.Connection(str(path))) as database:
        return database.execute(statement, parameters).fetchall()


def snapshot(folder):
    """Everything under a folder but sessionferry's own data: files by content, databases by their rows."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != "sessionferry"]
        for path in (Path(parent, name) for name in folders + files):
            name = path.relative_to(folder).as_posix()
            if name not in _ABOVE_OURS and not name.endswith(("-wal", "-shm")):
                found[name] = _content(path)
    return found


def _content(path):
    if path.is_symlink():
        return ("link", os.readlink(path))
    if not path.is_file():
        return "folder"
    content = path.read_bytes()
    if not content.startswith(b"SQLite format 3"):
        return content
    assert query(path, "PRAGMA integrity_check") == [("ok",)]
    assert query(path, "PRAGMA foreign_key_check") == []
    tables = query(path, "SELECT name FROM sqlite_schema WHERE type = 'table'")
    return {table: sorted(query(path, f'SELECT * FROM "{table}"'), key=repr) for (table,) in tables}
