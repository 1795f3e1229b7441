"""What discovery learns of a chat and passes to the reader, and the forms in which Cursor names a workspace."""

from __future__ import annotations

import re
from typing import Any, Literal

from msgspec import Struct, field

from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Info, Turn
from sessionferry.storage.decoding import ANY, Damage

NAME = "cursor"


class Copy(Struct, array_like=True):
    """A chat as one store holds it."""

    form: Literal["composer", "tab", "blobs", "transcript"]
    path: str
    root: str
    stamp: str
    size: int = 0
    root_blob: str = ""
    """For a chat of the SDK, whose database does not name its own."""


class Project(Struct, array_like=True):
    """The clues to a workspace that no store records."""

    slug: str
    trusted: str
    """The path in the project's `.workspace-trusted`."""
    known: list[str]
    """The workspaces of other chats and windows that have this slug."""
    home: str


class Chat(Struct, omit_defaults=True):
    """All that is known of a conversation without reading it. It reaches the reader as `Source.facts`."""

    id: str = ""
    copies: list[Copy] = []
    """The richest first."""
    title: str = ""
    created_ms: int | None = None
    updated_ms: int | None = None
    is_archived: bool = False
    is_headless: bool = False
    parent_id: str = ""
    subagent_ids: list[str] = []
    subagent_transcripts: dict[str, str] = {}
    workspace: str = ""
    window: str = ""
    """The editor's id of the workspace."""
    project_folder: str = ""
    project: Project | None = None

    def learn(self, other: Chat) -> Chat:
        """Take from another record of this chat its copies, and whatever is not known yet."""
        copies = self.copies + other.copies
        for name in self.__struct_fields__:
            if not getattr(self, name) and (value := getattr(other, name)):
                setattr(self, name, value)
        self.copies = copies
        return self


class Window(Struct):
    """What the editor's database for one workspace says."""

    workspace: str = ""
    tabs: list[Chat] = []
    """The chats of the editor's first generation, which it holds itself."""
    owned: list[Chat] = []
    mentioned: list[str] = []
    """Ids of the chats that were open in it, which need not have been begun there."""


class Composers(Struct):
    """What the editor's global database says."""

    chats: list[Chat] = []
    """Each as its own row describes it, so that it need not be parsed again while that row stays the same."""
    headers: dict[str, Chat] = {}


class Notes(Struct):
    """What the reader of one copy learns on its way, besides the turns."""

    info: Info = field(default_factory=Info)
    damage: Damage = field(default_factory=Damage)
    rewound: list[Turn] = []
    aside: set[str] = set()
    """Ids of turns that are history, although Cursor no longer lists them or sends them to the model."""


def meta_path(blob_store: str) -> str:
    return blob_store.removesuffix("store.db") + "meta.json"


def damaged(path: str) -> SessionsError:
    hint = "Check that Cursor itself can open this chat."
    return failure(Code.UNREADABLE, "cursor_chat_damaged", "The chat in {path} is damaged or gone.", hint, path=path)


def unpacked(value: Any) -> Any:
    """The editor stores objects as JSON inside strings, but not always."""
    return ANY.decode_or(value, value) if isinstance(value, str) and value.startswith("{") else value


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
