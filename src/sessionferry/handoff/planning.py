"""Working out one hand-off, without writing: the same steps serve `--check` and the real thing."""

from __future__ import annotations

import os
from typing import Any

import msgspec
from msgspec.structs import replace

from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Agent
from sessionferry.agents.writing import Destination, Draft, Writer, Written
from sessionferry.changes.plan import Changes, Plan
from sessionferry.config import config_path
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.handoff import losses
from sessionferry.handoff.cargo import load_cargo
from sessionferry.handoff.counterpart import Decision, decide
from sessionferry.handoff.lineage import Lineage
from sessionferry.handoff.request import HandoffOptions
from sessionferry.handoff.results import HandoffCheck, HandoffPlan, HandoffResult
from sessionferry.handoff.resuming import resumption
from sessionferry.links import Link, Member
from sessionferry.model import UNNUMBERED, Info, Kind, Source
from sessionferry.operations import written
from sessionferry.operations.exclusions import keep_private
from sessionferry.operations.guard import Blocked
from sessionferry.operations.perform import predict
from sessionferry.privacy import Exclusions
from sessionferry.redact import mask

_UNKNOWN_DESTINATION = Destination(root="", default_context_tokens=100_000)
_TITLE_CHARACTERS = 80


class Handoff:
    """An obstacle does not end the planning: a check still shows what would travel."""

    def __init__(self, env: Environment, source: Source, target: Agent, options: HandoffOptions) -> None:
        self._env, self._source, self._target, self._asked = env, source, target, options
        self._member = Member.of(source)
        self._lineage = Lineage(env, source)
        self._info = self._lineage.conversation(self._member).info
        self.obstacle: SessionsError | None = None

        self._decision = self._decide(options)
        counterpart = self._decision.counterpart
        sticky = self._decision.links + self._lineage.gaps_filled
        self._options = replace(
            options,
            redact=options.redact or any(link.redact for link in sticky),
            full=options.full or bool(counterpart and self._decision.links and self._decision.links[-1].full),
        )
        home_of = self._lineage.conversation(Member.of(counterpart)).info if counterpart else self._info
        self._workspace = home_of.workspace if counterpart else options.cwd or home_of.workspace
        self._check_workspace()
        self._destination = self._find_destination(counterpart.root if counterpart else options.store)
        self.cargo = load_cargo(env, self._lineage, source, self._decision, self._destination, self._options)
        if not self.cargo.carried and counterpart:
            self._decision.kind, self.cargo.messages = "resume", []
        elif not self.cargo.carried:
            raise SessionsError(Code.EMPTY, f"Conversation {source.id} has no turn to hand off.", "Choose another.")
        self._written = self._spell()

    def check(self, request: str) -> HandoffCheck:
        blocked = None
        if self.obstacle:
            blocked = Blocked.by(self.obstacle)
        elif plan := self.plan(request):
            blocked = predict(self._env, plan)
        if blocked:
            blocked = Blocked.by(self.with_way_round(blocked.as_error()))
        counterpart = self._decision.counterpart
        return HandoffCheck(
            **self._report(),
            writable=not blocked,
            session_id=counterpart.id if counterpart else None,
            file_path=counterpart.path if counterpart else None,
            blocked=blocked,
        )

    def result(self) -> HandoffResult:
        copy = self._copy()
        resume = resumption(self._env, copy, self._workspace, self._options.model or self._destination.model)
        return HandoffResult(
            **self._report(),
            session_id=copy.id,
            file_path=copy.path,
            cd=resume.cd,
            resume_command=resume.resume_command,
            command=resume.command,
            merged_turns=len(self.cargo.carried),
        )

    def plan(self, request: str) -> Plan | None:
        """None if there is nothing to write."""
        if self.obstacle:
            raise self.obstacle
        if self._written is None:
            return None
        changes = self._keeping_it_private()
        changes.extend(self._written.changes)
        changes.steps.append(self._lineage.links.step(self._link()))
        return Plan(
            kind="handoff",
            request=request,
            title=f"Hand off {self._source.reference} to {self._target.label}",
            command=["open", self._source.reference, "--to", self._target.name, *self._asked.as_arguments()],
            changes=changes,
            details=msgspec.to_builtins({"result": self.result(), written.KEY: self._expectation()}),
        )

    def with_way_round(self, error: SessionsError) -> SessionsError:
        """Name `--new`, where only the counterpart being open is in the way."""
        if error.code is not Code.AGENT_RUNNING or self._written is None:
            return error
        as_new = [replace(each, is_new=True) for each in self._written.changes.touched]
        if self._target.runtime().blocker(self._env, as_new):
            return error
        return SessionsError(
            error.code, error.message, f"{error.hint} --new makes a new conversation now.", error.holders
        )

    def _decide(self, options: HandoffOptions) -> Decision:
        wants_a_copy = replace(options, model=None) != HandoffOptions()
        if self._target.name == self._source.agent and not wants_a_copy:
            return Decision(kind="resume", counterpart=self._source)
        root = None
        if options.store:
            root = self._writer().destination(self._env, self._info.workspace, options.store, options.model).root
        return decide(self._lineage, self._member, self._target.name, options, root)

    def _writer(self) -> Writer:
        if self._target.writer is None:
            hint = f"`sessions export {self._source.reference} --format md` gives a text to paste there."
            message = f"{self._target.label} is a source only: conversations cannot be written into it."
            raise SessionsError(Code.UNSUPPORTED, message, hint)
        return self._target.writer()

    def _check_workspace(self) -> None:
        if not os.path.isdir(self._workspace) and (self._workspace or self._decision.counterpart is not self._source):
            problem = (
                f"The folder {self._workspace} does not exist." if self._workspace else "Its folder is not recorded."
            )
            hint = (
                "Choose a folder for the copy with --cwd DIR. If it was moved: sessions rename OLD NEW --history-only"
            )
            self.obstacle = SessionsError(Code.FOLDER_MISSING, problem, hint)

    def _find_destination(self, store: str | None) -> Destination:
        if self._decision.counterpart is self._source and self._target.writer is None:
            return _UNKNOWN_DESTINATION
        writer = self._writer()
        try:
            return writer.destination(self._env, self._workspace, store, self._options.model)
        except SessionsError as error:
            if error.code is Code.USAGE:
                raise
            if self._decision.kind != "resume":
                self.obstacle = self.obstacle or error
            return _UNKNOWN_DESTINATION

    def _spell(self) -> Written | None:
        if self.obstacle or self._decision.kind == "resume":
            return None
        draft = Draft(
            messages=self.cargo.messages,
            title=mask(self._title()) if self._options.redact else self._title(),
            workspace=self._workspace,
            copied_from=self._source.reference,
            estimated_tokens=self.cargo.estimated_tokens,
        )
        try:
            if self._decision.counterpart:
                return self._writer().plan_append(self._env, self._destination, self._decision.counterpart, draft)
            return self._writer().plan_new(self._env, self._destination, draft)
        except SessionsError as error:
            self.obstacle = error
            return None

    def _title(self) -> str:
        if self._info.title and self._info.title.strip():
            return self._info.title
        history = self._lineage.conversation(self._member).history(brief=True)
        prompts = (turn.text for turn in history if turn.kind in (Kind.USER, Kind.DELEGATION) and turn.text.strip())
        # Masked whatever was asked: a cut could leave half a secret, and titles are shown everywhere.
        return " ".join(mask(next(prompts, "Untitled")).split())[:_TITLE_CHARACTERS]

    def _copy(self) -> Source:
        if self._decision.counterpart:
            return self._decision.counterpart
        if self._written is None:
            raise self.obstacle or AssertionError("a new conversation that was not spelled")
        return Source(self._target.name, self._written.id, self._written.path, self._destination.root, stamp="")

    def _keeping_it_private(self) -> Changes:
        """Copies of an excluded conversation are covered by their link; one that leaves an excluded folder is not."""
        exclusions, copy = Exclusions.of(self._env), self._copy()
        there = Info(workspace=self._workspace, copied_from=self._source.reference)
        is_exposed = exclusions.cover(self._source, self._info) and not exclusions.cover(copy, there)
        return keep_private(config_path(self._env), [copy.reference] * is_exposed)

    def _link(self) -> Link:
        carried, copy = self.cargo.carried, self._copy()
        return Link(
            number=self._lineage.links.next_number,
            kind="chain" if self._decision.counterpart else "new",
            source=self._member,
            target=Member.of(copy),
            target_root=copy.root,
            source_mark=self.cargo.source_mark,
            shared_mark=self._decision.shared_mark,
            first_written=carried[0].origin,
            last_written=carried[-1].origin,
            is_partial=self.cargo.is_partial,
            full=self._options.full,
            redact=self._options.redact,
            from_local_model=self._is_source_local(),
        )

    def _expectation(self) -> written.WrittenConversation:
        copy = self._copy()
        before = len(self._lineage.places(Member.of(copy))) if self._decision.counterpart else 0
        numbered = [turn for turn in self.cargo.turns if turn.kind not in UNNUMBERED]
        return written.WrittenConversation(
            agent=copy.agent,
            id=copy.id,
            root=copy.root,
            source=self._source.reference,
            source_path=self._source.path,
            turn_count=before + len(numbered),
            last_identity=numbered[-1].origin,
        )

    def _is_source_local(self) -> bool:
        return AGENTS[self._source.agent].runtime().is_local_model(self._env, self._info.workspace, self._info.model)

    def _carries_local_work(self) -> bool:
        """From the source's own model, or from one that an earlier hand-off came from."""
        agents = {link.source.agent for link in self._lineage.links.of(self._member) if link.from_local_model}
        agents |= {self._source.agent} if self._is_source_local() else set()
        return any((turn.origin or "").partition(":")[0] in agents for turn in self.cargo.carried)

    def _report(self) -> dict[str, Any]:
        changes = self._written.changes if self._written else None
        notes = self._decision.notes + self._budget_note() + (changes.next_steps if changes else [])
        warnings = self._destination.warnings + self.cargo.warnings + (changes.warnings if changes else [])
        if self.cargo.secrets:
            warnings.append(f"Likely secrets travel with it ({self.cargo.secrets}); --redact masks them.")
        if not self._destination.model_is_local and self._carries_local_work():
            warnings.append(f"Turns from a local model will be sent to {self._target.label}'s cloud model on resume.")
        return {
            "ok": True,
            "provider": self._target.name,
            "source": self._source.reference,
            "title": mask(self._title()),
            "cwd": self._workspace,
            "plan": HandoffPlan(self._decision.kind, len(self.cargo.carried)),
            "estimated_tokens": self.cargo.estimated_tokens,
            "model": self._options.model or self._destination.model,
            "secrets": self.cargo.secrets,
            "losses": losses.listed(self.cargo.losses),
            "notes": notes,
            "warnings": list(dict.fromkeys(warnings + self._lineage.conversation(self._member).damage.notes)),
        }

    def _budget_note(self) -> list[str]:
        if not self.cargo.is_cut:
            return []
        if self._options.max_tokens is not None:
            whose = "--max-tokens"
        else:
            whose = "what the model's configuration allows" if self._destination.context_tokens else "the default"
        limit = f" and {self._destination.max_turns:,} records" if self._destination.max_turns else ""
        return [f"It is fitted into {self.cargo.budget:,} tokens ({whose}){limit}; --max-tokens N changes that."]
