"""Working out one hand-off, without writing: the same steps serve `--check` and the real thing."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Agent
from sessionferry.agents.kit.locality import is_local, sounds_local
from sessionferry.agents.writing import Destination, Draft, Written
from sessionferry.archive.folder import is_snapshot
from sessionferry.archive.opening import as_stored
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.index.access import all_sources
from sessionferry.links import Member
from sessionferry.model import Kind, Source
from sessionferry.notices import Notice, notice
from sessionferry.operations.handoff.counterpart import Decision, decide
from sessionferry.operations.handoff.lineage import Lineage
from sessionferry.operations.handoff.note import instruction_files_unread
from sessionferry.operations.handoff.payload import Packer
from sessionferry.operations.handoff.types import HandoffOptions
from sessionferry.redact import mask
from sessionferry.storage.files import entries

_UNKNOWN_DESTINATION = Destination(root="", default_context_tokens=100_000)
_TITLE_CHARACTERS = 80


class Handoff:
    """An obstacle does not end the planning: a check still shows what would travel."""

    def __init__(self, env: Environment, source: Source, target: Agent, options: HandoffOptions) -> None:
        self.env, self.source, self.target, self.asked = env, source, target, options
        self.member = Member.of(source)
        self.lineage = Lineage(env, source)
        self.info = self.lineage.conversation(self.member).info
        self.obstacle: SessionsError | None = None
        known = all_sources(env, [source.agent], with_archive=is_snapshot(source.path))
        self._known = known
        stored = [each for each in known if each.id == source.id]
        self.is_stored = any(each.path == source.path for each in stored)
        """False for a transcript outside any store, which its agent cannot resume as it is."""

        self.decision = self._decide(options)
        counterpart = self.decision.counterpart
        home_of = self.lineage.conversation(Member.of(counterpart)).info if counterpart else self.info
        # WorkBuddy's `c:\` or OpenCode's `C:/` can hide a conversation from another agent's picker.
        self.workspace = home_of.workspace if counterpart else paths.as_launched(options.cwd or home_of.workspace)
        self._own_model = self._model_of(counterpart) if counterpart and counterpart is not source else None
        """What a counterpart last ran on, or was made for. Its agent may go back to that, whatever is printed."""
        self._check_workspace()
        self.destination = self._find_destination(counterpart.root if counterpart else options.store)
        self.is_masking_asked = options.redact or (
            options.redact is None and any(link.redact for link in self.decision.links + self.lineage.gaps_filled)
        )
        self.options = replace(  # What was asked, what sticks to the link, and the default.
            options,
            redact=self.is_masking_asked or (options.redact is None and not self.is_target_local()),
            full=options.full or bool(counterpart and self.decision.links and self.decision.links[-1].full),
        )
        self.instruction_files = self._instruction_files()
        self.payload = Packer(
            env=env,
            lineage=self.lineage,
            source=source,
            source_name=source.reference if self.is_stored and len(stored) == 1 else source.path,
            target=target,
            decision=self.decision,
            destination=self.destination,
            workspace=self.workspace,
            instruction_files=self.instruction_files,
            options=self.options,
        ).pack()
        if not self.payload.carried and counterpart:
            self.decision.kind = "resume"
            self.payload.load([])
        elif not self.payload.carried:
            raise failure(
                Code.EMPTY, "no_turns", "Conversation {id} has no turn to hand off.", "Choose another.", id=source.id
            )
        self.written = self._encode()

    def _decide(self, options: HandoffOptions) -> Decision:
        if self.target.name == self.source.agent and self.is_stored and not options.wants_a_copy:
            note = notice("open_restores", "It exists only in the archive, and is put back first.")
            return Decision(kind="resume", counterpart=self.source, notes=[note] * is_snapshot(self.source.path))
        if self.target.name == self.source.agent and self.is_stored and not options.cwd:
            return Decision(kind="new")
        root = None
        if options.store:
            root = self._chosen_root(options.store)
        return decide(self.lineage, self.member, self.target.name, options, root)

    def _chosen_root(self, store: str) -> str:
        """A copy in a store that is not looked at could be neither verified, nor undone, nor handed back."""
        root = self.target.writer().destination(self.env, self.info.workspace, store, self.asked.model).root
        if root in (known := self.target.store.roots(self.env)):
            return root
        raise failure(
            Code.STORE_MISSING,
            "store_not_in_use",
            "{store} is not among the stores that {agent} is set to use: {known}",
            "Choose one of those, or set the agent's own variable for its folder; `sessions doctor` shows the stores.",
            store=store,
            agent=self.target.label,
            known=known,
        )

    def _check_workspace(self) -> None:
        if os.path.isdir(self.workspace) or (not self.workspace and self.decision.counterpart is self.source):
            return
        if self.decision.counterpart is self.source and not self.target.can_write:
            template = "The folder {path} does not exist."
            hint = "Go on in another agent and folder: --to AGENT --cwd DIR"
            self.obstacle = failure(Code.FOLDER_MISSING, "folder_gone_source_only", template, hint, path=self.workspace)
            return
        if self.decision.counterpart is self.source and is_snapshot(self.source.path):
            template = "The folder {path} does not exist."
            hint = "Make or clone it. If it is elsewhere: sessions restore {id} --map OLD=NEW"
            place = {"path": self.workspace, "id": self.source.reference}
            self.obstacle = SessionsError(Code.FOLDER_MISSING, notice("folder_gone_archived", template, hint, **place))
            return
        hint = "Choose a folder for the copy with --cwd DIR. If it was moved: sessions rename OLD NEW --history-only"
        self.obstacle = (
            failure(Code.FOLDER_MISSING, "folder_gone", "The folder {path} does not exist.", hint, path=self.workspace)
            if self.workspace
            else failure(Code.FOLDER_MISSING, "folder_unknown", "Its folder is not recorded.", hint)
        )

    def _find_destination(self, store: str | None) -> Destination:
        if self.decision.counterpart is self.source and (is_snapshot(self.source.path) or not self.target.can_write):
            return _UNKNOWN_DESTINATION
        writer = self.target.writer()
        try:
            destination = writer.destination(self.env, self.workspace, store, self.asked.model)
        except SessionsError as error:
            if error.code is Code.USAGE:
                raise
            if self.decision.kind != "resume" or (self.asked.model and error.code is Code.NO_MODEL):
                self.obstacle = self.obstacle or error
            return _UNKNOWN_DESTINATION
        try:
            if self.asked.model:
                writer.require_model(self.env, destination.root, self.workspace, self.asked.model)
        except SessionsError as error:
            self.obstacle = self.obstacle or error
        return destination if self.asked.model else self._on_own_model(destination)

    def _model_of(self, conversation: Source) -> str | None:
        return self.lineage.conversation(Member.of(conversation)).info.model or self._made_for(conversation)

    def _made_for(self, conversation: Source) -> str | None:
        member = Member.of(conversation)
        asked = [link.model for link in self.lineage.links.of(member) if link.target == member and link.model]
        return asked[-1] if asked else None

    def _on_own_model(self, usual: Destination) -> Destination:
        """A counterpart keeps its model, if its agent has that one.

        Where no default would be named, a cloud model is left to the agent: a record lacks such choices as `[1m]`.
        """
        if self._own_model and (usual.model or self._runs_locally(usual.root, self._own_model)):
            with suppress(SessionsError):
                self.target.writer().require_model(self.env, usual.root, self.workspace, self._own_model)
                return self.target.writer().destination(self.env, self.workspace, usual.root, self._own_model)
        return usual

    def _instruction_files(self) -> list[str]:
        """Those of the project that the target would not read."""
        if self.target.name == self.source.agent or self.obstacle:
            return []

        def known_names() -> Iterator[str]:
            # Loading every agent's program takes a while, so it needs a file whose name looks the part.
            looks_so = any(re.fullmatch(r"(?!README)[A-Z]+\.md", each.name) for each in entries(self.workspace))
            for agent in AGENTS.values() if looks_so else [AGENTS[self.source.agent]]:
                root = (
                    self.source.root if agent.name == self.source.agent else next(iter(agent.store.roots(self.env)), "")
                )
                yield from agent.program().instruction_names(self.env, root, self.workspace)

        read = self.target.program().instruction_names(self.env, self.destination.root, self.workspace)
        return instruction_files_unread(self.workspace, read, known_names())

    def _encode(self) -> Written | None:
        if self.obstacle or self.decision.kind == "resume":
            return None
        draft = Draft(
            messages=self.payload.messages,
            title=mask(self.title()) if self.options.redact else self.title(),
            workspace=self.workspace,
            copied_from=self.source.reference,
            estimated_tokens=self.payload.estimated_tokens,
            todos=self.payload.todos,
        )
        try:
            if self.decision.counterpart:
                return self.target.writer().plan_append(self.env, self.destination, self.decision.counterpart, draft)
            return self.target.writer().plan_new(self.env, self.destination, draft)
        except SessionsError as error:
            self.obstacle = error
            return None

    def title(self) -> str:
        if self.info.title and self.info.title.strip():
            return self.info.title
        history = self.lineage.conversation(self.member).history()
        typed = (turn for turn in history if turn.kind in (Kind.USER, Kind.DELEGATION) and not turn.is_local)
        prompts = (turn.text for turn in typed if turn.text.strip())
        # Masked whatever was asked: a cut could leave half a secret, and titles are shown everywhere.
        return " ".join(mask(next(prompts, "Untitled")).split())[:_TITLE_CHARACTERS]

    def copy(self) -> Source:
        if self.decision.counterpart:
            return self.decision.counterpart
        if self.written is None:
            raise self.obstacle or AssertionError("a new conversation that was not encoded")
        return Source(self.target.name, self.written.id, self.written.path, self.destination.root, stamp="")

    @cached_property
    def retention_warnings(self) -> list[Notice]:
        """Starting an agent is what makes it delete old conversations."""
        if not (self.decision.counterpart or self.written):
            return []
        copy = as_stored(self.copy())
        period = self.target.program().retention(self.env, copy.root)
        if not (period and period.deletes):
            return []
        known = self._known if copy.agent == self.source.agent else all_sources(self.env, [copy.agent])
        stored = {each.path: each for each in known if each.root == copy.root and not is_snapshot(each.path)}
        if self.written:  # That makes it fresh.
            stored.pop(copy.path, None)
        if not (expiring := period.expiring(period.exposed(copy.path, stored))):
            return []
        keeper = self.target.keeper(self.env)
        return period.warnings(path for path in expiring if not keeper.parent_id(stored[path]))

    @property
    def model(self) -> str | None:
        """The one to resume on. A conversation that stays where it is keeps its own, whatever the agent's default."""
        if self.decision.counterpart is self.source:
            return self.asked.model or (None if self.info.model else self._made_for(self.source))
        return self.asked.model or self.destination.model

    def is_target_local(self) -> bool:
        """What is appended is also read if the counterpart is picked in its agent, and so on its own model."""
        models = [self.model or (self.info.model if self.decision.counterpart is self.source else None)]
        if self._own_model and (self.decision.kind == "chain" or not self.model):
            models.append(self._own_model)
        return all(self._runs_locally(self.destination.root, model) for model in models)

    def _runs_locally(self, root: str, model: str | None) -> bool:
        return is_local(self.target.program().endpoint(self.env, root, self.workspace, model))

    def has_local_turns(self) -> bool:
        """Whether a local model made any of what travels, here or in a conversation that this one was fed from."""
        own = f"{self.source.agent}:"
        if self.decision.kind == "resume":
            models, agents = {self.info.model}, set(AGENTS)
        else:
            carried = self.payload.carried
            agents = {(turn.origin or "").partition(":")[0] for turn in carried}
            models = {turn.model for turn in carried if turn.model and (turn.origin or "").startswith(own)}
            models |= {self.info.model} if self.source.agent in agents and not models else set()
        is_passed_on = self._was_fed_local_turns(self.member) and bool(agents - {self.source.agent})
        return is_passed_on or self._any_was_local(self.source, models)

    def _counterpart_holds_local_turns(self) -> bool:
        if not (counterpart := self.decision.counterpart):
            return False
        conversation = self.lineage.conversation(Member.of(counterpart))
        own = (turn for turn in conversation.history() if turn.is_real and turn.origin is None)
        models = {turn.model or conversation.info.model for turn in own}
        return self._was_fed_local_turns(Member.of(counterpart)) or self._any_was_local(counterpart, models)

    def _was_fed_local_turns(self, member: Member) -> bool:
        return any(link.from_local_model for link in self.lineage.links.of(member) if link.target == member)

    def _any_was_local(self, source: Source, models: Iterable[str | None]) -> bool:
        program, root = AGENTS[source.agent].program(), as_stored(source).root
        workspace = self.lineage.conversation(Member.of(source)).info.workspace
        return any(
            sounds_local(model) or is_local(program.endpoint(self.env, root, workspace, model))
            for model in models
            if model
        )

    def sends_local_turns_to_cloud(self) -> bool:
        goes_on_as_it_is = self.decision.counterpart is self.source and not self.asked.model
        if goes_on_as_it_is or self.is_target_local():
            return False
        return self.has_local_turns() or self._counterpart_holds_local_turns()
