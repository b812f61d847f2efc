"""Errors that callers may want to catch. Bad arguments raise ValueError or TypeError."""


class ConfirmationError(RuntimeError):
    """The vector store could not say whether it still holds a passage that BM25 found."""


class IndexFileError(RuntimeError):
    """An index file cannot be read or written. The file is as it was before the call."""


class WriteError(RuntimeError):
    """A write to both sides stopped midway. Repeating it, or `sync()`, repairs the difference."""


class SyncError(RuntimeError):
    """The store's listing could not be trusted, so nothing was removed from the index."""


class ClusterError(RuntimeError):
    """An OpenSearch cluster did not do what was asked."""


class ClusterUnavailableError(ClusterError):
    """The cluster is down, slow or overloaded, or only some of its shards answered."""


class PartialWriteError(ClusterError):
    """A cluster did not take some passages of a write. Repeating the write repairs it."""

    failed: dict[str, str]
    """The reason for each, by id."""


class IndexReplacedError(ClusterError):
    """The index that a search began on was replaced before it ended, so the search starts again."""
