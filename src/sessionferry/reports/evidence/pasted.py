"""Telling what a person wrote in a prompt from the logs and code that they pasted into it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from sessionferry.reports.evidence.keywords import starts_with_keyword
from sessionferry.reports.evidence.wording import CJK

_JUDGED_CHARACTERS = 300
"""Of each line, which keeps the time linear."""

_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_MACHINE_START = re.compile(
    r"""
      [>$#|{}<@✓✔✗✘×⎿│├└╭╰●⚠^] | \+\S | [-+]\s{2} | [-=*_+]{3} | // | /\* | \*/ | \]  # Quotes, diffs, comments.
    | \[(?![ x]\]|Image|Pasted)[^\]]*\](?!\()                                      # A log's tag.
    | \(?\d{4}[-/]\d\d[-/]\d\d[T\ ]\d | \d\d:\d\d:\d\d | \d+\s*(?:[|→]|\ [-+]\S)   # A time, a line's number.
    | [\w./\\-]+\.\w+[:(]\d+\S*[:)]                                                # file.py:12:
    | (?:[\w.]*(?:Error|Exception|Warning)|error|warning|fatal|panic|remote|hint|Usage|Caused\ by)(?:\[\w+\]|\ \w+\d)?:
    | (?:npm\ )?(?:ERR|ERROR|WARN|WARNING|INFO|DEBUG|FATAL|FAIL|FAILED|PASS|PASSED)\b | E\s{3} | Traceback\ \(
    | at\ \S+\ ?\(.*[:)] | File\ ".*",\ line | diff\ --git | [A-Z]\w+(?:-[A-Za-z]+)+:\ \S+$
    | (?:def|class|func|fn|function|const|let|var|import|from|return|if|for|while|raise|throw|assert|await)\b.*[=({\[;]\S*[:;{)\]]$
    | (?:import\ [\w.]+|from\ [\w.]+\ import\ .*)$ | (?:(?:const|let|var|export)\ )?[\w.\[\]]+(?:,\ \w+)*\ [:+]?=\ 
    | "[^"]*"(?::|\s*[+,)]+$) | [\w.]+\(.*[),;]$
    """,
    re.VERBOSE,
)
_MACHINE_ANYWHERE = re.compile(r"[{}]$|\);$|\S\t+\S|\S {4,}\S|\x1b")
_STATUS = re.compile(r"[A-Z][a-z]+(?:ed|ing) .*(?:\w/\w|: \S|\.\.\.$)")
_SPEECH = re.compile(
    rf"(?i)\b(?:i|we|me|my|us|our|you|let's|lets|please|pls|why|how|what|should|this|these)\b(?![-/.]\w)|\?$|[{CJK}]"
)


def written_lines(prompt: str) -> Iterator[str]:
    """Beside pasted lines, only those that ask for something count; a log has plain sentences too."""
    for _, group in groupby(_outside_fences(prompt), key=lambda line: not line.strip()):
        paragraph = [(line, _is_pasted(line.strip())) for line in group]
        is_mixed = any(is_pasted for _, is_pasted in paragraph)
        yield from (line for line, is_pasted in paragraph if not is_pasted and (not is_mixed or _asks(line)))


def _outside_fences(prompt: str) -> Iterator[str]:
    fence = ""
    for line in prompt.splitlines():
        found = _FENCE.match(line[:_JUDGED_CHARACTERS])
        if fence:
            fence = "" if line.rstrip().endswith(fence) else fence
        elif found:
            fence = found[1]
            yield ""
        else:
            yield line


def _is_pasted(line: str) -> bool:
    line = line[:_JUDGED_CHARACTERS]
    if _MACHINE_START.match(line) and not re.match(r"@[\w./-]+ \w|#\d", line):  # People mention files and issues so.
        return True
    return bool(_MACHINE_ANYWHERE.search(line) or _STATUS.match(line)) and not _SPEECH.search(line)


def _asks(line: str) -> bool:
    if re.match(r"\s*(?:[-*]|\d+[.)]) ", line):
        line = line.split(None, 1)[-1]
    return not line[:1].isspace() and (starts_with_keyword(line.lower()) or bool(_SPEECH.search(line)))
