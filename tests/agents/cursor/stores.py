"""Building Cursor's stores in a throwaway home, and reading them back."""

import hashlib
import json
from contextlib import closing

import apsw
import msgspec

from sessionferry.agents.cursor import read, store
from sessionferry.agents.kit.discovery import DiscoveryCache
from tests.support.homes import APP_DATA

USER_FOLDER = f"{APP_DATA}/Cursor/User"
GLOBAL_DATABASE = f"{USER_FOLDER}/globalStorage/state.vscdb"
EDITOR_SCHEMA = """
    CREATE TABLE IF NOT EXISTS ItemTable (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB);
    CREATE TABLE IF NOT EXISTS cursorDiskKV (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB);
"""


def sample_id(number):
    return f"{'agent-' * (number == 8)}c{number:07}-0000-4000-8000-{number:012}"


class IndexedCache(DiscoveryCache):
    """Remembers as the index does, by way of JSON."""

    def __init__(self):
        super().__init__()
        self.memory = {}

    def recall(self, key, stamp, shape, find, has_titles=True):
        old_stamp, encoded = self.memory.get(key, (None, b"null"))
        if stamp != old_stamp:
            encoded = msgspec.json.encode(find(msgspec.json.decode(encoded, type=shape | None)))
            self.memory[key] = stamp, encoded
        return msgspec.json.decode(encoded, type=shape)


def sources(env, cache=None):
    return {source.id: source for source in store.discover(env, cache or DiscoveryCache())}


def opened(env, chat="chat"):
    return read.open(sources(env)[chat])


def said(turns):
    return [(turn.kind.value, turn.body) for turn in turns]


def execute(path, script, parameters=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(apsw.Connection(str(path))) as database:
        database.execute(f"PRAGMA synchronous = OFF; {script}", parameters).fetchall()


def put(path, table, key, value):
    value = value if isinstance(value, bytes) else json.dumps(value)
    execute(path, f"{EDITOR_SCHEMA} INSERT INTO {table} VALUES (?, ?)", (key, value))


def composer(home, bubbles, chat="chat", **fields):
    for index, bubble in enumerate(bubbles):
        put(home / GLOBAL_DATABASE, "cursorDiskKV", f"bubbleId:{chat}:b{index}", bubble)
    headers = [{"bubbleId": f"b{index}"} for index in range(len(bubbles))]
    fields = {"fullConversationHeadersOnly": headers, **fields}
    put(home / GLOBAL_DATABASE, "cursorDiskKV", f"composerData:{chat}", fields)


def window(home, name, record, **items):
    folder = home / USER_FOLDER / "workspaceStorage" / name
    execute(folder / "state.vscdb", EDITOR_SCHEMA)
    (folder / "workspace.json").write_text(json.dumps(record))
    for key, value in items.items():
        put(folder / "state.vscdb", "ItemTable", key, value)


def query_of(text):
    return f"<user_query>\n{text}\n</user_query>"


def line(role, content):
    return {"role": role, "message": {"content": content}}


def call(name, **arguments):
    return line("assistant", [{"type": "tool_use", "name": name, "input": arguments}])


def transcript(home, lines, slug="w-app", name="chat/chat.jsonl"):
    path = home / ".cursor/projects" / slug / "agent-transcripts" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lines if isinstance(lines, bytes) else "".join(f"{json.dumps(x)}\n" for x in lines).encode())
    return path


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *values):
    return b"".join(
        varint(number * 8) + varint(value)
        if isinstance(value, int)
        else varint(number * 8 + 2) + varint(len(value)) + value
        for value in values
    )


class BlobStore:
    def __init__(self, folder):
        self.path = folder / "store.db"
        execute(self.path, "CREATE TABLE blobs (id TEXT PRIMARY KEY, data BLOB); CREATE TABLE meta (key, value)")

    def add(self, value):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        digest = hashlib.sha256(data)
        execute(self.path, "INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest.hexdigest(), data))
        return digest.digest()

    def prompt(self, text):
        return self.add({"role": "user", "content": query_of(text)})

    def set_root(self, root):
        meta = json.dumps({"latestRootBlobId": self.add(root).hex()})
        execute(self.path, "INSERT INTO meta VALUES ('0', ?)", (meta.encode().hex(),))
