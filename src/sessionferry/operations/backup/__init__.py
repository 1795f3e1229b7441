"""`sessions backup`. It writes only into the archive, whole files that are never changed, so it needs no journal."""
