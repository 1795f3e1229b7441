"""The agent as a program. All else here has a default: it is never in the way, and its model counts as cloud."""

from sessionferry.agents.program import Resume


def resume(env, source, model):
    return Resume(["minimal", "--resume", source.id])
