"""`sessions doctor`: what was found on this machine, and what needs mending."""
