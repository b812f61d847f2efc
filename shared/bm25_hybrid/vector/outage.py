"""Tell an outage, which BM25 can cover for, from a mistake, which the caller must hear of."""

import json
import sqlite3
from collections.abc import Iterator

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
# Request timeout, conflict, too early, too many requests.
_TRY_AGAIN = (408, 409, 425, 429)


def is_outage(error: BaseException) -> bool:
    for each in _causes(error):
        if (status := _http_status(each)) is not None:
            return status >= 500 or status in _TRY_AGAIN
        # A proxy's error page arrives where JSON was expected.
        if isinstance(each, OSError | json.JSONDecodeError):
            return True
    # Database drivers all use these two names for a bad statement or bad values.
    names = {kind.__name__ for kind in type(error).__mro__}
    return not (isinstance(error, _MISTAKES) or names & {"ProgrammingError", "DataError"})


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is not None:
            yield error
            error = error.__cause__


def _http_status(error: BaseException) -> int | None:
    for owner in (error, getattr(error, "response", None)):
        for name in ("status_code", "status", "code"):
            value = getattr(owner, name, None)
            value = value() if name == "code" and callable(value) else value
            if isinstance(value, int) and 400 <= value < 600:
                return value
    return None
