"""Finding Cursor's chats. One id can be in several stores, and is one conversation.

The modules that open databases are imported only once one of them has changed.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

import stringzilla

from sessionferry.agents.cursor.records import NAME, Chat, Composers, Copy, Project, Window, meta_path, slug
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.linked_folders import subfolders
from sessionferry.environment import Environment
from sessionferry.model import Source, pack
from sessionferry.storage import files
from sessionferry.storage.decoding import ANY, text_at
from sessionferry.storage.files import is_link

_MAX_NESTING = 8


def roots(env: Environment) -> list[str]:
    kinds = ("projects", "chats", "acp-sessions")
    folders = _existing([_data_folder(env), *_cli_folders(env)])
    with_chats = [root for root in folders if any(os.path.isdir(os.path.join(root, name)) for name in kinds)]
    return with_chats + _existing(_editor_folders(env))


def locations(env: Environment) -> list[str]:
    editors = map(os.path.dirname, _editor_folders(env))
    return list(dict.fromkeys([_data_folder(env), *_cli_folders(env), *editors]))


def folders(env: Environment) -> dict[str, str]:
    """Every root that there may be, by the names that archives hold."""
    cli, editors = _cli_folders(env), _editor_folders(env)
    return {
        "data": _data_folder(env),
        **dict(zip(("cli", "cli-home", "cli-xdg", "cli-config"), cli, strict=True)),
        "editor": editors[0],
        "editor-config": editors[-1],
    }


def _data_folder(env: Environment) -> str:
    return env.folder("CURSOR_DATA_DIR", ".cursor")


def _cli_folders(env: Environment) -> list[str]:
    """Builds of the CLI disagree on where their chats go, so all of these are tried."""
    return [
        env.folder("CURSOR_CONFIG_DIR", ".cursor"),
        os.path.join(env.home, ".cursor"),
        os.path.join(env.folder("XDG_CONFIG_HOME", ".config"), "cursor"),
        os.path.join(env.home, ".config", "cursor"),
    ]


def _editor_folders(env: Environment) -> list[str]:
    if env.platform == "win32":
        parents = [env.folder("APPDATA", "AppData", "Roaming")]
    elif env.platform == "darwin":
        parents = [os.path.join(env.home, "Library", "Application Support")]
    else:
        parents = [env.folder("XDG_CONFIG_HOME", ".config"), os.path.join(env.home, ".config")]
    return [os.path.join(parent, "Cursor", "User") for parent in parents]


def _existing(folders: list[str]) -> list[str]:
    """Each folder once, even if it is linked to from another of these places."""
    found: dict[str, str] = {}
    for folder in filter(os.path.isdir, dict.fromkeys(folders)):
        found.setdefault(os.path.realpath(folder), folder)
    return list(found.values())


def discover(env: Environment, cache: DiscoveryCache) -> list[Source]:
    data = _data_folder(env)
    projects = _subfolders(cache, os.path.join(data, "projects"))
    workspaces: set[str] = set()
    found = [chat for root in _existing(_editor_folders(env)) for chat in _editor_chats(root, workspaces, cache)]
    found += [chat for root in _existing(_cli_folders(env)) for chat in _cli_chats(root, cache)]
    found += [chat for project in projects for chat in _sdk_chats(data, project, cache)]
    transcripts = [
        transcript
        for project in projects
        for transcript in _transcripts(data, project, f"{project}{os.sep}agent-transcripts", "", cache)
    ]
    found += [chat for _, chat in sorted(transcripts, key=lambda pair: -pair[0])]
    chats: dict[str, Chat] = {}
    for chat in found:  # Earlier records outrank later ones.
        chats[chat.id] = chats[chat.id].learn(chat) if chat.id in chats else chat
    _link_subagents(chats)
    _add_projects(list(chats.values()), workspaces, env.home)
    return [source_of(chat) for chat in chats.values()]


def source_of(chat: Chat) -> Source:
    """The facts hold the stamp of each copy, so their hash stands for everything that the reader depends on."""
    facts, best = pack(chat), chat.copies[0]
    size = sum(copy.size for copy in chat.copies)
    return Source(NAME, chat.id, best.path, best.root, str(stringzilla.hash(facts)), size, facts)


def _subfolders(cache: DiscoveryCache, *parents: str) -> list[str]:
    """Cursor's own names are ASCII, and a name that is not even Unicode could not be printed."""
    return [path for _, path in subfolders(cache, *parents) if os.path.basename(path).isprintable()]


def _editor_chats(root: str, workspaces: set[str], cache: DiscoveryCache) -> Iterator[Chat]:
    """Adds each window's workspace to `workspaces`."""
    folders = _subfolders(cache, os.path.join(root, "workspaceStorage"))
    windows = {os.path.basename(folder): _window(root, folder, cache) for folder in folders}
    workspaces.update(window.workspace for window in windows.values())
    owners = {chat_id: Chat(window=name) for name, window in windows.items() for chat_id in window.mentioned}
    owners |= {chat.id: chat.learn(Chat(window=name)) for name, window in windows.items() for chat in window.owned}
    for chat in _composers(root, cache):
        if owner := owners.get(chat.id):
            chat.learn(owner)
        if not chat.workspace and chat.window in windows:
            chat.workspace = windows[chat.window].workspace
        yield chat
    yield from (tab for window in windows.values() for tab in window.tabs)


