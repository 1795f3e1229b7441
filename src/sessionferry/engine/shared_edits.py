"""Applying and reversing the edits of an `EditSharedFile` on its content, leaving all other bytes alone."""

from __future__ import annotations

import hashlib
import json
import re
import tomllib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any

from msgspec import Struct

from sessionferry.engine.steps import AddLine, AddToList, EditSharedFile, RenameKey, ReplaceValue, SharedEdit
from sessionferry.errors import Code, failure
from sessionferry.storage import fields, jsonc
from sessionferry.storage.patches import Patch, Patches

_TOML_KEY = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*')(?=[ \t]*[\].=])""")


class WayBack(Struct):
    """What reverses the edits. It is no copy of the file, which can hold credentials and every prompt ever typed."""

    start: bytes | None
    """The digest of the file as it was; None if there was none."""
    patches: list[Patches] = []
    """From the edited content, one after the other."""
    merged_keys: list[str] = []
    """The new keys that were there already."""
    own_lines: set[bytes] = set()
    """Digests of the lines that named the new place of their own accord."""

    def exactly(self, content: bytes) -> bytes | None:
        for patches in self.patches:
            content = patches.apply_to(content)
        return None if self.start is None else content

    def is_start(self, content: bytes) -> bool:
        return _digest(content) == self.start


def edited(step: EditSharedFile, content: bytes) -> bytes:
    return _apply(step, step.edits, content)


def edited_reversibly(step: EditSharedFile, before: bytes | None) -> tuple[bytes | None, WayBack]:
    way_back = WayBack(None if before is None else _digest(before))
    if before is None and not any(isinstance(edit, AddLine) for edit in step.edits):
        return None, way_back
    content = before or b""
    if step.syntax != "jsonl":
        renames = (edit for edit in step.edits if isinstance(edit, RenameKey))
        way_back.merged_keys = [edit.new for edit in renames if edit.new in _table(_parse(step, content), edit.parent)]
    elif opposites := _opposites(step, way_back):
        pairs = zip(content.split(b"\n"), _apply(step, opposites, content).split(b"\n"), strict=True)
        way_back.own_lines = {_digest(line) for line, reversed_line in pairs if line != reversed_line}
    for batch in _batches(step.edits):
        earlier, content = content, _apply(step, batch, content)
        way_back.patches.insert(0, _difference(content, earlier))
    return content, way_back


def unedited(step: EditSharedFile, content: bytes, way_back: WayBack) -> bytes:
    """Reverse the edits in a file that others have changed since. Settings that were copied or merged stay."""
    for edit in reversed(step.edits):
        if isinstance(edit, AddLine):
            head, found, tail = content.rpartition(_line(edit))
            content = head + tail if found else content
    reversed_content = _apply(step, _opposites(step, way_back), content)
    if not way_back.own_lines:
        return reversed_content
    pairs = zip(content.split(b"\n"), reversed_content.split(b"\n"), strict=True)
    return b"\n".join(line if _digest(line) in way_back.own_lines else reversed_line for line, reversed_line in pairs)


def _opposites(step: EditSharedFile, way_back: WayBack) -> list[SharedEdit]:
    opposites: list[SharedEdit] = []
    for edit in reversed(step.edits):
        if isinstance(edit, ReplaceValue):
            opposites.append(ReplaceValue(edit.selector, edit.new, edit.old))
        elif isinstance(edit, RenameKey) and not edit.keep_old and edit.new not in way_back.merged_keys:
            opposites.append(RenameKey(edit.parent, edit.new, edit.old))
    return opposites


def _batches(edits: Sequence[SharedEdit]) -> list[Sequence[SharedEdit]]:
    """Each changes the content either within its lines or in one place."""
    return [
        [edit for edit in edits if isinstance(edit, ReplaceValue)],
        *([edit] for edit in edits if isinstance(edit, RenameKey | AddToList)),
        [edit for edit in edits if isinstance(edit, AddLine)],
    ]


def _difference(content: bytes, wanted: bytes) -> Patches:
    lines, wanted_lines = content.split(b"\n"), wanted.split(b"\n")
    if len(lines) != len(wanted_lines):
        lines, wanted_lines = [content], [wanted]
    patches, offset = [], 0
    for old, new in zip(lines, wanted_lines, strict=True):
        if old != new:
            head = _shared_length(old, new)
            tail = _shared_length(old[head:][::-1], new[head:][::-1])
            patches.append(Patch(offset + head, old[head : len(old) - tail], new[head : len(new) - tail]))
        offset += len(old) + 1
    return Patches.of(patches)


def _shared_length(one: bytes, other: bytes) -> int:
    """By bisection, since a loop over the bytes of a large file is slow."""
    return bisect_left(range(1, min(len(one), len(other)) + 1), True, key=lambda length: one[:length] != other[:length])


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _apply(step: EditSharedFile, edits: Sequence[SharedEdit], content: bytes) -> bytes:
    content = _replace_values(step, [edit for edit in edits if isinstance(edit, ReplaceValue)], content)
    for edit in edits:
        if isinstance(edit, RenameKey):
            content = _rename_key(step, edit, content)
        elif isinstance(edit, AddToList):
            content = _add_to_list(edit, content)
        elif isinstance(edit, AddLine) and not content.endswith(_line(edit)):
            content += (b"\n" if content and not content.endswith(b"\n") else b"") + _line(edit)
    return content


