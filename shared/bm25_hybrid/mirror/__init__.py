"""Keep the index in step with the vector store: attach, sync, and writes to both sides."""
