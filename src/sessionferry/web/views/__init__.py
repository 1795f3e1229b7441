"""What each route does: read the request, call the core, fill a template."""
