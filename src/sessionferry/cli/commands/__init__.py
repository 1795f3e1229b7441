"""The table of commands. Each has a module, imported only when it runs, with `EXAMPLES`, `configure` and `run`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from msgspec import Struct

if TYPE_CHECKING:
    from sessionferry.cli.terminal import Terminal
    from sessionferry.progress import Progress


class CommandModule(Protocol):
    EXAMPLES: tuple[str, ...]

    def configure(self, parser: ArgumentParser) -> None: ...

    def run(self, arguments: Namespace, terminal: Terminal, progress: Progress) -> int | None:
        """Returns the exit status; None is 0."""


class Command(Struct, frozen=True):
    name: str
    group: str
    summary: str
    aliases: tuple[str, ...] = ()

    def load(self) -> CommandModule:
        return cast(CommandModule, import_module(f"{__name__}.{self.name}"))


COMMANDS = (
    Command("resume", "Find", "Pick a conversation by a few letters, and go on with it"),
    Command("list", "Find", "List conversations of all agents, newest first"),
    Command("search", "Find", "Find the turns that contain every term"),
    Command("show", "Find", "Print a conversation, or one turn of it"),
    Command("export", "Find", "Write a conversation as JSON, JSONL, Markdown or HTML"),
    Command("blame", "Find", "Say which conversations changed a file, and what you had asked"),
    Command("usage", "Find", "Add up tokens and cost, by day, model, agent, workspace or conversation"),
    Command("analyze", "Find", "Extract evidence: matching prompts, recurring requests, artifacts"),
    Command("audit", "Find", "Count how often each skill and slash command is used"),
    Command("stats", "Find", "Say what is indexed, and what had to be skipped"),
    Command("reindex", "Find", "Refresh the index now, or rebuild it"),
    Command("open", "Hand off", "Resume a conversation, in its own agent or in another"),
    Command("migrate", "Move", "Copy one conversation and its files into another workspace"),
    Command("rename", "Move", "Rename or move a folder together with its history", aliases=("mv",)),
    Command("log", "Move", "List hand-offs and moves"),
    Command("undo", "Move", "Reverse a hand-off or a move"),
    Command("backup", "Keep", "Copy conversations into an archive that outlives the agents' deletion"),
    Command("restore", "Keep", "Put archived conversations back into their agents, on any machine"),
    Command("demo", "More", "Try it all on an invented history; touches nothing of yours"),
    Command("ui", "More", "Open the desktop in your browser"),
    Command("doctor", "More", "Check the stores, and say what needs mending"),
    Command("skills", "More", "Install the skills that teach your agents to use sessions"),
    Command("mcp", "More", "Serve read-only tools to an agent over MCP"),
    Command("completion", "More", "Print a shell's completion script"),
)


def command_named(name: str) -> Command | None:
    return next((command for command in COMMANDS if name in (command.name, *command.aliases)), None)
