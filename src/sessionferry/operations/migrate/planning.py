"""`sessions migrate`: one conversation is copied, under a new id, into another workspace of the same agent."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from uuid import UUID

import msgspec
from msgspec import Struct

from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Conversation
from sessionferry.agents.moving import Migrated, Migration, Mover
from sessionferry.agents.parts import plan_deletion
from sessionferry.config import config_path
from sessionferry.engine.journal import Operation
from sessionferry.engine.plan import Changes, Plan
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.lookup import locate, open_conversation
from sessionferry.index.access import all_sources
from sessionferry.links import Link, Links, Member
from sessionferry.model import UNNUMBERED, Source, Turn
from sessionferry.notices import notice
from sessionferry.operations import written
from sessionferry.operations.exclusions import keep_private, remember_copies
from sessionferry.operations.migrate.files import Delivery, plan_delivery
from sessionferry.operations.outcome import Outcome, carry_out, preview
from sessionferry.operations.perform import request_key
from sessionferry.privacy import Exclusions
from sessionferry.progress import SILENT, Progress


class MigrateOptions(Struct, frozen=True, kw_only=True):
    """The options of `sessions migrate`."""

    title: str | None = None
    files: Sequence[str] = ()
    """Files or folders to take along, relative to the source workspace."""
    task_dir: str | None = None
    """Put the files into this subfolder of the destination."""
    overwrite: bool = False
    copy_memory: bool = False
    verify: bool = True
    sha256: bool = False
    """Verify by content, not by parsing and size."""
    delete_source: bool = False
    session_id: str | None = None
    """The new id, a UUID."""
    project_dir: str | None = None
    """The agent's history folder that the caller expects the destination to have."""

    def as_arguments(self) -> list[str]:
        values = {"title": self.title, "task-dir": self.task_dir, "session-id": self.session_id}
        switches = {
            "overwrite": self.overwrite,
            "copy-memory": self.copy_memory,
            "no-verify": not self.verify,
            "sha256": self.sha256,
            "delete-source": self.delete_source,
        }
        return [
            *(f"--{name}={value}" for name, value in values.items() if value),
            *(f"--files={name}" for name in self.files),
            *(f"--{name}" for name, is_on in switches.items() if is_on),
        ]


