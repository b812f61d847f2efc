"""Which candidates take the k places: one for each text or parent, and few from a source or alike.

Searches, an agent's paging and tuning all choose through `Selector`.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import sqrt
from typing import NamedTuple

from ..metadata_keys import SOURCE_KEYS
from ..passage import Passage, first_text
from .parents import PARENT_KEY

SourceOf = Callable[[Passage], str | None]
WordsOf = Callable[[list[str]], Mapping[str, frozenset[int]]]
"""The query's words that each passage holds, by id."""

_GROWTH = 10
_DEEPEST = 4000
"""How far down a side is read, where copies or one source fill its top."""
_OPENING = 24
# A space counts only between two Latin letters or digits: "1 23" is not "12 3".
_IDLE_SPACE = re.compile(r" (?<![A-Za-z\d] )| (?![A-Za-z\d])")
# A word, or one character of a script that has no spaces.
_TOKEN = re.compile(r"[^\W\u0e00-\u0eff\u3040-\u9fff]+|\w")


def source_of(passage: Passage) -> str | None:
    """The file, page or LlamaIndex document that a passage came from, if that is recorded."""
    return first_text(passage.metadata, (*SOURCE_KEYS, "ref_doc_id"))


def text_keys(passages: Sequence[Passage]) -> list[object]:
    """A key for each passage, which two share if their texts are equal, spacing aside.

    Blank texts, as pictures have, equal nothing.
    """
    # Most texts differ in their opening, and then the rest need not be read.
    openings = ["".join(p.text[: 2 * _OPENING].split())[:_OPENING] for p in passages]
    for position, opening in enumerate(openings):
        if len(opening) < _OPENING:
            openings[position] = "".join(passages[position].text.split())[:_OPENING]
    if len(set(openings)) == len(openings):
        return list(openings)
    counts = Counter(openings)
    return [
        _IDLE_SPACE.sub("", " ".join(passage.text.split()))
        if opening and counts[opening] > 1
        else position
        for position, (passage, opening) in enumerate(zip(passages, openings, strict=True))
    ]


def _told_apart(
    keys: Sequence[object], passages: Sequence[Passage], words_of: WordsOf
) -> list[object]:
    """The keys, with equal texts parted where each has a word of the query that the other lacks.

    Their headings or file names then differ, and both were asked for: two invoices "Paid in full".
    """
    held = words_of([passage.id for passage in passages])
    words = [held.get(passage.id, frozenset()) for passage in passages]
    kinds: dict[object, set[frozenset[int]]] = {}
    for key, own in zip(keys, words, strict=True):
        kinds.setdefault(key, set()).add(own)
    return [
        (key, max((len(kind), *sorted(kind)) for kind in kinds[key] if own <= kind))
        for key, own in zip(keys, words, strict=True)
    ]


class Place(NamedTuple):
    """A chosen passage, by its position among the candidates."""

    position: int
    copies: list[int]
    """The other candidates with its text, best first. Only a text's first place lists them."""
    is_repeat: bool = False
    """Whether an earlier place has the same text."""


