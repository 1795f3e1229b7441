"""Reading the containers that agents keep their data in: JSON, JSON Lines and SQLite."""
