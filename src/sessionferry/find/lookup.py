"""From what a person typed for ID to the one conversation that they mean."""

from __future__ import annotations

import os

from sessionferry.agents import AGENTS, agent_named
from sessionferry.agents.interface import Conversation
from sessionferry.archive.folder import is_snapshot
from sessionferry.archive.opening import open_source
from sessionferry.config import config_path
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, explain, failure
from sessionferry.index.access import all_sources
from sessionferry.model import Source, bare_id, id_starts_with
from sessionferry.notices import Notice
from sessionferry.privacy import Privacy

_CANDIDATES_SHOWN = 8


def locate(env: Environment, reference: str, provider: str | None = None) -> Source:
    """`reference` is a full id, a unique prefix, `AGENT:ID`, or the path of a transcript."""
    reference = os.fspath(reference)
    named, colon, rest = reference.partition(":")
    if colon and (named := named.lower()) in AGENTS and provider in (None, "all", named):
        provider, reference = named, rest
    agents = list(AGENTS) if provider in (None, "all") else [agent_named(str(provider)).name]
    if not reference:
        raise failure(Code.USAGE, "empty_id", "The conversation id is empty.", "`sessions list` shows the ids.")
    problems: list[Notice] = []
    sources = all_sources(env, agents, problems, with_archive=True)
    found = [source for source in sources if source.id == reference]
    if not found and os.path.isfile(env.absolute(reference)):
        found = _in_file(env, os.path.realpath(env.absolute(reference)), sources, agents)
    found = found or [source for source in sources if bare_id(source.id) == reference]
    found = found or [source for source in sources if source.id.startswith(reference)]
    found = found or [source for source in sources if id_starts_with(source.id, reference)]
    if len(found) > 1 and not _are_copies_of_one_subagent(found):
        raise _ambiguous(env, reference, found)
    if not found and problems:
        raise failure(
            Code.UNREADABLE,
            "unknown_in_readable_stores",
            "There is no conversation {id!r} in the stores that could be read. {cause}",
            "If it is in that one, quit its agent or see `sessions doctor`.",
            id=reference,
            cause=problems[0],
        )
    if not found:
        raise _moved(env, reference, agents, sources) or _unknown(env, reference, agents)
    return found[0]


def open_conversation(source: Source) -> Conversation:
    try:
        return open_source(source)
    except OSError as error:
        raise failure(
            Code.UNREADABLE,
            "conversation_unreadable",
            "Conversation {id} cannot be read: {cause}",
            "Check that the file is there and that you may read it.",
            id=source.id,
            cause=explain(error).notice,
        ) from None


def require_not_excluded(env: Environment, source: Source, conversation: Conversation) -> None:
    if Privacy(env).hides(source, conversation.info):
        hint = "It, or one that it came from, is listed under `exclude` in {config}"
        raise failure(
            Code.NOT_FOUND, "private_conversation", "That conversation is private.", hint, config=config_path(env)
        )


def _are_copies_of_one_subagent(found: list[Source]) -> bool:
    """A migrated conversation's subagents keep their ids, and nobody goes on in them, so any copy will do."""
    is_one_id = len({source.reference for source in found}) == 1
    return is_one_id and all(open_conversation(source).info.is_subagent for source in found)


def _in_file(env: Environment, path: str, sources: list[Source], agents: list[str]) -> list[Source]:
    name = os.path.basename(path)
    stored = [each for each in sources if each.path.endswith(name) and os.path.realpath(each.path) == path]
    stored = stored[:1] if is_snapshot(path) else stored  # Its subagents are in the same file, and follow it.
    loose = (AGENTS[agent].reader().identify(env, path) for agent in agents)
    if found := stored or next(([source] for source in loose if source), []):
        return found
    hint = "Give a conversation's id instead; `sessions list` shows them."
    raise failure(
        Code.NOT_FOUND,
        "no_transcript",
        "{path} is not a transcript of an agent that sessionferry reads.",
        hint,
        path=path,
    )


def _ambiguous(env: Environment, reference: str, found: list[Source]) -> SessionsError:
    privacy = Privacy(env)
    references = [source.reference for source in found]
    lines = [
        f"\n  {source.reference}" + (f"  {source.path}" if references.count(source.reference) > 1 else "")
        for source in found[:_CANDIDATES_SHOWN]
        if not privacy.hides_reference(source.reference)
    ]
    return failure(
        Code.AMBIGUOUS,
        "ambiguous_id",
        "{id!r} fits {count:conversation}:{candidates}",
        "Give more of the id, AGENT:ID, or the transcript's path.",
        id=reference,
        count=len(found),
        candidates="".join(lines) + "\n  …" * (len(found) > len(lines)),
    )


def _moved(env: Environment, reference: str, agents: list[str], sources: list[Source]) -> SessionsError | None:
    """A hand-off's note goes on naming a conversation that `migrate --delete-source` has replaced."""
    from sessionferry.links import Links

    try:
        moves = [link for link in Links(env).stored if link.kind == "successor" and link.source.agent in agents]
    except (OSError, SessionsError):
        return None
    named = {link.source for link in moves if id_starts_with(link.source.id, reference)}
    for link in moves:
        named = {link.target if each == link.source else each for each in named}
    successor = str(named.pop()) if len(named) == 1 else ""
    if not any(each.reference == successor for each in sources) or Privacy(env).hides_reference(successor):
        return None
    template, hint = "There is no conversation {id!r} any more.", "It was migrated, and is now {successor}"
    return failure(Code.NOT_FOUND, "migrated_id", template, hint, id=reference, successor=successor)


def _unknown(env: Environment, reference: str, agents: list[str]) -> SessionsError:
    if any(AGENTS[name].store.roots(env) for name in agents):
        hint = "`sessions list` shows the ids, and `sessions search WORDS` finds one by what was said."
        return failure(Code.NOT_FOUND, "unknown_id", "There is no conversation {id!r}.", hint, id=reference)
    return failure(
        Code.NOT_FOUND,
        "unknown_id_no_store",
        "There is no conversation {id!r}, nor a store of {agents}.",
        "`sessions doctor` shows which stores are found; `sessions demo` makes one to try.",
        id=reference,
        agents=[AGENTS[name].label for name in agents],
    )
