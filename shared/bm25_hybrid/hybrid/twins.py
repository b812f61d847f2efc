"""Join the two sides by content, for indexed passages whose store ids are not known."""

from collections import defaultdict
from collections.abc import Sequence

from ..index.base import KeywordIndex
from ..passage import Passage, describes
from ..stores.mirror import Mirror


def twins_of(hits: Sequence[Passage], index: KeywordIndex, mirror: Mirror) -> list[str]:
    """The indexed passages that these hits are, under other ids."""
    taken = {hit.id for hit in hits}
    by_text = defaultdict(list)
    # The fullest description of a hit is the likeliest to be it.
    for passage in sorted(
        index.with_texts(hit.text for hit in hits), key=lambda each: -len(each.metadata)
    ):
        by_text[passage.text].append(passage)
    twins = []
    for hit in hits:
        same = by_text[hit.text]
        if not any(each.id == hit.id for each in same):
            free = (each for each in same if each.id not in taken and not mirror.can_confirm(each))
            if twin := next((each for each in free if describes(each, hit)), None):
                taken.add(twin.id)
                twins.append(twin.id)
    return twins
