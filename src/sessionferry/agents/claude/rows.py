"""Names that have moved to `records`."""

from sessionferry.agents.claude.records import Fields, relocated_row, title_row

__all__ = ["Fields", "relocated_row", "title_row"]
