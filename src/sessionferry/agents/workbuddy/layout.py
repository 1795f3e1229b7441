"""Where the engine keeps things under a root."""

from __future__ import annotations

import os
import re

from sessionferry import paths

_LONGEST_NAME_BYTES = 255
_KEPT_NAME_BYTES = 180
_BASE_36 = "0123456789abcdefghijklmnopqrstuvwxyz"
_EXTENSIONS = {"image/jpeg": "jpg", "image/svg+xml": "svg"} | {
    f"image/{name}": name for name in ("png", "gif", "webp", "bmp", "tiff")
}


def engine_spelling(workspace: str) -> str:
    """As in transcripts: on Windows with backslashes and a lower-case drive."""
    return paths.spelled_like(workspace, "c:\\x") if paths.is_windows_path(workspace) else workspace


def app_spelling(workspace: str) -> str:
    """As in most rows of the database: on Windows with backslashes and an upper-case drive."""
    return paths.spelled_like(workspace, "C:\\x") if paths.is_windows_path(workspace) else workspace


def project_id(workspace: str) -> str:
    """The name of a workspace's history folder. It is lossy: `a/b-c` and `a/b/c` share one."""
    name = re.sub(r"[/\\:-]+", "-", engine_spelling(workspace)).strip("-")
    encoded = name.encode(errors="replace")
    if len(encoded) <= _LONGEST_NAME_BYTES:
        return name
    digest = 5381
    for byte in encoded:
        digest = (digest * 33 ^ byte) & 0xFFFFFFFF
    return f"{encoded[:_KEPT_NAME_BYTES].decode(errors='ignore')}-{_base_36(digest)}"


def _base_36(number: int) -> str:
    return (_base_36(number // 36) if number >= 36 else "") + _BASE_36[number % 36]


def project_folder(root: str, workspace: str) -> str:
    return os.path.join(root, "projects", project_id(workspace))


def transcript_path(root: str, workspace: str, session_id: str) -> str:
    return os.path.join(project_folder(root, workspace), f"{session_id}.jsonl")


def is_filed_under(transcript: str, workspace: str) -> bool:
    folder, wanted = os.path.basename(os.path.dirname(transcript)), project_id(workspace)
    return folder.lower() == wanted.lower() if paths.is_windows_path(workspace) else folder == wanted


def workspace_of(transcript: str, recorded: str, listed: str) -> str:
    """The transcript's `cwd`, unless only the database's explains where the file lies, as after a move by hand."""
    if recorded and listed and not is_filed_under(transcript, recorded) and is_filed_under(transcript, listed):
        return listed
    return recorded or listed


def side_folder(transcript: str) -> str:
    """Holds `subagents` and `tool-results`."""
    return transcript.removesuffix(".jsonl")


def meta_path(transcript: str) -> str:
    return side_folder(transcript) + ".meta.json"


def parent_id(transcript: str) -> str | None:
    """The conversation whose subagent wrote this transcript."""
    parent, folder = os.path.split(os.path.dirname(transcript))
    return os.path.basename(parent) if folder == "subagents" and os.path.basename(parent) != "projects" else None


def blob_path(root: str, digest: str, media_type: str) -> str:
    return os.path.join(root, "blobs", digest[:2], f"{digest}.{_EXTENSIONS.get(media_type, 'bin')}")
