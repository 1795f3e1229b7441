"""From two paths to one plan for the folder, its links and every agent's history."""

from __future__ import annotations

import errno
import os

from msgspec.structs import replace

from sessionferry import paths, shell, windows
from sessionferry.agents import AGENTS
from sessionferry.agents.moving import Rename
from sessionferry.config import config_path
from sessionferry.engine import disk, preflight
from sessionferry.engine.journal import Journal
from sessionferry.engine.plan import Changes, Plan, Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.find.listing import list_sessions
from sessionferry.find.selection import Filters
from sessionferry.notices import Notice, notice
from sessionferry.operations.exclusions import keep_folder_private, remember_copies
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.rename import symlinks
from sessionferry.operations.rename.folder import Contents, doubts, identity_of, plan_folder, require_sensible
from sessionferry.operations.rename.git import plan_git
from sessionferry.operations.rename.history import (
    RenameDetails,
    RenameOptions,
    already_copied,
    conversations_in,
    movable_agents,
    plan_history,
)
from sessionferry.operations.run import Request, preview, request_key, run
from sessionferry.privacy import Exclusions
from sessionferry.progress import SILENT, Progress
from sessionferry.typed_paths import as_meant


def rename(
    old: str,
    new: str,
    *,
    keep_source: bool = False,
    history_only: bool = False,
    sha256: bool = False,
    dry_run: bool = False,
    wait: bool = False,
    plan_id: str | None = None,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Move the folder `old` to `new` with its history, or with `keep_source` copy both. Asks nothing.

    `history_only` mends the history of a folder that was moved already.
    """
    env = env or Environment.current()
    asked = replace(
        _as_recorded(env, os.fspath(old), os.fspath(new), history_only), keep_source=keep_source, sha256=sha256
    )
    request = RenameRequest(env, asked)
    if dry_run:
        return preview(request)
    outcome = run(request, plan_id, wait, progress)
    if outcome.resumed and not keep_source and not paths.is_within(asked.old, asked.new):
        # Agents may have run between the crash and now, and filed more under the old path.
        sweep = run(RenameRequest(env, replace(asked, history_only=True)), None, wait, progress)
        outcome.steps += sweep.steps
        outcome.notices.steps += sweep.notices.steps
    return outcome


def _as_recorded(env: Environment, old: str, new: str, history_only: bool) -> RenameOptions:
    # A folder that is gone may really have had such a name.
    spaces = new[len(new.rstrip(" ")) :]
    old, new = old if history_only else as_meant(env, old), as_meant(env, new)
    if not old or not new:
        raise failure(Code.USAGE, "path_empty", "OLD or NEW is empty.", "Give both paths: sessions rename OLD NEW")
    if env.platform == "win32" or paths.is_windows_path(new):
        preflight.require_windows_names(new + spaces)
    typed, old, new = env.absolute(old), _resolved(env, old), _resolved(env, new)
    if history_only and os.path.isdir(new):
        new = disk.true_spelling(os.path.realpath(new))
    elif not history_only:
        old = disk.true_spelling(old)
    # History from before a parent folder became a link is filed under the path as it was typed.
    alias = typed if not paths.is_same(typed, old) and conversations_in(env, typed) else None
    if alias and history_only:
        old, alias = alias, None
    return RenameOptions(old=old, new=new, alias=alias, history_only=history_only)


def _resolved(env: Environment, path: str) -> str:
    """As agents record it, with links resolved; but the last part is the thing itself."""
    if paths.is_foreign(path):
        return path.rstrip("\\/")
    folder, name = os.path.split(env.absolute(windows.plain(path)))
    return os.path.join(disk.true_spelling(os.path.realpath(folder)), name)


class RenameRequest(Request):
    def __init__(self, env: Environment, asked: RenameOptions) -> None:
        self.env, self._asked = env, asked
        self.key = request_key("rename", asked.old, asked.new, asked.keep_source, asked.history_only, asked.undoes)
        self._moves = paths.Relocation(asked.old, asked.new)
        self._must_copy = False

    def plan(self) -> Plan:
        env, asked = self.env, self._asked
        # The folder stays where it is when a mending of its history is undone.
        concerns_folder = not (asked.undoes and asked.history_only)
        if concerns_folder:
            require_sensible(env, asked)
        wanted = Rename(
            relocation=self._moves,
            folder_now=asked.new if asked.history_only and not asked.undoes else asked.old,
            keep_source=asked.keep_source,
            leave=already_copied(env, asked.old, asked.new) if asked.keep_source else asked.leave,
        )
        history = plan_history(env, wanted)
        changes = self._with_folder(wanted, history) if concerns_folder else self._with_links([], history)
        changes.warnings += self._warnings(history, has_copies=bool(asked.keep_source and wanted.leave))
        changes.next_steps += self._next_steps()
        if not asked.keep_source:  # An agent that has only just started there would file under the old path.
            roots = ((agent.name, root) for agent in movable_agents(env) for root in agent.store.roots(env))
            changes.touched += [Touched(agent=name, root=root, id=None, workspace=asked.old) for name, root in roots]
        already_there = sorted({each.id for each in conversations_in(env, asked.new) if each.id})
        flags = ["--keep-source"] * asked.keep_source + ["--history-only"] * asked.history_only
        conversations = sorted({f"{each.agent}:{each.copy_of or each.id}" for each in history.touched})
        return Plan(
            kind="rename",
            request=self.key,
            title=self._title(),
            command=["undo", asked.undoes] if asked.undoes else ["rename", asked.old, asked.new, *flags],
            changes=changes if asked.history_only else self._after_folder(changes),
            details=RenameDetails(asked, already_there, asked.undoes),
            basis=(identity_of(wanted.folder_now), conversations, changes.summary, changes.warnings),
            backs_up_databases=True,
        )

    def verify(self, journal: Journal) -> None:
        if not (self._asked.history_only or os.path.isdir(self._asked.new)):
            hint = "Put it back there."
            raise failure(Code.VERIFY_FAILED, "new_vanished", "{path} has vanished.", hint, path=self._asked.new)

    def can_retry(self, error: SessionsError) -> bool:
        """Two mounts of one disk look alike until the rename is tried, and so do the layers of a container."""
        was_first_try, self._must_copy = not self._must_copy, True
        return was_first_try and getattr(error.__cause__, "errno", None) == errno.EXDEV and not self._asked.history_only

    def _after_folder(self, changes: Changes) -> Changes:
        whole = plan_folder(self._asked, self._must_copy)
        whole.extend(changes)
        return whole

    def _with_folder(self, wanted: Rename, history: Changes) -> Changes:
        contents = Contents.of(wanted.folder_now)
        changes = plan_git(wanted, contents.repositories)
        for folder in contents.virtual_environments:
            template, name = (
                "{name} is a virtual environment, which holds its old path: create it again.",
                os.path.relpath(folder, wanted.folder_now),
            )
            changes.warnings.append(notice("virtual_environment", template, name=name))
        own_links = list(map(symlinks.Symlink, contents.links))
        if not (self._asked.history_only or self._asked.keep_source):
            changes.extend(symlinks.carry_along(own_links, self._moves))
        changes.extend(self._with_links(own_links, history))
        return changes

    def _with_links(self, own_links: list[symlinks.Symlink], history: Changes) -> Changes:
        """The history's steps, between what the links and `exclude` need before and after them."""
        env, asked = self.env, self._asked
        links = [] if asked.keep_source else symlinks.in_stores(env)
        changes = symlinks.follow_folder(links, self._moves, has_moved=asked.history_only)
        if exclusions := Exclusions.of(env):
            changes.extend(keep_folder_private(config_path(env), exclusions, self._moves))
        changes.extend(remember_copies(env, history))
        changes.extend(history)
        changes.extend(symlinks.follow_history({link.path: link for link in own_links + links}.values(), history))
        return changes

    def _title(self) -> Notice:
        asked = self._asked
        if asked.keep_source:
            title = notice("copy_title", "Copy {old} to {new}", old=asked.old, new=asked.new)
        elif asked.history_only:
            title = notice("relink_title", "Relink {old} to {new}", old=asked.old, new=asked.new)
        else:
            title = notice("rename_title", "Rename {old} to {new}", old=asked.old, new=asked.new)
        return notice("undo_title", "Undo: {title}", title=title) if asked.undoes else title

    def _warnings(self, history: Changes, has_copies: bool) -> list[Notice]:
        env, asked, warnings = self.env, self._asked, list(doubts(self.env, self._asked, bool(history.steps)))
        for agent in AGENTS.values():
            if not agent.can_move and agent.store.roots(env):
                filters = Filters(provider=agent.name, workspace=asked.old, include_subagents=True)
                count = list_sessions(filters, limit=1, env=env).total
                one = "1 {agent} chat stays behind under the old path: {agent}'s chats cannot be moved."
                many = "{count} {agent} chats stay behind under the old path: {agent}'s chats cannot be moved."
                if count == 1:
                    warnings.append(notice("chat_stays_behind", one, agent=agent.label))
                elif count:
                    warnings.append(notice("chats_stay_behind", many, agent=agent.label, count=count))
        if asked.alias:
            flags = ["--history-only"] + ["--keep-source"] * asked.keep_source
            command = shell.command_line(["sessions", "rename", asked.alias, asked.new, *flags], shell.dialect(env))
            template, hint = "Some history is filed under {path}, and stays there.", "Afterwards run: {command}"
            warnings.append(notice("history_under_alias", template, hint, path=asked.alias, command=command))
        elif not (history.steps or has_copies):
            template, hint = "No history to move was found for {path}.", "Is the path spelled as the agents know it?"
            warnings.append(notice("no_history", template, hint, path=asked.old))
        is_another_folder = os.path.isdir(asked.old) and not paths.is_same(os.path.realpath(asked.old), asked.new)
        if asked.history_only and not asked.keep_source and not asked.undoes and is_another_folder:
            warnings.append(
                notice("old_still_exists", "{path} still exists, and will have no history.", path=asked.old)
            )
        return warnings

    def _next_steps(self) -> list[Notice]:
        if self._asked.keep_source:
            template = "Resume a conversation in {path} and check its files before deleting anything by hand."
            return [notice("check_the_copy", template, path=self._asked.new)]
        if self.env.cwd and self._moves.covers(self.env.cwd):
            template = "Your shell is still under the old path: go to {path}"
            return [notice("shell_under_old_path", template, path=self._moves.apply(self.env.cwd))]
        return []