def migrate(
    session: str,
    destination: str,
    options: MigrateOptions | None = None,
    *,
    dry_run: bool = False,
    wait: bool = False,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Copy a conversation, with the chosen files, into the workspace `destination`. Asks nothing."""
    migration = _Migration(env or Environment.current(), os.fspath(session), destination, options or MigrateOptions())
    if dry_run:
        return preview(migration.env, migration.key, migration.plan)
    return carry_out(migration.env, migration.key, migration.plan, migration.verify, wait, progress)


def task_folder_name(title: str) -> str:
    """A name for `task_dir` that every system accepts."""
    return " ".join(re.sub(r'[\\/:*?"<>|\x00-\x1f]', " ", title).split())[:60].strip(". ") or "task"


class _Migration:
    def __init__(self, env: Environment, session: str, destination: str, options: MigrateOptions) -> None:
        _require_sensible(options)
        self.env, self._options = env, options
        self._session = env.absolute(session) if "/" in session or os.sep in session else session
        self._destination = os.path.realpath(env.absolute(destination))
        # From the words typed: by the time that it is finished, the source may be gone.
        asked = options.session_id or (self._session, options.as_arguments())
        self.key = request_key("migrate", self._destination, asked)

    def plan(self) -> Plan:
        env, options = self.env, self._options
        source = locate(env, self._session)
        mover = self._mover(source)
        conversation = open_conversation(source)
        identities = [turn.identity(source.agent) for turn in _numbered(conversation)]
        seed = str(UUID(options.session_id)) if options.session_id else env.new_uuid()
        if options.session_id and any(each.id == seed for each in all_sources(env, [source.agent])):
            raise SessionsError(Code.EXISTS, f"The id {seed} is taken.", "Choose another, or leave --session-id out.")
        wanted = Migration(
            source=source,
            workspace=self._destination,
            id_seed=seed,
            title=options.title,
            copy_memory=options.copy_memory,
        )
        copy = mover.plan_migration(env, wanted)
        changes = Changes()
        if Exclusions.of(env).cover(source, conversation.info):
            changes.extend(keep_private(config_path(env), [f"{source.agent}:{copy.id}"]))
        changes.extend(plan_delivery(conversation, self._delivery()))
        changes.extend(remember_copies(env, copy.changes))
        changes.extend(copy.changes)
        changes.extend(self._fate_of_source(mover, source, copy))
        root = next((each.root for each in copy.changes.touched if each.id == copy.id), source.root)
        expected = written.WrittenConversation(
            agent=source.agent,
            id=copy.id,
            root=root,
            source=source.reference,
            source_path=source.path,
            source_mark=identities[-1] if identities else None,
            turn_count=len(identities),
            last_identity=None,
        )
        return Plan(
            kind="migrate",
            request=self.key,
            title=f"{'Move' if options.delete_source else 'Copy'} {source.reference} to {self._destination}",
            command=["migrate", self._session, self._destination, *options.as_arguments()],
            changes=changes,
            details={"sessionId": copy.id, "filePath": copy.path, written.KEY: msgspec.to_builtins(expected)},
        )

    def verify(self, operation: Operation) -> None:
        if not self._options.verify:
            return
        expected = written.WrittenConversation.in_details(operation.details)
        copy = open_conversation(expected.require(self.env))
        count = sum(1 for _ in _numbered(copy))
        if count < expected.turn_count:
            raise expected.mismatch(f"it has {count} turns, not {expected.turn_count}")
        if self._options.sha256 or self._options.delete_source:
            source = locate(self.env, self._session)
            copied = _numbered(copy)
            for index, turn in enumerate(_numbered(open_conversation(source))):
                twin = next(copied, None)
                if twin is None and not self._options.delete_source:  # The source is live, and has gone on.
                    break
                # A pointer into the store names the conversation, and is meant to differ.
                if twin is None or twin.kind != turn.kind or (twin.body != turn.body and source.id not in turn.body):
                    raise expected.mismatch(f"turn {index} differs from the source's")

    def _mover(self, source: Source) -> Mover:
        mover = AGENTS[source.agent].mover()
        if not os.path.isdir(self._destination):
            raise SessionsError(Code.FOLDER_MISSING, f"There is no folder {self._destination}", "Create it first.")
        if self._options.project_dir:
            self._require_folder(
                self._options.project_dir, mover.history_folder(self.env, source.root, self._destination)
            )
        return mover

    def _require_folder(self, given: str, actual: str | None) -> None:
        spellings = {os.path.basename(actual), os.path.realpath(actual)} if actual else set()
        if spellings.isdisjoint({given, os.path.realpath(self.env.absolute(given))}):
            message = f"{given} is not the history folder of {self._destination}"
            hint = f"That is {actual}. " if actual else ""
            raise SessionsError(Code.UNSAFE_PATH, message, hint + "The short form needs none: sessions migrate ID DEST")

    def _delivery(self) -> Delivery:
        options = self._options
        return Delivery(
            files=options.files,
            destination=self._destination,
            task_dir=options.task_dir,
            overwrite=options.overwrite,
            compare_content=options.sha256 or options.delete_source,
        )

    def _fate_of_source(self, mover: Mover, source: Source, copy: Migrated) -> Changes:
        if not self._options.delete_source:
            return Changes(next_steps=["The source stays. Open the copy and check its files before deleting anything."])
        agent = AGENTS[source.agent]
        if agent.has_module("parts"):
            changes = plan_deletion(agent.inventory().parts(self.env, source), copy.path)
            changes.summary.append(
                notice("delete_original", "{agent}: delete the original, {id}", agent=agent.label, id=source.id)
            )
        else:
            changes = mover.plan_deletion(self.env, source)
        links, member = Links(self.env), Member.of(source)
        if links.of(member):
            link = Link(number=links.next_number, kind="successor", source=member, target=Member(source.agent, copy.id))
            changes.steps.append(links.step(link))
        return changes


def _numbered(conversation: Conversation) -> Iterator[Turn]:
    return (turn for turn in conversation.history() if turn.kind not in UNNUMBERED)


def _require_sensible(options: MigrateOptions) -> None:
    if not options.verify and (options.delete_source or options.sha256):
        message = f"--no-verify cannot go with {'--delete-source' if options.delete_source else '--sha256'}."
        raise SessionsError(Code.USAGE, message, "Leave --no-verify out: nothing is deleted unverified.")
    folder = (options.task_dir or "").replace("\\", "/")
    if folder.startswith("/") or ":" in folder[:2] or ".." in folder.split("/") or "\0" in folder:
        raise SessionsError(Code.USAGE, f"--task-dir {options.task_dir} leads out of DEST.", "Give a folder's name.")
    try:
        UUID(options.session_id or "0" * 32)
    except ValueError:
        raise SessionsError(Code.USAGE, f"{options.session_id!r} is not a UUID.", "Leave --session-id out.") from None