class Selector:
    """The rules for choosing among some passages, in whichever order they are ranked."""

    def __init__(
        self,
        passages: Sequence[Passage],
        max_per_source: int | None,
        source_of: SourceOf,
        words_of: WordsOf | None = None,
    ) -> None:
        self._passages, self._max_per_source = passages, max_per_source
        parents = [passage.metadata.get(PARENT_KEY) for passage in passages]
        self._by_parent = all(parents)
        self._keys: Sequence[object] = parents if self._by_parent else text_keys(passages)
        if words_of and not self._by_parent and len(set(self._keys)) < len(passages):
            self._keys = _told_apart(self._keys, passages, words_of)
        self._sources = list(map(source_of, passages)) if max_per_source else []
        self._shingles: dict[int, set[tuple[str, ...]]] = {}

    @property
    def is_idle(self) -> bool:
        """Whether no passage can keep another out, but for `diversity`."""
        return not self._max_per_source and len(set(self._keys)) == len(self._keys)

    def select(
        self, order: Sequence[int], count: int, scores: Sequence[float] = (), diversity: float = 0.0
    ) -> list[Place]:
        """Up to `count` places: distinct texts first, and then their copies if there is room.

        Args:
            order: the positions of the passages that may be chosen, best first.
            scores: by position. Only `diversity` reads them.
        """
        if self.is_idle and not diversity:
            return [Place(position, []) for position in order[:count]]
        places: dict[object, Place] = {}
        taken: Counter[str | None] = Counter()

        def is_open(position: int) -> bool:
            return self._keys[position] not in places and self._has_room(position, taken)

        ranked = self._by_novelty(order, scores, diversity, is_open) if diversity else order
        for position in filter(is_open, ranked):
            places[self._keys[position]] = Place(position, [])
            self._take(position, taken)
            if len(places) == count:
                break
        chosen = list(places.values())
        # A parent's other children are no copies, and never take a place.
        for position in () if self._by_parent else order:
            if (first := places.get(self._keys[position])) and first.position != position:
                first.copies.append(position)
                if len(chosen) < count and self._has_room(position, taken):
                    chosen.append(Place(position, [], is_repeat=True))
                    self._take(position, taken)
        return chosen

    def reach(self, count: int) -> tuple[int, bool]:
        """How many of the passages, in order, it takes to hold `count` places and their copies.

        The second value says whether reading on past these passages might add to those.
        """
        keys: set[object] = set()
        taken: Counter[str | None] = Counter()
        end = 0
        for position, key in enumerate(self._keys):
            if key not in keys:
                if len(keys) == count:
                    return end, False
                if not self._has_room(position, taken):
                    continue
                keys.add(key)
                self._take(position, taken)
            end = position + 1
        return end, len(keys) < len(self._keys)

    def _has_room(self, position: int, taken: Counter[str | None]) -> bool:
        most = self._max_per_source
        return not most or (source := self._sources[position]) is None or taken[source] < most

    def _take(self, position: int, taken: Counter[str | None]) -> None:
        if self._sources:
            taken[self._sources[position]] += 1

    def _by_novelty(
        self,
        order: Sequence[int],
        scores: Sequence[float],
        diversity: float,
        is_open: Callable[[int], bool],
    ) -> Iterable[int]:
        """The open positions by Carbonell and Goldstein's maximal marginal relevance."""
        best_score = max((abs(scores[position]) for position in order), default=0.0) or 1.0
        picked: list[int] = []
        while True:
            best, best_value = None, -float("inf")
            for position in filter(is_open, order):
                value = (1 - diversity) * scores[position] / best_score
                if value <= best_value:  # Likeness only lowers it, and the rest score less.
                    break
                value -= diversity * max((self._likeness(position, p) for p in picked), default=0)
                if value > best_value:
                    best, best_value = position, value
            if best is None:
                return
            picked.append(best)
            yield best

    def _likeness(self, first: int, second: int) -> float:
        """How alike two texts are, from 0 to 1, by the runs of three words that they share.

        It is the root of the shorter text's share. Unrelated texts share almost none, whereas two
        windows that overlap by a fifth often match for the very sentence that they share.
        """
        for position in (first, second):
            if position not in self._shingles:
                words = ["", *_TOKEN.findall(self._passages[position].text.casefold()), ""]
                self._shingles[position] = set(zip(words, words[1:], words[2:], strict=False))
        left, right = self._shingles[first], self._shingles[second]
        return sqrt(len(left & right) / (min(len(left), len(right)) or 1))


class Depth:
    """How far down one side is read: `width` passages, or more if those fill too few places.

    It depends on that side's ranking alone, so tuning can fuse the same candidates in any way.

    Attributes:
        asked: how many passages to ask the side for next.
        kept: how many of those last seen are candidates.
    """

    def __init__(
        self, width: int, places: int, max_per_source: int | None, source_of: SourceOf
    ) -> None:
        self.asked = self.kept = self._width = width
        self._places, self._rules = places, (max_per_source, source_of)

    def wants_more(self, passages: Sequence[Passage], limit: int | None = _DEEPEST) -> bool:
        """Take note of the side's best `asked`, and return whether to ask it for more.

        `limit` is the most that the side can be asked for, or None if it takes no number.
        """
        # The first few nearly always settle it.
        for seen in (passages[: self._places + 1], passages):
            end, is_short = Selector(seen, *self._rules).reach(self._places)
            if not is_short:
                break
        self.kept, most = max(self._width, end), min(limit or 0, _DEEPEST)
        if not is_short or len(passages) < self.asked or self.asked >= most:
            return False
        self.asked = min(_GROWTH * self.asked, most)
        return True
