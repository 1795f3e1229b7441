"""What hand-offs and moves share: guarding, running and listing operations."""
