"""The patch text that OpenAI's models write for `apply_patch`, to and from neutral actions."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sessionferry.model import Action, Delete, Edit, Move, Write

# Each starts with the line break before it, which the regex engine finds far more quickly than a `^`.
_FILE_HEADING = re.compile(r"\n\*\*\* (Add File|Update File|Delete File|Move to): (.+)")
_HUNK_HEADING = re.compile(r"\n@@.*")
_END = re.compile(r"\n\*\*\* End (?:Patch|of File)\s*(?:(?<=\n)\*\*\* End (?:Patch|of File)\s*)*")


def actions_of(patch: str) -> tuple[Action, ...]:
    """Empty if any of it, such as a hunk that does not say where it goes, has no neutral form."""
    actions: list[Action] = []
    updated = ""
    for verb, path, body in _sections(patch):
        if verb == "Add File":
            actions.append(Write(path, "".join([line[1:] + "\n" for line in body.split("\n")[1:]])))
            continue
        if verb == "Delete File":
            actions.append(Delete(path))
            continue
        if verb == "Move to":
            actions.append(Move(updated, path))
        updated, edits = path, _edits(path, body)
        if body.strip() and not edits:
            return ()
        actions.extend(edits)
    return tuple(actions)


def files_changed(patch: str) -> tuple[str, ...]:
    """Those that a patch leaves behind, made or changed. For one that has no actions."""
    changed: list[str] = []
    for verb, path, _ in _sections(patch):
        if verb == "Move to":
            del changed[-1:]
        if verb != "Delete File":
            changed.append(path)
    return tuple(changed)


def _sections(patch: str) -> Iterator[tuple[str, str, str]]:
    _, *parts = _FILE_HEADING.split(_END.sub("\n", "\n" + patch).removesuffix("\n"))
    return zip(parts[::3], map(str.strip, parts[1::3]), parts[2::3], strict=True)


def edits_of(path: str, diff: str) -> list[Edit]:
    """One for each hunk, of a patch or of a unified diff. Empty if a hunk does not say where it goes."""
    return _edits(path, ("\n" + diff).removesuffix("\n"))


def _edits(path: str, lines: str) -> list[Edit]:
    """Each of the lines follows a line break."""
    hunks = [hunk.split("\n")[1:] for hunk in _HUNK_HEADING.split(lines) if hunk]
    edits = [Edit(path, _side(hunk, " -"), _side(hunk, " +")) for hunk in hunks]
    return edits if all(edit.old for edit in edits) else []


def _side(hunk: list[str], signs: str) -> str:
    return "\n".join([line[1:] for line in hunk if line[:1] in signs])


def patch_for(action: Write | Edit) -> str:
    if isinstance(action, Write):
        body = f"*** Add File: {action.path}\n{_signed('+', action.content)}"
    else:
        body = f"*** Update File: {action.path}\n@@\n{_signed('-', action.old)}{_signed('+', action.new)}"
    return f"*** Begin Patch\n{body}*** End Patch\n"


def unified_diff(edit: Edit) -> str:
    """An edit does not say where in its file it is, so the hunk starts at line 1."""
    heading = f"@@ -1,{len(_lines(edit.old))} +1,{len(_lines(edit.new))} @@\n"
    return heading + _signed("-", edit.old) + _signed("+", edit.new)


def _signed(sign: str, text: str) -> str:
    return sign + text.removesuffix("\n").replace("\n", "\n" + sign) + "\n" if text else ""


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
