import hashlib
import json
import os
import subprocess
import sys

import apsw
import pytest

from sessionferry.agents.cursor import editor, program, read, records, store
from sessionferry.environment import Environment
from tests.agents.cursor.stores import (
    GLOBAL_DATABASE,
    BlobStore,
    IndexedCache,
    call,
    composer,
    execute,
    field,
    line,
    opened,
    put,
    said,
    sample_id,
    sources,
    transcript,
    window,
)
from tests.support.homes import APP_DATA, restore

HELLO = [{"type": 1, "text": "hello"}]


def test_an_absent_cursor_has_nothing(env):
    assert (store.roots(env), sources(env), program.skill_install_folders(env), program.version(env)) == (
        [],
        {},
        [],
        None,
    )


def test_discovery_imports_no_reader():
    script = "import sys, sessionferry.agents.cursor.store; print(*sorted(m for m in sys.modules if '.cursor.' in m))"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name.rpartition(".")[2] for name in modules] == ["records", "store"]


@pytest.mark.parametrize(
    ("platform", "folder"), [("darwin", "Library/Application Support"), ("win32", "AppData/Roaming")]
)
def test_the_editor_on_other_systems(home, platform, folder):
    composer(home, HELLO)
    os.renames(home / APP_DATA, home / "aside")
    os.renames(home / "aside", home / folder)
    assert list(sources(Environment(home=str(home), platform=platform))) == ["chat"]


@pytest.mark.parametrize(
    ("folder", "variables", "needs"),
    [
        ("own/chats/md5", {"CURSOR_CONFIG_DIR": "~/own"}, []),
        ("xdg/cursor/chats/md5", {"XDG_CONFIG_HOME": "~/xdg"}, []),
        (".config/cursor/chats/md5", {}, ["CURSOR_CONFIG_DIR"]),
        (".cursor/acp-sessions", {}, None),
    ],
)
def test_blob_stores_are_found_everywhere(home, folder, variables, needs):
    blobs = BlobStore(home / folder / "chat")
    blobs.set_root(field(1, blobs.prompt("hello")) + field(9, b"file:///w/my%20app"))
    env = Environment(home=str(home), variables=variables)
    assert opened(env).info.workspace == "/w/my app"
    command = program.resume(env, sources(env)["chat"], None)
    assert (command and list(command.variables)) == needs


def test_a_store_without_a_conversation_is_not_listed(home, env):
    blobs = BlobStore(home / ".cursor/chats/md5/chat")
    blobs.path.with_name("meta.json").write_text('{"hasConversation": false}')
    assert sources(env) == {}


def test_an_sdk_chat_takes_its_root_from_the_index(home, env):
    folder = home / ".cursor/projects/w-app/sdk-agent-store/md5"
    blobs = BlobStore(folder / "agents" / f"agent-{hashlib.sha256(b'agent-1').hexdigest()}")
    blobs.set_root(field(1, blobs.prompt("stale")))
    root = json.dumps({"blobId": blobs.add(field(1, blobs.prompt("fresh"))).hex()})
    script = """
        CREATE TABLE agents (agent_id, workspace_ref, latest_checkpoint_ref_json, name, created_at, updated_at);
        INSERT INTO agents VALUES ('agent-1', '/w/app', ?, 'Review', '2026-01-01T00:00:00.000Z', NULL),
                                  ('agent-never-run', '/w/app', NULL, NULL, NULL, NULL)
    """
    execute(folder / "index.db", script, (root,))
    transcript(home, [line("user", "fresh")], name="agent-1/agent-1.jsonl")
    assert list(sources(env)) == ["agent-1"]
    conversation = opened(env, "agent-1")
    assert said(conversation.history()) == [("user", "fresh")]
    info = conversation.info
    assert (info.workspace, info.title, info.created_ms, info.is_headless) == ("/w/app", "Review", 1767225600000, True)


