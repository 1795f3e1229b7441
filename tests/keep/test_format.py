"""Format 1, as docs/keeping.md specifies it. Every later release must open what these tests write by hand."""

import hashlib
import io
import json
import os
import tarfile

import pytest

from sessionferry.agents import AGENTS
from sessionferry.storage.compression import zstd
from tests.keep.machines import archive_folder, counts, listed, snapshots_of
from tests.support.cli import refusal, result
from tests.support.homes import snapshot

ID = "5e55e1d0-0000-4000-8000-000000000001"
OTHER_ID = "07e55e1d-0000-4000-8000-000000000002"
OLD_HOME = "C:\\Users\\al"
PROJECT = "store/projects/C--Users-al-shop"


def write_snapshot(folder, manifest, members):
    """`members` has contents by name, or headers."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, content in {"manifest.json": json.dumps(manifest).encode(), **members}.items():
            if isinstance(content, tarfile.TarInfo):
                content.name = name
                packed.write(content.tobuf(tarfile.GNU_FORMAT))
            else:
                header = tarfile.TarInfo(name)
                header.size = len(content)
                tar.addfile(header, io.BytesIO(content))
    content = zstd.compress(packed.getvalue())
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{manifest['id']}.20260101T120000000Z.{hashlib.sha256(content).hexdigest()[:32]}.tar.zst"
    path.write_bytes(content)
    return path


def manifest_of(agent, session_id, bases, transcript, **more):
    return {
        "format": 1,
        "agent": agent,
        "id": session_id,
        "madeMs": 1767268800000,
        "origin": {"machine": "0123456789ab", "home": OLD_HOME, "bases": bases},
        "workspace": f"{OLD_HOME}\\shop",
        "transcript": transcript,
    } | more


def claude_snapshot(archive, session_id=ID, members=None, **more):
    prompt = {"role": "user", "content": f"Where is the walrus {session_id[:4]}?"}
    row = {"type": "user", "uuid": f"u-{session_id}", "sessionId": session_id, "cwd": f"{OLD_HOME}\\shop"}
    transcript, bases = f"{PROJECT}/{session_id}.jsonl", {"store": f"{OLD_HOME}\\.claude"}
    content = json.dumps(row | {"parentUuid": None, "timestamp": "2026-01-01T10:00:00Z", "message": prompt}) + "\n"
    manifest = manifest_of("claude", session_id, bases, transcript, **more)
    return write_snapshot(archive / "claude", manifest, {transcript: content.encode(), **(members or {})})


def test_files_and_notes_from_windows_open_and_are_restored_under_this_home(home):
    archive = archive_folder()
    claude_snapshot(archive, members={f"{PROJECT}/{ID}/tool-results/a.txt": b"long"}, memory="00000000000000aa")
    notes = manifest_of("claude", "00000000000000aa", {"store": f"{OLD_HOME}\\.claude"}, f"{PROJECT}/memory")
    write_snapshot(archive / "claude/memory", notes, {f"{PROJECT}/memory/MEMORY.md": b"- tusks\n"})
    claude_snapshot(archive, OTHER_ID)
    (archive / "claude" / f"{OTHER_ID}.forgotten").touch()

    assert [each["workspacePath"] for each in listed().values()] == [str(home / "shop")]
    assert result("backup", "--verify")["checked"] == 2
    assert counts(result("restore")) == {"restored": 1}
    (project,) = (home / ".claude/projects").iterdir()
    assert json.loads((project / f"{ID}.jsonl").read_bytes())["cwd"] == str(home / "shop")
    assert (project / ID / "tool-results/a.txt").read_bytes() == b"long"
    assert (project / "memory/MEMORY.md").read_bytes() == b"- tusks\n"


def test_rows_open(home):
    times = {"time_created": 1767268800000, "time_updated": 1767268800000}
    rows = {
        "session": {"id": "ses_1", "directory": "C:/Users/al/shop", "title": "Tusks", "project_id": "global"} | times,
        "message": {"id": "msg_1", "session_id": "ses_1", "data": '{"role": "user"}'} | times,
        "part": {"id": "prt_1", "message_id": "msg_1", "session_id": "ses_1"} | times,
    }
    rows["part"]["data"] = {"base64": "eyJ0eXBlIjoidGV4dCIsInRleHQiOiJ3YWxydXMifQ=="}
    layout = [f"CREATE TABLE {table} ({', '.join(row)})" for table, row in rows.items()]
    manifest = manifest_of("opencode", "ses_1", {"database": "C:\\o.db"}, "database", databases={"database": layout})
    content = "".join(json.dumps(["database", table, row]) + "\n" for table, row in rows.items())
    write_snapshot(archive_folder() / "opencode", manifest, {"rows.jsonl": content.encode()})
    assert listed()["opencode:ses_1"]["title"] == "Tusks"
    assert result("search", "walrus")["total"] == 1


def test_the_names_of_the_bases_stay(env):
    released = {
        "claude": {"store"},
        "codex": {"store", "databases"},
        "opencode": {"database", "data"},
        "workbuddy": {"workbuddy", "workbuddy-ai", "codebuddy"},
        "cursor": {"data", "cli", "cli-home", "cli-xdg", "cli-config", "editor", "editor-config"},
    }
    for agent, names in released.items():
        assert names <= AGENTS[agent].keeper(env).bases().keys()


def test_what_is_written_opens_without_us_and_is_private(world):
    transcript = world.path(reference := world.start("claude"))
    result("backup", "--session-id", reference)
    (path,) = snapshots_of(reference)
    assert path.name.split(".")[2] == hashlib.sha256(path.read_bytes()).hexdigest()[:32]
    with tarfile.open(fileobj=io.BytesIO(zstd.decompress(path.read_bytes()))) as tar:
        manifest = json.load(tar.extractfile(tar.next()))
        assert (manifest["format"], manifest["workspace"]) == (1, str(world.shop))
        assert tar.extractfile(manifest["transcript"]).read() == transcript.read_bytes()
    assert json.loads((path.parent.parent / "sessionferry-archive.json").read_bytes()) == {"format": 1}
    assert os.name == "nt" or [each.stat().st_mode & 0o077 for each in (path, *path.parents[:2])] == [0, 0, 0]


def header(**fields):
    found = tarfile.TarInfo()
    for name, value in fields.items():
        setattr(found, name, value)
    return found


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-20])


def altered(path):
    path.write_bytes(zstd.compress(zstd.decompress(path.read_bytes()).replace(b"walrus", b"narwal")))


@pytest.mark.parametrize(
    ("members", "spoil", "fault"),
    [
        ({"store/../../escaped": b"x"}, None, "member_outside_store"),
        ({"/escaped": b"x"}, None, "member_outside_store"),
        ({"store/..\\..\\escaped": b"x"}, None, "member_outside_store"),
        ({"elsewhere/escaped": b"x"}, None, "member_outside_store"),
        ({"store/link": header(type=tarfile.SYMTYPE, linkname="..")}, None, "member_no_file"),
        ({"store/link": header(type=tarfile.LNKTYPE, linkname="manifest.json")}, None, "member_no_file"),
        ({"store/header": header(type=tarfile.XHDTYPE, size=1 << 40)}, None, "member_no_file"),
        ({"store/huge": header(size=17 << 30)}, None, "snapshot_too_large"),
        (None, cut_short, "snapshot_cut_short"),
        (None, lambda path: path.write_bytes(b""), "snapshot_cut_short"),
        (None, lambda path: path.write_bytes(bytes(500)), "snapshot_checksum"),
        (None, altered, "snapshot_checksum"),
    ],
)
def test_a_bad_file_costs_only_its_conversation(home, members, spoil, fault):
    path = claude_snapshot(archive_folder(), members=members)
    claude_snapshot(archive_folder(), OTHER_ID)
    if spoil:
        spoil(path)
    (damaged,) = result("backup", "--verify", status=1)["damaged"]
    assert (damaged["path"], damaged["notice"]["fields"]["fault"]["code"]) == (str(path), fault)
    found = result("search", "walrus")
    assert [each["sessionId"] for each in found["matches"]] == [OTHER_ID]
    assert found["warnings"]
    assert refusal("restore", ID) == "unreadable"
    done = result("restore")
    assert (done["restored"], [each["sessionId"] for each in done["skipped"]]) == (1, [ID])
    assert not list(home.parent.rglob("escaped"))


def test_only_what_belongs_to_the_conversation_is_restored(home):
    claude_snapshot(archive_folder(), members={"store/settings.json": b"{}", "store/skills/a/SKILL.md": b"x"})
    result("restore")
    assert [name for name in snapshot(home / ".claude") if "." in name.rpartition("/")[2]] == [
        next(path.relative_to(home / ".claude").as_posix() for path in (home / ".claude").rglob(f"{ID}.jsonl"))
    ]


def test_a_newer_format_is_refused(home):
    archive = archive_folder()
    claude_snapshot(archive, format=2)
    assert refusal("restore", ID) == "newer_state"
    claude_snapshot(archive, OTHER_ID)
    (archive / "sessionferry-archive.json").write_text('{"format": 2}', encoding="utf-8")
    assert {refusal(*command) for command in (["backup"], ["backup", "--verify"], ["restore"])} == {"newer_state"}
    found = result("list")
    assert (found["total"], "newer sessionferry" in found["warnings"][0]) == (0, True)
