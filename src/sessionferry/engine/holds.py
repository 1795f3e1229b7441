"""Finding, before anything is written, what holds a path that is to go. Windows does not move or delete such a one."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sessionferry import processes, windows
from sessionferry.engine import disk, steps
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.storage.files import is_link

_REPLACING = (steps.PatchFile, steps.EditSharedFile)
_REMOVING = (steps.RemovePath, steps.RemoveCopiedTree)
_CREATING = (steps.CreateFile, steps.CopyFile, steps.CopyTree, steps.MovePath)


def require_free_for(plan: Iterable[steps.Step]) -> None:
    """A path that an earlier step is yet to fill has been looked at where it is now."""
    going: list[str] = []
    copied: list[str] = []
    for step in plan:
        if isinstance(step, steps.MovePath):
            going.append(step.source)
        elif isinstance(step, steps.CopyFile | steps.CopyTree):
            copied.append(step.source)
        elif isinstance(step, _REPLACING + _REMOVING):
            going.append(step.path)
    _require_free(going, [path for path in copied if path not in going])


def require_free_to_undo(done: Iterable[steps.Step]) -> None:
    _require_free([step.path for step in done if isinstance(step, _REPLACING + _CREATING)], [])


def _require_free(going: list[str], copied: list[str]) -> None:
    for tops, access in ((going, windows.DELETE), (copied, windows.READ)):
        for top in dict.fromkeys(tops) if sys.platform == "win32" else ():
            for path in _tree(top):
                # Any handle at all on something inside keeps a folder from being renamed.
                if _stays_held(path, access, alone=access == windows.DELETE and path != top):
                    raise _in_use(path, top)


def _tree(top: str) -> Iterator[str]:
    yield top
    if is_link(top):
        return
    with suppress(OSError), os.scandir(windows.extended(top)) as entries:
        for entry in entries:
            path = os.path.join(top, entry.name)
            yield from _tree(path) if entry.is_dir() and not is_link(entry) else [path]


def _stays_held(path: str, access: int, alone: bool) -> bool:
    for pause in disk.PAUSES_FOR_A_SCANNER:
        if not (sys.platform == "win32" and windows.is_held(path, access, alone)):
            return False
        time.sleep(pause)
    return True


def _in_use(path: str, top: str) -> SessionsError:
    if standing := [each for each in processes.lineage() if processes.stands_in(each, top)]:
        # No `--wait` would see the end of this.
        return failure(
            Code.UNSAFE_PATH,
            "started_inside",
            "This command was started inside {path}, and Windows does not move a folder that a program stands in.",
            "Go to another folder first, then run the same command again.",
            holders=list(map(processes.as_holder, standing)),
            path=top,
        )
    holders = processes.matching(lambda each: processes.stands_in(each, top)) or processes.holding([path])
    return failure(
        Code.IN_USE,
        "path_in_use",
        "Another program is using {path}",
        "Close it there, or take that shell to another folder. Then try again, or add --wait.",
        holders=list(map(processes.as_holder, holders)),
        path=path,
    )
