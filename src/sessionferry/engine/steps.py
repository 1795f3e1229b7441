"""The steps that plans are made of. They are plain data: journals store them, so their fields only ever grow.

Missing parent folders are created, and removed again by undo. No step but `PutFile` overwrites anything.
"""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from sessionferry.storage.patches import Patches


class _Step(Struct, tag_field="step", tag=True):
    pass


class CreateFile(_Step):
    path: str
    content: bytes
    private: bool = True
    cited_in: str | None = None
    """For a file that others may come to share: undo keeps it while a newer transcript in this folder names it."""
    marks_folder: bool = False
    """For a file that says whose its folder is: undo keeps it while the folder holds any other."""


class FlagStale(_Step):
    """Leave the empty file by which an agent knows that its `cache`, if it has one, is out of date. So does undo."""

    path: str
    cache: str


class AppendToFile(_Step):
    """Add to a transcript that is still `size` bytes long."""

    path: str
    size: int
    content: bytes
    written: tuple[int, str] | None = None
    """The content's length and digest, which a finished operation keeps in its place."""


class PatchFile(_Step):
    """Rewrite atomically, keeping the mode and the mtime. In a `.zst` file, offsets count decompressed bytes."""

    path: str
    patches: Patches
    size: int | None = None
    """The length beforehand. Only that tells a patched file from the old one, where a patch merely extends its end."""


class CopyFile(_Step):
    """Copy the first `size` bytes (default: all) with patches, then add `suffix`. The copy's mtime is now.

    Each end is compressed if its name ends in `.zst`.
    """

    source: str
    path: str
    patches: Patches = Patches()
    size: int | None = None
    suffix: bytes = b""


class PutFile(_Step):
    """Write a file from one that may be gone once the operation has ended, with patches and a `suffix`.

    Each end is compressed if its name ends in `.zst`. The mtime is now.
    """

    source: str
    path: str
    patches: Patches = Patches()
    suffix: bytes = b""
    replaces: str | None = None
    """The digest of the file that is there now, which goes into the operation's backups."""


class PutDatabase(_Step):
    """Copy a new database into place. Undo keeps it if it has gained rows."""

    source: str
    path: str


class CopyTree(_Step):
    """Copy a file or a folder with its links, modes and empty folders. It appears only once it is verified."""

    source: str
    path: str
    keep_times: bool = False
    compare_content: bool = True
    """Otherwise the copy is verified by size."""


class MovePath(_Step):
    """Rename a file or a folder on one disk."""

    source: str
    path: str


class RemovePath(_Step):
    """Take a file or a folder away, into the operation's backups."""

    path: str
    successor: str | None = None
    """Where its content lives on. The step refuses if that is gone, or is the same thing by way of a link."""


class RemoveEmptyFolder(_Step):
    """Does nothing if something is still in it."""

    path: str
    successor: str | None = None
    """The folder that its content went to, which is where links to it should then lead."""


class RemoveCopiedTree(_Step):
    """Delete for good a folder that a `CopyTree` of this plan copied, unless it has changed since."""

    path: str
    copy: str


class RepointLink(_Step):
    """Make a symbolic link whose text is `old` read `new`."""

    path: str
    old: str
    new: str


class ReplaceValue(Struct, frozen=True, tag_field="edit", tag=True):
    """Wherever the selector (see `storage.fields`) finds the string `old`."""

    selector: str
    old: str
    new: str


class RenameKey(Struct, frozen=True, tag_field="edit", tag=True):
    """In the object or table at `parent`. If `new` is there already, it gains only what it lacks and `old` stays."""

    parent: tuple[str, ...]
    old: str
    new: str
    keep_old: bool = False


class AddLine(Struct, frozen=True, tag_field="edit", tag=True):
    line: str


class AddToList(Struct, frozen=True, tag_field="edit", tag=True):
    """To a top-level list of strings in TOML."""

    key: str
    value: str


SharedEdit = ReplaceValue | RenameKey | AddLine | AddToList


class EditSharedFile(_Step):
    """Edit a small file that running agents write too: re-read, change, replace only if unchanged, else retry.

    TOML takes `RenameKey` and `AddToList` only. `AddLine` creates the file if need be.
    """

    path: str
    syntax: Literal["json", "jsonl", "toml"]
    edits: tuple[SharedEdit, ...]


class InsertRow(Struct, frozen=True, tag_field="change", tag=True):
    """Undo refuses if a `watched` column (default: any that is given here) has changed since.

    A `shared` row, such as a project, may exist already, and undo keeps it if others have come to rely on it.
    """

    table: str
    key: dict[str, Any]
    values: dict[str, Any]
    shared: bool = False
    watched: tuple[str, ...] | None = None
    digests: dict[str, bytes] = {}
    """Of its watched texts, which a finished operation keeps in their place."""


class UpdateRow(Struct, frozen=True, tag_field="change", tag=True):
    """`old` and `new` name the same columns, which may be part of the key."""

    table: str
    key: dict[str, Any]
    old: dict[str, Any]
    new: dict[str, Any]


class DeleteRow(Struct, frozen=True, tag_field="change", tag=True):
    """`values` is the rest of the row, and its backup. List dependent rows first: a cascade is refused."""

    table: str
    key: dict[str, Any]
    values: dict[str, Any]


RowChange = InsertRow | UpdateRow | DeleteRow


class ChangeRows(_Step):
    """One short transaction, with foreign keys on."""

    path: str
    changes: tuple[RowChange, ...]


Step = (
    CreateFile
    | FlagStale
    | AppendToFile
    | PatchFile
    | CopyFile
    | PutFile
    | PutDatabase
    | CopyTree
    | MovePath
    | RemovePath
    | RemoveEmptyFolder
    | RemoveCopiedTree
    | RepointLink
    | EditSharedFile
    | ChangeRows
)
