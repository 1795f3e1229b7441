"""Opening one conversation with its agent's reader."""

from sessionferry.agents import AGENTS
from sessionferry.find.lookup import locate
from sessionferry.model import UNNUMBERED


def opened(env, reference):
    source = locate(env, reference)
    return AGENTS[source.agent].reader().open(source)


def said(turns):
    """The kind and text of each numbered turn and of each material. A call stands as its tool's name."""
    shown = (turn for turn in turns if turn.kind not in UNNUMBERED or turn.material)
    return [((turn.material or turn.kind).name.lower(), turn.call.name if turn.call else turn.text) for turn in shown]
