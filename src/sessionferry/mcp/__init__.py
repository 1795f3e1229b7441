"""`sessions mcp`: read-only tools with which any agent consults every agent's history.

Only `server` needs the SDK. Tools' names, arguments and JSON keys only ever grow.
"""
