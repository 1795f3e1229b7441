"""`sessions usage`: the tokens that replies took, and what they cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date
from functools import cache

from msgspec import Struct, structs

from sessionferry import paths
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.copies import once_each
from sessionferry.find.delegation import Callers, with_subagents
from sessionferry.find.masking import shown_session
from sessionferry.find.selection import Filters, Selection
from sessionferry.index.ledger import Spent
from sessionferry.index.records import Entry
from sessionferry.model import Usage
from sessionferry.notices import Notice, notice, texts
from sessionferry.progress import SILENT, Progress

GROUPINGS = ("day", "model", "agent", "workspace", "session")
UNKNOWN = "unknown"
_LAST_TIME_MS = 32_000_000_000_000  # Near the year 3000, where the calendar of Windows ends.


class UsageRow(Struct, kw_only=True, rename="camel"):
    """The sum over some replies."""

    key: str
    """A local date, a model, an agent, a workspace's path or a conversation's id; `total` in the total."""
    input_tokens: int = 0
    """Without the cached ones."""
    output_tokens: int = 0
    """With reasoning."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    """Of the replies that have a price. Null if none has."""
    estimated_usd: float = 0
    """The part of `costUsd` that comes from list prices, since the store records no cost."""
    replies: int = 0
    unpriced_replies: int = 0
    """Those that `costUsd` leaves out."""
    unpriced_models: list[str] = []
    provider: str | None = None
    """With `--by session`, as is `title`."""
    title: str | None = None


class UsageReport(Struct, kw_only=True, rename="camel"):
    """Tokens and cost, in rows and in total."""

    by: str
    rows: list[UsageRow]
    """Days oldest first; anything else dearest first."""
    total: UsageRow
    notes: list[str]
    """What is an estimate, and what the total leaves out."""
    notices: list[Notice]
    warnings: list[str]


def usage(
    filters: Filters | None = None,
    *,
    by: str = "day",
    redact: bool = True,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> UsageReport:
    """Add up tokens and cost, each reply once. Subagents, automation and rewound replies always count."""
    if by not in GROUPINGS:
        template, hint = "Usage cannot be grouped by {by!r}.", "Choose from {choices}."
        raise failure(Code.USAGE, "unknown_grouping", template, hint, by=by, choices=GROUPINGS)

    def query(selection: Selection, callers: Callers) -> UsageReport:
        entries, found = selection.entries, selection.index.spent(selection.entries)
        key_of = _key_function(by, callers)
        groups: dict[tuple[str, str], dict[str, list[tuple[int, Usage]]]] = defaultdict(lambda: defaultdict(list))
        for reply in once_each(found, entries):
            time_ms = min(max(entries[reply.row].time_of(reply.turn), 0), _LAST_TIME_MS)
            if time_ms in selection.period and reply.usage != Usage(0, 0):
                groups[key_of(reply, time_ms)][reply.model or UNKNOWN].append((time_ms, reply.usage))
        rows = [_sum(key, [_priced(*each) for each in models.items()]) for (key, _), models in groups.items()]
        if by == "session":
            tops = {(line[-1].id, line[-1].agent): line[-1].row for line in callers.values()}
            for row, group in zip(rows, groups, strict=True):
                row.provider, row.title = group[1], shown_session(selection.index.session(tops[group]), redact).heading
        rows.sort(key=lambda row: row.key)
        if by != "day":
            rows.sort(key=lambda row: (row.cost_usd or 0, row.output_tokens), reverse=True)
        total = _sum("total", rows)
        counted = {callers[reply.row][-1].row for reply in found}
        silent = [entry for row, entry in entries.items() if row not in counted and _is_own_work(entry)]
        notices = list(_notices(total, silent))
        return UsageReport(
            by=by, rows=rows, total=total, notes=texts(notices), notices=notices, warnings=selection.warnings
        )

    return with_subagents(env or Environment.current(), filters or Filters(), query, progress)


def _key_function(by: str, callers: Callers) -> Callable[[Spent, int], tuple[str, str]]:
    """A row's key, and what else tells rows apart. A subagent counts where the person's own conversation does."""
    day_of = cache(lambda minute: date.fromtimestamp(minute * 60).isoformat())
    spellings: dict[str, str] = {}  # Stores spell one Windows folder in several ways.
    folder_of = cache(lambda path: spellings.setdefault(paths.key(path), path) or UNKNOWN)
    functions: dict[str, Callable[[Spent, int], tuple[str, str]]] = {
        "day": lambda _, time_ms: (day_of(time_ms // 60_000), ""),
        "model": lambda reply, _: (reply.model or UNKNOWN, ""),
        "agent": lambda reply, _: (callers[reply.row][-1].agent, ""),
        "workspace": lambda reply, _: (folder_of(callers[reply.row][-1].workspace), ""),
        "session": lambda reply, _: (callers[reply.row][-1].id, callers[reply.row][-1].agent),
    }
    return functions[by]


def _priced(model: str, replies: list[tuple[int, Usage]]) -> UsageRow:
    recorded = [each.cost_usd for _, each in replies if each.cost_usd is not None]
    others = [(time_ms, each) for time_ms, each in replies if each.cost_usd is None]
    estimated = None
    if others:
        from sessionferry.reports.prices import estimate  # The price list takes longer to load than a query takes.

        estimated = estimate(model, others)
    unpriced = len(others) if estimated is None else 0
    return UsageRow(
        key=model,
        input_tokens=sum(each.input_tokens for _, each in replies),
        output_tokens=sum(each.output_tokens for _, each in replies),
        cache_read_tokens=sum(each.cache_read_tokens for _, each in replies),
        cache_write_tokens=sum(each.cache_write_tokens for _, each in replies),
        cost_usd=sum(recorded) + (estimated or 0) if unpriced < len(replies) else None,
        estimated_usd=estimated or 0,
        replies=len(replies),
        unpriced_replies=unpriced,
        unpriced_models=[model] if unpriced else [],
    )


def _sum(key: str, parts: list[UsageRow]) -> UsageRow:
    counts = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "replies", "unpriced_replies")
    costs = [part.cost_usd for part in parts if part.cost_usd is not None]
    row = UsageRow(
        key=key,
        cost_usd=round(sum(costs), 10) if costs else None,
        estimated_usd=round(sum(part.estimated_usd for part in parts), 10),
        unpriced_models=sorted({model for part in parts for model in part.unpriced_models}),
    )
    return structs.replace(row, **{name: sum(getattr(part, name) for part in parts) for name in counts})


def _is_own_work(entry: Entry) -> bool:
    """A hand-off's copy rightly has no usage."""
    return not (entry.is_copy or entry.is_subagent)


def in_dollars(amount: float) -> str:
    return f"{amount:,.{4 if 0 < amount < 0.01 else 2}f}"


def _notices(total: UsageRow, silent: list[Entry]) -> Iterator[Notice]:
    if total.estimated_usd:
        template = "${dollars} of the cost is an estimate, at API list prices. A subscription is billed otherwise."
        yield notice("usage_estimated", template, dollars=in_dollars(total.estimated_usd))
    if total.unpriced_replies:
        template = "The cost leaves out {count:request} to models without a known price: {models}."
        yield notice("usage_unpriced", template, count=total.unpriced_replies, models=total.unpriced_models)
    if silent:
        template = "No usage is recorded in {count:conversation}, of {agents}."
        yield notice("usage_unrecorded", template, count=len(silent), agents=sorted({each.agent for each in silent}))
