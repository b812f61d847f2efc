"""What the demo asks of the sample knowledge base."""

import re
from dataclasses import dataclass

from bm25_hybrid import SearchResult


@dataclass(frozen=True)
class Question:
    text: str
    answer: str | None = None
    """A pattern for the right passage's heading, where that is known."""

    def rank_in(self, hits: SearchResult) -> str:
        """The right passage's place among the hits, or a dash."""
        for rank, hit in enumerate(hits, start=1):
            if self.answer and re.search(self.answer, hit.passage.metadata["heading"]):
                return str(rank)
        return "-"


DEFAULT_QUESTIONS = [
    # A figure among near misses: other regions' return rates, and this region's other rates.
    Question("华东区退货率是多少？", "华东区退货率"),
    # The handbook writes the number as 第二十三条.
    Question("员工手册第23条是怎么规定的？", "第二十三条"),
    # One word matters in a chatty question.
    Question("Our script keeps failing overnight with ECONNRESET, any idea why?", "TK-4101"),
    # Other invoices differ by a digit or two.
    Question("Why has invoice INV-20240312-8831 not been paid?", "INV-20240312-8831"),
    # A paraphrase, where vectors are strong and BM25's stray matches can cost the hybrid a place.
    Question("Someone took my work computer, who should I tell?", "Lost devices|办公设备"),
]