def _line(edit: AddLine) -> bytes:
    return edit.line.rstrip("\n").encode() + b"\n"


def _replace_values(step: EditSharedFile, edits: Iterable[ReplaceValue], content: bytes) -> bytes:
    by_selector: dict[str, dict[str, str]] = {}
    for edit in edits:
        by_selector.setdefault(edit.selector, {})[edit.old] = edit.new
    if not by_selector:
        return content
    rewriter = fields.FieldRewriter({selector: _lookup(pairs) for selector, pairs in by_selector.items()})
    if step.syntax == "jsonl":
        return b"\n".join(map(rewriter.rewrite, content.split(b"\n")))
    return Patches.of(rewriter.patches(jsonc.without_comments(content))).apply_to(content)


def _lookup(pairs: dict[str, str]) -> Callable[[Any], Any]:
    return fields.only_text(lambda value: pairs.get(value, value))


def _parse(step: EditSharedFile, content: bytes) -> Any:
    try:
        text = content.decode("utf-8-sig")
        return tomllib.loads(text) if step.syntax == "toml" else json.loads(text)
    except (ValueError, RecursionError) as error:
        hint = "Mend it, then try again."
        raise failure(
            Code.BAD_CONFIG, "settings_damaged", "{path} cannot be read ({cause}).", hint, path=step.path, cause=error
        ) from None


def _table(document: Any, parent: tuple[str, ...]) -> Any:
    for name in parent:
        document = document.get(name) if isinstance(document, Mapping) else None
    return document if isinstance(document, Mapping) else {}


def _rename_key(step: EditSharedFile, edit: RenameKey, content: bytes) -> bytes:
    table = _table(_parse(step, content), edit.parent)
    if edit.old not in table or edit.old == edit.new:
        return content
    if step.syntax == "json":
        return _rename_json_key(edit, table, content)
    if edit.keep_old or edit.new in table:
        return _merge_toml_key(edit, table, content)
    return _rename_toml_key(edit, content)


def _fill_in(target: MutableMapping[str, Any], key: str, value: Any) -> None:
    """Give `target[key]` whatever it lacks of `value`. An agent fills a new folder's entry with empty defaults."""
    if isinstance(target.get(key), MutableMapping) and isinstance(value, Mapping):
        for inner, inner_value in value.items():
            _fill_in(target[key], inner, inner_value)
    elif key not in target or (target[key] in (None, [], "") and value):
        target[key] = value


def _rename_json_key(edit: RenameKey, table: dict[str, Any], content: bytes) -> bytes:
    start = fields.root_start(content)
    for name in edit.parent:
        start = {child.name: child for child in fields.children(content, start)}[name].value.start
    members = {child.name: child for child in fields.children(content, start)}
    old = members[edit.old]
    new_key = fields.respell(content[old.key.start : old.key.end], edit.old, edit.new)
    if edit.new in members:
        unmerged = json.dumps(table[edit.new])
        _fill_in(table, edit.new, table[edit.old])
        if json.dumps(table[edit.new]) == unmerged:
            return content
        span, text = members[edit.new].value, fields.respell(b"", None, table[edit.new])
    elif edit.keep_old:
        span, text = fields.Span(old.value.end, old.value.end), b"," + new_key + content[old.key.end : old.value.end]
    else:
        span, text = old.key, new_key
    return content[: span.start] + text + content[span.end :]


def _rename_toml_key(edit: RenameKey, content: bytes) -> bytes:
    """Respell the key where it stands: tomlkit would move its table. The parser says which look-alikes are the key."""
    text = content.decode()
    for match in reversed(list(_TOML_KEY.finditer(text))):
        is_literal = match[0].startswith("'") and "'" not in edit.new
        spelled = f"'{edit.new}'" if is_literal else json.dumps(edit.new, ensure_ascii=False)
        renamed = text[: match.start()] + spelled + text[match.end() :]
        try:
            if next(iter(tomllib.loads(f"{match[0]} = 0"))) != edit.old:
                continue
            before, after = (
                _table(tomllib.loads(each.removeprefix("\ufeff")), edit.parent) for each in (text, renamed)
            )
        except tomllib.TOMLDecodeError:
            continue
        if after.get(edit.new) != before.get(edit.new):
            text = renamed
    return text.encode()


def _merge_toml_key(edit: RenameKey, table: dict[str, Any], content: bytes) -> bytes:
    return _with_tomlkit(content, lambda document: _fill_in(_table(document, edit.parent), edit.new, table[edit.old]))


def _add_to_list(edit: AddToList, content: bytes) -> bytes:
    def add(document: Any) -> None:
        if edit.value not in document.setdefault(edit.key, []):
            document[edit.key].append(edit.value)

    return _with_tomlkit(content, add)


def _with_tomlkit(content: bytes, change: Callable[[Any], None]) -> bytes:
    import tomlkit

    text = content.decode()
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    document = tomlkit.parse(text.removeprefix(mark))
    change(document)
    return (mark + tomlkit.dumps(document)).encode()
