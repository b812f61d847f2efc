"""One query on a cluster. The cluster finds candidates, and the core's own code scores them."""

import os
from collections.abc import Collection
from time import monotonic

from ..filters import Filter
from ..keyword.scorer import Scorer
from ..keyword.searcher import Searcher, scorer_of
from ..keyword.weight import Weight
from ..passage import Passage
from ..query.model import LIGHT, Evidence, Term
from .connection import Json
from .documents import RECORD, passage_in
from .queries import all_of, holding, ranking
from .reader import ClusterReader, by_id, require_time

_LARGEST_PAGE = 2000
_DEEPEST_RANK = 1000
_MOST_WIDENING = 10
# More than one, in case the vector store has lost the first.
_WITNESSES = 3


class ClusterSearcher(Searcher):
    """Its layers hold the passages fetched so far, all of which the real filter admits."""

    def __init__(self, text: str, whole: ClusterReader, filter: Filter | None, count: int) -> None:
        self._reader = reader = whole.within(filter)
        self.analyzer = reader.settings.analyzer
        self.query = self.analyzer.parse(text)
        self.plan = Weight(self.query, reader)
        self.size, self.admitted = whole.size, reader.size
        self._filter = filter
        # The cluster ranks by the whole index's average length. The further that is from the
        # admitted passages' own, the further down its list their true best may be.
        shorter, longer = sorted([reader.average or 1, whole.average or 1])
        self._widening = min(longer / shorter, _MOST_WIDENING)
        self._layers = []
        self._seen: set[str] = set()
        """Those that must not be added, or not again."""
        self._best: set[str] = set()
        """The hits among the cluster's best, less those hidden since."""
        self._indexed = {}
        self._exhausted: set[Term] = set()
        """Every holder of these has been fetched."""
        # Copies of a shard score a little differently, so every page must come from the same.
        self._preference = os.urandom(4).hex()
        self._next: Json | None = None
        if query := ranking(self.plan, whole, reader.settings, reader.admitted):
            # Ties break as they do in the core.
            self._next = {"query": query, "sort": ["_score", "checksum", "key"]}
            self._deepen(count)
            self._find_witnesses()
        if not self._layers:
            self._layers.append(self._layer([]))

    def indexed(self, id: str) -> Passage | None:
        if id not in self._indexed:
            found = by_id(self._reader.connection, self._reader.index, [id])
            self._add(list(found.values()))
            self._indexed[id] = found.get(id)
        return self._indexed[id]

    def stale(self, passages: Collection[Passage]) -> list[Passage]:
        # A passage that has not been fetched would be taken for one that the index lacks.
        if unseen := [passage.id for passage in passages if passage.id not in self._seen]:
            self._add(list(by_id(self._reader.connection, self._reader.index, unseen).values()))
            self._seen.update(unseen)
        return super().stale(passages)

    def hide(self, ids: Collection[str]) -> None:
        were_shown = bool(self.locate(ids))
        self._seen.update(ids)
        self._best.difference_update(ids)
        super().hide(ids)
        if were_shown:  # They may have been a word's only holders here.
            self._find_witnesses()

    def top_k(self, count: int, remember: bool = True) -> tuple[list[Passage], list[float]]:
        if len(self._best) < count + count // 2 and self.has_content_match():
            self._deepen(count)
        return super().top_k(count, remember)

    def rank(self, score: float) -> int:
        """Past `_DEEPEST_RANK`, the least that it can be."""
        while (rank := super().rank(score)) <= _DEEPEST_RANK and self._deepen(rank):
            pass
        return rank

    def _deepen(self, count: int) -> bool:
        """Fetch enough to hold the true best `count`, and say if that took a request."""
        wanted, size, started = int((2 * count + 40) * self._widening), 0, monotonic()
        while self._next and len(self._best) < wanted:
            require_time(self._reader.connection, started)
            size = min(max(wanted - len(self._best), 4 * size, 20), _LARGEST_PAGE)
            hits = self._reader.connection.search(
                self._reader.index,
                _page(self._next, size),
                search_type="dfs_query_then_fetch",
                preference=self._preference,
            )["hits"]["hits"]
            self._next = _following(self._next, hits, size)
            found = [passage_in(hit["_source"]) for hit in hits]
            self._add(found)
            places = self.locate([each.id for each in found]).items()
            self._best.update(id for id, (layer, row) in places if layer.sums.matched[row])
        return bool(size)

    def _find_witnesses(self) -> None:
        """Fetch a visible holder of each word that the best lack, if there is one.

        Then `missing` and `has_content_match` can be read off the layers.
        """
        plan = self.plan
        content = [at for at, word in enumerate(self.query.words) if word.use < LIGHT]
        places = {place for at in content for place in (plan.starts[at], *plan.stand_ins(at))}
        if not self.has_content_match():
            places.update(at for at, t in enumerate(plan.terms) if t.evidence is Evidence.STRONG)
        settings, size = self._reader.settings, _WITNESSES
        pending = {
            plan.terms[at]: (at, {"query": query, "sort": ["key"]})
            for at in places
            if plan.holders[at].size and not self._is_held(at)
            if plan.terms[at] not in self._exhausted
            for query in [all_of(holding(plan.terms[at], settings), self._reader.admitted)]
        }
        asked: list[tuple[int, Json]] = list(pending.values())
        started = monotonic()
        while asked:
            require_time(self._reader.connection, started)
            bodies = [_page(body, size) for _, body in asked]
            answers = self._reader.connection.searches(self._reader.index, bodies)
            pages = [answer["hits"]["hits"] for answer in answers]
            self._add([passage_in(hit["_source"]) for hits in pages for hit in hits])
            self._exhausted.update(
                plan.terms[at]
                for (at, _), hits in zip(asked, pages, strict=True)
                if len(hits) < size
            )
            asked = [
                (at, following)
                for (at, body), hits in zip(asked, pages, strict=True)
                if (following := _following(body, hits, size)) and not self._is_held(at)
            ]
            size = min(8 * size, _LARGEST_PAGE)

    def _is_held(self, at: int) -> bool:
        return any(layer.holders[at].is_in(layer.visible) for layer in self._layers)

    def _add(self, passages: list[Passage]) -> None:
        filter = self._filter
        new = {each.id: each for each in passages if each.id not in self._seen}
        self._seen.update(new)
        if kept := [p for p in new.values() if filter is None or filter.admits(p.metadata)]:
            self._indexed.update((each.id, each) for each in kept)
            self._layers.append(self._layer(kept))

    def _layer(self, passages: list[Passage]) -> Scorer:
        return scorer_of(passages, self.plan, self._reader.settings, self._reader.average)


def _page(body: Json, size: int) -> Json:
    return body | {"size": size, "_source": RECORD, "track_total_hits": False}


def _following(body: Json, hits: list[Json], size: int) -> Json | None:
    return body | {"search_after": hits[-1]["sort"]} if len(hits) == size else None
