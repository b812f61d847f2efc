"""OpenSearchIndex on two nodes, with two shards and a replica, beside the embedded index.

python -m benchmarks.cluster FOLDER starts its own cluster, kills one node of it, and stops it.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import ir_measures
import numpy as np
from opensearchpy import OpenSearch

from bm25_hybrid import ClusterError, Index, KeywordIndex, Passage
from bm25_hybrid.opensearch import OpenSearchIndex

from .beir import SetError, find_sets, read_set
from .speed.workloads import load
from .tables import markdown_table

SCRIPT = Path(__file__).parents[1] / ".ci" / "opensearch"
SETS = ("cmrc2018", "capretrieval-zh", "scifact")


def script(urls: str, *arguments: str) -> str:
    environment = os.environ | {"BM25_HYBRID_OPENSEARCH": urls}
    return subprocess.check_output(["bash", SCRIPT, *arguments], env=environment, text=True).strip()


@contextmanager
def two_nodes(urls: str | None) -> Iterator[str]:
    urls = urls or script("", "start", "2")
    try:
        yield urls
    finally:
        script(urls, "stop")


def built(
    client: OpenSearch, name: str, texts: dict[str, str]
) -> tuple[list[KeywordIndex], list[float]]:
    """The embedded index and the cluster's, and the seconds that each took."""
    indexes = [Index(), OpenSearchIndex(client, name, shards=2, replicas=1)]
    client.cluster.health(index=name, wait_for_status="green")
    passages, seconds = [Passage(*each) for each in texts.items()], []
    for index in indexes:
        started = perf_counter()
        index.upsert(passages)
        seconds.append(perf_counter() - started)
    return indexes, seconds


def top(index: KeywordIndex, query: str, k: int = 10) -> list[str]:
    return [hit.id for hit in index.search(query, k)]


def quality(client: OpenSearch, folder: Path, number: int) -> list[str]:
    data, measure = read_set(folder), ir_measures.nDCG @ 10
    indexes, _ = built(client, f"quality-{number}", data.passages)
    runs = [{id: top(index, text) for id, text in data.queries.items()} for index in indexes]
    scores = [
        ir_measures.calc_aggregate(
            [measure],
            data.labels,
            {id: {hit: -float(at) for at, hit in enumerate(hits)} for id, hits in run.items()},
        )[measure]
        for run in runs
    ]
    same = np.mean([runs[0][id] == runs[1][id] for id in data.queries])
    return [folder.name, str(len(data.queries)), *(f"{each:.4f}" for each in scores), f"{same:.1%}"]


def latency(index: KeywordIndex, questions: list[str], k: int) -> str:
    seconds = []
    for question in questions:
        started = perf_counter()
        index.search(question, k)
        seconds.append(perf_counter() - started)
    return "{:.1f} / {:.1f}".format(*np.percentile(seconds, [50, 95]) * 1000)


def after_a_kill(urls: str, index: KeywordIndex, questions: list[str]) -> str:
    before = [top(index, question) for question in questions]
    script(urls, "kill", "1")  # The cluster manager, which is the worse loss.
    answered = same = 0
    for question, wanted in zip(questions, before, strict=True):
        try:
            same += top(index, question) == wanted
            answered += 1
        except ClusterError as error:
            print(error, file=sys.stderr)
    return (
        f"After killing the cluster manager: {answered} of {len(questions)} searches answered, "
        f"{same} with the same top 10 as before."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with bulk-zh, stard and the labelled sets")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--urls", help="use up a cluster that `.ci/opensearch start 2` printed")
    arguments = parser.parse_args()
    try:
        folders = find_sets(arguments.folder, arguments.sets)
        workload = load(arguments.folder, "zh", questions=100)
    except SetError as error:
        sys.exit(str(error))
    with two_nodes(arguments.urls) as urls, OpenSearch(urls.split(",")) as client:
        rows = [quality(client, folder, number) for number, folder in enumerate(folders)]
        header = ["nDCG@10", "Queries", "Embedded", "OpenSearch", "Same top 10"]
        print(markdown_table(header, rows), end="\n\n", flush=True)

        texts = {str(at): text for at, text in enumerate(workload.texts)}
        indexes, seconds = built(client, "bulk", texts)
        # Each question is asked once, so that its statistics are not cached.
        drawn, real = workload.questions["drawn"], workload.questions["real"]
        rows = [
            ["Build, s", *(f"{each:.1f}" for each in seconds)],
            [
                "Top 5, median / p95 ms",
                *(latency(each, real[::2] + drawn[::2], 5) for each in indexes),
            ],
            [
                "Top 50, median / p95 ms",
                *(latency(each, real[1::2] + drawn[1::2], 50) for each in indexes),
            ],
        ]
        header = [f"bulk-zh, {len(texts):,} passages", "Embedded", "OpenSearch"]
        print(markdown_table(header, rows), end="\n\n", flush=True)
        print(after_a_kill(urls, indexes[1], drawn), flush=True)


if __name__ == "__main__":
    main()
