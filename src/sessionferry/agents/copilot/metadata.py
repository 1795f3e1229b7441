"""`workspace.yaml`, by which Copilot lists a conversation and chooses the folder to resume it in."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from contextlib import suppress

import yaml

from sessionferry.agents.copilot import store
from sessionferry.storage.decoding import table_at
from sessionferry.storage.patches import Patch, Patches

_TEXT_ONLY = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # A title such as `no` or `1e3` stays what it is.


def read(transcript: str) -> dict[str, str]:
    """Empty if it is absent or malformed, since the events say nearly as much."""
    if folder := store.folder_of(transcript):
        path = os.path.join(folder, store.METADATA)
        with suppress(FileNotFoundError, yaml.YAMLError, RecursionError), open(path, "rb") as file:
            values = table_at(yaml.load(file.read(), _TEXT_ONLY))
            return {key: value for key, value in values.items() if isinstance(value, str) and value != "null"}
    return {}


def encode(values: Mapping[str, object]) -> bytes:
    return yaml.safe_dump(dict(values), allow_unicode=True, sort_keys=False, width=sys.maxsize).encode()


def patches(path: str, wanted: Mapping[str, str]) -> Patches:
    """Changes the values of these keys, and no other byte."""
    if not wanted:
        return Patches()
    with open(path, encoding="utf-8", newline="") as file:
        text = file.read()
    found, document = [], yaml.compose(text, yaml.BaseLoader)
    for key, value in document.value if document else ():
        if key.value in wanted and wanted[key.value] != value.value:
            start = key.start_mark.index
            old = text[start : value.end_mark.index].rstrip()
            new = encode({key.value: wanted[key.value]}).rstrip()
            ending = text[start + len(old) :][:1].encode()  # So that `/w/app` is not taken for the start of `/w/app2`.
            found.append(Patch(len(text[:start].encode()), old.encode() + ending, new + ending))
    return Patches.of(found)
