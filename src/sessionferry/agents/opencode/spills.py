"""Long tool output, which OpenCode cuts short in the conversation and keeps whole in a file for a week."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from sessionferry.paths import is_within
from sessionferry.storage.decoding import ANY

_FROM_SPILL_FOLDER = re.compile(r".*[\\/](tool-output|shell)[\\/](.+)")
_RECORDED_PATH = re.compile(rb'"outputPath"\s*:\s*("(?:[^"\\]|\\.)*+")')
# The shell tool of 2.x names its file only in a note below the output.
_NOTE = re.compile(r"; full output saved to ([^\n]{1,4096}?\.out)\]")
_STORED_NOTE = re.compile(_NOTE.pattern.encode())


def spill_file(data_folder: str, recorded: object) -> str | None:
    """The file in this store's own folder, wherever the store was when the path was recorded."""
    match = _FROM_SPILL_FOLDER.fullmatch(recorded) if isinstance(recorded, str) and "\0" not in recorded else None
    if not match:
        return None
    folder = os.path.realpath(os.path.join(data_folder, match[1]))
    path = os.path.realpath(os.path.join(folder, *re.split(r"[\\/]", match[2])))
    return path if is_within(path, folder) and os.path.isfile(path) else None


def whole_output(data_folder: str, recorded: object, shown: str) -> str:
    if not recorded and (notes := _NOTE.findall(shown)):
        recorded = notes[-1]
    if not (path := spill_file(data_folder, recorded)):
        return shown
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return shown


def spill_files_named_in(data_folder: str, document: bytes) -> Iterator[str]:
    for recorded in _RECORDED_PATH.findall(document) + [b'"%s"' % each for each in _STORED_NOTE.findall(document)]:
        if path := spill_file(data_folder, ANY.decode_or(recorded)):
            yield path
