"""The largest inputs, each far above real use. Beyond them, input is refused before any work."""

QUERY_CHARACTERS = 200_000
PASSAGE_CHARACTERS = 20_000_000
FILTER_DEPTH = 64
