"""From a conversation and a folder to one plan for its copy, its files and the fate of the original."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from uuid import UUID

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.agents.moving import Migrated, Migration, Mover
from sessionferry.agents.parts import plan_deletion
from sessionferry.archive.folder import is_snapshot
from sessionferry.config import config_path
from sessionferry.engine.disk import true_spelling
from sessionferry.engine.journal import Journal
from sessionferry.engine.plan import Changes, Plan
from sessionferry.engine.steps import RemovePath
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.lookup import locate, open_conversation
from sessionferry.index.access import all_sources
from sessionferry.links import Link, Links, Member
from sessionferry.model import UNNUMBERED, Source
from sessionferry.notices import notice, printable
from sessionferry.operations.copies import WrittenConversation, numbered_turns
from sessionferry.operations.exclusions import keep_private, remember_copies
from sessionferry.operations.migrate.files import Delivery, plan_delivery
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.run import Request, preview, request_key, run
from sessionferry.privacy import Privacy
from sessionferry.progress import SILENT, Progress
from sessionferry.storage.files import stamp
from sessionferry.typed_paths import as_meant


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


class MigrationDetails(Struct, rename="camel"):
    """Stored in the journal."""

    session_id: str
    file_path: str
    written: WrittenConversation


def migrate(
    session: str,
    destination: str,
    options: MigrateOptions | None = None,
    *,
    dry_run: bool = False,
    wait: bool = False,
    plan_id: str | None = None,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Copy a conversation, with the chosen files, into the workspace `destination`. Asks nothing."""
    migration = _Migration(env or Environment.current(), os.fspath(session), destination, options or MigrateOptions())
    outcome = preview(migration) if dry_run else run(migration, plan_id, wait, progress)
    if migration.details:
        outcome.session_id, outcome.file_path = migration.details.session_id, migration.details.file_path
    return outcome


def task_folder_name(title: str) -> str:
    """A name for `task_dir` that every system accepts."""
    name = " ".join(re.sub(r'[\\/:*?"<>|\x00-\x1f]', " ", title).split())[:60].strip(". ") or "task"
    return f"task {name}" if paths.unfit_on_windows(name) else name


