"""Reversing a hand-off or a move, without ever losing later work."""
