"""Until `move` takes it from `records`."""

from sessionferry.agents.workbuddy.records import title_record

__all__ = ["title_record"]
