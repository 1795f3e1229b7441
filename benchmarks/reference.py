"""The plain, slow search that the product's answers are held to where no generator knows them."""

from collections.abc import Sequence

from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.environment import Environment
from sessionferry.model import ASSISTANT, DELEGATION, FILLER, UNNUMBERED, USER
from sessionferry.redact import without_colours


def turns_with(home: str, terms: Sequence[str]) -> dict[str, tuple[int, int]]:
    """For each term, how many different turns hold it: prompts and replies, and all."""
    prose: dict[str, set[str]] = {term: set() for term in terms}
    everything: dict[str, set[str]] = {term: set() for term in terms}
    for agent in AGENTS.values():
        for source in agent.store.discover(Environment(home=home), DiscoveryCache()):
            for turn in agent.reader().open(source).history():
                if turn.kind not in UNNUMBERED and turn.origin != FILLER:
                    text = without_colours(turn.body).casefold()
                    for term in (term for term in terms if term.casefold() in text):
                        everything[term].add(turn.identity(agent.name))
                        if turn.kind in (USER, DELEGATION, ASSISTANT):
                            prose[term].add(turn.identity(agent.name))
    return {term: (len(prose[term]), len(everything[term])) for term in terms}