class _Migration(Request):
    def __init__(self, env: Environment, session: str, destination: str, options: MigrateOptions) -> None:
        _require_sensible(options)
        self.env, self._options = env, options
        self._session = env.absolute(session) if "/" in session or os.sep in session else session
        self._destination = true_spelling(os.path.realpath(env.absolute(as_meant(env, os.fspath(destination)))))
        # From the words typed: by the time that it is finished, the source may be gone.
        asked = options.session_id or (self._session, list(map(printable, options.as_arguments())))
        self.details: MigrationDetails | None = None
        """Of the latest plan, or of the operation that was verified."""
        self.key = request_key("migrate", self._destination, asked)

    def plan(self) -> Plan:
        env, options = self.env, self._options
        source = locate(env, self._session)
        mover = self._mover(source)
        conversation = open_conversation(source)
        identities = [turn.identity(source.agent) for turn in conversation.history() if turn.kind not in UNNUMBERED]
        seed = str(UUID(options.session_id)) if options.session_id else env.new_uuid()
        if options.session_id and any(each.id == seed for each in all_sources(env, [source.agent])):
            raise failure(
                Code.EXISTS, "id_taken", "The id {id} is taken.", "Choose another, or leave --session-id out.", id=seed
            )
        wanted = Migration(
            source=source,
            workspace=self._destination,
            id_seed=seed,
            title=options.title,
            copy_memory=options.copy_memory,
        )
        copy = mover.plan_migration(env, wanted)
        changes = Changes()
        if Privacy(env).hides(source, conversation.info):
            changes.extend(keep_private(config_path(env), [f"{source.agent}:{copy.id}"]))
        files = plan_delivery(conversation, self._delivery())
        changes.extend(files)
        changes.extend(remember_copies(env, copy.changes))
        changes.extend(copy.changes)
        if options.title:
            changes.summary.append(notice("give_title", "Give it the title “{title}”", title=options.title))
        changes.extend(self._fate_of_source(source, conversation.info.workspace, copy))
        root = next((each.root for each in copy.changes.touched if each.id == copy.id), source.root)
        expected = WrittenConversation(
            agent=source.agent,
            id=copy.id,
            root=root,
            source=source.reference,
            source_path=source.path,
            source_mark=identities[-1] if identities else None,
            turn_count=len(identities),
            last_identity=None,
        )
        self.details = MigrationDetails(copy.id, copy.path, expected)
        where = {"id": source.reference, "path": self._destination}
        moving, copying = (
            notice("move_one_title", "Move {id} to {path}", **where),
            notice("copy_one_title", "Copy {id} to {path}", **where),
        )
        # A file that is to be replaced must be the one that the person had in mind.
        file_steps = [(step.path, isinstance(step, RemovePath) and stamp(step.path)) for step in files.steps]
        conversations = sorted(str(each.copy_of if each.is_new else each.id) for each in changes.touched)
        return Plan(
            kind="migrate",
            request=self.key,
            title=moving if options.delete_source else copying,
            command=["migrate", self._session, self._destination, *options.as_arguments()],
            changes=changes,
            details=self.details,
            basis=(source.reference, identities, conversations, file_steps, files.warnings),
            backs_up_databases=True,
        )

    def verify(self, journal: Journal) -> None:
        self.details = journal.operation.details_as(MigrationDetails)
        expected, options = self.details.written, self._options
        if not options.verify:
            return
        copy = expected.require(self.env)
        count = sum(1 for _ in numbered_turns(copy))
        if count < expected.turn_count:
            raise expected.mismatch(f"it has {count} turns, not {expected.turn_count}")
        if (options.sha256 or options.delete_source) and not journal.is_deleting:
            source, copied = locate(self.env, self._session), numbered_turns(copy)
            for index, turn in enumerate(numbered_turns(source)):
                twin = next(copied, None)
                if twin is None and not options.delete_source:  # The source is live, and has gone on.
                    break
                # A pointer into the store names the conversation, and is meant to differ.
                if twin is None or twin.kind != turn.kind or (twin.body != turn.body and source.id not in turn.body):
                    raise expected.mismatch(f"turn {index} differs from the source's")

    def _mover(self, source: Source) -> Mover:
        mover = AGENTS[source.agent].mover()
        if is_snapshot(source.path):
            template, hint = "{id} exists only in the archive.", "Put it back first: sessions restore {id}"
            raise failure(Code.UNSUPPORTED, "migrate_only_in_archive", template, hint, id=source.id)
        if not os.path.isdir(self._destination):
            raise failure(
                Code.FOLDER_MISSING,
                "no_such_folder",
                "There is no folder {path}",
                "Create it first.",
                path=self._destination,
            )
        if self._options.project_dir:
            self._require_folder(
                self._options.project_dir, mover.history_folder(self.env, source.root, self._destination)
            )
        return mover

    def _require_folder(self, given: str, actual: str | None) -> None:
        spellings = {os.path.basename(actual), os.path.realpath(actual)} if actual else set()
        if spellings.isdisjoint({given, os.path.realpath(self.env.absolute(given))}):
            raise failure(
                Code.UNSAFE_PATH,
                "not_the_history_folder",
                "{given} is not the history folder of {path}, which is {actual}",
                "The short form needs none: sessions migrate ID DEST",
                given=given,
                path=self._destination,
                actual=actual or "-",
            )

    def _delivery(self) -> Delivery:
        options = self._options
        return Delivery(
            files=options.files,
            destination=self._destination,
            task_dir=options.task_dir,
            overwrite=options.overwrite,
            compare_content=options.sha256 or options.delete_source,
        )

    def _fate_of_source(self, source: Source, workspace: str, copy: Migrated) -> Changes:
        if not self._options.delete_source:
            template = "The source stays. Open the copy and check its files before deleting anything."
            return Changes(next_steps=[notice("source_stays", template)])
        agent, links, member = AGENTS[source.agent], Links(self.env), Member.of(source)
        changes = plan_deletion(agent.inventory().parts(self.env, source), copy.path)
        changes.summary.append(
            notice("delete_original", "{agent}: delete the original, {id}", agent=agent.label, id=source.id)
        )
        if links.of(member):
            heir = Member(source.agent, copy.id)
            link = Link(
                number=links.next_number, kind="successor", source=member, target=heir, source_workspace=workspace
            )
            changes.steps.append(links.step(link))
        return changes


def _require_sensible(options: MigrateOptions) -> None:
    if not options.verify and (options.delete_source or options.sha256):
        template, hint = "--no-verify cannot go with {flag}.", "Leave --no-verify out: nothing is deleted unverified."
        raise failure(
            Code.USAGE, "must_verify", template, hint, flag="--delete-source" if options.delete_source else "--sha256"
        )
    folder = (options.task_dir or "").replace("\\", "/")
    if folder.startswith("/") or ":" in folder[:2] or ".." in folder.split("/") or "\0" in folder:
        raise failure(
            Code.USAGE,
            "task_dir_escapes",
            "--task-dir {name} leads out of DEST.",
            "Give a folder's name.",
            name=options.task_dir,
        )
    try:
        UUID(options.session_id or "0" * 32)
    except ValueError:
        raise failure(
            Code.USAGE, "not_a_uuid", "{id!r} is not a UUID.", "Leave --session-id out.", id=options.session_id
        ) from None
