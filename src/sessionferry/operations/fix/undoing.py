"""Undoing the doctor's mendings."""

from sessionferry.environment import Environment
from sessionferry.operations.reversal import Reversal


def consider(env: Environment, reversal: Reversal) -> None:
    """The steps' own checks are enough: settings that were changed since stay as they are."""
