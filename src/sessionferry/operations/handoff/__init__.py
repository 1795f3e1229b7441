"""Handing a conversation to another agent, which resumes it as its own."""
