"""The one rule for deleting files: what is deleted lives on elsewhere, judged by where the paths really lead."""

from __future__ import annotations

import os
from pathlib import PurePath

from sessionferry import paths
from sessionferry.engine import disk, tree_copy
from sessionferry.errors import Code, failure
from sessionferry.notices import Notice, notice
from sessionferry.storage.files import is_link

_MOST_LINKS = 40


def danger(doomed: str, survivor: str) -> Notice | None:
    """Why deleting `doomed` would lose what `survivor` is meant to hold too."""
    if not os.path.lexists(survivor):
        return notice("only_copy", "{other} is gone, so {path} is the only copy", other=survivor, path=doomed)
    # A link that was copied as a link holds nothing of its own.
    if not is_link(doomed) and leads_into(survivor, disk.physical(doomed)):
        return _same_by_link(survivor, doomed)
    return mount_in(doomed)


def danger_after_merge(doomed: str, survivor: str) -> Notice | None:
    """Where the survivor was not copied from it, any file in the survivor may be a link into what goes."""
    if (reason := danger(doomed, survivor)) or is_link(doomed) or not os.path.isdir(survivor):
        return reason
    top, inside = os.path.realpath(survivor), disk.physical(doomed)
    links = (os.path.join(top, name) for name, _ in tree_copy.walk(top) if is_link(os.path.join(top, name)))
    return next((_same_by_link(link, doomed) for link in links if leads_into(link, inside)), None)


def mount_in(path: str) -> Notice | None:
    """A volume's content is no part of the folder that it is mounted in."""
    mounts = disk.mounts_in(path)
    return notice("holds_a_volume", "a volume is mounted at {path}", path=mounts[0]) if mounts else None


def require_safe(reason: Notice | None) -> None:
    if reason:
        raise failure(
            Code.WOULD_LOSE_WORK,
            "last_copy",
            "This would delete the last copy of something: {reason}.",
            "Put that right, then try again.",
            reason=reason,
        )


def leads_into(path: str, folder: str, links_left: int = _MOST_LINKS) -> bool:
    """Whether following the path passes through the folder, which has no link in its own path."""
    current, *names = PurePath(path).parts
    for name in names:
        current = os.path.normpath(os.path.join(current, name))
        if paths.is_within(current, folder):
            return True
        if is_link(current):
            target = os.path.join(os.path.dirname(current), disk.link_text(current))
            if not links_left or leads_into(target, folder, links_left - 1):
                return True
            current = os.path.realpath(current)
    return False


def _same_by_link(link: str, doomed: str) -> Notice:
    return notice("same_by_link", "{link} is only a link into {path}", link=link, path=doomed)
