"""What `sessions analyze` prints for a person."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby, zip_longest

from sessionferry.cli.found import highlighted, remark_on_rest, shown_ids
from sessionferry.cli.table import Column, table
from sessionferry.cli.terminal import Terminal
from sessionferry.find.selection import limited
from sessionferry.render.cells import fitted
from sessionferry.render.plain import age, counted, from_home, one_line
from sessionferry.reports.evidence.results import Analysis, Artifact, Evidence, Example, Extraction, Match, Pattern


def show_report(terminal: Terminal, report: Analysis | Extraction, terms: list[str], limit: int) -> None:
    if isinstance(report, Analysis):
        terminal.show(_analysis(terminal, report))
    if evidence := report.evidence:
        terminal.show(_Evidence(terminal, evidence, limit).lines(terms, isinstance(report, Analysis) or not terms))
        lengths = [len(evidence.matches), *(len(_by_value(each)) for each in evidence.artifacts.values())]
        if 0 < limit < max(lengths):
            terminal.remark(f"Up to {limit:,} of each shown; --evidence-limit 0 or --json shows all.")
        if not (evidence.matches or evidence.patterns):
            remark_on_rest(terminal, 0, 0, report.hidden)
    else:
        terminal.remark("--include-turns scans all prompts for terms, recurring requests and artifacts.")


def _analysis(terminal: Terminal, analysis: Analysis) -> Iterator[str]:
    classes, missing = analysis.classifications, analysis.missing
    yield terminal.paint(counted(analysis.total_sessions, "conversation"), "bold")
    yield f"  {classes['automation']:,} automated, {classes['subagent']:,} of subagents"
    yield f"  {missing['title']:,} without a title, {missing['firstUserQuery']:,} without a prompt"
    yield f"  {analysis.workspace_path_confidence['decoded']:,} with a workspace inferred from a folder's name"
    yield ""
    for side_by_side in (
        {"First prompts start with": analysis.top_first_query_prefixes},
        {
            "Words in them": analysis.top_first_query_words,
            "Preference words": analysis.candidate_preference_markers,
            "Noise": analysis.candidate_noise_markers,
        },
    ):
        lists = {title: phrases for title, phrases in side_by_side.items() if phrases}
        columns = [each for title in lists for each in (Column("Count", "dim", None, True), Column(title, cut="end"))]
        rows = [
            [cell for each in row for cell in ([f"{each.count:,}", each.phrase] if each else ["", ""])]
            for row in zip_longest(*lists.values())
        ]
        if rows:
            yield from table(terminal, columns, rows)
            yield ""


class _Evidence:
    def __init__(self, terminal: Terminal, evidence: Evidence, limit: int) -> None:
        self._terminal = terminal
        self._paint = terminal.paint
        self._evidence = evidence
        self._limit = limit
        self._matches = limited(evidence.matches, limit)
        self._artifacts = [same for each in evidence.artifacts.values() for same in limited(_by_value(each), limit)]
        cited: list[Example | Artifact] = [*self._matches, *(same[0] for same in self._artifacts)]
        cited += [example for pattern in evidence.patterns for example in pattern.examples]
        self._ids = shown_ids(terminal, (each.session_id for each in cited))

    def lines(self, terms: list[str], has_patterns: bool) -> Iterator[str]:
        evidence = self._evidence
        prompts, sessions = counted(evidence.scanned_user_turns, "prompt"), evidence.scanned_sessions
        yield self._paint(f"Scanned {prompts} in {counted(sessions, 'conversation')}.", "dim")
        if terms:
            yield from self._heading(len(evidence.matches), "match", "matches")
            yield from self._match_lines()
        if has_patterns:
            yield from self._heading(len(evidence.patterns), "pattern", "patterns")
            for pattern in evidence.patterns:
                yield from self._pattern_lines(pattern)
        if self._artifacts:
            yield ""
            yield from table(self._terminal, _ARTIFACT_COLUMNS, [self._artifact_row(each) for each in self._artifacts])
        if self._matches and self._terminal.is_screen:
            first = self._matches[0]
            turn = first.turn_id if first.rewound else first.turn_index
            command = f"sessions show {self._ids[first.session_id]} --turn {turn} --context 2"
            yield from ("", self._paint(f"Read on: {command}", "dim"))

    def _heading(self, count: int, noun: str, plural: str) -> tuple[str, str]:
        return "", self._paint(counted(count, noun, plural) if count else f"No {plural}", "bold")

    def _match_lines(self) -> Iterator[str]:
        paint, env = self._paint, self._terminal.env
        for _, group in groupby(self._matches, lambda match: (match.provider, match.session_id)):
            matches: list[Match] = list(group)
            first = matches[0]
            facts = (
                self._source(first),
                paint(one_line(from_home(first.workspace_path, env.home)), "blue"),
                paint(age(first.updated_at_ms, env.now_ms()), "dim"),
            )
            yield "  ".join(filter(None, facts))
            for match in matches:
                label = _turn_label(match)
                yield paint(label, "dim") + highlighted(self._terminal, match.text, match.matched_queries, len(label))

    def _pattern_lines(self, pattern: Pattern) -> Iterator[str]:
        paint, width = self._paint, self._terminal.width
        facts = f"{pattern.bucket}, in {counted(pattern.support, 'conversation')}"
        yield f"{paint(one_line(pattern.label), 'yellow')}  {paint(facts, 'dim')}"
        for example in pattern.examples:
            turn, text = _turn_label(example), one_line(example.text)
            taken = len(f"  {example.provider}  {self._ids[example.session_id]}{turn}")
            text = fitted(text, max(width - taken, 20)) if width else text
            yield f"  {self._source(example)}{paint(turn, 'dim')}{text}"

    def _source(self, example: Example) -> str:
        source = f"{self._paint(example.provider, 'magenta')}  {self._paint(self._ids[example.session_id], 'cyan')}"
        return source + (" [subagent]" if example.is_subagent else "")

    def _artifact_row(self, same: list[Artifact]) -> list[str]:
        newest = same[0]
        return [newest.type, f"{len(same):,}", newest.provider, self._ids[newest.session_id], newest.value]


_ARTIFACT_COLUMNS = (
    Column("Artifact", "dim"),
    Column("Count", align_right=True),
    Column("Agent", "magenta"),
    Column("Latest", "cyan"),
    Column("Value", cut="end"),
)


def _turn_label(example: Example) -> str:
    return "  rewound  " if example.rewound else f"  turn {example.turn_index:<3} "


def _by_value(artifacts: list[Artifact]) -> list[list[Artifact]]:
    """What most conversations name comes first."""
    same: dict[str, list[Artifact]] = {}
    for artifact in artifacts:
        same.setdefault(artifact.value, []).append(artifact)
    return sorted(same.values(), key=len, reverse=True)
