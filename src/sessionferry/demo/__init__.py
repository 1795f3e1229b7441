"""An invented history of every agent, to try everything on."""
