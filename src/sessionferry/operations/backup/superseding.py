"""Whether a new snapshot is wanted, and which earlier ones it makes needless.

A snapshot is deleted only in favour of a newer one that holds all of it. So two machines that tidy the same folder at
once cannot each delete the copy that the other counts on.
"""

from __future__ import annotations

import errno
import os
import shutil
from contextlib import closing
from functools import reduce
from itertools import chain, takewhile
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.archive import snapshots
from sessionferry.archive.comparing import Bytes, Turns, compare_bytes
from sessionferry.archive.packing import file_member
from sessionferry.archive.snapshots import Manifest, Snapshot
from sessionferry.archive.unpacking import Unpacked
from sessionferry.errors import Code, SessionsError


class Candidate(Struct):
    manifest: Manifest
    hidden: str
    path: str

    def open(self) -> Snapshot:
        return Snapshot(self.hidden, self.path)

    def unpack(self, scratch: str) -> Unpacked:
        return Unpacked(self.hidden, self.manifest.agent, scratch, self.path)


class Verdict(Struct):
    holder: str
    """The snapshot that holds all of the conversation as it is now."""
    new: Candidate | None = None
    superseded: list[str] = []
    damaged: list[str] = []
    """They stay, since they may be fuller ones that are still being synced."""
    holds_more: bool = False
    has_shrunk: bool = False


def judge(new: Candidate, earlier: list[str], is_as_before: bool, scratch: str) -> Verdict:
    """`earlier` is newest first. `is_as_before`: it has not changed since a backup whose file is gone or damaged."""
    verdict = Verdict(new.path, new)
    for path in earlier:
        new = verdict.new or new
        try:
            with closing(new.open()) as ours, closing(Snapshot(path)) as theirs:
                comparison = compare_bytes(ours, theirs)
            if comparison is Bytes.SAME and verdict.new:
                # It goes on, since a backup that was cut off may have left older ones.
                verdict = Verdict(path, damaged=verdict.damaged)
            elif comparison is not Bytes.OTHER:
                verdict.superseded.append(path)
            elif verdict.new:
                old = Unpacked(path, new.manifest.agent, scratch)
                if unwanted := _judge_by_turns(verdict, new, old, is_as_before, scratch):
                    return replace(unwanted, damaged=verdict.damaged)
        except SessionsError as error:
            if error.code is Code.UNREADABLE:
                verdict.damaged.append(path)
            elif error.code is not Code.NEWER_STATE:
                raise
        except OSError as error:  # Another machine may have just superseded it, or its disk be failing.
            if error.errno == errno.ENOSPC:
                raise
    return verdict


def _judge_by_turns(
    verdict: Verdict, new: Candidate, old: Unpacked, is_as_before: bool, scratch: str
) -> Verdict | None:
    """Adds to the verdict, or returns another if the new one is not wanted."""
    theirs = Turns.of(old)
    is_from_here = old.manifest.origin.machine == new.manifest.origin.machine
    try:
        ours = Turns.of(unpacked := new.unpack(scratch))
    except SessionsError as error:
        if error.code is not Code.UNREADABLE:
            raise
        return None  # Unreadable as it is, it displaces nothing.
    same_paths = old.manifest.origin.bases == new.manifest.origin.bases and theirs.info.workspace == ours.info.workspace
    lost, has_shrunk = _files_only_in(old, unpacked), bool(ours.lacks(theirs))
    if theirs.holds(ours, same_paths) and not _files_only_in(unpacked, old):
        has_news = ours.info.title != theirs.info.title or (is_from_here and not (lost and same_paths))
        if has_shrunk or is_as_before or not has_news:
            holds_more = has_shrunk or bool(lost) or ours.info.title != theirs.info.title
            return Verdict(old.path, holds_more=holds_more, has_shrunk=has_shrunk and is_from_here)
    if lost and not has_shrunk and old.manifest.transcript == new.manifest.transcript:
        verdict.new = new = _completed(new, unpacked, old, lost)
        verdict.holder, verdict.holds_more, unpacked = new.path, True, new.unpack(scratch)
        ours, lost = Turns.of(unpacked), _files_only_in(old, unpacked)
    if not lost and ours.holds(theirs, same_paths):
        verdict.superseded.append(old.path)
    return None


def _files_only_in(one: Unpacked, other: Unpacked) -> list[str]:
    """By their last names, since folders are named after workspaces, and agents compress and refile transcripts."""

    def last_name(name: str) -> str:
        return name.rpartition("/")[2].removesuffix(".zst")

    present = set(map(last_name, other.files))
    return [name for name in one.files if last_name(name) not in present]


def _completed(new: Candidate, unpacked: Unpacked, old: Unpacked, lost: list[str]) -> Candidate:
    """With the side files that the agent has deleted meanwhile, as some do with long output and subagents."""
    for name in lost:
        os.makedirs(os.path.dirname(path := unpacked.place_of(name)), exist_ok=True)
        shutil.copyfile(old.files[name], path)
    manifest = replace(new.manifest, subagents=old.manifest.subagents | new.manifest.subagents)
    with closing(new.open()) as snapshot:
        rows = takewhile(lambda member: member.name == snapshots.ROWS, snapshot.members())
        files = (file_member(name, unpacked.place_of(name)) for name in sorted([*unpacked.files, *lost]))
        members = chain(rows, chain.from_iterable(files))
        return Candidate(manifest, *snapshots.write(os.path.dirname(new.path), manifest, members))


def judge_notes(new: Candidate, earlier: list[str]) -> Verdict:
    """Notes are edited in place. An earlier version stays if it has a note that has since gone or got shorter."""
    verdict, ours = Verdict(new.path, new), _notes_in(new.open())
    for path in earlier:
        try:
            theirs = _notes_in(snapshot := Snapshot(path))
        except (OSError, SessionsError):
            continue
        if theirs == ours and path == earlier[0]:
            return Verdict(path)
        is_from_here = snapshot.manifest.origin.machine == new.manifest.origin.machine
        none_shrank = all(name in ours and ours[name][0] >= size for name, (size, _) in theirs.items())
        if theirs.items() <= ours.items() or (is_from_here and none_shrank):
            verdict.superseded.append(path)
    return verdict


def _notes_in(snapshot: Snapshot) -> dict[str, tuple[int, int]]:
    """Each one's size and checksum."""
    with closing(snapshot):
        return {
            member.name: (member.size, reduce(lambda checksum, block: crc32(block, checksum), member.blocks, 0))
            for member in snapshot.members()
        }