def _window(root: str, folder: str, cache: DiscoveryCache) -> Window:
    def find(_: Window | None) -> Window:
        from sessionferry.agents.cursor import editor

        return editor.window(root, path)

    if (stamp := files.database_stamp(path := f"{folder}{os.sep}state.vscdb")) == "-":
        return Window()
    stamp += files.stamp(f"{folder}{os.sep}workspace.json")
    return cache.recall(f"{NAME} window {path}", stamp, Window, find, has_titles=False) or Window()


def _composers(root: str, cache: DiscoveryCache) -> list[Chat]:
    def find(previous: Composers | None) -> Composers:
        from sessionferry.agents.cursor import editor

        return editor.composers(root, path, previous.chats if previous else [])

    if (stamp := files.database_stamp(path := os.path.join(root, "globalStorage", "state.vscdb"))) == "-":
        return []
    found = cache.recall(f"{NAME} composers {path}", stamp, Composers, find, has_titles=False) or Composers()
    return [chat.learn(found.headers[chat.id]) if chat.id in found.headers else chat for chat in found.chats]


def _cli_chats(root: str, cache: DiscoveryCache) -> list[Chat]:
    def find(previous: list[Chat] | None) -> list[Chat]:
        from sessionferry.agents.cursor import blobs

        known = {(chat.copies[0].path, chat.copies[0].stamp): chat for chat in previous or ()}
        chats = (known.get((path, stamp)) or blobs.cli_chat(root, path, stamp) for path, stamp in stamps.items())
        return [chat for chat in chats if chat]

    parents = [*_subfolders(cache, os.path.join(root, "chats")), os.path.join(root, "acp-sessions")]
    paths = [f"{folder}{os.sep}store.db" for folder in _subfolders(cache, *parents)]
    stamps = {path: f"{files.database_stamp(path)} {files.stamp(meta_path(path))}" for path in paths}
    stamp = str(stringzilla.hash(pack(stamps)))
    return (stamps and cache.recall(f"{NAME} chats {root}", stamp, list[Chat], find)) or []


def _sdk_chats(root: str, project: str, cache: DiscoveryCache) -> Iterator[Chat]:
    def find(_: list[Chat] | None) -> list[Chat]:
        from sessionferry.agents.cursor import blobs

        return blobs.sdk_chats(root, index)

    for entry in cache.entries(f"{project}{os.sep}sdk-agent-store"):
        if (stamp := files.database_stamp(index := os.path.join(entry.path, "index.db"))) != "-":
            for chat in cache.recall(f"{NAME} agents {index}", stamp, list[Chat], find) or ():
                chat.copies[0].stamp = files.database_stamp(chat.copies[0].path)
                yield chat


def _transcripts(
    root: str, project: str, folder: str, parent: str, cache: DiscoveryCache
) -> Iterator[tuple[int, Chat]]:
    """`ID.jsonl`, `ID/ID.jsonl` and `ID/subagents/CHILD.jsonl`, or `.txt` in their place; each with its mtime."""
    listing = cache.listing(folder, (".jsonl", ".txt"))
    for name, status in sorted(listing.files.items()):
        stem, _, suffix = name.rpartition(".")
        is_wanted = stem and name.isprintable() and (suffix == "jsonl" or f"{stem}.jsonl" not in listing.files)
        if is_wanted and (stamped := listing.stamped(name, cache.warn)):
            copy = Copy("transcript", folder + os.sep + name, root, *stamped)
            yield status[2] if status else 0, Chat(stem, [copy], parent_id=parent, project_folder=project)
    for name in sorted(listing.others):
        if name.isprintable() and not is_link(path := folder + os.sep + name):
            inner_parent = os.path.basename(folder) if name == "subagents" else parent
            yield from _transcripts(root, project, path, inner_parent, cache)


def _link_subagents(chats: dict[str, Chat]) -> None:
    """Either side may name the other, and a subagent works where its parent does."""
    for chat in chats.values():
        for child_id in chat.subagent_ids:
            if (child := chats.get(child_id)) and child is not chat:
                child.parent_id = child.parent_id or chat.id
    for chat in chats.values():
        ancestor = chats.get(chat.parent_id)
        if ancestor and chat.copies[-1].form == "transcript":
            ancestor.subagent_transcripts[chat.id] = chat.copies[-1].path
        for _ in range(_MAX_NESTING):
            if ancestor and not chat.workspace:
                chat.workspace, ancestor = ancestor.workspace, chats.get(ancestor.parent_id)


def _add_projects(chats: list[Chat], workspaces: set[str], home: str) -> None:
    """Give the reader its clues to the workspaces that nothing records."""
    if not (unplaced := [chat for chat in chats if chat.project_folder and not chat.workspace]):
        return
    by_slug: dict[str, list[str]] = {}
    for path in sorted(workspaces.union(chat.workspace for chat in chats)):
        by_slug.setdefault(slug(path), []).append(path)
    projects: dict[str, Project] = {}
    for chat in unplaced:
        if (folder := chat.project_folder) not in projects:
            name = slug(os.path.basename(folder))
            trusted = text_at(ANY.read_or(os.path.join(folder, ".workspace-trusted")), "workspacePath")
            projects[folder] = Project(name, trusted, by_slug.get(name, []), home)
        chat.project = projects[folder]
