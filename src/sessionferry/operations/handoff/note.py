"""The one note that tells the next model where it stands."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from sessionferry import paths
from sessionferry.model import FILLER, INJECTED, Delete, Move, Shell, Todo, Turn
from sessionferry.operations.handoff.attachments import Attachments
from sessionferry.redact import start_of

_TAKING_OVER = "You are taking over"
_ATTACHMENTS = "Attachments that stayed behind: "
_MASKED = "Secrets are masked"
_SHORTENED = "To fit your context, "
_FILES = "Files changed in what was left out: "
_COMMITS = "Commits made there: "
_LASTING = re.compile(
    rf"^- ((?:{_ATTACHMENTS}|{_MASKED}|{_SHORTENED}|{_FILES}|{_COMMITS}).*)$"
    r"|\A\[sessionferry: (.*`sessions show .*)\]\Z",
    re.MULTILINE,
)
"""The lines that stay true in a copy of the copy. The first release's note on a cut was one line."""

_COMMITTING = re.compile(r"\bgit\b[^\n|;&]{0,200}\s(?:commit|cherry-pick|revert)\b")
_COMMIT = re.compile(r"^\[[^\]\n]{1,200} ([0-9a-f]{7,40})\] (.+)", re.MULTILINE)
_SUBJECT = re.compile(r""" -[a-z]*m ?(?:"\$\(cat <<.*\n)?["']?([^\n"']+)""")
_LONGEST_ITEM = 160


class Digest:
    """What the calls that were left out or shortened had done."""

    def __init__(self) -> None:
        self.files: dict[str, None] = {}
        self.commits: dict[str, str] = {}
        """Both oldest first. Commits are by the origin of their call."""

    def add(self, call: Turn, result: Turn) -> None:
        if call.call is None:
            return
        for action in call.call.actions:
            if isinstance(action, Shell):
                self._add_commit(call.origin or "", action.command, result)
        if not result.failed or result.origin == FILLER:
            gone = (each.path for each in call.call.actions if isinstance(each, Delete | Move))
            for path in (*gone, *call.call.files_written):
                self.files.pop(path, None)
                self.files[path] = None

    def _add_commit(self, origin: str, command: str, result: Turn) -> None:
        if origin in self.commits or "git" not in command or not (committing := _COMMITTING.search(command)):
            return
        if made := _COMMIT.findall(result.text):
            self.commits[origin] = "; ".join(f"{name} {subject}" for name, subject in made)
        elif not result.failed and (subject := _SUBJECT.search(command, committing.end())):
            self.commits[origin] = subject[1]


class Note(Struct, kw_only=True):
    source_label: str
    workspace: str
    earlier_workspace: str
    instruction_files: list[str]
    read_command: str | None
    """Prints a page of the source. None for a private one, which no command shows."""
    first_turn: int = 0
    """The index in the source at which the turns that travel begin."""
    search_command: str | None
    attachments: Attachments
    list_characters: int
    """What each list may take."""
    held: str = ""
    """The notes that the target has already. What they say is not said again."""
    inherited: list[str] = []
    todos: list[Todo] = []
    digest: Digest
    is_cut: bool = False
    omitted: int = 0
    secrets: int = 0

    def inherit(self, earlier: Turn) -> None:
        """From a note in the source, which does not travel itself."""
        self.inherited += [line or released for line, released in _LASTING.findall(earlier.text)]

    def turn(self) -> Turn | None:
        """None if the target knows it all."""
        is_first = _TAKING_OVER not in self.held
        lines = "".join(f"- {line}\n" for line in dict.fromkeys(self._lines(is_first)))
        if not (is_first or lines):
            return None
        opening = (
            f"{_TAKING_OVER} this conversation from {self.source_label}. The turns that follow were made there;"
            " its reasoning, instructions and running jobs stayed behind. Go on with your own tools."
            if is_first
            else "About the turns that follow:"
        )
        text = f"[sessionferry: {opening}\n{lines}]" if lines else f"[sessionferry: {opening}]"
        return Turn(INJECTED, "", text, origin=FILLER)

    def _lines(self, is_first: bool) -> Iterator[str]:
        if is_first and self.earlier_workspace and not paths.is_same(self.workspace, self.earlier_workspace):
            yield f"It was held in {self.earlier_workspace}. The project is now in {self.workspace}."
        if is_first and self.instruction_files:
            yield f"Read the project's instructions, which you were not given: {self._listed(self.instruction_files)}"
        unnamed = (f"{count} without a name ({kind})" for kind, count in self.attachments.unnamed.items())
        if attachments := self._listed([*self.attachments.names, *unnamed], most=3 * self.list_characters):
            yield _ATTACHMENTS + attachments
        if self.secrets and _MASKED not in self.held:
            yield f"{_MASKED} ({self.secrets}) as [masked:KIND]. Files hold the real values; never write a mask to one."
        if self.is_cut:
            yield from self._about_the_cut()
        yield from (line for line in self.inherited if not (self.secrets and line.startswith(_MASKED)))
        if self.todos and (is_first or self.is_cut):
            texts = [each.text + " (in progress)" * (each.status == "in_progress") for each in self.todos]
            yield f"Open todos at the end: {self._listed(texts, most=2 * self.list_characters)}"

    def _about_the_cut(self) -> Iterator[str]:
        older = "1 older turn is" if self.omitted == 1 else f"{self.omitted} older turns are"
        what = f"{older} left out (a prompt without a reply did get one), and " * bool(self.omitted)
        yield f"{_SHORTENED}{what}long texts may be shortened.{self._offer()}"
        if self.omitted and self.digest.files:
            yield _FILES + self._listed(map(self._relative, reversed(self.digest.files)))
        if self.omitted and self.digest.commits:
            yield _COMMITS + self._listed(reversed(self.digest.commits.values()))

    def _offer(self) -> str:
        if not self.read_command:
            return ""
        command = self.read_command + f" --turn {self.first_turn}.." * bool(self.first_turn)
        search = f" `{self.search_command}` finds a turn." * bool(self.search_command)
        return f" `{command}` prints the original a page at a time, from any --turn N..{search}"

    def _relative(self, path: str) -> str:
        return "/".join(paths.parts_below(path, self.earlier_workspace) or ()) or path

    def _listed(self, items: Iterable[str], most: int = 0) -> str:
        """On one line, as many as fit."""
        shown: list[str] = []
        room, rest = most or self.list_characters, 0
        for item in items:
            if room > 0:
                shown.append(
                    start_of(line := " ".join(item.split()), _LONGEST_ITEM) + "…" * (len(line) > _LONGEST_ITEM)
                )
                room -= len(shown[-1].encode(errors="replace")) + 2
            else:
                rest += 1
        return "; ".join(shown + [f"and {rest} more"] * bool(rest))


def instruction_files_unread(workspace: str, read: list[str], known: Iterable[str]) -> list[str]:
    """The project's instructions, if they are all in files that the target does not read. Both are lists of names."""
    folders = [workspace]
    while not os.path.exists(os.path.join(folders[-1], ".git")):
        if (parent := os.path.dirname(folders[-1])) == folders[-1]:
            folders = [workspace]  # Outside a repository, what lies above is no part of the project.
            break
        folders.append(parent)

    def present(names: Iterable[str]) -> list[str]:
        found = (os.path.join(folder, name) for name in names for folder in folders)
        return list(dict.fromkeys(os.path.relpath(path, workspace) for path in found if os.path.isfile(path)))

    return [] if present(read) else present(known)
