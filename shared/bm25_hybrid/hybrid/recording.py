"""What the stores answered once, so that a question can be searched again with other settings."""

from typing import NamedTuple

from ..passage import Passage
from ..stores.fetch import Fetched


class Recording(NamedTuple):
    fetched: Fetched
    """The vector side's answer, at the widest `fetch_k` that will be replayed."""
    looked_up: dict[str, Passage | None]
    """The store's word on each id so far; None if it is gone. Questions may share it."""

    def cut_to(self, width: int) -> Fetched:
        hits = self.fetched.hits[:width]
        return Fetched(hits, self.fetched.rejected, min(self.fetched.shortfall, width - len(hits)))
