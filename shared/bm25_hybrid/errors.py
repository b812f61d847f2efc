"""Errors that callers may want to catch. Bad arguments raise ValueError or TypeError."""


class ConfirmationError(RuntimeError):
    """The vector store could not say whether it still holds a passage that BM25 found."""
