"""What keeps coming up: activity, recurring requests, artifacts and the use of skills."""

from __future__ import annotations

from collections import Counter

from msgspec.structs import replace
from starlette.responses import Response

from sessionferry.reports.activity import activity
from sessionferry.reports.evidence.analyze import analyze
from sessionferry.reports.evidence.audit import audit
from sessionferry.reports.evidence.results import Artifact
from sessionferry.web.chart import MOST_DAYS, USUAL_DAYS, chart_of
from sessionferry.web.choices import filter_choices
from sessionferry.web.context import RequestContext

_ARTIFACTS_PER_TYPE = 12


def evidence(context: RequestContext) -> Response:
    if waiting := context.while_indexing():
        return waiting
    env, days = context.env, context.count("days") or USUAL_DAYS
    filters = replace(context.filters(), days=days)
    found = analyze(filters, include_turns=True, extract_only=True, pattern_limit=20, evidence_limit=8, env=env)
    assert found.evidence
    return context.render(
        "evidence.html",
        days=days,
        choices=filter_choices(context),
        chart=chart_of({day.date: day.prompts for day in activity(env, filters, min(days, MOST_DAYS))}),
        evidence=found.evidence,
        artifacts={type: _commonest(named) for type, named in found.evidence.artifacts.items() if named},
        skills=audit(filters, evidence_limit=8, env=env).skills,
    )


def _commonest(artifacts: list[Artifact]) -> list[tuple[str, int]]:
    """Each value, with the number of conversations that name it."""
    return Counter(artifact.value for artifact in dict.fromkeys(artifacts)).most_common(_ARTIFACTS_PER_TYPE)
