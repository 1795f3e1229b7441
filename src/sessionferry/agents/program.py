"""An agent as a program on this machine: whether it is in the way, how it is started, and how it is set up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from sessionferry.agents.interface import Contract
from sessionferry.agents.kit.locality import Endpoint
from sessionferry.engine.plan import Changes, Touched
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.model import Source

if TYPE_CHECKING:
    from sessionferry.agents.kit.retention import Retention


class Resume(Struct, frozen=True):
    arguments: list[str]
    variables: dict[str, str] = {}
    """Needed only for a store that the agent would not find by itself."""


class Finding(Struct, frozen=True, kw_only=True):
    """One line of `sessions doctor`."""

    level: Literal["ok", "note", "warning"]
    code: str
    message: str
    hint: str | None = None
    examples: list[str] = []
    """Ids or the like. A report shows the first few that are not private."""


class Program(Contract):
    def blocker(self, env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
        """An AGENT_RUNNING error, with its holders and what to quit, if a running agent would lose such a write."""
        return None

    def resume(self, env: Environment, source: Source, model: str | None) -> Resume | None:
        """The command that goes on with a conversation, from its workspace. Uses only `id`, `path` and `root`."""
        return None

    def endpoint(self, env: Environment, root: str, workspace: str, model: str | None) -> Endpoint:
        """Where the agent would send a request for this model, or for its default. `kit.locality` judges it."""
        return Endpoint()

    def instruction_names(self, env: Environment, root: str, workspace: str) -> list[str]:
        """The files of a project, such as `AGENTS.md`, whose instructions it would give its model there."""
        return ["AGENTS.md"]

    def version(self, env: Environment) -> str | None:
        """The installed version, or else the one that last wrote to the store."""
        return None

    def skill_folders(self, env: Environment, workspace: str | None) -> list[str]:
        """Where it looks for `NAME/SKILL.md`: the person's own folders, or with a workspace that project's."""
        return []

    def skill_install_folders(self, env: Environment) -> list[str]:
        """One of the person's own skill folders for each installation found."""
        return []

    def command_folders(self, env: Environment, workspace: str | None) -> list[str]:
        """Likewise for slash commands, `NAME.md`."""
        return []

    def retention(self, env: Environment, root: str) -> Retention | None:
        """How it deletes the conversations of one root for age, if it ever does."""
        return None

    def findings(self, env: Environment) -> list[Finding]:
        """What only this agent can check: retention, damaged databases, rows that disagree with transcripts."""
        return []

    def mendings(self, env: Environment) -> Changes:
        """For `doctor --fix`: steps for those findings that leave nothing to choose, apart from `retention`."""
        return Changes()
