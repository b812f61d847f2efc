"""Daemon threads that are used again, since starting one costs as much as a keyword search."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 0.5

Inbox = SimpleQueue[Callable[[], object]]

_idle: list[Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def submit(work: Callable[[], object]) -> None:
    """Never queues behind other work, which may hang."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name="bm25-hybrid", daemon=True).start()
    inbox.put(work)


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            with suppress(ValueError):  # Unless it was taken just now, and work is on its way.
                _idle.remove(inbox)
                return
        else:
            _idle.append(inbox)
