"""Where an index lives: in memory, or in one SQLite file."""
