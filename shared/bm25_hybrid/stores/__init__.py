"""The vector store: how it is searched, read and written, and how an index mirrors it."""
