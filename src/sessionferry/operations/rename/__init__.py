"""`sessions rename`: a folder moves together with every agent's history and settings for it."""
