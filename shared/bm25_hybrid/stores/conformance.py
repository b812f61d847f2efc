"""Check a `StoreReader` against its store, whose own search is the witness."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
from uuid import uuid4

from ..concurrency.threads import Threads
from ..filters import Filter, parse_filter
from ..passage import Passage
from .fetch import fetch
from .mirror import admitted, confirm
from .protocol import NO_TEXT, PassageStore, VectorHit, VectorQuery, VectorSource, pushable
from .sync import whole
from .writes import find

_SAMPLES, _HITS, _MOST_KEYS = 3, 200, 8


def check(
    source: VectorSource,
    store: PassageStore,
    context: Callable[[str], object],
    write: bool,
    patience: float,
) -> list[str]:
    """Run every check and return their names, or raise an AssertionError with those that fail."""
    suite = _Suite(source, store, context, patience)
    checks = [suite.listing, suite.hits, suite.lookup, suite.scores, suite.filters]
    checks += [suite.writes] if write else []
    failures, cause = [], None
    for run in checks:
        try:
            run()
        except Exception as error:
            failures.append(
                f"{run.__name__}: {error if isinstance(error, _Failed) else repr(error)}"
            )
            cause = cause or error
            if run == suite.listing and not suite.found:  # The others have nothing to go on.
                break
    if failures:
        heading = f"{type(store.reader).__name__} does not conform."
        raise AssertionError("\n".join([heading, *failures])) from cause
    return [run.__name__ for run in checks]


class _Failed(Exception):
    """A check's finding, as opposed to an error in the reader."""


def _require(holds: object, finding: str) -> None:
    if not holds:
        raise _Failed(finding)


