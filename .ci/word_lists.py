"""Make the files in shared/bm25_hybrid/query/data, whose README credits their sources.

python .ci/word_lists.py AMERICAN BRITISH TWPHRASES

The first two are SCOWL's lists of size 50, as Debian's wamerican and wbritish have them. The third
is OpenCC's TWPhrases.txt.
"""

import gzip
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

import numpy as np

from bm25_hybrid.analysis.normalize import HAN, fold

DATA = Path(__file__).parents[1] / "shared/bm25_hybrid/query/data"
# How a British spelling becomes an American one. The lists decide where each rule holds.
SURE = ("ence", "amme", "ogue", "dgem", "geing")
RULES = """
    our:or is:iz ys:yz tre:ter bre:ber gre:ger tred:tered ogue:og ence:ense ll:l l:ll ae:e oe:e
    amme:am oul:ol ey:ay inium:inum eque:eck ellery:elry tyre:tire scept:skept ough:ow pyj:paj
    dgem:dgm geing:ging oeuvre:euver cosy:cozy kerb:curb ulph:ulf tise:tice
""".split()  # noqa: SIM905


def words(path: str) -> set[str]:
    return {
        word for word in Path(path).read_text("utf-8").split() if re.fullmatch("[A-Za-z]+", word)
    }


def english_pairs(american: set[str], british: set[str]) -> Iterator[tuple[str, str]]:
    for word in filter(str.islower, british):
        for theirs, ours in (rule.split(":") for rule in RULES):
            for found in re.finditer(theirs, word):
                other = word[: found.start()] + ours + word[found.end() :]
                # One of the two must belong to its country alone: "four" is not "for".
                is_national = word not in american or other not in british or theirs in SURE
                if other in american and is_national and len(other) > 3:
                    yield word, other


def chinese_pairs(path: str) -> Iterator[tuple[str, str]]:
    for mainland, *taiwan in map(str.split, fold(Path(path).read_text("utf-8")).splitlines()):
        for word in taiwan:
            if word != mainland and re.fullmatch(
                f"[{HAN}]{{2,}} [{HAN}]{{2,}}", f"{mainland} {word}"
            ):
                yield mainland, word


def main(american_path: str, british_path: str, phrases_path: str) -> None:
    american, british = words(american_path), words(british_path)
    others = defaultdict(set)
    for left, right in (*english_pairs(american, british), *chinese_pairs(phrases_path)):
        others[left].add(right)
        others[right].add(left)
    lines = [" ".join([word, *sorted(others[word])]) for word in sorted(others)]
    text = "\n".join(["", *lines, ""])
    (DATA / "regional.txt.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    checksums = [crc32(word.lower().encode()) for word in american | british if len(word) > 2]
    np.unique(checksums).astype("<u4").tofile(DATA / "english.crc32")


if __name__ == "__main__":
    main(*sys.argv[1:])
