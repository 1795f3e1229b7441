"""The steps that move, copy or remove one conversation's files. The transcript always arrives last and goes first."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from sessionferry.agents.workbuddy import layout
from sessionferry.agents.workbuddy.pointers import Journey, Repointer
from sessionferry.engine.steps import CopyFile, CopyTree, MovePath, PatchFile, RemovePath, Step
from sessionferry.errors import Code, SessionsError
from sessionferry.storage import files
from sessionferry.storage.patches import Patches

_BESIDE = ("", ".meta.json", ".file-rollback.ndjson")
_BACKUPS = ("file-history", "{}")
_ARTIFACTS = ("artifact-index", "{}.json")
_TO_DO_LISTS = (("tasks", "{}"), ("todos", "{}.json"))
_CHANGE_PANEL = (("changes-index", "{}.json"), ("changes-detail", "{}"))


def beside(transcript: str) -> list[str]:
    """What a conversation has in its history folder, apart from the transcript."""
    return [path for ending in _BESIDE if os.path.lexists(path := layout.side_folder(transcript) + ending)]


def by_id(root: str, session_id: str) -> list[str]:
    """What a conversation has elsewhere under the root. Images are shared, and so are nobody's."""
    places = (_BACKUPS, _ARTIFACTS, *_TO_DO_LISTS, *_CHANGE_PANEL)
    return [path for place in places if os.path.lexists(path := _at(root, place, session_id))]


def moved(root: str, journey: Journey, companions: Mapping[str, Journey]) -> list[Step]:
    repointer, transcript = Repointer(journey, companions), journey.source.path
    patches = {path: _patches(repointer, path) for path in [*_side_files(transcript), transcript]}
    if os.path.isfile(artifacts := _at(root, _ARTIFACTS, journey.id)):
        patches[artifacts] = repointer.artifacts(artifacts)
    steps: list[Step] = [PatchFile(path, found) for path, found in patches.items() if found]
    steps += _renamed_backups(root, journey, repointer)
    if journey.path != transcript:
        steps += [MovePath(path, _free(_counterpart(path, journey))) for path in [*beside(transcript), transcript]]
    return steps


def copied(root: str, journey: Journey, companions: Mapping[str, Journey], addition: bytes = b"") -> list[Step]:
    repointer, transcript = Repointer(journey, companions), journey.source.path
    steps = [_copy(repointer, path, _counterpart(path, journey)) for path in _side_files(transcript)]
    last = _copy(repointer, transcript, journey.path, addition)
    for place in (_BACKUPS, *_TO_DO_LISTS):
        if os.path.exists(path := _at(root, place, journey.source.id)):
            # File by file: a copied tree that gained the renamed backups would look edited to an undo.
            target = _at(root, place, journey.id)
            steps += [CopyTree(file, target + file.removeprefix(path)) for file in files_under(path)]
    if os.path.isfile(artifacts := _at(root, _ARTIFACTS, journey.source.id)):
        steps.append(CopyFile(artifacts, _at(root, _ARTIFACTS, journey.id), repointer.artifacts(artifacts)))
    return [*steps, *_renamed_backups(root, journey, repointer), last]


def removed(root: str, session_id: str, transcript: str) -> list[Step]:
    return [RemovePath(path) for path in [transcript, *beside(transcript), *by_id(root, session_id)]]


def files_under(path: str) -> Iterator[str]:
    """Links count as files."""
    if os.path.islink(path) or not os.path.isdir(path):
        yield path
        return
    for child in sorted(entry.path for entry in files.entries(path)):
        yield from files_under(child)


def _at(root: str, place: tuple[str, str], session_id: str) -> str:
    return os.path.join(root, place[0], place[1].format(session_id))


def _side_files(transcript: str) -> list[str]:
    return [file for path in beside(transcript) for file in files_under(path)]


def _counterpart(path: str, journey: Journey) -> str:
    return layout.side_folder(journey.path) + path.removeprefix(layout.side_folder(journey.source.path))


def _free(path: str) -> str:
    if os.path.lexists(path):
        hint = "The conversation is stored twice. Move the copy that you do not want out of the store, and try again."
        raise SessionsError(Code.COLLISION, f"{path} is there already.", hint)
    return path


def _patches(repointer: Repointer, path: str) -> Patches:
    if not os.path.isfile(path):
        return Patches()
    if path.endswith(".meta.json"):
        return repointer.meta(path)
    return repointer.transcript(path).patches if path.endswith(".jsonl") else Patches()


def _copy(repointer: Repointer, path: str, target: str, addition: bytes = b"") -> Step:
    if path.endswith(".jsonl") and os.path.isfile(path):
        patches, size, lacks_newline = repointer.transcript(path)
        return CopyFile(path, target, patches, size, b"\n" * lacks_newline + addition)
    patches = _patches(repointer, path)
    return CopyFile(path, target, patches) if patches else CopyTree(path, target)


def _renamed_backups(root: str, journey: Journey, repointer: Repointer) -> Iterator[Step]:
    """A backup is named after its file's absolute path, and one kind of rewind works that name out afresh."""
    backups = {entry.name: entry.path for entry in files.entries(_at(root, _BACKUPS, journey.source.id))}
    for name, path in sorted(backups.items()):
        stem, _, version = name.partition("@")
        if stem in repointer.backup_names and (renamed := f"{repointer.backup_names[stem]}@{version}") not in backups:
            yield CopyTree(path, os.path.join(_at(root, _BACKUPS, journey.id), renamed))
