"""Looking at a copy as its model would."""

from sessionferry.environment import Environment
from sessionferry.find.lookup import locate, open_conversation
from sessionferry.model import FILLER, Kind
from tests.support.cli import result


def losses(report):
    return {loss["kind"]: loss["count"] for loss in report["losses"]}


def opened(reference):
    return open_conversation(locate(Environment.current(), reference))


def context(reference):
    return list(opened(reference).context())


def notes(reference):
    return [turn.text for turn in context(reference) if turn.kind is Kind.INJECTED and turn.origin == FILLER]


def hand_off(reference, agent, *options):
    """The report, and the copy's reference."""
    done = result("open", reference, "--to", agent, *options)
    return done, f"{agent}:{done['sessionId']}"
