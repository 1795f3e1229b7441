"""The only code that writes to agents' stores and people's files: plans, their journal, apply and undo."""
