"""Pairs cannot tell 和服 from 产品和服务; only reading the passage can."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..analysis.normalize import fold_all, to_text
from ..passage import Passage
from ..query.segmenter import Segmenter
from ..segments.postings import Mask
from ..segments.segment import field_texts

# A longer text is given the benefit of the doubt.
_LONGEST_READ = 10_000


def spelt_in(
    word: str, passages: Sequence[Passage], fields: Iterable[str | None], segmenter: Segmenter
) -> Mask:
    """Which passages say the word."""
    said = np.zeros(len(passages), bool)
    owners, texts = [], []
    for name in fields:
        for at, passage in enumerate(passages):
            for text in field_texts(passage, name):
                if len(text) > _LONGEST_READ:
                    said[at] = True
                else:
                    owners.append(at)
                    texts.append(text)
    if texts:
        codes, ends = fold_all(texts)
        folded, stops = to_text(codes), ends.tolist()
        for at, start, stop in zip(owners, [0, *stops], stops, strict=False):
            said[at] = said[at] or segmenter.reads(word, folded[start : stop - 1])
    return said
