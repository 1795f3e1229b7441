"""The checks of `sessions doctor`. One that fails becomes a finding, and the others still run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import filterfalse, islice

from msgspec import Struct
from msgspec.structs import replace

from sessionferry import __version__
from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Agent
from sessionferry.agents.program import Finding
from sessionferry.archive.folder import Archive, is_snapshot
from sessionferry.config import config_path
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError, explain
from sessionferry.find.selection import Filters
from sessionferry.index.access import consult
from sessionferry.index.records import Details
from sessionferry.operations.backup.reminder import missing_archive
from sessionferry.operations.log import log
from sessionferry.privacy import Privacy
from sessionferry.progress import SILENT, Progress
from sessionferry.reports.doctor.stranded import StrandedWorkspace, stranded_workspaces

_MOST_EXAMPLES = 3


class AgentReport(Struct, kw_only=True, rename="camel"):
    """What `doctor` found of one agent."""

    provider: str
    stores: list[str]
    """Its folders or databases; none if it has never run here."""
    version: str | None
    """The one that is installed, or else the one that last wrote."""
    tested_versions: list[str]
    conversations: int
    """Subagents and excluded ones aside."""
    only_in_archive: int
    """Those of them that the agent itself no longer has."""
    findings: list[Finding]


class DoctorReport(Struct, kw_only=True, rename="camel"):
    """What was found on this machine, and what needs mending. It names nothing that is excluded."""

    version: str
    """Of sessionferry."""
    config_file: str
    """It need not exist."""
    cache_folder: str
    state_folder: str
    archive_folder: str
    """Where `backup` copies to by default. It need not exist."""
    agents: list[AgentReport]
    stranded: list[StrandedWorkspace]
    """History whose folder is gone, most recently used first."""
    findings: list[Finding]
    """Those that concern no one agent."""


def doctor(
    filters: Filters | None = None, *, env: Environment | None = None, progress: Progress = SILENT
) -> DoctorReport:
    """Examine the agents' stores, and change nothing in them. Of the filters, only `provider` applies."""
    filters, env = filters or Filters(), env or Environment.current()
    names = filters.agents
    known, warnings = consult(env, names, lambda index, notes: (list(index.all_details(names)), notes), progress)
    privacy = Privacy(env)
    agents = [
        _examine(env, AGENTS[name], [each for each in known if each.source.agent == name], privacy) for name in names
    ]
    said = {finding.message for agent in agents for finding in agent.findings}
    troubles = [Finding(level="warning", code="indexing", message=it.text) for it in warnings if it.text not in said]
    troubles += (Finding(level="warning", code=it.code, message=it.text) for it in missing_archive(env))
    return DoctorReport(
        version=__version__,
        config_file=config_path(env),
        cache_folder=env.cache_dir,
        state_folder=env.state_dir,
        archive_folder=Archive.of(env).path,
        agents=agents,
        stranded=stranded_workspaces(env, filters.provider),
        findings=_without_private([*_unfinished_operations(env), *troubles], privacy),
    )


def _examine(env: Environment, agent: Agent, conversations: list[Details], privacy: Privacy) -> AgentReport:
    program = agent.program()
    stores: list[str] = []
    version = None
    findings = list(_damage(conversations, may_name_unreadable=not privacy))
    try:
        stores = agent.store.roots(env)
        version = program.version(env)
        findings += untested_version(agent.label, version, agent.tested_versions)
        findings += program.findings(env)
    except Exception as error:  # A broken store is what a doctor is called for.
        findings.append(_failed_check(error))
    listed = [each for each in conversations if each.session and not each.session.is_subagent]
    return AgentReport(
        provider=agent.name,
        stores=stores,
        version=version,
        tested_versions=list(agent.tested_versions),
        conversations=len(listed),
        only_in_archive=sum(is_snapshot(each.source.path) for each in listed),
        findings=_without_private(sorted(findings, key=lambda finding: finding.level != "warning"), privacy),
    )


def _without_private(findings: list[Finding], privacy: Privacy) -> list[Finding]:
    """An agent's own checks see its whole store, and people paste this report into bug reports and chats."""
    return [
        replace(finding, examples=list(islice(filterfalse(privacy.reveals, finding.examples), _MOST_EXAMPLES)))
        for finding in findings
        if not privacy.reveals(f"{finding.message}\n{finding.hint or ''}")
    ]


def _failed_check(error: Exception) -> Finding:
    cause = explain(error)
    return Finding(level="warning", code=cause.code.value, message=cause.message, hint=cause.hint)


def untested_version(label: str, version: str | None, tested: Sequence[str]) -> Iterator[Finding]:
    """A version is compared with the tested one of its own release line, if there is one."""
    if not (version and tested and _numbers(version)):
        return
    same_line = [each for each in tested if _numbers(each)[0] == _numbers(version)[0]]
    nearest = max(same_line or tested, key=_numbers)
    if _numbers(version) > _numbers(nearest):
        yield Finding(
            level="note",
            code="newer_than_tested",
            message=f"{label} {version} is newer than {nearest}, which sessionferry was tested with.",
            hint="Open a conversation in it after a hand-off or a move; `sessions undo` reverses either.",
        )


def _numbers(version: str) -> list[int]:
    release = re.search(r"\d{1,9}(\.\d{1,9})+", version)
    return [int(part) for part in release[0].split(".")] if release else []


def _damage(conversations: Sequence[Details], may_name_unreadable: bool) -> Iterator[Finding]:
    """Nobody can tell whether a conversation that cannot be read lies in an excluded workspace."""
    if damaged := [each for each in conversations if each.skipped_records]:
        yield Finding(
            level="note",
            code="skipped_records",
            message=f"Damaged records that were skipped: {sum(each.skipped_records for each in damaged):,}.",
            hint="The rest of those conversations is read as usual.",
            examples=[note for each in damaged for note in each.notes[:1]],
        )
    if unreadable := [each for each in conversations if each.is_unreadable]:
        yield Finding(
            level="warning",
            code="unreadable",
            message=f"Conversations that cannot be read at all: {len(unreadable):,}.",
            hint="Check the files' permissions, or restore them from a backup.",
            examples=[note for each in unreadable for note in each.notes[:1] if may_name_unreadable],
        )


def _unfinished_operations(env: Environment) -> list[Finding]:
    try:
        operations = log(env=env).operations
    except (SessionsError, OSError) as error:
        return [_failed_check(error)]
    return [
        Finding(
            level="warning",
            code="unfinished_operation",
            message=f"Operation {each.operation_id} is unfinished.",
            hint=f"The same command finishes it. To reverse it: sessions undo {each.operation_id}",
            examples=[each.command],
        )
        for each in operations
        if each.status == "unfinished"
    ]
