"""`sessions restore`: putting archived conversations back into their own agents, under their own ids."""
