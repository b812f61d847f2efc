"""Fetch the vector side's best hits within a filter, and tell an outage from a mistake.

These are mistakes: gRPC's UNAUTHENTICATED, PERMISSION_DENIED, NOT_FOUND, INVALID_ARGUMENT,
FAILED_PRECONDITION and OUT_OF_RANGE, and SQLSTATE classes 0A, 22, 28, 3D, 3F and 42. An error's
causes count too. If a client keeps no error code, the class name and the message decide.
"""

import json
import logging
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from traceback import walk_tb
from typing import NamedTuple

from ..errors import ClusterUnavailableError
from ..filters import Filter
from ..index.embedded import Index
from ..passage import describes, has_store_id
from .probing import overrides
from .protocol import (
    NO_TEXT,
    PassageStore,
    VectorHit,
    VectorQuery,
    VectorResult,
    VectorSource,
    pushable,
)
from .reader import StoreReader

_logger = logging.getLogger("bm25_hybrid")

_GROWTH = 4
"""The least factor by which k grows from one round to the next."""


class Fetched(NamedTuple):
    """The hits that the filter admits, best first, and those that it rejected on the way."""

    hits: list[VectorHit]
    rejected: list[VectorHit]
    shortfall: int
    """How many hits are still missing when the source's depth is reached."""


def fetch(source: VectorSource, query: VectorQuery, filter: Filter | None) -> Fetched:
    """The source's best `query.k` hits that pass the filter."""
    rounds = _Rounds(source, query, filter)
    while rounds.fetched is None:
        try:
            result = source.search(rounds.query)
        except Exception as error:
            if is_outage(error) or not rounds.adapts(error):
                raise
        else:
            rounds.take(_named(result, source.reader))
    return rounds.fetched


async def afetch(source: VectorSource, query: VectorQuery, filter: Filter | None) -> Fetched:
    """`fetch` through the source's async search."""
    rounds = _Rounds(source, query, filter)
    while rounds.fetched is None:
        try:
            result = await source.asearch(rounds.query)
        except Exception as error:
            adapts = partial(rounds.adapts, error)
            if is_outage(error) or not await query.threads.run(adapts, query.inline):
                raise
        else:
            if not all(has_store_id(hit.passage) for hit in result.hits):
                naming = partial(_named, result, source.reader)
                result = await query.threads.run(naming, query.inline)
            rounds.take(result)
    return rounds.fetched


def _named(result: VectorResult, store: StoreReader) -> VectorResult:
    """The result, where a hit without an id takes that of an indexed passage with its content."""
    index = store.keyword_index if isinstance(store, PassageStore) and store.can_look_up else None
    texts = [hit.passage.text for hit in result.hits if not has_store_id(hit.passage)]
    if index is None or not texts:
        return result
    by_text = defaultdict(list)
    with suppress(ClusterUnavailableError):  # The keyword side reports it.
        # The fullest description of a hit is the likeliest to be it.
        for passage in sorted(index._with_texts(texts), key=lambda found: -len(found.metadata)):
            by_text[passage.text].append(passage)
    hits, taken = [], {hit.passage.id for hit in result.hits}
    for hit in result.hits:
        for passage in () if has_store_id(hit.passage) else by_text[hit.passage.text]:
            if (
                has_store_id(passage)
                and passage.id not in taken
                and describes(passage, hit.passage)
            ):
                taken.add(passage.id)
                hit = hit._replace(passage=hit.passage.copy(passage.id))
                break
        hits.append(hit)
    return result._replace(hits=hits)


