"""The skills that teach an agent to use `sessions`, one folder each, and their installation."""
