"""What the agents have in common, written once. An agent's package holds only what is particular to it."""
