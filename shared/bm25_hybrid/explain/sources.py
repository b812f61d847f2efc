"""Which passage is meant when `expected` names a source."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..filters import Filter
from ..keyword.searcher import Searcher
from ..metadata_keys import SOURCE_KEYS
from ..passage import Passage, first_text

_KEYS = (*SOURCE_KEYS, "ref_doc_id")


def source_filters(name: str) -> Iterator[dict[str, Any]]:
    """Filters for the passages that may have this source: a quick, exact one, then a loose one."""
    yield {"$or": [{key: name} for key in _KEYS]}
    # A Path or a number has no substrings, so those are all read.
    not_text = {"$not": {"$substring": ""}, "$empty": False}
    tests = ({"$substring": posixpath.basename(_path(name))}, not_text)
    yield {"$or": [{key: test} for key in _KEYS for test in tests]}


def named_source(passage: Passage, name: str) -> str | None:
    """The passage's source in full, if `name` is that source or the last parts of its path."""
    sources = [source for key in _KEYS if (source := first_text(passage.metadata, [key]))]
    ending = f"/{_path(name)}"
    return next((source for source in sources if f"/{_path(source)}".endswith(ending)), None)


def best_of(
    passages: Mapping[str, Passage],
    ranked: Iterable[str],
    searcher: Searcher,
    filter: Filter | None,
) -> Passage:
    """The first of these passages among the ranked ids, or else the best by BM25, or else any."""
    if first := next((id for id in ranked if id in passages), None):
        return passages[first]
    admitted = [p for p in passages.values() if filter is None or filter.admits(p.metadata)]
    searcher.stale(admitted)  # A cluster scores only the passages that it is asked about.
    scores = searcher.scores(passage.id for passage in admitted)
    return max(admitted or passages.values(), key=lambda passage: scores.get(passage.id, -1.0))


def _path(source: str) -> str:
    return posixpath.normpath(source.replace("\\", "/"))
