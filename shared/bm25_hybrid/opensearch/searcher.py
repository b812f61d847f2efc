"""One query on a cluster. The cluster finds candidates, and the core's own code scores them.

The cluster ranks with the whole index's average length. If a filter's passages are longer or
shorter than that, up to ten times as many candidates are fetched. A long query finds candidates by
its 600 heaviest terms, to stay under the default limit of 1,024 clauses. All its terms score them.
"""

import os
from collections.abc import Collection, Iterable
from time import monotonic

from ..filters import Filter
from ..keyword.rewrite import weigh
from ..keyword.scorer import MultiScorer
from ..keyword.searcher import Searcher
from ..passage import Passage
from ..query.model import Evidence, Term
from .cluster import Json
from .documents import RECORD, passage_in
from .queries import all_of, holding, ranking
from .reader import ClusterReader, by_id, require_time

_LARGEST_PAGE = 2000
_DEEPEST_RANK = 1000
_MOST_WIDENING = 10
# More than one passage is fetched for a word, in case the vector store has lost the first.
_WITNESSES = 3


class ClusterSearcher(Searcher):
    """A searcher that scores the passages fetched so far, and fetches more as they are needed.

    Only passages that the real filter admits are ever scored.
    """

    corpus: ClusterReader

    def __init__(self, text: str, whole: ClusterReader, filter: Filter | None) -> None:
        self._text, self._whole, self._filter = text, whole, filter
        self._cluster, self._index = whole.cluster, whole.index
        self._seen: set[str] = set()
        """The ids that must not be scored, or not again."""
        self._candidates: set[str] = set()
        """The hits among the cluster's best, less those hidden since."""
        self._indexed: dict[str, Passage | None] = {}
        self._exhausted: set[Term] = set()
        """The terms whose passages have all been fetched."""
        # Copies of a shard score a little differently, so every page must come from the same.
        self._preference = os.urandom(4).hex()
        self._next_page: Json | None = None

    def prepare(self, count: int) -> None:
        """Fetch the statistics, and then fetch and score the first candidates."""
        self.corpus = corpus = self._whole.within(self._filter)
        self.size, self.admitted = self._whole.doc_count, corpus.doc_count
        self.weight = weigh(corpus.settings.analyzer.parse(self._text), corpus)
        self.scorer = MultiScorer(self.weight)
        if query := ranking(self.weight, self._whole, corpus.admitted):
            # Ties break as they do in the core.
            self._next_page = {"query": query, "sort": ["_score", "checksum", "key"]}
            self._fetch_candidates(count)
            self._fetch_witnesses()

    def top_k(self, count: int) -> tuple[list[Passage], list[float]]:
        """The best passages and their scores, after fetching more if few candidates are left."""
        if len(self._candidates) < count + count // 2 and self.scorer.has_content_match():
            self._fetch_candidates(count)
        return self.scorer.top_k(count)

    def rank(self, score: float) -> int:
        """The rank of a hit with this score. Past 1,000, it is the least that the rank can be."""
        while (rank := self.scorer.rank(score)) <= _DEEPEST_RANK and self._fetch_candidates(rank):
            pass
        return rank

    def indexed(self, id: str) -> Passage | None:
        """The indexed passage, which is fetched if the search has not met it."""
        if id not in self._indexed:
            self._indexed[id] = self._fetch([id]).get(id)
        return self._indexed[id]

    def hide(self, ids: Collection[str]) -> None:
        """Leave these passages out, including those that have not been fetched yet."""
        were_visible = bool(self.scorer.locate(ids))
        self._seen.update(ids)
        self._candidates.difference_update(ids)
        self.scorer.hide(ids)
        if were_visible:  # They may have been the only ones here that held a word.
            self._fetch_witnesses()

    def _visible(self, ids: Collection[str]) -> dict[str, Passage]:
        # A passage that has not been fetched would be taken for one that the index lacks.
        if unseen := [id for id in ids if id not in self._seen]:
            self._fetch(unseen)
            self._seen.update(unseen)
        return self.scorer.passages(ids)

    def _fetch(self, ids: list[str]) -> dict[str, Passage]:
        """Fetch, score and return the passages with these ids."""
        found = by_id(self._cluster, self._index, ids)
        self._admit(found.values())
        return found

    def _fetch_candidates(self, count: int) -> bool:
        """Fetch enough to hold the true best `count`, and return whether that took a request."""
        # The cluster ranks by the whole index's average length. The further that is from the
        # admitted passages' own, the further down its list their true best may be.
        shorter, longer = sorted([self.corpus.average_length or 1, self._whole.average_length or 1])
        wanted = int((2 * count + 40) * min(longer / shorter, _MOST_WIDENING))
        size, started = 0, monotonic()
        while self._next_page and len(self._candidates) < wanted:
            require_time(self._cluster, started)
            size = min(max(wanted - len(self._candidates), 4 * size, 20), _LARGEST_PAGE)
            hits = self._cluster.search(
                self._index,
                _page(self._next_page, size),
                search_type="dfs_query_then_fetch",
                preference=self._preference,
            )["hits"]["hits"]
            self._next_page = _following(self._next_page, hits, size)
            found = [passage_in(hit["_source"]) for hit in hits]
            self._admit(found)
            for _, ids, _ in self.scorer.matching([passage.id for passage in found]):
                self._candidates.update(ids)
        return bool(size)

    def _fetch_witnesses(self) -> None:
        """For each word that the candidates lack, fetch a visible passage that holds it, if any.

        The scorer can then tell which words are missing, and whether there is a content match.
        """
        terms, settings = self.weight.terms, self.corpus.settings
        pending: dict[int, Json] = {}
        for number in self._unwitnessed_terms():
            query = all_of(holding(terms[number], settings), self.corpus.admitted)
            pending[number] = {"query": query, "sort": ["key"]}
        size, started = _WITNESSES, monotonic()
        while pending:
            require_time(self._cluster, started)
            bodies = [_page(body, size) for body in pending.values()]
            answers = self._cluster.searches(self._index, bodies)
            pages = [answer["hits"]["hits"] for answer in answers]
            self._admit(passage_in(hit["_source"]) for hits in pages for hit in hits)
            asked, pending = pending, {}
            for (number, body), hits in zip(asked.items(), pages, strict=True):
                if (following := _following(body, hits, size)) is None:
                    self._exhausted.add(terms[number])
                elif not self.scorer.holds(number):
                    pending[number] = following
            size = min(8 * size, _LARGEST_PAGE)

    def _unwitnessed_terms(self) -> Iterable[int]:
        """The numbers of the distinct telling terms that the index holds and the scorer lacks."""
        weight, terms = self.weight, self.weight.terms
        telling = {
            number
            for word in weight.content_words()
            for number in (weight.starts[word], *weight.stand_ins(word))
        }
        if not self.scorer.has_content_match():
            telling.update(
                number for number, term in enumerate(terms) if term.evidence is Evidence.STRONG
            )
        return {
            terms[number]: number
            for number in telling
            if weight.statistics[number].size and not self.scorer.holds(number)
            if terms[number] not in self._exhausted
        }.values()

    def _admit(self, passages: Iterable[Passage]) -> None:
        """Score those of the fetched passages that are new and pass the real filter."""
        new = {passage.id: passage for passage in passages if passage.id not in self._seen}
        self._seen.update(new)
        if (filter := self._filter) is not None:
            new = {id: passage for id, passage in new.items() if filter.admits(passage.metadata)}
        if new:
            self._indexed.update(new)
            self._score(list(new.values()))


def _page(body: Json, size: int) -> Json:
    """A request for `size` passages."""
    return body | {"size": size, "_source": RECORD, "track_total_hits": False}


def _following(body: Json, hits: list[Json], size: int) -> Json | None:
    """The request that goes on after these hits, or None if they were the last."""
    return body | {"search_after": hits[-1]["sort"]} if len(hits) == size else None
