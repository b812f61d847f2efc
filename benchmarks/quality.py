"""Measure ranking quality on sets in BEIR layout, and print Markdown tables."""

import argparse
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from statistics import fmean

import ir_measures

from bm25_hybrid import Analyzer

from .beir import LABELS, LabelledSet, SetError, find_sets, is_labelled, read_set, samples
from .stores import Stores
from .systems import SYSTEMS, TUNED_PEERS
from .tables import markdown_table

# trec_eval's nDCG, which takes the grades themselves as gains.
MEASURES = {
    "nDCG@10": ir_measures.nDCG @ 10,
    "Recall@5": ir_measures.R @ 5,
    "First-hit accuracy": ir_measures.P @ 1,
}
ADAPTERS = ("default-langchain", "default-llamaindex")

Rankings = dict[str, list[str]]
"""Passage ids, best first, by query id."""


@dataclass(frozen=True)
class Result:
    name: str
    facts: dict[str, str]
    figures: dict[str, dict[str, float]]  # By system, then by measure.


def score(rankings: Rankings, labels: dict[str, dict[str, int]]) -> dict[str, float]:
    # Scores from ranks: given a system's own, trec_eval would reorder its ties by id.
    run = {
        query: {id: -float(rank) for rank, id in enumerate(ids)} for query, ids in rankings.items()
    }
    totals = dict.fromkeys(MEASURES.values(), 0.0)
    for metric in ir_measures.iter_calc(list(totals), labels, run):
        totals[metric.measure] += metric.value
    # Over all labelled queries, so that returning nothing counts as 0.
    return {title: totals[measure] / len(labels) for title, measure in MEASURES.items()}


def score_texts(rankings: Rankings, data: LabelledSet) -> dict[str, float]:
    """The figures where passages with one text are one passage, and a repeat earns nothing.

    Otherwise a system would be paid for showing every copy, in case the labelled one is among them.
    """
    firsts: dict[str, str] = {}
    same = {id: firsts.setdefault("".join(text.split()), id) for id, text in data.passages.items()}
    labels = {
        query: {same.get(id, id): grade for id, grade in sorted(grades.items(), key=itemgetter(1))}
        for query, grades in data.labels.items()
    }
    shown: Rankings = {query: [] for query in rankings}
    for query, ids in rankings.items():
        for id in ids:
            shown[query].append(f"repeat of {id}" if same[id] in shown[query] else same[id])
    return score(shown, labels)


def measure_set(
    data: LabelledSet, systems: Sequence[str], analyzer: Analyzer, model: str | None
) -> Result:
    name, stores = data.folder.name, Stores(data, model)
    facts = {"Passages": f"{len(data.passages):,}", "Queries": f"{len(data.queries):,}"}
    if any(SYSTEMS[system].needs_vectors for system in systems):
        _note(f"{name}: reading or computing vectors")
        facts["Embeddings"] = stores.vectors.origin
    rankings, figures = {}, {}
    for system in systems:
        start = time.perf_counter()
        search = SYSTEMS[system].build(stores, analyzer)
        rankings[system] = {id: search(text) for id, text in data.queries.items()}
        figures[system] = score_texts(rankings[system], data)
        seconds = time.perf_counter() - start
        _note(f"{name}: {system}, nDCG@10 {figures[system]['nDCG@10']:.4f}, {seconds:.1f} s")
    if all(system in rankings for system in ADAPTERS):
        # Equal means could hide different rankings.
        first, second = (rankings[system] for system in ADAPTERS)
        facts["Same top 10 in both adapters"] = f"{sum(first[id] == second[id] for id in first):,}"
    return Result(name, facts, figures)


def measure_samples(
    data: LabelledSet, systems: Sequence[str], analyzer: Analyzer, model: str | None, size: int
) -> Result:
    """The mean figures over small corpora drawn from a set, as a user's first try would have."""
    whole, figures = Stores(data, model), []
    for sample in samples(data, size):
        stores = whole.within(sample)
        searches = {system: SYSTEMS[system].build(stores, analyzer) for system in systems}
        figures.append(
            {
                system: score_texts(
                    {id: search(text) for id, text in sample.queries.items()}, sample
                )
                for system, search in searches.items()
            }
        )
    means = {
        system: {title: fmean(one[system][title] for one in figures) for title in MEASURES}
        for system in systems
    }
    return Result(data.folder.name, {"Samples": str(len(figures))}, means)


def report(results: Sequence[Result], systems: Sequence[str]) -> str:
    facts = [[result.name, *result.facts.values()] for result in results]
    tables = {"Sets": markdown_table(["Set", *results[0].facts], facts)}
    header = ["Set", *(SYSTEMS[system].title for system in systems)]
    tuned = [system for system in systems if system in TUNED_PEERS]
    if tuned:
        header.append("Tuned peer, best")
    for measure in MEASURES:
        rows = []
        for result in results:
            values = [result.figures[system][measure] for system in systems]
            if tuned:
                # The peer gets its best fuser for each set and measure, chosen with hindsight.
                values.append(max(result.figures[system][measure] for system in tuned))
            rows.append((result.name, values))
        if len(rows) > 1:
            columns = zip(*(values for _, values in rows), strict=True)
            rows.append(("Mean", list(map(fmean, columns))))
        cells = [[name, *(f"{value:.3f}" for value in values)] for name, values in rows]
        tables[measure] = markdown_table(header, cells)
    return "\n\n".join(f"## {title}\n\n{table}" for title, table in tables.items())


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(argv)
    try:
        systems = _chosen(args.systems, args.keyword_only)
        analyzer = Analyzer(language=args.language) if args.language else Analyzer()
    except ValueError as error:
        parser.error(str(error))
    results = []
    try:
        for folder in find_sets(args.folder, args.sets):
            if is_labelled(folder):
                measure = partial(measure_samples, size=args.sample) if args.sample else measure_set
                results.append(measure(read_set(folder), systems, analyzer, args.model))
            else:
                _note(f"{folder.name}: skipped, as it has no {LABELS}")
    except SetError as error:
        parser.error(str(error))
    if not results:
        parser.error("There is no labelled set to measure.")
    print(report(results, systems))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of sets, or one set's folder")
    parser.add_argument("--sets", type=_names, default=[], metavar="A,B", help="only these sets")
    parser.add_argument(
        "--systems",
        type=_names,
        default=[],
        metavar="A,B",
        help=f"only these, of: {', '.join(SYSTEMS)}",
    )
    parser.add_argument(
        "--language", help="our Snowball stemmer, such as german; the peers keep their defaults"
    )
    parser.add_argument("--sample", type=int, metavar="N", help="search corpora of N passages")
    vectors = parser.add_mutually_exclusive_group()
    vectors.add_argument(
        "--model",
        help="embed with this model, even where vectors are stored; by default, a set "
        "without vectors.npz gets an English or a multilingual model to suit its text",
    )
    vectors.add_argument("--keyword-only", action="store_true", help="BM25 alone, with no vectors")
    return parser


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


def _chosen(names: list[str], keyword_only: bool) -> list[str]:
    offered = [name for name, each in SYSTEMS.items() if not (keyword_only and each.needs_vectors)]
    if wrong := [name for name in names if name not in offered]:
        mode = " with --keyword-only" if keyword_only else ""
        raise ValueError(f"Cannot run {', '.join(wrong)}{mode}. Choose from: {', '.join(offered)}.")
    return names or offered


def _note(text: str) -> None:
    # Standard output holds only the tables, so that it can be saved as a page.
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
