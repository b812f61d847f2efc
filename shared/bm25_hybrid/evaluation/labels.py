"""What a label names: a passage, or every chunk of a source document."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..hybrid import driver, search
from ..hybrid.pipeline import Pipeline
from ..passage import Passage

Keys = Sequence[str | None]
"""The metadata keys that labels refer to, the most specific first. None is the passage's id."""

DEFAULT_KEYS: Keys = (None, "source", "ref_doc_id")
_LOOK_UP_AT_ONCE = 200


def names_of(passage: Passage, source_keys: Keys) -> Iterator[str]:
    """The labels that a passage would meet, the most specific first."""
    for key in source_keys:
        value = passage.id if key is None else passage.metadata.get(key)
        # Some stores return every number as a float.
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, str | int):
            yield str(value)


def labels_met(
    passages: Iterable[Passage], labels: Iterable[str], source_keys: Keys
) -> NDArray[np.intp]:
    """For each passage, the position of the label that it meets, or -1."""
    places = {label: at for at, label in enumerate(labels)}
    met = [
        next((places[name] for name in names_of(each, source_keys) if name in places), -1)
        for each in passages
    ]
    return np.array(met, dtype=np.intp)


def known_labels(
    pipeline: Pipeline,
    labels: Collection[str],
    source_keys: Keys,
    looked_up: dict[str, Passage | None],
) -> dict[str, str]:
    """A passage's id for each that is indexed, admitted by the filter and still in the store."""
    by_id = pipeline.index.get(labels) if None in source_keys else []
    known = _held(pipeline, by_id, source_keys, looked_up)
    if rest := [label for label in labels if label not in known]:
        values = [*rest, *(int(each) for each in rest if each.isdecimal() and len(each) < 19)]
        named = [{key: {"$in": values}} for key in source_keys if key]
        chunks = pipeline.index.where({"$or": named})
        known = _held(pipeline, chunks, source_keys, looked_up) | known
    return known


def _held(
    pipeline: Pipeline,
    indexed: list[Passage],
    source_keys: Keys,
    looked_up: dict[str, Passage | None],
) -> dict[str, str]:
    can_confirm, filter = pipeline.mirror.can_confirm, pipeline.filter
    held = [each for each in indexed if not can_confirm(each)]
    ids = [each.id for each in indexed if can_confirm(each)]
    for start in range(0, len(ids), _LOOK_UP_AT_ONCE):
        batch = ids[start : start + _LOOK_UP_AT_ONCE]
        held += (driver.run(search.recall(pipeline, batch, looked_up)) or {}).values()
    return {
        name: each.id
        for each in held
        if filter is None or filter.admits(each.metadata)
        for name in names_of(each, source_keys)
    }
