"""From what a person typed for ID to the one conversation that they mean."""

from __future__ import annotations

import os

from sessionferry.agents import AGENTS, agent_named
from sessionferry.agents.interface import Conversation
from sessionferry.config import config_path
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, explain
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.privacy import Exclusions

_CANDIDATES_SHOWN = 8


def locate(env: Environment, reference: str, provider: str | None = None) -> Source:
    """`reference` is a full id, a unique prefix, `AGENT:ID`, or the path of a transcript."""
    reference = os.fspath(reference)
    named, _, rest = reference.partition(":")
    if named in AGENTS and provider in (None, "all", named):
        provider, reference = named, rest
    agents = list(AGENTS) if provider in (None, "all") else [agent_named(str(provider)).name]
    if not reference:
        raise SessionsError(Code.USAGE, "The conversation id is empty.", "`sessions list` shows the ids.")
    problems: list[str] = []
    sources = all_sources(env, agents, problems)
    found = [source for source in sources if source.id == reference]
    if not found and os.path.isfile(env.absolute(reference)):
        found = _in_file(env, os.path.realpath(env.absolute(reference)), sources, agents)
    found = found or [source for source in sources if source.id.startswith(reference)]
    if len(found) > 1 and not _are_copies_of_one_subagent(found):
        raise _ambiguous(env, reference, found)
    if not found and problems:
        message = f"There is no conversation {reference!r} in the stores that could be read. {problems[0]}"
        raise SessionsError(Code.UNREADABLE, message, "If it is in that one, quit its agent or see `sessions doctor`.")
    if not found:
        raise _unknown(env, reference, agents)
    return found[0]


def open_conversation(source: Source) -> Conversation:
    try:
        return AGENTS[source.agent].reader().open(source)
    except OSError as error:
        message = f"Conversation {source.id} cannot be read: {explain(error).message}"
        raise SessionsError(
            Code.UNREADABLE, message, "Check that the file is there and that you may read it."
        ) from None


def require_not_excluded(env: Environment, source: Source, conversation: Conversation) -> None:
    if Exclusions.of(env).cover(source, conversation.info):
        hint = f"It is listed under `exclude` in {config_path(env)}"
        raise SessionsError(Code.NOT_FOUND, "That conversation is private.", hint)


def _are_copies_of_one_subagent(found: list[Source]) -> bool:
    """A migrated conversation's subagents keep their ids, and nobody goes on in them, so any copy will do."""
    is_one_id = len({source.reference for source in found}) == 1
    return is_one_id and all(open_conversation(source).info.is_subagent for source in found)


def _in_file(env: Environment, path: str, sources: list[Source], agents: list[str]) -> list[Source]:
    name = os.path.basename(path)
    stored = [each for each in sources if each.path.endswith(name) and os.path.realpath(each.path) == path]
    loose = (AGENTS[agent].reader().identify(env, path) for agent in agents)
    if found := stored or next(([source] for source in loose if source), []):
        return found
    hint = "Give a conversation's id instead; `sessions list` shows them."
    raise SessionsError(Code.NOT_FOUND, f"{path} is not a transcript of an agent that sessionferry reads.", hint)


def _ambiguous(env: Environment, reference: str, found: list[Source]) -> SessionsError:
    exclusions = Exclusions.of(env)
    references = [source.reference for source in found]
    lines = [
        f"  {source.reference}" + (f"  {source.path}" if references.count(source.reference) > 1 else "")
        for source in found[:_CANDIDATES_SHOWN]
        if not (exclusions and exclusions.cover(source, open_conversation(source).info))
    ]
    lines += [f"  and {len(found) - len(lines)} more"] if len(found) > len(lines) else []
    hint = "Give more of the id, AGENT:ID, or the transcript's path."
    return SessionsError(Code.AMBIGUOUS, "\n".join([f"{reference!r} fits {len(found)} conversations:", *lines]), hint)


def _unknown(env: Environment, reference: str, agents: list[str]) -> SessionsError:
    if not any(AGENTS[name].store.roots(env) for name in agents):
        whose = AGENTS[agents[0]].label if len(agents) == 1 else "any agent"
        hint = "`sessions doctor` shows which stores are found; `sessions demo` makes one to try."
        return SessionsError(Code.NOT_FOUND, f"There is no conversation {reference!r}, nor a store of {whose}.", hint)
    hint = "`sessions list` shows the ids, and `sessions search WORDS` finds one by what was said."
    return SessionsError(Code.NOT_FOUND, f"There is no conversation {reference!r}.", hint)
