from sessionferry.find.listing import list_workspaces

__all__ = ["list_workspaces"]