def test_of_several_transcripts_the_fullest_is_read(home, env):
    transcript(home, [line("user", "one"), line("user", "two")], slug="w-old", name="chat.jsonl")
    transcript(home, [line("user", "one")])
    transcript(home, b"user:\na\n\nuser:\nb\n\nuser:\nc\n", name="chat/chat.txt")
    assert said(opened(env).history()) == [("user", "one"), ("user", "two")]


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO cursorDiskKV SELECT key, replace(value, 'rem units', 'rim units') FROM cursorDiskKV"
        " WHERE value LIKE '%rem units%'",
        "UPDATE cursorDiskKV SET value = replace(value, 'Mobile', 'Tablet')",
        "UPDATE cursorDiskKV SET value = replace(value, 'ABANDONED rewrite', 'The newest bubble grows')",
        "DELETE FROM cursorDiskKV WHERE value LIKE '%Converted to rem%'",
        "UPDATE composerHeaders SET isArchived = 1 WHERE NOT isSubagent",
    ],
)
def test_a_change_touches_one_stamp_and_parses_no_other_chat(home, env, monkeypatch, change):
    restore(home, "cursor")
    execute(home / GLOBAL_DATABASE, "DELETE FROM cursorDiskKV WHERE value LIKE '%unsent draft%'")
    cache = IndexedCache()
    before = sources(env, cache)
    execute(home / GLOBAL_DATABASE, change)
    parsed, parse = [], editor._composer_head
    monkeypatch.setattr(editor, "_composer_head", lambda *arguments: parsed.append(1) or parse(*arguments))
    after = sources(env, cache)
    assert [chat for chat in before if before[chat].stamp != after[chat].stamp] == [sample_id(4)]
    assert len(parsed) <= 1
    assert after == sources(env)


def test_unchanged_databases_are_not_opened(home, env, monkeypatch):
    restore(home, "cursor")
    cache = IndexedCache()
    before = sources(env, cache)
    monkeypatch.delattr(apsw, "Connection")
    assert sources(env, cache) == before


def test_the_editors_tables_are_never_scanned(home, env, monkeypatch):
    restore(home, "cursor")
    statements = []

    def trace(database):
        database.exec_trace = lambda cursor, sql, bindings: statements.append((sql, bindings)) or True

    with monkeypatch.context() as patch:
        patch.setattr(apsw, "connection_hooks", [trace])
        for source in sources(env).values():
            list(read.open(source).history())
    database = apsw.Connection(str(home / GLOBAL_DATABASE))
    plans = [
        step[-1]
        for sql, bindings in statements
        if "FROM ItemTable" in sql or "FROM cursorDiskKV" in sql
        for step in database.execute(f"EXPLAIN QUERY PLAN {sql}", bindings)
    ]
    database.close()
    assert any(plan.startswith("SEARCH cursorDiskKV") for plan in plans)
    assert not any(plan.startswith(("SCAN cursorDiskKV", "SCAN ItemTable")) for plan in plans)


def test_a_chat_held_only_in_the_log_is_read(home, env):
    composer(home, HELLO, chat="old")
    writer = apsw.Connection(str(home / GLOBAL_DATABASE))
    writer.execute("PRAGMA journal_mode = WAL; SELECT count(*) FROM cursorDiskKV").fetchall()
    cache = IndexedCache()
    assert list(sources(env, cache)) == ["old"]
    composer(home, HELLO)
    writer.execute("BEGIN IMMEDIATE")
    assert said(read.open(sources(env, cache)["chat"]).history()) == [("user", "hello")]
    writer.close()


