"""Kill a writer at random moments, and read beside writers: `python -m benchmarks.durability`.

Each writer's batch n replaces that writer's whole group of passages and adds one log passage, so
any state of the index says which batches it holds, and whether it holds them whole.
"""

import argparse
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import count
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from bm25_hybrid import Index, Passage

from .tables import markdown_table

GROUP = 20
FORK = multiprocessing.get_context("fork")
_PATIENCE_SECONDS = 120


class BrokenPromiseError(AssertionError):
    pass


def require(condition: object, message: str) -> None:
    if not condition:
        raise BrokenPromiseError(message)


def batch(writer: int, number: int) -> list[Passage]:
    metadata = {"writer": writer, "batch": number}
    filler = "华东区退货率上升，见第二十三条。" * 10
    group = [
        Passage(f"{writer}-{at}", f"ledger {filler} {number * GROUP + at}", metadata)
        for at in range(GROUP)
    ]
    return [*group, Passage(f"log-{writer}-{number}", "ledger entry", metadata)]


def last_batch(index: Index, writer: int) -> int:
    """The writer's last batch, as one search sees it. Raises unless all up to it are whole."""
    seen = {hit.id: hit.passage for hit in index.search("ledger", 10**6, filter={"writer": writer})}
    last = max((passage.metadata["batch"] for passage in seen.values()), default=0)
    expected = [batch(writer, number)[-1] for number in range(1, last)]
    expected += batch(writer, last) if last else []
    require(seen == {each.id: each for each in expected}, f"batch {last} is not whole")
    return last


def start(target: Callable[..., object], *arguments: Any) -> BaseProcess:
    process = FORK.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def finish(*processes: BaseProcess) -> None:
    """Wait for them, and raise unless all succeeded."""
    for process in processes:
        process.join(_PATIENCE_SECONDS)
        process.kill()
    codes = [process.exitcode for process in processes]
    require(all(code == 0 for code in codes), f"exit codes {codes}")


def kill_writer(path: Path, kills: int, seed: int = 0) -> Counter[str]:
    """SIGKILL a writer again and again on one file, the first time while it creates that file."""
    moments, outcomes = random.Random(seed), Counter[str]()
    begun, returned = FORK.RawValue("q"), FORK.RawValue("q")

    def write(first: int) -> None:
        index = Index(path)
        for number in count(first):
            begun.value = number
            index.upsert(batch(0, number))
            returned.value = number

    last = 0
    for kill in range(kills):
        begun.value = returned.value = last
        writer = start(write, last + 1)
        # One kill in five falls on the opening of the file, and the others on writes.
        while kill % 5 and begun.value == last and writer.is_alive():
            time.sleep(0.001)
        time.sleep(moments.uniform(0, 0.08 if kill % 5 else 0.015))
        writer.kill()
        writer.join()
        require(writer.exitcode == -9, "the writer failed by itself")
        with Index(path) as index:
            index.verify()
            last = last_batch(index, 0)
        require(returned.value <= last <= begun.value, f"batch {returned.value} was lost")
        if begun.value == returned.value:
            outcomes["Killed while opening, or between writes"] += 1
        else:
            fate = "kept whole" if last == begun.value else "left out whole"
            outcomes[f"Killed inside a write, which was {fate}"] += 1
    outcomes["Batches kept"] = last
    return outcomes


def read_beside_writers(path: Path, batches: int, readers: int = 4, writers: int = 2) -> int:
    """Workers forked from one open index. Returns how many searches were checked."""
    index = Index(path)
    returned, searches = FORK.RawArray("q", writers), FORK.RawArray("q", readers)
    ready, is_over = FORK.Barrier(readers + writers), FORK.RawValue("b")

    def write(writer: int) -> None:
        ready.wait(_PATIENCE_SECONDS)
        for number in range(1, batches + 1):
            index.upsert(batch(writer, number))
            returned[writer] = number

    def read(reader: int) -> None:
        ready.wait(_PATIENCE_SECONDS)
        while not is_over.value:
            for writer in range(writers):
                promised = returned[writer]
                require(last_batch(index, writer) >= promised, f"batch {promised} was not seen")
                searches[reader] += 1

    reading = [start(read, reader) for reader in range(readers)]
    try:
        finish(*[start(write, writer) for writer in range(writers)])
    finally:
        is_over.value = True
    finish(*reading)
    with index:
        index.verify()
        require(all(last_batch(index, each) == batches for each in range(writers)), "a lost batch")
    return sum(searches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--batches", type=int, default=200, help="for each of the two writers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts = dict(sorted(kill_writer(Path(folder, "killed.db"), options.kills).items()))
        searches = read_beside_writers(Path(folder, "shared.db"), options.batches)
    counts[f"Searches by 4 readers beside 2 writers of {options.batches} batches"] = searches
    print(markdown_table(["Check", "Count"], [[name, f"{n:,}"] for name, n in counts.items()]))
    print("\nNo returned write was lost or unseen, and no batch was seen in part.")


if __name__ == "__main__":
    main()
