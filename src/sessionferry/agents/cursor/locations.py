"""Where Cursor keeps things, and how it spells a workspace there."""

from __future__ import annotations

import os
import re

import stringzilla

from sessionferry.environment import Environment

AGENT = "cursor"

# The four formats that a conversation can be stored in.
COMPOSER = "composer"
TAB = "tab"
BLOBS = "blobs"
TRANSCRIPT = "transcript"


def data_folder(env: Environment) -> str:
    return env.folder("CURSOR_DATA_DIR", ".cursor")


def cli_folders(env: Environment) -> list[str]:
    """Builds of the CLI disagree on where their chats go, so all of these are tried."""
    candidates = [
        env.folder("CURSOR_CONFIG_DIR", ".cursor"),
        os.path.join(env.home, ".cursor"),
        os.path.join(env.folder("XDG_CONFIG_HOME", ".config"), "cursor"),
        os.path.join(env.home, ".config", "cursor"),
    ]
    return _existing(candidates)


def editor_folders(env: Environment) -> list[str]:
    if env.platform == "win32":
        parents = [env.folder("APPDATA", "AppData", "Roaming")]
    elif env.platform == "darwin":
        parents = [os.path.join(env.home, "Library", "Application Support")]
    else:
        parents = [env.folder("XDG_CONFIG_HOME", ".config"), os.path.join(env.home, ".config")]
    return _existing([os.path.join(parent, "Cursor", "User") for parent in parents])


def _existing(folders: list[str]) -> list[str]:
    """Each folder once, even if it is linked to from another of these places."""
    found: dict[str, str] = {}
    for folder in filter(os.path.isdir, dict.fromkeys(folders)):
        found.setdefault(os.path.realpath(folder), folder)
    return list(found.values())


def slug(path: str) -> str:
    """The name of a workspace's folder under `projects`, with any drive letter in lower case: Cursor writes both."""
    name = re.sub("[^A-Za-z0-9]+", "-", path).strip("-")
    return name[0].lower() + name[1:] if name[1:2] == "-" else name


def path_of(uri: object) -> str:
    """The path in a `file:` or `vscode-remote:` URI, in VS Code's object form of one, or given plainly; else empty."""
    from urllib.parse import unquote

    if isinstance(uri, dict):
        # On Windows, a remote folder's `fsPath` has backslashes although the remote system has not.
        keys = ("path", "external") if uri.get("scheme") == "vscode-remote" else ("fsPath", "external", "path")
        uri = next(filter(None, map(uri.get, keys)), None)
    if not isinstance(uri, str):
        return ""
    if parts := re.fullmatch(r"(file|vscode-remote)://([^/]*)(/.*)", uri):
        is_share = parts[1] == "file" and parts[2]
        uri = unquote(f"//{parts[2]}{parts[3]}" if is_share else parts[3])
    if re.match(r"/[A-Za-z]:(/|$)", uri):
        return uri[1:].replace("/", "\\")
    return uri if re.match(r"/|\\\\|[A-Za-z]:[\\/]", uri) else ""


def checksum(value: object) -> str:
    """For the stamp of something that has no file of its own."""
    return str(stringzilla.hash(ascii(value)))
