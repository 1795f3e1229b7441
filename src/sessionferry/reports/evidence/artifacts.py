"""The files, links, branches and commands that a prompt names.

Most prompts name none, so each pattern waits for a cheap test before it is compiled. None of them backtracks further
than a few characters, which keeps the time linear.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from sessionferry.index.records import Entry
from sessionferry.reports.evidence.file_names import is_file, is_plan, paths_in
from sessionferry.reports.evidence.results import ARTIFACT_TYPES, Artifact
from sessionferry.reports.evidence.shell_lines import commands_in

# A URL ends where other scripts begin, since Chinese puts no space after it, and at the `](` of a Markdown link.
URL = r"""(?a:\b[a-z][a-z0-9+]{1,15}://(?:[!#-&(-;=?-\[^_a-z~]|\](?!\())++)"""
_PULL_REQUEST = r"https?://(?:www\.)?github\.[\w.-]{2,100}/[\w.-]{1,100}/[\w.-]{1,100}/pull/\d+"
_BRANCH = r"\w[\w.-]{0,100}+(?:/\w[\w.-]{0,100}+){1,8}+(?!/)"
_NAMED_BRANCH = rf"""(?:[Bb]ranch|[Cc]heckout|git switch|分支)(?: -[bBcCdD])?[ :：]{{0,3}}["'`]?({_BRANCH})"""
_BRACKETS = {")": "(", "]": "["}


def artifacts_of(text: str, entry: Entry) -> list[Artifact]:
    """Each once. Mask the text first."""
    return [Artifact(type_, value, entry.agent, entry.id) for type_, value in dict.fromkeys(named_in(text))]


def by_type(artifacts: Iterable[Artifact]) -> dict[str, list[Artifact]]:
    """Each value once per conversation."""
    lists: dict[str, list[Artifact]] = {type_: [] for type_ in ARTIFACT_TYPES}
    for artifact in dict.fromkeys(artifacts):
        lists[artifact.type].append(artifact)
    return lists


def named_in(text: str) -> Iterator[tuple[str, str]]:
    """Types and values."""
    spans = re.findall(r"`([^`\n]++)`", text) if "`" in text else []
    for command in commands_in(text, spans):
        yield "command", command
    if "://" in text:
        yield from map(_link, re.findall(URL, text))
        text = re.sub(URL, " ", text)
    if "/" in text or "\\" in text or "-plan.md" in text:
        for path in paths_in(text):
            if "/" in path or "\\" in path:
                yield "path", path
            if is_plan(path):
                yield "plan-file", path
        for branch in _branches(text, spans):
            yield "branch", branch


def _link(url: str) -> tuple[str, str]:
    if "/pull/" in url and (pull_request := re.match(_PULL_REQUEST, url)):
        return "pull-request", pull_request[0]
    unopened = {closing: url.count(closing) - url.count(opening) for closing, opening in _BRACKETS.items()}
    end = len(url)
    while (last := url[end - 1]) in ".,;:!?*" or unopened.get(last, 0) > 0:
        if last in unopened:
            unopened[last] -= 1
        end -= 1
    return "url", url[:end]


def _branches(text: str, spans: list[str]) -> list[str]:
    names = [span for span in spans if "/" in span and re.fullmatch(_BRANCH, span, re.ASCII)]
    if "ranch" in text or "heckout" in text or "git switch" in text or "分支" in text:
        names += [name.rstrip(".") for name in re.findall(_NAMED_BRANCH, text, re.ASCII)]
    return [name for name in names if not is_file(name)]
