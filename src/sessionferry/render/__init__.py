"""Conversations as text and as HTML, for the command line and the desktop alike."""
