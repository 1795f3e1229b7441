"""The fields that locate a conversation, and what they become when it is moved or copied."""

from __future__ import annotations

import ntpath
import os
import posixpath
import re
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents.workbuddy import layout
from sessionferry.agents.workbuddy.selection import Filed
from sessionferry.paths import Relocation
from sessionferry.storage.decoding import ANY
from sessionferry.storage.fields import FieldRewriter, Rules, only_text, patch_lines
from sessionferry.storage.patches import Patch, Patches

_SPILL_NOTICE = b"Full output saved to: "
_SPILL_PATH = re.compile(
    r"(?:<persisted-output>\n)?Output too large \([^\n]*?Full output saved to: [^\n]*?[\\/]projects[\\/]"
    r"(?P<project>[^\\/\n]+)(?P<slash>[\\/])(?P<id>[^\\/\n]+)[\\/](?=tool-results|subagents)"
)
_SPILL_FIELDS = ("output", "output.text", "output.*.text")
_SPILL_FIELDS_OF_THE_VIEW = ("providerData.toolResult.content", "providerData.toolResult.renderer.value")
_DESCRIPTOR = "providerData.toolResult.subAgent.descriptor"
_FILE_URI = re.compile(r"file://(?P<slash>/(?=[A-Za-z](?::|%3[Aa])))?")


class Journey(Struct, frozen=True):
    """Where one conversation goes, under the same id (a move) or another (a copy)."""

    source: Filed
    path: str
    id: str
    workspace: str
    relocation: Relocation | None
    """None if its folder stays where it is."""


class Rewritten(NamedTuple):
    patches: Patches
    size: int
    """Up to the end of the last whole record."""
    lacks_newline: bool


class Repointer:
    def __init__(self, journey: Journey, companions: Mapping[str, Journey]) -> None:
        """`companions` travel in the same operation: a fork cites the spilled output of its original."""
        self.backup_names: dict[str, str] = {}
        """From the old to the new name of each backed-up file met so far, both without `@vN`."""
        self._journey = journey
        self._companions = companions

    def transcript(self, path: str) -> Rewritten:
        rules = self._record_rules(is_own=path == self._journey.source.path)
        spill_rules = dict.fromkeys(_SPILL_FIELDS + _SPILL_FIELDS_OF_THE_VIEW, only_text(self._spill_path))
        plain, with_spill = FieldRewriter(rules), FieldRewriter({**rules, **spill_rules})
        size, lacks_newline = 0, False

        def patches_of(line: bytes, offset: int) -> list[Patch]:
            nonlocal size, lacks_newline
            if not line.endswith(b"\n") and ANY.decode_or(line) is None:
                return []
            size, lacks_newline = offset + len(line), not line.endswith(b"\n")
            if b'"trackedFileBackups"' in line:
                self._note_backups(ANY.decode_or(line))
            return (with_spill if _SPILL_NOTICE in line else plain).patches(line, offset)

        patches = patch_lines(path, patches_of, end=os.path.getsize(path))
        return Rewritten(patches, size, lacks_newline)

    def meta(self, path: str) -> Patches:
        return _patches(path, {"cwd": only_text(self._cwd), "*": only_text(self._id)})

    def artifacts(self, path: str) -> Patches:
        rules = {"uri": only_text(self._uri), "_meta.ownerConversationId": only_text(self._id)}
        return _patches(path, {f"{at}.{name}": rule for at in ("artifacts.*", "*") for name, rule in rules.items()})

    def _record_rules(self, is_own: bool) -> Rules:
        old_id, new_id = self._journey.source.id, self._journey.id
        rules: dict[str, Callable[[str], str]] = {"cwd": self._cwd, "meta.cwd": self._cwd}
        if new_id != old_id:
            # The engine takes a conversation's id from its records, whatever the file is called.
            rules["sessionId"] = (lambda _: new_id) if is_own else self._id
            rules["_meta.baggage"] = lambda text: text.replace(f"session_id={old_id}", f"session_id={new_id}")
            rules |= dict.fromkeys(
                ["meta.*", f"{_DESCRIPTOR}.rootSessionId", f"{_DESCRIPTOR}.parentSessionId"], self._id
            )
        return {selector: only_text(change) for selector, change in rules.items()}

    def _id(self, value: str) -> str:
        return self._journey.id if value == self._journey.source.id else value

    def _cwd(self, value: str) -> str:
        journey = self._journey
        if journey.relocation and journey.relocation.covers(value):
            return journey.relocation.apply(value)
        if journey.relocation and value != journey.source.recorded:
            return value
        return paths.spelled_like(layout.engine_spelling(journey.workspace), value) if value else value

    def _spill_path(self, text: str) -> str:
        cited = _SPILL_PATH.match(text)
        if not cited or not (owner := self._companions.get(cited["id"])):
            return text
        project = os.path.basename(os.path.dirname(owner.path))
        return text[: cited.start("project")] + project + cited["slash"] + owner.id + text[cited.end("id") :]

    def _uri(self, uri: str) -> str:
        relocation, scheme = self._journey.relocation, _FILE_URI.match(uri)
        if not relocation or not scheme:
            return relocation.apply(uri) if relocation else uri
        spelled = uri[scheme.end() :]
        path = unquote(spelled)
        if (moved := relocation.apply(path)) == path:
            return uri
        if path != spelled or not re.search(r"[^!-~]", spelled):
            moved = quote(moved, safe="/\\" if "%3a" in spelled[:4].lower() else "/\\:")
        return scheme[0] + moved

    def _note_backups(self, record: Any) -> None:
        match record:
            case {"snapshot": {"trackedFileBackups": dict(tracked)}}:
                old = self._journey.source.recorded or self._journey.source.workspace
                for name in tracked:
                    self.backup_names[_backup_name(old, name)] = _backup_name(self._cwd(old), name)


def _backup_name(workspace: str, name: str) -> str:
    system = ntpath if paths.is_windows_path(workspace) else posixpath
    return sha256(system.normpath(system.join(workspace, name)).encode(errors="replace")).hexdigest()[:16]


def _patches(path: str, rules: Rules) -> Patches:
    with open(path, "rb") as file:
        return Patches.of(FieldRewriter(rules).patches(file.read()))
