"""Join the two sides by content, for passages whose store ids are not known."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..passage import Passage, describes


class Twins:
    def __init__(self, unresolved: Iterable[Passage] = ()) -> None:
        self.ids: set[str] = set()
        self._by_text: dict[str, list[Passage]] = defaultdict(list)
        # The fullest description of a hit is the likeliest to be it.
        for passage in sorted(unresolved, key=lambda each: -len(each.metadata)):
            self.ids.add(passage.id)
            self._by_text[passage.text].append(passage.copy())

    def of(self, hits: Sequence[Passage]) -> list[str]:
        """The indexed passages that these hits are, under other ids."""
        if not self.ids:
            return []
        taken = {hit.id for hit in hits}
        twins = []
        for hit in hits:
            if hit.id not in self.ids:
                same = self._by_text.get(hit.text, ())
                twin = next(
                    (each for each in same if each.id not in taken and describes(each, hit)), None
                )
                if twin:
                    taken.add(twin.id)
                    twins.append(twin.id)
        return twins
