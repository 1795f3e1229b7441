"""Finding what was said, in any agent, as evidence with its source."""