class _Suite:
    """The checks, and what the first of them has read."""

    def __init__(
        self,
        source: VectorSource,
        store: PassageStore,
        context: Callable[[str], object],
        patience: float,
    ) -> None:
        self.source, self.store, self.reader = source, store, store.reader
        self.context, self.patience = context, patience
        self.listed: dict[str, Passage] = {}
        self.samples: list[Passage] = []
        self.found: list[list[VectorHit]] = []
        self.memo: dict[str, dict[object, object]] = {}

    def search(self, text: str, pushed: Filter | None = None) -> list[VectorHit]:
        k, memo = min(_HITS, self.reader.max_k or _HITS), self.memo.setdefault(text, {})
        query = VectorQuery(text, k, self.context(text), Threads(), pushed=pushed, memo=memo)
        return list(self.source.search(query).hits)

    def shown(self) -> Iterator[Passage]:
        return (hit.passage for hits in self.found for hit in hits if hit.passage.text != NO_TEXT)

    def unused_id(self) -> str:
        return str(uuid4().int >> 66) if self.samples[0].id.isdigit() else str(uuid4())

    def listing(self) -> None:
        """The listing has whatever a search finds."""
        self.listed = admitted(whole(self.reader), None)
        passages = [passage for passage in self.listed.values() if passage.text.strip()]
        _require(len(passages) > 1, "it needs a store with at least two passages, all listed.")
        self.samples = passages[:: -max(len(passages) // _SAMPLES, 1)][:_SAMPLES]
        self.found = [self.search(sample.text) for sample in self.samples]
        _require(all(self.found), "the store's search finds nothing for a listed text.")
        texts = {passage.text for passage in self.listed.values()}
        # The samples are near what is listed, so one search asks for more than all of that.
        text, k = self.samples[0].text, min(len(self.listed) + _HITS, self.reader.depth or _HITS)
        widest = fetch(self.source, VectorQuery(text, k, self.context(text), Threads()), None)
        for hit in (*self.shown(), *(hit.passage for hit in widest.hits)):
            _require(hit.text in texts, f"passages() leaves out the text of the hit {hit.id!r}.")

    def hits(self) -> None:
        """A hit has the id, text and metadata that the listing gives it."""
        for hit in self.shown():
            _require(hit.id in self.listed, f"no passage is listed as {hit.id!r}; see hit_id().")
            is_same = self.store.is_unchanged(hit, self.listed[hit.id])
            _require(is_same, f"{hit.id!r} is listed with other content than its hit has.")
            _require(self.reader.canonical(hit.id) == hit.id, f"canonical() changes {hit.id!r}.")

    def lookup(self) -> None:
        """A look-up gives the listed passages that it is asked for, and no others."""
        for ids in (list(islice(self.listed, 1000)), [self.samples[0].id], []):
            held = confirm(self.reader, [*ids, self.unused_id()], None)
            _require(held.keys() == set(ids), f"asked for {len(ids)} held ids, it gave other ones.")
            for id in ids:
                is_same = self.store.is_unchanged(held[id], self.listed[id])
                _require(is_same, f"{id!r} is looked up with other content than is listed.")

    def scores(self) -> None:
        """The scores run the way that `is_distance` says."""
        for hits in self.found:
            first, last, says = hits[0].score, hits[-1].score, self.source.is_distance
            if not (first is None or last is None or first == last or says is None):
                _require(says == (first < last), f"is_distance should be {not says}.")

    def filters(self) -> None:
        """A pushed filter loses nothing that the real one admits, in `find` or in a search."""
        for sample, hits in zip(self.samples, self.found, strict=True):
            for spec in _filters(sample, self.samples):
                filter = parse_filter(spec)
                if not (filter and (pushed := pushable(self.reader, filter, self.source.may_push))):
                    continue
                wanted = admitted(self.listed.values(), filter)
                kept = admitted(wanted.values(), pushed)
                _require(len(kept) == len(wanted), f"pushes() narrows {spec}.")
                found = admitted(find(self.store, filter), None)
                _require(found.keys() >= wanted.keys(), f"find() loses passages under {spec}.")
                # Only the best are compared, as an approximate index varies further down.
                best = {hit.passage.id for hit in hits[:10]} & wanted.keys()
                pushed = pushable(self.reader, filter, self.source.may_push)
                ids = {hit.passage.id for hit in self.search(sample.text, pushed)}
                is_whole = ids >= best and len(ids) >= min(len(wanted), 10, len(hits))
                _require(is_whole, f"the search loses passages under {spec}.")

    def writes(self) -> None:
        """Adding, editing and deleting a new passage all show. No other passage is touched."""
        store, id = self.store, self.unused_id()
        _require(id not in self.listed, "the unused id is in use.")
        # Some stores take only the keys that their other rows have.
        metadata = {
            key: value for key, value in self.samples[0].metadata.items() if store.keeps(key)
        }
        metadata.pop("ref_doc_id", None)
        old, new = (Passage(id, f"Reader check {step}", metadata) for step in ("one", "two"))
        store.check_write([old], replaces=True)
        store.check_removal()
        try:
            self._shows("an addition", id, old, lambda: store.write([old], {}))
            self._shows("an edit", id, new, lambda: store.write([new], {id: old}))
            self._shows("a deletion", id, None, lambda: store.remove([id]))
        except BaseException:
            with suppress(Exception):
                store.remove([id])
            raise

    def _shows(self, what: str, id: str, now: Passage | None, change: Callable[[], None]) -> None:
        """Make a change, and wait for each way of reading to show it."""
        reader, before = self.reader, self.reader.state()
        change()
        texts, deadline = [now.text] if now else [], time.monotonic() + self.patience
        is_hidden = before is None or (what == "an edit" and not before.sees_edits)
        ways: dict[str, Callable[[], bool]] = {
            "lookup()": lambda: [held.text for held in reader.lookup([id])] == texts,
            "passages()": lambda: (
                [held.text for held in reader.passages() if held.id == id] == texts
            ),
            "state()": lambda: is_hidden or reader.state() != before,
        }
        for way, shows in ways.items():
            while not shows():
                _require(time.monotonic() < deadline, f"{way} does not show {what}.")
                time.sleep(0.1)


def _filters(sample: Passage, others: list[Passage]) -> Iterator[dict[str, Any]]:
    """Filters of every form, on the values that these passages hold."""
    equal: list[dict[str, Any]] = []
    for key, value in islice(sample.metadata.items(), _MOST_KEYS):
        if key.startswith("$") or value != value:
            continue
        if isinstance(value, list) and value and isinstance(value[0], str):
            yield {key: {"$contains": value[0]}}
        if isinstance(value, str | int | float):
            held = [other.metadata.get(key) for other in others]
            equal.append({key: value})
            yield from (equal[-1], {key: {"$ne": value}})
            yield {key: {"$in": [member for member in held if type(member) is type(value)]}}
        if type(value) in (int, float):
            yield from ({key: {operator: value}} for operator in ("$gte", "$lte", "$gt", "$lt"))
    if equal[1:]:
        yield from ({"$and": equal}, {"$or": equal})
