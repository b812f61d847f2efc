"""An index, and the store that it follows."""

import threading
from dataclasses import dataclass, field
from typing import Any

from ..filters import Filter
from ..keyword.base import KeywordIndex
from ..passage import Passage, has_store_id
from .store import PassageStore


@dataclass(slots=True)
class Mirror:
    index: KeywordIndex
    store: PassageStore | None = None
    """None where the index is all there is."""
    subset: Filter | None = None
    """Only the passages that it admits are indexed."""
    is_chosen: bool = False
    """The caller said which passages to index, so a sync adds no others."""
    joins_by_content: bool = False
    """The store's ids are not known for every indexed passage."""
    lock: threading.RLock = field(default_factory=threading.RLock)
    """Writes from one process reach both sides in the same order."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Mirror, (self.index, self.store, self.subset, self.is_chosen, self.joins_by_content)

    def admits(self, passage: Passage) -> bool:
        return self.subset is None or self.subset.admits(passage.metadata)

    def can_confirm(self, passage: Passage) -> bool:
        return self.store is not None and self.store.can_look_up and has_store_id(passage)
