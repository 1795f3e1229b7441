"""The mendings that need no choice, as one plan."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from sessionferry.agents import AGENTS
from sessionferry.engine.plan import Changes, Plan
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.find.selection import Filters
from sessionferry.notices import notice
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.run import Request, preview, request_key, run
from sessionferry.progress import SILENT, Progress


def fix(
    filters: Filters | None = None,
    *,
    dry_run: bool = False,
    wait: bool = False,
    plan_id: str | None = None,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Apply the mendings that need no choice, such as stopping the deletion of old conversations. Asks nothing.

    Of the filters, only `provider` applies.
    """
    request = _Fix(env or Environment.current(), filters or Filters())
    return preview(request) if dry_run else run(request, plan_id, wait, progress)


class _Fix(Request):
    def __init__(self, env: Environment, filters: Filters) -> None:
        self.env, self._agents = env, filters.agents
        self.key = request_key("fix", self._agents)

    def plan(self) -> Plan:
        changes, refusals = Changes(), []
        for agent in map(AGENTS.__getitem__, self._agents):
            periods = (agent.program().retention(self.env, root) for root in agent.store.roots(self.env))
            stops = {each.settings_file: each.plan_stop for each in periods if each}
            plans: list[Callable[[], Changes]] = [*stops.values(), partial(agent.program().mendings, self.env)]
            for plan in plans:
                try:
                    changes.extend(plan())
                except SessionsError as error:
                    refusals.append(error)
        if refusals and not changes.steps:
            raise refusals[0]
        changes.warnings += (error.notice for error in refusals)
        return Plan(
            kind="fix",
            request=self.key,
            title=notice("fix_title", "Mend what needs no choice"),
            command=["doctor", "--fix", *([f"--agent={self._agents[0]}"] if len(self._agents) == 1 else [])],
            changes=changes,
            basis=[step.path for step in changes.steps],
            backs_up_databases=True,
        )
