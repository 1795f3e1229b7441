"""Finding OpenCode's conversations in a test's home, and adding to them as the agent would."""

import json
from contextlib import closing
from pathlib import Path

import apsw

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.opencode import read, store
from sessionferry.model import UNNUMBERED
from tests.support.homes import query

FIX = "ses_d530f7c45ffeDEMOdQCF0YpZWu"
NOTES = "ses_d530f18f8ffe206oqaV2dwEzN3"
UNDONE = "ses_d530ed5a8ffeI8oV4UlSLtJNWt"
PARENT = "ses_d530e8648ffeEF24nNc5NXIiO5"
CHILD = "ses_d530e57a9ffeK97ayl8aGYKzrh"
RELEASE = "ses_d530e4e00ffeSN5M2vYYOwTVX2"
IN_GIT_2X = "ses_d530ae1c9ffeYUbDikwsoTKnUy"
PLAIN_2X = "ses_d530ab1f5ffeYM58SSeyrAC7lh"
SHOP_PROJECT = "dde100e908ad832bb17474fd060954105f2807bf"
LATER_MS = 1798199000000


def data_folder(env):
    return Path(store.data_folder(env))


def database(env):
    return data_folder(env) / "opencode.db"


def sql(env, statement, *parameters):
    return query(database(env), statement, parameters)


def sources(env):
    return {source.id: source for source in store.discover(env, DiscoveryCache())}


def opened(env, session_id):
    return read.open(sources(env)[session_id])


def outline(turns):
    return [
        (turn.kind.value, turn.call.name if turn.call else turn.text) for turn in turns if turn.kind not in UNNUMBERED
    ]


def identities(conversation):
    return [turn.identity("opencode") for turn in conversation.history() if turn.kind not in UNNUMBERED]


def add_v1(env, session_id, role, parts, at=LATER_MS, **fields):
    message_id = f"msg_{at}{session_id[-6:]}"
    data = json.dumps({"role": role, "time": {"created": at}, **fields})
    with closing(apsw.Connection(str(database(env)))) as connection, connection:
        connection.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", (message_id, session_id, at, at, data))
        for number, part in enumerate(parts):
            row = (f"prt_{message_id}{number:03}", message_id, session_id, at, at, json.dumps(part))
            connection.execute("INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)", row)
        connection.execute("UPDATE session SET time_updated = ? WHERE id = ?", (at, session_id))
    return message_id


def fork_v1(env, session_id, fork_id, at):
    """As 1.x does it: the same times and data under new ids, and no link."""
    sql(
        env,
        f"""INSERT INTO session (id, project_id, slug, directory, title, version, time_created, time_updated)
            SELECT :f, project_id, slug, directory, title, version, {at}, {at} FROM session WHERE id = :s;
        INSERT INTO message SELECT id || :f, :f, time_created, 1, data FROM message WHERE session_id = :s;
        INSERT INTO part SELECT id || :f, message_id || :f, :f, 1, 1, data FROM part WHERE session_id = :s
        """.replace(":s", f"'{session_id}'").replace(":f", f"'{fork_id}'"),
    )


def add_v2(env, session_id, kind, seq, **fields):
    at = LATER_MS + seq
    data = json.dumps({"time": {"created": at}, **fields})
    sql(
        env,
        "INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)",
        f"msg_{seq}",
        session_id,
        kind,
        seq,
        at,
        at,
        data,
    )
    return f"msg_{seq}"


def text(words, **flags):
    return {"type": "text", "text": words, **flags}


def tool(name, given, output="", **state):
    state = {"status": "completed", "input": given, "output": output, **state}
    return {"type": "tool", "tool": name, "callID": f"call_{name}", "state": state}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2), encoding="utf-8")
    return path


def add_legacy(env, session_id, directory="/home/dev/old"):
    """The reply's id sorts first, as after the ids have wrapped around."""
    storage = data_folder(env) / "storage"
    for message_id, role, at, part in [
        ("msg_ffff", "user", 1700000000000, text("An old question")),
        ("msg_0001", "assistant", 1700000001000, tool("bash", {"command": "ls"}, "old.txt")),
    ]:
        message = {"id": message_id, "role": role, "time": {"created": at}, "providerID": "p", "modelID": "m"}
        write_json(storage / "message" / session_id / f"{message_id}.json", message)
        write_json(storage / "part" / message_id / "prt_1.json", {"id": "prt_1", **part})
    session = {"id": session_id, "directory": directory, "title": "Old", "time": {"created": 1700000000000}}
    return write_json(storage / "session" / "global" / f"{session_id}.json", session)
