"""The agents' stores as they are before a first conversation: just what the writers look for."""

from __future__ import annotations

import json
import os
from contextlib import closing

import apsw

_FOLDERS = (
    ".workbuddy/projects",
    ".pi/agent/sessions",
    ".copilot/session-state",
    ".gemini/tmp",
    ".qwen/projects",
    ".kimi-code/sessions",
)
_OPENCODE_TABLES = """
    CREATE TABLE project (id TEXT PRIMARY KEY, worktree TEXT, vcs TEXT, sandboxes TEXT, time_created, time_updated);
    CREATE TABLE session (
        id TEXT PRIMARY KEY, project_id TEXT REFERENCES project, parent_id TEXT, slug TEXT, directory TEXT, path TEXT,
        title TEXT, version TEXT, model TEXT, metadata TEXT, revert TEXT, time_created, time_updated, time_archived
    );
    CREATE TABLE message (
        id TEXT PRIMARY KEY, session_id TEXT REFERENCES session ON DELETE CASCADE, time_created, time_updated, data
    );
    CREATE TABLE part (
        id TEXT PRIMARY KEY, message_id TEXT REFERENCES message ON DELETE CASCADE, session_id TEXT,
        time_created, time_updated, data
    );
"""
_WORKBUDDY_TABLES = """
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, cwd TEXT, user_id TEXT, title TEXT, custom_title TEXT, status TEXT,
        created_at, updated_at, deleted_at, is_playground, unread
    );
    CREATE TABLE workspaces (path TEXT PRIMARY KEY, last_opened_at);
    INSERT INTO sessions (id, cwd, user_id, created_at, updated_at) VALUES ('signed-in', '', 'demo', 1, 1);
"""
_OPENCODE_CONFIG = {
    "model": "ollama/qwen3-coder",
    "provider": {
        "ollama": {
            "options": {"baseURL": "http://localhost:11434/v1"},
            "models": {"qwen3-coder": {"limit": {"context": 65536, "output": 8192}}},
        }
    },
}


def write_file(home: str, name: str, text: str) -> str:
    path = os.path.join(home, *name.split("/"))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w", encoding="utf-8", newline="") as file:
        file.write(text)
    return path


def create_stores(home: str) -> None:
    write_file(home, ".claude/settings.json", "{}\n")
    write_file(home, ".codex/config.toml", "")
    write_file(home, ".config/opencode/opencode.json", json.dumps(_OPENCODE_CONFIG, indent=2))
    for name in _FOLDERS:
        os.makedirs(os.path.join(home, *name.split("/")))
    databases = {".local/share/opencode/opencode.db": _OPENCODE_TABLES, ".workbuddy/workbuddy.db": _WORKBUDDY_TABLES}
    for name, tables in databases.items():
        with closing(apsw.Connection(write_file(home, name, ""))) as database:
            database.execute(f"PRAGMA journal_mode = WAL; BEGIN; {tables} COMMIT").fetchall()
