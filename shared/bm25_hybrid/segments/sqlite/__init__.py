"""The index file: one SQLite database that threads and processes share."""
