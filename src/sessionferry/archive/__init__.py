"""The archive: conversations in their agents' own form, one file each. `docs/keeping.md` specifies the format."""
