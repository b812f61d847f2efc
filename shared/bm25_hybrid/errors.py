"""Errors that callers may want to catch. Bad arguments raise ValueError or TypeError."""


class ConfirmationError(RuntimeError):
    """The vector store could not say whether it still holds a passage that BM25 found.

    The search raises rather than return a passage that may have been deleted. Retry, or pass
    `allow_unconfirmed=True` to accept that risk during an outage.
    """


class IndexFileError(RuntimeError):
    """An index file cannot be read or written. The file is as it was before the call.

    The message names the cause, such as damage, a full disk or another writer, and the remedy.
    """


class WriteError(RuntimeError):
    """A write to the vector store and the index stopped midway, so the two may differ.

    Repeat the write, or call the retriever's `sync()`, to repair the difference.
    """


class SyncError(RuntimeError):
    """A sync could not trust the vector store's listing, so it removed nothing from the index."""


class ClusterError(RuntimeError):
    """An OpenSearch cluster did not do what was asked. It is the base of all cluster errors."""


class ClusterUnavailableError(ClusterError):
    """An OpenSearch cluster is down, slow or overloaded, or only some of its shards answered."""


class PartialWriteError(ClusterError):
    """An OpenSearch cluster did not take some passages of a write. Repeating it repairs that.

    Attributes:
        failed: the reason that each of those passages was not taken, by its id.
    """

    failed: dict[str, str]


class IndexReplacedError(ClusterError):
    """The OpenSearch index that a search began on was replaced, so the search starts again."""
