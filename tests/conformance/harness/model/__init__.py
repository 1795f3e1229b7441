"""A scripted model on loopback that is as strict as the vendors' APIs."""
