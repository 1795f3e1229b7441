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
      [>$❯#|{}<@✓✔✗✘×⎿│├└╭╰●⏺⚠^] | \+\S | [-+]\s{2} | [-=*_+]{3} | // | /\* | \*/ | \]  # Quotes, diffs, comments.
    | \[(?![ x]\]|Image|Pasted)[^\]]*\](?!\()                                      # A log's tag.
    | \(?\d{4}[-/]\d\d[-/]\d\d[T\ ]\d | (?:[A-Z][a-z]{2}\ +\d+\ )?\d\d:\d\d:\d\d      # A time.
    | \d+\s*(?:[|→]|\ [-+]\S)                                                      # A line's number.
    | [\w./\\-]+\.\w+[:(]\d+\S*[:)]                                                # file.py:12:
    | (?:[\w.]*(?:Error|Exception|Warning)|error|warning|fatal|panic|remote|hint|Usage|Caused\ by)(?:\[\w+\]|\ \w+\d)?:
    | (?:npm\ )?(?:ERR|ERROR|WARN|WARNING|INFO|DEBUG|FATAL|FAIL|FAILED|PASS|PASSED)\b | E\s{3} | Traceback\ \(
    | at\ \S+\ ?\(.*[:)] | File\ ".*",\ line | diff\ --git | [A-Z]\w+(?:-[A-Za-z]+)+:\ \S+$
    | (?:def|class|func|fn|function)\ \w+[(:] | for\ \w+\ in\ \S+:$ | (?:from\ [\w.]+\ )?import\ [\w.]+(?:,\ \w+)*$
    | (?:(?:const|let|var|export)\ )?[\w.\[\]]+(?:,\ \w+)*\ [:+]?=\s | (?:\*\ )?commit\ [0-9a-f]{40}
    | "[^"]*"(?::|\s*[+,)]+$) | [\w.]+\(.*[),;]$
    """,
    re.VERBOSE,
)
_MACHINE_ANYWHERE = re.compile(r"[{}]$|\);$|\S\t+\S|\S {4,}\S|\w=\S+ \w+=\S+ \w+=|\[[yY]/[nN]\]")
_STATEMENT = re.compile(r"(?:if|elif|while|with|return|raise|throw|assert|await) .*(?:\w\(.*\)|[=!]=.*)[:;]?$")
_STATUS = re.compile(r"[A-Z][a-z]+(?:ed|ing) .*(?:\w/\w|: \S|\.\.\.$)")
_SPEECH = re.compile(
    r"(?i)\b(?:i|we|me|my|us|our|(?:can|could|would) you|let's|lets|please|pls|why|how|(?<=\w )this)\b(?![-/.]\w)"
    rf"|\?$|[{CJK}]"
)


def written_lines(prompt: str) -> Iterator[str]:
    """Among pasted lines, only those that ask for something count: a log has plain sentences and empty lines too."""
    paragraphs = [
        list(lines) for is_text, lines in groupby(_outside_fences(prompt), lambda line: bool(line.strip())) if is_text
    ]
    pasted = {line for lines in paragraphs for line in lines if _is_pasted(line.strip())}
    mixed = [at for at, lines in enumerate(paragraphs) if not pasted.isdisjoint(lines)]
    for at, lines in enumerate(paragraphs):
        is_among = mixed and (mixed[0] <= at <= mixed[-1] or lines[0][0].isspace())
        yield from (line for line in lines if line not in pasted and (not is_among or _asks(line)))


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
    return bool(_MACHINE_ANYWHERE.search(line) or _STATEMENT.match(line) or _STATUS.match(line)) and not _SPEECH.search(
        line
    )


def _asks(line: str) -> bool:
    words = re.sub(r"^(?:[-*]|\d+[.)]) +", "", line)
    return not line[0].isspace() and (starts_with_keyword(words.lower()) or bool(_SPEECH.search(words)))
