"""What keeps coming up: activity, recurring requests, artifacts and the use of skills."""

from __future__ import annotations

from collections import Counter

from msgspec.structs import replace
from starlette.responses import Response

from sessionferry.find.activity import activity
from sessionferry.find.evidence.analyze import analyze
from sessionferry.find.evidence.audit import audit
from sessionferry.find.evidence.results import Artifact
from sessionferry.find.workspaces import list_workspaces
from sessionferry.web.chart import chart_of
from sessionferry.web.visit import Visit

_USUAL_DAYS = 30
_MOST_CHARTED_DAYS = 365
_ARTIFACTS_PER_TYPE = 12


def evidence(visit: Visit) -> Response:
    if waiting := visit.while_indexing():
        return waiting
    env, days = visit.env, visit.count("days") or _USUAL_DAYS
    filters = replace(visit.filters(), days=days)
    found = analyze(filters, include_turns=True, extract_only=True, pattern_limit=20, evidence_limit=8, env=env)
    assert found.evidence
    return visit.render(
        "evidence.html",
        days=days,
        workspaces=list_workspaces(env),
        chart=chart_of(activity(env, filters, min(days, _MOST_CHARTED_DAYS))),
        evidence=found.evidence,
        artifacts={type: _commonest(named) for type, named in found.evidence.artifacts.items() if named},
        skills=audit(filters, evidence_limit=8, env=env).skills,
    )


def _commonest(artifacts: list[Artifact]) -> list[tuple[str, int]]:
    """Each value, with the number of conversations that name it."""
    return Counter(artifact.value for artifact in dict.fromkeys(artifacts)).most_common(_ARTIFACTS_PER_TYPE)
