"""`sessions doctor --fix`."""
