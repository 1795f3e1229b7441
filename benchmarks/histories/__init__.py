"""Seeded, invented histories in the record shapes of the real agents."""
