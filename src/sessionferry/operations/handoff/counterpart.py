"""A conversation's counterparts, and whether to append to one, resume it as it is, or make a new one."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from sessionferry.find.listing import last_own_turn_ms
from sessionferry.index.access import consult
from sessionferry.index.database import Index
from sessionferry.links import Link, Links, Member, Route
from sessionferry.model import FILLER, Source
from sessionferry.notices import Notice, notice
from sessionferry.operations.handoff.lineage import Lineage, Place, last_position
from sessionferry.operations.handoff.types import Counterpart, HandoffOptions

PlanKind = Literal["new", "chain", "resume"]


class Decision(Struct, kw_only=True):
    kind: PlanKind
    counterpart: Source | None = None
    missing: list[Place] = []
    shared_mark: str | None = None
    links: list[Link] = []
    """Those that lead to the counterpart, even if it is left alone: their redaction sticks."""
    notes: list[Notice] = []


def decide(lineage: Lineage, source: Member, agent: str, options: HandoffOptions, root: str | None) -> Decision:
    """`root` is the store that the person chose, if any."""
    if options.new:
        return Decision(kind="new")
    for route in _own_copies(lineage, source) if agent == source.agent else lineage.links.routes(source, agent):
        counterpart = lineage.source(route.member)
        if counterpart and root not in (None, counterpart.root):
            continue
        if counterpart is None:
            template = "Its counterpart in {agent} ({id}) was deleted, so this makes a new one."
            note = notice("counterpart_deleted", template, agent=AGENTS[agent].label, id=route.member.id)
            return Decision(kind="new", links=route.links, notes=[note])
        if reason := _other_options(lineage, route, options) or AGENTS[agent].writer().reason_to_leave(counterpart):
            return _anew(route, reason)
        return _compare(lineage, source, route, counterpart)
    return Decision(kind="new")


def _own_copies(lineage: Lineage, source: Member) -> list[Route]:
    """Those that were made of it in its own agent, by an import or for another folder; newest first."""
    made = (link for link in lineage.links.of(source) if link.source == source and link.target.agent == source.agent)
    return [Route(link.target, [link]) for link in made][::-1]


def _anew(route: Route, reason: Notice) -> Decision:
    template = "This makes a new conversation and leaves its counterpart in {agent} ({id}) alone: {reason}."
    note = notice(
        "counterpart_left_alone", template, agent=AGENTS[route.member.agent].label, id=route.member.id, reason=reason
    )
    return Decision(kind="new", links=route.links, notes=[note])


def _other_options(lineage: Lineage, route: Route, options: HandoffOptions) -> Notice | None:
    # The route's last link is the one that made the counterpart or fed it.
    fed = [link for link in lineage.links.of(route.member) if link.target == route.member]
    if options.redact and not route.links[-1].redact:
        return notice("linked_unmasked", "they were linked without --redact")
    if options.redact is False and any(link.secrets_masked or link.redact for link in fed):
        return notice("linked_masked", "that one has its secrets masked")
    if options.full and not route.links[-1].full:
        return notice("linked_partly", "they were linked without --full")
    if options.cwd and not paths.is_same(options.cwd, lineage.conversation(route.member).info.workspace):
        return notice("in_another_folder", "that one is in another folder")
    return None


def _compare(lineage: Lineage, source: Member, route: Route, counterpart: Source) -> Decision:
    ours, theirs = lineage.story(source), lineage.places(route.member)
    shared = last_position(ours, lineage.held(route.member))
    known = ({place.identity for place in ours} | lineage.held(source)) - {FILLER}
    missing = ours[shared + 1 :]
    behind = [place for place in missing if place.is_real]
    ahead = [place for place in theirs[last_position(theirs, known) + 1 :] if place.is_real]
    if ahead and lineage.was_rewound(source):
        return _anew(route, notice("source_rewound", "this one was rewound, and that one still has the undone turns"))
    # An agent that hands off its own conversation goes on to finish that reply. Nobody went on there.
    if not behind or (_has_prompt(ahead) and not _has_prompt(behind)):
        notes = (
            [notice("counterpart_is_ahead", "The counterpart has {count:newer turn} of its own.", count=len(ahead))]
            if ahead
            else []
        )
        return Decision(kind="resume", counterpart=counterpart, links=route.links, notes=notes + _closing_note(behind))
    if lineage.was_rewound(route.member):
        return _anew(
            route, notice("counterpart_rewound", "that one was rewound, and appending would bring back what was undone")
        )
    if _has_prompt(ahead) or shared < 0:
        return _anew(route, notice("both_went_on", "both went on separately"))
    return Decision(
        kind="chain",
        counterpart=counterpart,
        missing=missing,
        shared_mark=ours[shared].identity,
        links=route.links,
        notes=_closing_note(ahead),
    )


def _has_prompt(places: list[Place]) -> bool:
    return any(place.is_prompt for place in places)


def _closing_note(places: list[Place]) -> list[Notice]:
    if not places:
        return []
    template = "{agent} finished its reply after the hand-off; {count:turn} of it will stay there only."
    return [notice("closing_turns_stay", template, agent=AGENTS[places[0].holder.agent].label, count=len(places))]


def counterparts(env: Environment, agent: str, session_id: str) -> list[Counterpart]:
    """The conversation itself first, then the current counterpart in each other agent. Empty if it has none."""
    start, links = Member(agent, session_id), Links(env)
    members = [start, *(route.member for name in AGENTS for route in links.routes(start, name)[:1])]

    def query(index: Index, _: list[Notice]) -> list[Counterpart]:
        entries = {Member(each.agent, each.id): each for each in index.entries({member.agent for member in members})}
        found = [entries[member] for member in members if member in entries]
        newest = max(found, key=lambda entry: last_own_turn_ms(index, entry), default=None)
        return [Counterpart(each.agent, each.id, each.updated_ms or None, each is newest) for each in found]

    found = consult(env, {member.agent for member in members}, query) if len(members) > 1 else []
    return found if len(found) > 1 else []
