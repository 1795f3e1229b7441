"""A disposable cache of what the readers return, brought up to date before every query."""
