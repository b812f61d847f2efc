"""The settings of analysis, for passages and for queries."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import checks
from .analysis.custom import CustomLexer, Tokenizer
from .analysis.lexer import Lexer
from .analysis.stemming import snowball_name
from .analysis.terms import Occurrences
from .query import stopwords
from .query.custom import CustomParser
from .query.model import Word
from .query.parser import Parser
from .query.segmentation import Segmenter, SegmenterChoice
from .query.vocabulary import Vocabulary
from .query.wordlists import Synonyms, Words, read_synonyms, read_words


class Analyzer:
    """Turns text into terms. The default needs no configuration for Chinese and English.

    Two settings shape what is indexed:
        language: the Snowball stemmer for its script; None turns stemming off.
        tokenizer: a function from text to tokens, used in place of all built-in analysis.

    The others touch only queries, so they change without a re-index:
        synonyms: groups such as `[["AI", "人工智能"]]`, a one-way mapping, or a Solr-format file.
        words: words that the segmenter must keep whole, or a jieba-format file.
        segmenter: "rjieba", "jieba", or a function from Chinese text to its words.
        boosts: a factor for a word or phrase, `{"华东区": 2}`.
        idf_floors: the lowest idf that a word or phrase may have, `{"华东区": 3}`.
    """

    def __init__(
        self,
        *,
        language: str | None = "english",
        tokenizer: Tokenizer | None = None,
        synonyms: Synonyms = (),
        words: Words = (),
        segmenter: SegmenterChoice = "rjieba",
        boosts: Mapping[str, float] | None = None,
        idf_floors: Mapping[str, float] | None = None,
    ) -> None:
        language = snowball_name(language)
        self._settings: dict[str, Any] = {
            "language": language,
            "tokenizer": tokenizer,
            "synonyms": read_synonyms(synonyms),
            "words": read_words(words),
            "segmenter": segmenter,
            "boosts": _by_phrase("boosts", boosts),
            "idf_floors": _by_phrase("idf_floors", idf_floors),
        }
        self.segmenter = Segmenter(segmenter)
        self._lexer: Lexer | CustomLexer
        self._parser: Parser | CustomParser
        if tokenizer is None:
            self._lexer = Lexer(language)
            stop_words = (
                stopwords.ENGLISH if language in ("english", "porter", None) else frozenset()
            )
            self._parser = Parser(self._lexer, self.segmenter, stop_words)
        elif not callable(tokenizer):
            raise TypeError(f"tokenizer must be a function from text to tokens, not {tokenizer!r}.")
        elif (language, segmenter) != ("english", "rjieba"):
            raise ValueError(
                "tokenizer= replaces the built-in analysis: drop language= and segmenter=."
            )
        else:
            self._lexer = CustomLexer(tokenizer)
            self._parser = CustomParser(self._lexer)
        self._vocabulary = Vocabulary(
            self._parser.signature,
            *(self._settings[name] for name in ("synonyms", "words", "boosts", "idf_floors")),
        )

    def with_options(self, **settings: Any) -> "Analyzer":
        """A copy with some settings replaced."""
        checks.known(settings, self._settings)
        return Analyzer(**self._settings | settings)

    def words(self, text: str) -> list[str]:
        """The words that a query is read as: 华东区退货率 gives 华东区 and 退货率."""
        return [word.text for word in self.parse(text)]

    def parse(self, query: str) -> list[Word]:
        return self._parser.parse(checks.query(query), self._vocabulary)

    def occurrences(self, texts: Sequence[str]) -> Occurrences:
        return self._lexer.occurrences(texts)

    def locate(self, text: str) -> Iterator[tuple[int, int, int]]:
        return self._lexer.locate(text)

    def indexes_like(self, other: "Analyzer") -> bool:
        """Whether both give a passage the same terms."""
        return all(
            self._settings[name] == other._settings[name] for name in ("language", "tokenizer")
        )

    def __getstate__(self) -> dict[str, Any]:
        return self._settings

    def __setstate__(self, settings: dict[str, Any]) -> None:
        Analyzer.__init__(self, **settings)


def _by_phrase(name: str, values: Mapping[str, float] | None) -> dict[str, float]:
    if values is not None and not isinstance(values, Mapping):
        raise TypeError(f'{name} must be a mapping such as {{"华东区": 2}}, not {values!r}.')
    return {
        phrase: checks.positive(f"{name}[{phrase!r}]", value)
        for phrase, value in (values or {}).items()
    }
