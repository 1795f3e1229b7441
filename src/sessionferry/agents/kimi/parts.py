"""Where a workspace's conversations lie, and what each consists of: one folder, with its subagents inside."""

from __future__ import annotations

import os
import re
from hashlib import sha256

from sessionferry import paths
from sessionferry.agents.kimi import AGENT, store
from sessionferry.agents.kimi.records import PROTOCOL, RECORD, workspace_of
from sessionferry.agents.kimi.retired_store import place_of
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.project_folders import subagent_moves_with
from sessionferry.agents.parts import Parts, newer_format
from sessionferry.engine.plan import Touched
from sessionferry.engine.steps import FlagStale
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import Source
from sessionferry.storage.decoding import ANY, table_at, text_at
from sessionferry.storage.files import entries
from sessionferry.storage.jsonl import first_lines

WORKSPACES = "workspaces.json"


def hashed_key(workspace: str) -> str:
    plain = workspace.replace("\\", "/").rstrip("/")
    slug = re.sub(r"[^a-z0-9._-]+", "-", plain.rpartition("/")[2].lower()).strip("-")[:40].strip("-")
    digest = sha256(plain.encode(errors="replace")).hexdigest()
    return f"wd_{'workspace' if slug in ('', '.', '..') else slug}_{digest[:12]}"


def key_of(root: str, workspace: str) -> str:
    """A Windows folder keeps the key of the spelling that Kimi Code met first."""
    known = known_workspaces(root) if paths.is_windows_path(workspace) else {}
    return next((key for key, path in known.items() if paths.is_same(path, workspace)), hashed_key(workspace))


def known_workspaces(root: str) -> dict[str, str]:
    listed = table_at(ANY.read_or(os.path.join(root, WORKSPACES)), "workspaces")
    return {key: text_at(each, "root") for key, each in listed.items() if re.fullmatch(r"wd_[\w.-]+", key)}


def history_folder(root: str, workspace: str) -> str:
    return os.path.join(root, store.SESSIONS, key_of(root, workspace))


def index_mark(root: str, session_id: str) -> FlagStale:
    """Without it, Kimi Code's picker goes by the old place after a move, and opens an empty conversation there."""
    mark = os.path.join(root, store.SESSIONS, ".index-dirty", f"{session_id}.sessionferry")
    return FlagStale(mark, os.path.join(root, "cache", "query-store"))


def own_folder(source: Source) -> str:
    """Raises UNSUPPORTED for what cannot be changed, or cannot go by itself."""
    folder = store.folder_of_wire(source.path)
    if not (folder and paths.is_within(folder, os.path.join(source.root, store.SESSIONS))):
        raise failure(
            Code.UNSUPPORTED,
            "kimi_only_read",
            "{path} is not in Kimi Code's own store, and is only read.",
            "Bring it there with `sessions open ID --to kimi --new`, or all of Kimi CLI's with `kimi migrate`.",
            path=source.path,
        )
    if parent_id := store.parent_of(source.id):
        raise subagent_moves_with(parent_id)
    return folder


def require_known_protocol(wire: str) -> None:
    header = RECORD.decode_or(next(first_lines(wire, 1), b""))
    version = text_at(header.protocol_version) if header else ""
    if [int(each) for each in re.findall(r"\d{1,9}", version)] > [int(each) for each in PROTOCOL.split(".")]:
        raise newer_format(AGENT, wire, version)


def touched(root: str, session_id: str | None, workspace: str) -> Touched:
    return Touched(agent=AGENT.name, root=root, id=session_id, workspace=workspace)


def parts(env: Environment, source: Source) -> Parts:
    if source.root != store.root_of(env) and source.root == store.retired_root(env):
        place, workspace = place_of(source), AGENT.reader().open(source).info.workspace
    else:
        place = own_folder(source)
        workspace = workspace_of(place)
    inside = sorted((entry.path for entry in entries(place)), key=lambda path: (not path.endswith(store.STATE), path))
    files = [os.path.relpath(path, source.root) for path in inside or [place]]
    return Parts(base=source.root, conversations=[touched(source.root, source.id, workspace)], files=files)


def folders_in(root: str, folder: str) -> dict[str, str]:
    """Each conversation's folder with its workspace. A key says nothing of the folders above a workspace."""
    found = ((each, workspace_of(each)) for each in store.session_folders(root, DiscoveryCache()))
    return {each: workspace for each, workspace in found if paths.is_within(workspace, folder)}


def conversations_in(env: Environment, folder: str) -> list[Touched]:
    root = store.root_of(env)
    return [touched(root, os.path.basename(each), workspace) for each, workspace in folders_in(root, folder).items()]
