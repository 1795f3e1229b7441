"""Telling a shell command from a sentence that starts with the same word, such as "make sure"."""

from __future__ import annotations

import re
from collections.abc import Iterator


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TOOLS = _words("""
    apt apt-get bazel bun bunx payload cmake composer conda ctest curl deno docker docker-compose dotnet eslint
    flutter gcc gh git gofmt golangci-lint gradle jest kubectl mvn mypy mysql npm npx phpunit pip pip3 pipx pnpm
    poetry prettier psql pytest python3 redis-cli rg rspec rsync ruff rustc rustup scp ssh terraform tox tsc uv uvx
    vitest wget xcodebuild yarn ./gradlew ./mvnw
""")
_INTERPRETERS = _words("bash java node php python ruby sh")
_ALSO_WORDS = _INTERPRETERS | _words("brew bundle go harness helm make mix rails rake sessions swift")
_PROGRAMS = _TOOLS | _ALSO_WORDS
_PROSE = _words("""
    a about again ahead all an and are as at back be but can could did do does doesn't for from had has have if in
    into is isn't it its keeps me my not of on or our please should so some sure that the them then these this those
    to us was we were when which will with won't would you your
""")
_GO_VERBS = _words("build clean doc env fmt generate get install list mod run test tool version vet work")
_MAKE_TARGETS = _words("all bench build check ci clean deploy dev docs fmt format install lint release run test tests")
_LONGEST = 2000

_LEAD = r"(?:\$ |sudo |[A-Z][A-Z0-9_]{0,60}=\S{0,200} ){0,8}"
_QUOTED = r"""\"[^"]*+"|'[^']*+'"""
_BEFORE_PROSE = rf"(?:{_QUOTED}|[ -~\t])*+"


def commands_in(text: str, spans: list[str]) -> Iterator[str]:
    """Among the backtick spans and the lines of a text."""
    for span in spans:
        span = span.strip()
        if (words := _from_program(span)) and words[1:2] != ["sure"]:
            yield span.removeprefix("$ ")
    for line in text.splitlines():
        line = line.strip()
        if (words := _from_program(line)) and (line.startswith("$ ") or not _is_sentence(words)):
            yield _without_remarks(line.removeprefix("$ "))


def _from_program(line: str) -> list[str]:
    """The words from the program's name on; none if the line starts with no program."""
    first = line.partition(" ")[0]
    if len(line) > _LONGEST or not (first in _PROGRAMS or first in ("$", "sudo") or "=" in first):
        return []
    words = (line if first in _PROGRAMS else re.sub(_LEAD, "", line, count=1)).split()
    return words if words and words[0] in _PROGRAMS else []


def _is_sentence(words: list[str]) -> bool:
    unquoted = re.sub(_QUOTED, "QUOTED", " ".join(words)).split()
    program, *arguments = (word.rstrip(".,:;!?") or word for word in unquoted)
    if not arguments:
        return program in _ALSO_WORDS
    if not arguments[0].isascii() or (arguments[0] in _PROSE and arguments[0] not in _MAKE_TARGETS):
        return True
    if any(word.startswith("-") and word.strip("-") for word in arguments[: 2 if program in _ALSO_WORDS else None]):
        return False
    arguments = [word for word in arguments if word.isascii()]
    if program == "make":
        return not all(word in _MAKE_TARGETS or re.search(r"[-_:/=&]|^make$", word) for word in arguments)
    if program in _INTERPRETERS and not re.search("[./]", arguments[0]):
        return True
    return not _PROSE.isdisjoint(arguments) or (program == "go" and arguments[0] not in _GO_VERBS)


def _without_remarks(line: str) -> str:
    """Cuts Chinese words outside quotes, and final punctuation, though not from `git add .` or `go test ./...`."""
    if not line.isascii() and (command := re.match(_BEFORE_PROSE, line)):
        line = command[0].rstrip()
    bare = line.rstrip(".,:;!?")
    return line if bare.endswith((" ", "/")) and line.startswith(".", len(bare)) else bare.rstrip()
