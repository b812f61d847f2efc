"""Fetch the vector side's best hits within a filter, and tell an outage from a mistake."""

import json
import re
import sqlite3
from collections.abc import Generator, Iterator
from itertools import islice
from traceback import walk_tb
from typing import NamedTuple

from ..filters import Filter
from ..filters.pushdown import weaken
from .protocol import VectorHit, VectorQuery, VectorResult, VectorSource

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
    rounds = _rounds(source, query, filter)
    step = next(rounds)
    while isinstance(step, VectorQuery):
        step = rounds.send(source.search(step))
    return step


async def afetch(source: VectorSource, query: VectorQuery, filter: Filter | None) -> Fetched:
    """`fetch` through the source's async search."""
    rounds = _rounds(source, query, filter)
    step = next(rounds)
    while isinstance(step, VectorQuery):
        step = rounds.send(await source.asearch(step))
    return step


def _rounds(
    source: VectorSource, query: VectorQuery, filter: Filter | None
) -> Generator[VectorQuery | Fetched, VectorResult, None]:
    """Yield ever larger queries, and then the outcome once enough hits pass or no more can come.

    It is a generator so that the sync and the async fetch share it.
    """
    wanted = query.k
    pushed = None if filter is None else weaken(filter, source.pushes)
    depth = max(source.depth or 0, wanted)
    # Each round may embed the query again, so start wide when the core has filtering to do.
    k = wanted if pushed == filter else min(_GROWTH * wanted, depth)
    while True:
        result = yield query._replace(k=k, pushed=pushed)
        hits, rejected = _sift(result, filter)
        has_more = bool(rejected) if result.has_more is None else result.has_more
        shortfall = max(wanted - len(hits), 0) if has_more else 0
        if not shortfall or k >= depth:
            yield Fetched(hits[:wanted], rejected, shortfall)
            return
        k = min(max(_GROWTH * k, 2 * k * wanted // (len(hits) + 1)), depth)


def _sift(result: VectorResult, filter: Filter | None) -> tuple[list[VectorHit], list[VectorHit]]:
    """The hits that the filter admits, without repeats, and those that it rejects."""
    hits: list[VectorHit] = []
    rejected: list[VectorHit] = []
    texts: dict[str, list[str]] = {}
    for hit in result.hits:
        passage = hit.passage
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
    if isinstance(response, dict):  # As in botocore, where throttling may be a 400.
        if "Throttl" in str(_field(_field(response, "Error"), "Code")):
            return True
        response = response.get("ResponseMetadata", response)
    for owner in (error, response):
        for name in ("status_code", "http_status", "HTTPStatusCode", "status", "code"):
            code = _field(owner, name)
            status = _GRPC_STATUS.get(getattr(code, "name", ""), code)
            if isinstance(status, int) and 400 <= status < 600:
                return _is_temporary(status)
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
