"""Undoing an installation of the skills."""

from sessionferry.environment import Environment
from sessionferry.operations.reversal import Reversal


def consider(env: Environment, reversal: Reversal) -> None:
    """The steps' own checks are enough: a skill that was edited since is not removed."""
