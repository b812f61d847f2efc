"""Find the words in a run of unspaced characters. Only queries are segmented."""

import re
import threading
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import accumulate
from typing import Any, Literal

from ..analysis.custom import Tokenizer, call_tokenizer
from ..analysis.folding import fold
from ..analysis.scripts import HAN
from . import stopwords

SegmenterChoice = Literal["rjieba", "jieba"] | Tokenizer

_SCRIPT_RUN = re.compile(f"([{HAN}]+)|[ぁ-ゟ]+|[ァ-ヿ]+|[^{HAN}ぁ-ヿ]+")
# Dictionaries leave these apart from the noun they complete: 退货/率.
_SUFFIXES = frozenset("率量额费价单表部区员器机性度法权期制证书品者化型式类号码店厂")
_HAN_WORD = re.compile(f"[{HAN}]+")
_CONTEXT = 6
# jieba's search for new words is quadratic in the length of a run.
_LONGEST_RUN = 500


class Segmenter:
    def __init__(self, choice: SegmenterChoice) -> None:
        if not callable(choice) and choice not in ("rjieba", "jieba"):
            raise ValueError(
                f'segmenter={choice!r} is unknown. Use "rjieba", "jieba" or a function.'
            )
        if choice == "jieba" and find_spec("jieba") is None:
            raise ImportError('segmenter="jieba" needs the jieba extra: pip install jieba')
        self._choice = choice
        self._jieba: Any = None
        self._loading = threading.Lock()

    def words(self, run: str, japanese: bool = False) -> Iterator[tuple[str, bool]]:
        """Pieces that add up to `run`, and whether each is a function word."""
        for match in _SCRIPT_RUN.finditer(run):
            if japanese or not match[1]:
                yield match[0], match[0] in stopwords.JAPANESE
                continue
            for start in range(0, len(match[0]), _LONGEST_RUN):
                for word in self._chinese_words(match[0][start : start + _LONGEST_RUN]):
                    yield word, word in stopwords.CHINESE

    def _chinese_words(self, run: str) -> list[str]:
        words: list[str] = []
        for word in self._cut(run):
            last = words[-1] if words else ""
            if word in _SUFFIXES and len(last) > 1 and last not in stopwords.CHINESE:
                words[-1] += word
            elif len(word) == 2 and stopwords.CHINESE.issuperset(word) and not self.knows(word):
                words += word  # 我要, 也有
            else:
                words.append(word)
        return words

    def reads(self, word: str, text: str) -> bool:
        """Whether `text` holds `word` as a word, or inside one. 产品和服务 does not hold 和服."""
        text = "".join(fold(text).split())
        start = text.find(word)
        if not _HAN_WORD.fullmatch(word):
            return start >= 0
        while start >= 0:
            before = text[max(start - _CONTEXT, 0) : start]
            window = before + text[start : start + len(word) + _CONTEXT]
            if not self._crosses(window, len(before), len(before) + len(word)):
                return True
            start = text.find(word, start + 1)
        return False

    def _crosses(self, text: str, start: int, stop: int) -> bool:
        edges = [0, *accumulate(map(len, self._cut(text, guess=False)))]
        return any(start < edge < stop for edge in edges) and not {start, stop}.issubset(edges)

    def knows(self, word: str) -> bool:
        """Whether a word comes from the dictionary, not from a guess at a new one."""
        return len(self._cut(word, guess=False)) == 1

    def _cut(self, run: str, guess: bool = True) -> list[str]:
        if callable(self._choice):
            return _aligned(call_tokenizer(self._choice, run), run)
        if self._choice == "jieba":
            return list(self._own_jieba().cut(run, HMM=guess))
        # Its dictionary takes 0.1 s and 30 MB, which English never needs.
        import rjieba

        return rjieba.cut(run, guess)

    def _own_jieba(self) -> Any:
        with self._loading:
            if self._jieba is None:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    import jieba
                # Loaded by hand: `initialize` logs, and trusts a file in the shared temp folder.
                tokenizer = jieba.Tokenizer()
                tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
                tokenizer.initialized = True
                self._jieba = tokenizer
            return self._jieba


def _aligned(words: list[str], run: str) -> list[str]:
    """Make a segmenter's words add up to `run`, where it drops some or overlaps them."""
    pieces, done = [], 0
    for word in filter(None, words):
        if (start := run.find(word, done)) >= 0:
            pieces += [run[done:start], word]
            done = start + len(word)
    return list(filter(None, [*pieces, run[done:]]))
