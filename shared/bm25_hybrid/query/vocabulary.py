"""The business's own vocabulary: synonyms, dictionary words, boosts and IDF floors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .model import Term, Word
from .phrases import Phrases, Signature
from .wordlists import Rule


@dataclass(slots=True)
class Entry:
    """What the vocabulary says about one phrase."""

    synonyms: dict[Signature, str] = field(default_factory=dict)
    boost: float | None = None
    idf_floor: float | None = None


class Vocabulary:
    def __init__(
        self,
        signature: Callable[[str], Signature],
        synonyms: Iterable[Rule],
        words: Iterable[str],
        boosts: Mapping[str, float],
        idf_floors: Mapping[str, float],
    ) -> None:
        self.phrases: Phrases[Entry] = Phrases()

        def required(phrase: str) -> Signature:
            if not (found := signature(phrase)):
                raise ValueError(f"{phrase!r} holds no letter or digit to search for. Remove it.")
            return found

        def entries(phrase: str) -> list[Entry]:
            return [self.phrases.setdefault(required(each), Entry()) for each in _spellings(phrase)]

        for word in words:
            # Dictionaries made for jieba list symbols too, which no query can hold.
            if found := signature(word):
                self.phrases.setdefault(found, Entry())
        for rule in synonyms:
            meant = {required(each): each for phrase in rule.meant for each in _spellings(phrase)}
            for phrase in rule.typed:
                for entry in entries(phrase):
                    entry.synonyms |= meant
        for phrase, boost in boosts.items():
            for entry in entries(phrase):
                entry.boost = boost
        for phrase, floor in idf_floors.items():
            for entry in entries(phrase):
                entry.idf_floor = floor


def _spellings(phrase: str) -> list[str]:
    """Machine learning is also written machine-learning."""
    words = phrase.split()
    if len(words) > 1 and all(word.isascii() and word.isalpha() for word in words):
        return ["-".join(words), phrase]
    return [phrase]


def tuned(terms: Sequence[Term], entries: Sequence[Entry]) -> tuple[Term, ...]:
    """Apply the entries that touch a word. Where phrases overlap, the highest value holds."""
    boost = max((each.boost for each in entries if each.boost is not None), default=1.0)
    floor = max((each.idf_floor for each in entries if each.idf_floor), default=None)
    if boost == 1 and floor is None:
        return tuple(terms)
    return tuple(term._replace(weight=term.weight * boost, idf_floor=floor) for term in terms)


def as_synonym(synonym: Word, typed: Word) -> Word:
    """It weighs what the typed word does, however many terms it has."""
    factor = _weight(typed) / _weight(synonym)
    return replace(
        synonym, terms=tuple(each._replace(weight=each.weight * factor) for each in synonym.terms)
    )


def _weight(word: Word) -> float:
    return sum(term.weight for term in word.terms)
