"""Progress bars for long work: in a terminal or a notebook, and nowhere else."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any

_QUIET_SECONDS = 2.0
_IS_SILENT = ContextVar("bm25_hybrid_is_silent", default=False)


def silence() -> None:
    """Show no bars in this context, for work that nobody is waiting for."""
    _IS_SILENT.set(True)


@contextmanager
def progress(
    what: str, total: int | None = None, unit: str = " passages"
) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount done. A bar appears once the work proves slow."""
    started, done = monotonic(), 0
    bar: Any = None

    def advance(amount: int) -> None:
        nonlocal bar, done
        done += amount
        if bar is not None:
            bar.update(amount)
        elif monotonic() - started > _QUIET_SECONDS and not _IS_SILENT.get() and _is_watched():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Without ipywidgets it warns, then draws text.
                from tqdm.auto import tqdm
            bar = tqdm(desc=what, total=total, initial=done, unit=unit, leave=False)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()


def _is_watched() -> bool:
    """Whether this process runs in a notebook or writes its errors to a terminal."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    try:
        return hasattr(shell, "kernel") or sys.stderr.isatty()
    except (AttributeError, ValueError):  # Servers close stderr, or put a logger in its place.
        return False
