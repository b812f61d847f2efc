"""How soon a search finds what another worker wrote: `python -m benchmarks.refresh`.

One thread searches without a pause for the whole run, which is the worst case for catching up.
"""

import argparse
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any

from tests.backends import backend, passage

from .tables import markdown_table

STORES = [
    f"{framework}/{kind}"
    for framework, kinds in (
        ("langchain", ("faiss-l2", "chroma", "qdrant")),
        ("llamaindex", ("faiss-map", "chroma", "qdrant")),
    )
    for kind in kinds
]
WORDS = [f"{a}{b}{c}um" for a in "bdfgklmnprstvz" for b in "aeiou" for c in "bdfgklmnprstvz"]


def seconds_until(condition: Callable[[], bool]) -> float:
    started = time.monotonic()
    while not condition():
        time.sleep(0.02)
    return time.monotonic() - started


def measure(name: str, size: int, rounds: int, index: str | None) -> list[Any]:
    rng = random.Random(0)
    store = backend(name, [passage(n, " ".join(rng.choices(WORDS, k=60))) for n in range(size)])
    retriever, other = store.hybrid(index=index), store.hybrid(refresh=False)
    times: dict[bool, list[float]] = {False: [], True: []}
    refresh, is_done = False, False

    def traffic() -> None:
        while not is_done:
            started, is_on = time.perf_counter(), refresh
            retriever.search(" ".join(rng.choices(WORDS, k=4)), refresh=is_on)
            times[is_on].append(1000 * (time.perf_counter() - started))

    thread = threading.Thread(target=traffic)
    thread.start()
    time.sleep(5)
    refresh, edits, codes = True, [], []
    for number in range(rounds):
        edited = passage(number, "unrelated penguin")
        other.upsert([store.native(edited)])
        edits.append(seconds_until(lambda p=edited: retriever.index.get([p.id])[0].text == p.text))
    is_done = True
    thread.join()
    for number in range(rounds):
        other.upsert([store.native(added := passage(f"new{number}", f"unrelated E40{number}1"))])
        started = time.monotonic()
        assert retriever.search(f"E40{number}1")[0].id == added.id
        codes.append(time.monotonic() - started)
    latencies = [
        f"{statistics.median(ms):.0f} / {statistics.quantiles(ms, n=100)[-1]:.0f}"
        for ms in times.values()
    ]
    return [name, f"{max(edits):.1f}", f"{max(codes):.1f}", *latencies]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="*", default=STORES)
    parser.add_argument("--size", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--file", action="store_true", help="keep the index in a file")
    given = parser.parse_args()
    header = [
        f"{given.size:,} passages",
        "An edit is indexed, s",
        "A new code is answered, s",
        "Search ms, median / P99, off",
        "The same, on",
    ]
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            measure(name, given.size, given.rounds, f"{folder}/{number}.db" if given.file else None)
            for number, name in enumerate(given.stores)
        ]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
