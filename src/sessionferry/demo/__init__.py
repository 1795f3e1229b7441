"""An invented history of all five agents, to try everything on."""
