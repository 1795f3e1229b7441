"""The `sessions` command: parse, call, render."""
