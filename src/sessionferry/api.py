"""The public API: its functions, and every type that they take, return or raise."""

from sessionferry.agents.program import Finding
from sessionferry.environment import Environment
from sessionferry.errors import Code, Holder, SessionsError
from sessionferry.find.candidates import Candidates, resume_candidates
from sessionferry.find.listing import SessionList, list_sessions
from sessionferry.find.search import SearchMatch, SearchResult, search
from sessionferry.find.selection import Filters
from sessionferry.find.transcript import Export, ExportedImage, ExportedTool, ExportedTurn, FileChange, FileMove, export
from sessionferry.index.records import Session
from sessionferry.model import Usage
from sessionferry.notices import Notice
from sessionferry.operations.backup.request import backup
from sessionferry.operations.backup.results import BackupResult, Damaged, Skipped, VerifyResult
from sessionferry.operations.backup.upkeep import forget, verify_archive
from sessionferry.operations.fix.request import fix
from sessionferry.operations.handoff.request import check_handoff, hand_off
from sessionferry.operations.handoff.resuming import launch
from sessionferry.operations.handoff.types import (
    HandoffCheck,
    HandoffNotices,
    HandoffOptions,
    HandoffPlan,
    HandoffResult,
    Loss,
    LossKind,
)
from sessionferry.operations.log import LoggedOperation, OperationLog, log
from sessionferry.operations.migrate.files import WorkspaceFile, WorkspaceFiles, list_files
from sessionferry.operations.migrate.planning import MigrateOptions, migrate
from sessionferry.operations.outcome import Blocked, Outcome, OutcomeNotices
from sessionferry.operations.rename.planning import rename
from sessionferry.operations.restore.request import restore
from sessionferry.operations.restore.results import Restored, RestoreResult
from sessionferry.operations.undo import undo
from sessionferry.progress import Progress
from sessionferry.render.export_file import ExportedFile, export_file
from sessionferry.reports.blame import Blame, Change, blame
from sessionferry.reports.doctor.report import AgentReport, DoctorReport, doctor
from sessionferry.reports.doctor.stranded import Guess, StrandedWorkspace
from sessionferry.reports.evidence.analyze import analyze
from sessionferry.reports.evidence.audit import audit
from sessionferry.reports.evidence.results import (
    Analysis,
    Artifact,
    Audit,
    Diagnostics,
    Evidence,
    Example,
    Extraction,
    Installation,
    Match,
    MetadataGap,
    Pattern,
    PhraseCount,
    Sample,
    Samples,
    SkillExample,
    SkillUsage,
    Tops,
)
from sessionferry.reports.stats import Counts, Problem, Stats, stats
from sessionferry.reports.usage import UsageReport, UsageRow, usage

__all__ = [
    "AgentReport",
    "Analysis",
    "Artifact",
    "Audit",
    "BackupResult",
    "Blame",
    "Blocked",
    "Candidates",
    "Change",
    "Code",
    "Counts",
    "Damaged",
    "Diagnostics",
    "DoctorReport",
    "Environment",
    "Evidence",
    "Example",
    "Export",
    "ExportedFile",
    "ExportedImage",
    "ExportedTool",
    "ExportedTurn",
    "Extraction",
    "FileChange",
    "FileMove",
    "Filters",
    "Finding",
    "Guess",
    "HandoffCheck",
    "HandoffNotices",
    "HandoffOptions",
    "HandoffPlan",
    "HandoffResult",
    "Holder",
    "Installation",
    "LoggedOperation",
    "Loss",
    "LossKind",
    "Match",
    "MetadataGap",
    "MigrateOptions",
    "Notice",
    "OperationLog",
    "Outcome",
    "OutcomeNotices",
    "Pattern",
    "PhraseCount",
    "Problem",
    "Progress",
    "RestoreResult",
    "Restored",
    "Sample",
    "Samples",
    "SearchMatch",
    "SearchResult",
    "Session",
    "SessionList",
    "SessionsError",
    "SkillExample",
    "SkillUsage",
    "Skipped",
    "Stats",
    "StrandedWorkspace",
    "Tops",
    "Usage",
    "UsageReport",
    "UsageRow",
    "VerifyResult",
    "WorkspaceFile",
    "WorkspaceFiles",
    "analyze",
    "audit",
    "backup",
    "blame",
    "check_handoff",
    "doctor",
    "export",
    "export_file",
    "fix",
    "forget",
    "hand_off",
    "launch",
    "list_files",
    "list_sessions",
    "log",
    "migrate",
    "rename",
    "restore",
    "resume_candidates",
    "search",
    "stats",
    "undo",
    "usage",
    "verify_archive",
]
