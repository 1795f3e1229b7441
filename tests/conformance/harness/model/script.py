"""What a test tells the model to do, in terms that fit every agent and protocol.

A script is a list of replies, one per request. A reply is a string, one step, or a list of steps; several tool steps
in one reply are parallel calls. When the script runs out, the model says `LAST_WORDS`.
"""

from dataclasses import dataclass
from pathlib import Path

LAST_WORDS = "That is all."
TITLE = "Scripted title"
SUMMARY = "Scripted summary of the earlier turns."
SUBAGENT_ANSWER = "Scripted answer of the subagent."


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Think:
    text: str


@dataclass(frozen=True)
class Call:
    """Any tool, by the agent's own name for it. A string as input makes it one of Codex's free-form calls."""

    name: str
    input: dict | str
    namespace: str | None = None


@dataclass(frozen=True)
class Shell:
    command: str


@dataclass(frozen=True)
class ReadFile:
    path: Path


@dataclass(frozen=True)
class WriteFile:
    path: Path
    content: str


@dataclass(frozen=True)
class EditFile:
    """Replace whole lines, as Codex's patches do. The other agents want the file read or written first."""

    path: Path
    old: str
    new: str


def steps_of(reply):
    steps = reply if isinstance(reply, list | tuple) else [reply]
    return [Say(step) if isinstance(step, str) else step for step in steps]
