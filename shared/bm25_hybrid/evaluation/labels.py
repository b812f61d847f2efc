"""What a label names: a passage, or every chunk of a source document."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..passage import Passage
from ..ranking import driver, steps
from ..ranking.pipeline import Pipeline

SOURCE_KEYS = ("source", "ref_doc_id")
_LOOK_UP_AT_ONCE = 200


def names_of(passage: Passage, source_keys: Sequence[str]) -> Iterator[str]:
    """The labels that a passage would meet, the most specific first."""
    yield passage.id
    for key in source_keys:
        if isinstance(value := passage.metadata.get(key), str | int):
            yield str(value)


def labels_met(
    passages: Iterable[Passage], labels: Iterable[str], source_keys: Sequence[str]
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
    source_keys: Sequence[str],
    looked_up: dict[str, Passage | None],
) -> dict[str, str]:
    """A passage's id for each that is indexed, admitted by the filter and still in the store."""
    known = _held(pipeline, pipeline.index.get(labels), source_keys, looked_up)
    if rest := [label for label in labels if label not in known]:
        values = [*rest, *(int(each) for each in rest if each.isdecimal() and len(each) < 19)]
        chunks = pipeline.index.where({"$or": [{key: {"$in": values}} for key in source_keys]})
        known = _held(pipeline, chunks, source_keys, looked_up) | known
    return known


def _held(
    pipeline: Pipeline,
    indexed: list[Passage],
    source_keys: Sequence[str],
    looked_up: dict[str, Passage | None],
) -> dict[str, str]:
    can_confirm, filter = pipeline.mirror.can_confirm, pipeline.filter
    held = [each for each in indexed if not can_confirm(each)]
    ids = [each.id for each in indexed if can_confirm(each)]
    for start in range(0, len(ids), _LOOK_UP_AT_ONCE):
        batch = ids[start : start + _LOOK_UP_AT_ONCE]
        held += (driver.run(steps.recall(pipeline, batch, looked_up)) or {}).values()
    return {
        name: each.id
        for each in held
        if filter is None or filter.admits(each.metadata)
        for name in names_of(each, source_keys)
    }