def test_every_generation_of_workspace_link(home, env):
    for chat in ("listed", "selected", "pane", "head", "child", "multi"):
        composer(home, HELLO, chat, subagentComposerIds=["child"] if chat == "listed" else [])
    composer(home, HELLO, "repo", trackedGitRepos=[{"repoPath": "/w/repo"}])
    selected = {"composer.composerData": {"selectedComposerIds": ["selected", "listed"]}}
    window(home, "1", {"folder": "file:///w/one"}, **selected)
    listed = {"composer.composerData": {"allComposers": [{"composerId": "listed", "isArchived": True}]}}
    window(home, "2", {"folder": "file:///w/two"}, **listed)
    pane = {"workbench.panel.composerChatViewPane.x": {"workbench.panel.aichat.view.pane": {}}}
    window(home, "3", {"folder": "vscode-remote://ssh-remote%2Bbox/srv/three"}, **pane)
    window(home, "4", {"workspace": "file:///w/four/all.code-workspace"})
    heads = [
        {"composerId": chat, "workspaceIdentifier": {"id": name}} for chat, name in [("head", "2"), ("multi", "4")]
    ]
    put(home / GLOBAL_DATABASE, "ItemTable", "composer.composerHeaders", {"allComposers": heads})
    found = {chat: read.open(source).info for chat, source in sources(env).items()}
    assert {chat: info.workspace for chat, info in found.items()} == {
        "selected": "/w/one",
        "listed": "/w/two",
        "child": "/w/two",
        "head": "/w/two",
        "pane": "/srv/three",
        "multi": "/w/four",
        "repo": "/w/repo",
    }
    assert {chat for chat, info in found.items() if info.workspace_confidence == "decoded"} == {"multi", "repo"}
    assert (found["listed"].is_archived, found["child"].parent_id) == (True, "listed")


@pytest.mark.parametrize(
    ("uri", "path"),
    [
        ("file:///c%3A/Users/dev/%E9%A1%B9%E7%9B%AE", "c:\\Users\\dev\\项目"),
        ("file://server/share/app", "//server/share/app"),
        ({"scheme": "vscode-remote", "fsPath": "\\srv\\app", "path": "/srv/app"}, "/srv/app"),
        ({"scheme": "file", "fsPath": "d:\\100%25"}, "d:\\100%25"),
        ("untitled:1", ""),
    ],
)
def test_paths_of_uris(uri, path):
    assert records.path_of(uri) == path


@pytest.mark.parametrize(
    ("slug", "known", "file_read", "workspace"),
    [
        ("w-my-app", [], None, ""),
        ("w-my-app", ["/w/my_app", "/w/other"], None, "/w/my_app"),
        ("w-my-app", ["/w/my_app", "/w/my/app"], None, ""),
        ("w-my-app", ["/w/my_app", "/w/my/app"], "/w/my/app/src/a.py", "/w/my/app"),
        ("w", ["/w/项目", "/w/数据"], "/w/数据/a.py", "/w/数据"),
        ("w", [], "/w/数据/a.py", ""),
        ("C-Users-dev-app", [], "c:\\Users\\dev\\app\\a.py", "c:\\Users\\dev\\app"),
    ],
)
def test_a_slug_is_matched_and_never_decoded(home, env, slug, known, file_read, workspace):
    for index, path in enumerate(known):
        window(home, str(index), {"folder": f"file://{path}"})
    transcript(home, [line("user", "hello"), call("Read", path=file_read)], slug)
    info = opened(env).info
    assert (info.workspace, info.workspace_confidence) == (workspace, "decoded")


def test_a_slug_is_looked_for_under_the_home(home, env):
    (home / "code/my_site.v2").mkdir(parents=True)
    transcript(home, [line("user", "hello")], records.slug(str(home / "code/my_site.v2")))
    assert opened(env).info.workspace == str(home / "code/my_site.v2")
    (home / "code/my-site/v2").mkdir(parents=True)
    assert opened(env).info.workspace == ""


def test_learning_a_workspace_changes_the_stamp(home, env):
    transcript(home, [line("user", "hello")])
    before = sources(env)["chat"].stamp
    window(home, "1", {"folder": "file:///w/app"})
    assert sources(env)["chat"].stamp != before


def test_a_vanished_transcript_is_a_warning(home, env):
    transcript(home, [line("user", "hello")]).with_name("gone.jsonl").symlink_to("nowhere")
    cache = IndexedCache()
    assert list(sources(env, cache)) == ["chat"]
    assert "gone.jsonl" in cache.warnings[0]


def test_the_version_is_the_clis(home):
    binary = home / "versions/2026.09.1-abc/cursor-agent"
    binary.parent.mkdir(parents=True)
    binary.touch(0o755)
    (home / "cursor-agent").symlink_to(binary)
    assert program.version(Environment(home=str(home), variables={"PATH": str(home)})) == "2026.09.1-abc"
