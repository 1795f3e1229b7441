"""What the person asked for, how often and where: facts with their sources, never advice."""