class _Rounds:
    """Ever larger queries, until enough hits pass the filter or no more can come."""

    def __init__(self, source: VectorSource, query: VectorQuery, filter: Filter | None) -> None:
        self._source, self._reader, self._filter = source, source.reader, filter
        self._wanted, self._pushes = query.k, True
        self._largest = max(source.depth or 0, query.k)
        may_repeat = filter is not None or any(
            overrides(self._reader, StoreReader, name) for name in ("note_refusal", "is_too_large")
        )
        self.query = query._replace(memo={} if may_repeat else None)
        self.fetched: Fetched | None = None
        self._plan(query.k)

    @property
    def _depth(self) -> int:
        return min(self._largest, self._reader.max_k or self._largest)

    def _plan(self, k: int) -> None:
        """Set the next query, within the store's limits as they are known now."""
        pushed = pushable(self._reader, self._filter, self._source.may_push)
        pushed = pushed if self._pushes else None
        if pushed != self._filter:  # Some hits will be rejected, so start wide.
            k = max(k, _GROWTH * self._wanted)
        self.query = self.query._replace(k=min(k, self._depth), pushed=pushed)

    def adapts(self, error: Exception) -> bool:
        """Whether a refusal has shown a limit of the store's, so that another query may pass."""
        refused = self.query
        self._reader.note_refusal(error)
        if self._reader.is_too_large(error):
            self._largest = max(refused.k // 2, 1)
        elif self._reader.doubts_filters:
            self._pushes = False
        self._plan(refused.k)
        return self.query != refused

    def take(self, result: VectorResult) -> None:
        """Settle on this result, or else plan a larger query."""
        (hits, rejected), wanted, k = _sift(result, self._filter), self._wanted, self.query.k
        if self.query.pushed and not result.hits and self._reader.doubts_filters:
            self._pushes = False
            self._plan(k)
            return
        has_more = bool(rejected) if result.has_more is None else result.has_more
        shortfall = max(wanted - len(hits), 0) if has_more else 0
        if shortfall and k < self._depth:
            self._plan(max(_GROWTH * k, 2 * k * wanted // (len(hits) + 1)))
            return
        if shortfall and not hits:
            warn_of_rejection(rejected)
        self.fetched = Fetched(self._vouched_for(hits[:wanted], result), rejected, shortfall)

    def _vouched_for(self, hits: list[VectorHit], result: VectorResult) -> list[VectorHit]:
        """The hits within the threshold, and keyword matches that BM25 has no index to find."""
        if (is_near := result.is_near) is None:
            return hits
        far = {id(hit): hit for hit in hits if hit.score is not None and not is_near(hit.score)}
        if far and self._source.restriction:
            index = Index()
            index.upsert(hit.passage.copy(str(key)) for key, hit in far.items())
            for match in index.search(self.query.text, k=len(far)):
                del far[int(match.id)]
        return [hit for hit in hits if id(hit) not in far]


def warn_of_rejection(rejected: list[VectorHit]) -> None:
    """Log that a filter left the vector side with nothing, if that is what happened."""
    if rejected:
        _logger.warning(
            "The filter rejected all of the %d nearest passages, and the store gives no more, "
            "so passages that it admits may be missed. Give the store a reader that pushes "
            "this filter down, or set the filter in the store's own search.",
            len(rejected),
        )


def _sift(result: VectorResult, filter: Filter | None) -> tuple[list[VectorHit], list[VectorHit]]:
    """The hits that the filter admits, without repeats, and those that it rejects."""
    hits: list[VectorHit] = []
    rejected: list[VectorHit] = []
    texts: dict[str, list[str]] = {}
    for hit in result.hits:
        passage = hit.passage
        if passage.text == NO_TEXT:
            continue
        if filter is not None and not filter.admits(passage.metadata):
            rejected.append(hit)
        # A side votes once for a passage. An ensemble of stores may reuse an id for another text.
        elif passage.text not in (earlier := texts.setdefault(passage.id, [])):
            hits.append(
                hit._replace(passage=passage.copy(f"{passage.id}#{len(earlier)}"))
                if earlier
                else hit
            )
            earlier.append(passage.text)
    return hits, rejected


# Tell an outage, which BM25 can cover for, from a mistake, which the caller must hear of.

_FILE_ERRORS = (FileNotFoundError, PermissionError)
_MISTAKES = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    NameError,
    AssertionError,
    ImportError,
    NotImplementedError,
    sqlite3.ProgrammingError,
)
# HTTP's request timeout, conflict, failed dependency, too early and too many requests.
_TRY_AGAIN = (408, 409, 424, 425, 429)
# gRPC's codes, each with the HTTP status that its specification gives as the equivalent.
_GRPC_STATUS = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "OUT_OF_RANGE": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
# Not supported, bad data, bad login, no such database, no such schema, bad or forbidden statement.
_SQLSTATE_MISTAKES = ("0A", "22", "28", "3D", "3F", "42")
# httpx raises LocalProtocolError for a header that it cannot send, as with an empty API key.
_CREDENTIAL_CLASS = re.compile(
    r"Credential|Auth(?!or(?!i[sz]))|Permission|AccessDenied|Forbidden|LocalProtocolError"
)
# libpq gives no SQLSTATE for a login that the server refuses, and a missing key has no status.
_LOGIN_REFUSED = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf"
    r"|FATAL: .*(does not exist|permission denied|not permitted to log in)"
    r"|\b(missing|invalid|incorrect|no) (credentials|api[ _-]?key)",
    re.IGNORECASE,
)
_STATUS_IN_MESSAGE = re.compile(
    r"\b(?:HTTP|status|error)[ _]code\W{1,3}([45]\d\d)\b", re.IGNORECASE
)
_LONGEST_CHAIN = 10


def is_outage(error: BaseException) -> bool:
    """Whether the same call may succeed later. An error of an unknown kind counts as one that may.

    Clients wrap errors in classes that say little, so each rule reads the whole chain of causes.
    The surest evidence comes first, and messages, which may quote the query, come last.
    """
    causes = list(islice(_causes(error), _LONGEST_CHAIN))
    for rule in (_by_code, _by_connection, _by_wording):
        for cause in causes:
            if (verdict := rule(cause)) is not None:
                return verdict
    # Database drivers all use these two names for a bad statement or bad values.
    return not (
        isinstance(error, _MISTAKES) or _class_names(error) & {"ProgrammingError", "DataError"}
    )


@contextmanager
def listing_or_refusal(store: PassageStore) -> Iterator[None]:
    """Begin a listing, and raise NotImplementedError if this store must not or cannot give one."""
    if store.has_own_search:
        raise NotImplementedError
    try:
        yield
    except Exception as error:
        if _status(error) in (400, 404, 405, 410, 501):
            raise NotImplementedError(str(error)) from error
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those that led to it, but not one that the application was already handling."""
    while error is not None:
        yield error
        if error.__suppress_context__:
            error = error.__cause__
        else:
            frames = {frame for frame, _ in walk_tb(error.__traceback__)}
            caught = error.__context__ and error.__context__.__traceback__
            error = error.__context__ if caught and caught.tb_frame in frames else None


def _by_code(error: BaseException) -> bool | None:
    """The verdict of an SQLSTATE, an HTTP status or a gRPC code, if the error carries one."""
    sqlstate = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    if isinstance(sqlstate, str) and sqlstate.startswith(_SQLSTATE_MISTAKES):
        return False
    response = getattr(error, "response", None)
    if "Throttl" in str(_field(_field(response, "Error"), "Code")):  # In botocore it may be a 400.
        return True
    return None if (status := _status(error)) is None else _is_temporary(status)


def _status(error: BaseException) -> int | None:
    """The error's HTTP status, or the equivalent of its gRPC code."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        response = response.get("ResponseMetadata", response)
    for owner in (error, response):
        for name in ("status_code", "http_status", "HTTPStatusCode", "status", "code"):
            code = _field(owner, name)
            status = _GRPC_STATUS.get(getattr(code, "name", ""), code)
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


def _by_connection(error: BaseException) -> bool | None:
    """True for a network error, or a proxy's error page where JSON was expected."""
    is_network = isinstance(error, OSError) and not isinstance(error, _FILE_ERRORS)
    return True if is_network or isinstance(error, json.JSONDecodeError) else None


def _by_wording(error: BaseException) -> bool | None:
    """The verdict of the class's name or the message, for clients that keep no code."""
    message = str(error).partition("\n")[0]  # SQLAlchemy adds the statement and its values.
    if status := _STATUS_IN_MESSAGE.search(message):
        return _is_temporary(int(status[1]))
    if _LOGIN_REFUSED.search(message) or any(map(_CREDENTIAL_CLASS.search, _class_names(error))):
        return False
    return None


def _is_temporary(status: int) -> bool:
    return status >= 500 or status in _TRY_AGAIN


def _class_names(error: BaseException) -> set[str]:
    return {cls.__name__ for cls in type(error).__mro__}


def _field(owner: object, name: str) -> object:
    """A key's or an attribute's value. gRPC and Chroma make `code` a method."""
    value = owner.get(name) if isinstance(owner, dict) else getattr(owner, name, None)
    return value() if name == "code" and callable(value) else value
