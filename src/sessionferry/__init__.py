"""Find, hand off and move the conversations of your coding agents."""

__version__ = "0.1.0"
