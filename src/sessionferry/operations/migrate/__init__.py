"""`sessions migrate`: one conversation is copied, under a new id, into another workspace of the same agent."""
