"""Putting the checks together. One that fails becomes a finding, and the others still run."""

from __future__ import annotations

from msgspec import Struct

from sessionferry import __version__
from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Agent
from sessionferry.agents.program import Finding
from sessionferry.config import config_path
from sessionferry.environment import Environment
from sessionferry.index.access import consult
from sessionferry.index.records import Details
from sessionferry.privacy import Exclusions
from sessionferry.progress import SILENT, Progress
from sessionferry.reports.doctor import checks
from sessionferry.reports.doctor.discretion import Discretion
from sessionferry.reports.doctor.stranded import StrandedWorkspace, stranded_workspaces


class AgentReport(Struct, kw_only=True, rename="camel"):
    provider: str
    stores: list[str]
    """Its folders or databases; none if it has never run here."""
    version: str | None
    """The one that is installed, or else the one that last wrote."""
    tested_versions: list[str]
    conversations: int
    """Subagents and excluded ones aside."""
    findings: list[Finding]


class DoctorReport(Struct, kw_only=True, rename="camel"):
    version: str
    """Of sessionferry."""
    config_file: str
    """It need not exist."""
    cache_folder: str
    state_folder: str
    agents: list[AgentReport]
    stranded: list[StrandedWorkspace]
    """History whose folder is gone, most recently used first."""
    findings: list[Finding]
    """Those that concern no one agent."""


def diagnose(env: Environment | None = None, progress: Progress = SILENT) -> DoctorReport:
    """Examine every agent's stores, and change nothing in them."""
    env = env or Environment.current()
    known, warnings = consult(env, AGENTS, lambda index, notes: (list(index.all_details(AGENTS)), notes), progress)
    discretion = Discretion(Exclusions.of(env), (each.source.id for each in known if each.is_excluded))
    agents = [
        _examine(env, agent, [each for each in known if each.source.agent == agent.name], discretion)
        for agent in AGENTS.values()
    ]
    said = {finding.message for agent in agents for finding in agent.findings}
    troubles = [Finding(level="warning", code="indexing", message=text) for text in warnings if text not in said]
    return DoctorReport(
        version=__version__,
        config_file=config_path(env),
        cache_folder=env.cache_dir,
        state_folder=env.state_dir,
        agents=agents,
        stranded=stranded_workspaces(env),
        findings=discretion.sifted([*checks.unfinished_operations(env), *troubles]),
    )


def _examine(env: Environment, agent: Agent, conversations: list[Details], discretion: Discretion) -> AgentReport:
    program = agent.program()
    stores: list[str] = []
    version = None
    findings = list(checks.damage(conversations, may_name_unreadable=not discretion.has_secrets))
    try:
        stores = agent.store.roots(env)
        version = program.version(env)
        findings += checks.untested_version(agent.label, version, agent.tested_versions)
        findings += program.findings(env)
    except Exception as error:  # A broken store is what a doctor is called for.
        findings.append(checks.failure(error))
    return AgentReport(
        provider=agent.name,
        stores=stores,
        version=version,
        tested_versions=list(agent.tested_versions),
        conversations=sum(bool(each.session and not each.session.is_subagent) for each in conversations),
        findings=discretion.sifted(sorted(findings, key=lambda finding: finding.level != "warning")),
    )
