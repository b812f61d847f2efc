"""A lock that a fork cannot leave held."""

import os
import threading


class ProcessLocks(dict[int, threading.Lock]):
    """One for each process: a forked child must not wait for a thread that only its parent has."""

    def own(self) -> threading.Lock:
        return self.setdefault(os.getpid(), threading.Lock())
