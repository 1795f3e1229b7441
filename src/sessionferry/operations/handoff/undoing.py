"""Whether what a hand-off wrote may be taken away."""

from __future__ import annotations

from sessionferry.engine.execute import would_lose
from sessionferry.environment import Environment
from sessionferry.index.access import all_sources
from sessionferry.links import Links, Member
from sessionferry.model import Source
from sessionferry.notices import notice
from sessionferry.operations.copies import consider_copy, identities, require_other_copies
from sessionferry.operations.handoff.request import HandoffDetails
from sessionferry.operations.reversal import Reversal


def consider(env: Environment, reversal: Reversal) -> None:
    operation = reversal.journal.operation
    details = operation.details_as(HandoffDetails)
    written = details.written
    copy = consider_copy(env, reversal, written)
    if copy is None or not reversal.only_opened:  # Otherwise nothing was written, or the steps themselves refuse.
        return
    source = written.find_source(env)
    if source is None or written.source_mark not in {None, *identities([source])}:
        template = "its source {id} is gone or rewound, so this is the only copy"
        raise would_lose(operation, notice("source_gone", template, id=written.source))
    if details.result.plan.kind == "new":
        require_other_copies(operation, [copy], [source, *_earlier_holders(env, source)])


def _earlier_holders(env: Environment, source: Source) -> list[Source]:
    """The conversations that the source was fed from: a hand-off fetches from them what a summary stands for."""
    links, members = Links(env), [Member.of(source)]
    for member in members:
        members += {link.source for link in links.of(member) if link.target == member and link.is_partial} - {*members}
    return [each for each in all_sources(env, {member.agent for member in members[1:]}) if Member.of(each) in members]
