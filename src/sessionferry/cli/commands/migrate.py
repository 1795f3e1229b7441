from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from msgspec.structs import replace

from sessionferry.cli import options
from sessionferry.cli.outcomes import add_plan, plan_then_do
from sessionferry.cli.table import Column, table
from sessionferry.cli.terminal import Terminal
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.find.lookup import locate, open_conversation
from sessionferry.find.masking import shown_session
from sessionferry.index.digest import summarize
from sessionferry.notices import printable
from sessionferry.operations.migrate.files import WorkspaceFile, list_files
from sessionferry.operations.migrate.planning import MigrateOptions, migrate, task_folder_name
from sessionferry.progress import Progress
from sessionferry.render.plain import size

EXAMPLES = (
    "sessions migrate 3f2a --list-files",
    "sessions migrate 3f2a ~/work/reports --files report.md,charts --dry-run",
    "sessions migrate 3f2a ~/work/reports --files charts --dest task --task-dir q3 --delete-source",
)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("id", metavar="ID", help=options.ID_HELP)
    add(
        "places",
        nargs="*",
        metavar="DEST",
        help="the workspace to copy it into. Long form: FILE PROJECT_DIR DEST [TITLE]",
    )
    add("--title", metavar="TEXT", help="the copy's title")
    add("--list-files", action="store_true", help="only list the workspace's files, those it wrote first")
    add("--files", action="append", metavar="A,B", help="files or folders to take along, relative to its workspace")
    add("--dest", choices=("space", "task"), help="put the files into DEST itself (default) or into a task folder")
    add("--task-dir", metavar="NAME", help="that folder's name (default: from the title)")
    add("--overwrite", action="store_true", help="replace existing files (default: skip them and say so)")
    add("--copy-memory", action="store_true", help="take the workspace's agent memory along, merging it")
    add("--verify", action="store_true", default=True, help="check the copies by parsing and size (default)")
    add("--no-verify", dest="verify", action="store_false", help="do not read the conversation back")
    add("--sha256", action="store_true", help="check the copies by content")
    add("--delete-source", action="store_true", help="remove the source conversation once the copy is verified")
    add("--session-id", metavar="UUID", help="the new id; the same value again finishes an interrupted run")
    options.add_consent(parser)
    add_plan(parser)
    options.add_format(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> int:
    env = terminal.env
    if arguments.list_files:
        _list_files(terminal, arguments.id)
        return 0
    destination, wanted = _wanted(arguments, terminal)
    if arguments.files is None and terminal.can_ask and not (arguments.yes or terminal.wants_json):
        wanted = _offer_files(arguments, terminal, wanted)
    return plan_then_do(
        arguments,
        terminal,
        lambda dry_run, plan_id: migrate(
            arguments.id,
            destination,
            wanted,
            dry_run=dry_run,
            wait=arguments.wait,
            plan_id=plan_id,
            env=env,
            progress=progress,
        ),
        must_ask=wanted.delete_source or wanted.overwrite,
    )


def _wanted(arguments: Namespace, terminal: Terminal) -> tuple[str, MigrateOptions]:
    match arguments.places:
        case [destination]:
            project_dir, title = None, arguments.title
        case [project_dir, destination]:
            title = arguments.title
        case [project_dir, destination, title]:
            pass
        case _:
            raise failure(
                Code.USAGE, "one_destination", "Give one workspace to copy it into.", "sessions migrate ID DEST"
            )
    if arguments.dest == "space" and arguments.task_dir:
        raise failure(
            Code.USAGE, "task_dir_with_space", "--task-dir cannot go with --dest space.", "Leave one of them out."
        )
    switches = ("overwrite", "copy_memory", "verify", "sha256", "delete_source", "session_id", "task_dir")
    wanted = MigrateOptions(
        title=title,
        project_dir=project_dir,
        files=[name for listed in arguments.files or () for name in _names(terminal, arguments.id, listed)],
        **{name: getattr(arguments, name) for name in switches},
    )
    if arguments.dest == "task" and not wanted.task_dir:
        wanted = replace(wanted, task_dir=task_folder_name(title or _title(terminal, arguments.id)))
    return destination, wanted


def _names(terminal: Terminal, session: str, listed: str) -> list[str]:
    """A comma separates names, unless the whole is one file's name."""
    if "," in listed:
        workspace = open_conversation(locate(terminal.env, session)).info.workspace
        if os.path.lexists(os.path.join(workspace, listed)):
            return [listed]
    return [name.strip() for name in listed.split(",") if name.strip()]


def _title(terminal: Terminal, session: str) -> str:
    conversation = open_conversation(source := locate(terminal.env, session))
    return shown_session(summarize(source, conversation), redact=True).heading


def _list_files(terminal: Terminal, session: str) -> None:
    found = list_files(session, env=terminal.env)
    found.files = [replace(each, path=printable(each.path)) for each in found.files]
    if terminal.wants_json:
        terminal.json(found)
        return
    columns = (Column("Size", "dim", align_right=True), Column("Written", "green"), Column("Path"))
    terminal.page(
        table(terminal, columns, [[size(each.size), "yes" * each.touched, each.path] for each in found.files])
    )


def _offer_files(arguments: Namespace, terminal: Terminal, wanted: MigrateOptions) -> MigrateOptions:
    try:
        files = list_files(arguments.id, touched_only=True, env=terminal.env).files
    except SessionsError:  # No folder, so no files; any other trouble shows again in the plan.
        return wanted
    if not files:
        return wanted
    terminal.say("This conversation wrote:")
    for number, file in enumerate(files, 1):
        terminal.say(f"  {number:>2}  {file.path}  ({size(file.size)})")
    while (chosen := _chosen(terminal.ask("Take which along? [all / none / numbers] (all)"), files)) is None:
        terminal.remark(f"Answer all, none, or numbers from 1 to {len(files)}.")
    if not chosen or arguments.dest or wanted.task_dir:
        return replace(wanted, files=chosen)
    folder = terminal.ask("Into which subfolder of the new workspace? (Enter: the workspace itself)")
    return replace(wanted, files=chosen, task_dir=folder or None)


def _chosen(answer: str, files: list[WorkspaceFile]) -> list[str] | None:
    numbered = {str(number): file.path for number, file in enumerate(files, 1)}
    words = answer.lower().replace(",", " ").split()
    if words in ([], ["a"], ["all"]):
        return list(numbered.values())
    if words in (["n"], ["none"]):
        return []
    return [numbered[word] for word in words] if set(words) <= numbered.keys() else None
