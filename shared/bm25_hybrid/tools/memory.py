"""What one run has been shown, and the rankings that it is paging through."""

import threading
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from ..passage import Passage

_MOST_FROZEN = 32


class Shown(NamedTuple):
    passage: Passage
    is_traceable: bool
    """The store or the index can say later whether it is still there."""


class Memory:
    """A model may call several tools at once, so every change takes the lock."""

    def __init__(self) -> None:
        self.shown: dict[str, Shown] = {}
        """By citation id."""
        self._searches = 0
        self._frozen: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def show(self, passages: Iterable[tuple[str, Shown]]) -> None:
        with self._lock:
            self.shown.update(passages)

    def is_fruitless(self, ids: Iterable[str]) -> bool:
        """Count a search, and say whether it follows another and adds nothing."""
        with self._lock:
            self._searches += 1
            return self._searches > 1 and all(id in self.shown for id in ids)

    def frozen(self, key: Hashable) -> Any:
        return self._frozen.get(key)

    def freeze(self, key: Hashable, ranking: object) -> None:
        with self._lock:
            self._frozen.pop(key, None)
            self._frozen[key] = ranking
            if len(self._frozen) > _MOST_FROZEN:
                del self._frozen[next(iter(self._frozen))]
