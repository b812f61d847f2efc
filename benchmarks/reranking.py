"""What a cross-encoder on the fused top 10 gains and costs: python -m benchmarks.reranking SET"""

import argparse
from pathlib import Path
from time import process_time

import ir_measures
import numpy as np
from ir_measures import RR, P, R, nDCG

from examples.embeddings import CROSS_ENCODER, CrossEncoder, MissingExtraError
from langchain_bm25_hybrid import HybridRetriever

from .beir import read_set
from .stores import Stores
from .tables import markdown_table

MEASURES = [nDCG @ 10, RR @ 10, R @ 5, P @ 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="a folder in BEIR layout")
    parser.add_argument("--model", default=CROSS_ENCODER)
    arguments = parser.parse_args()
    try:
        reranker = CrossEncoder(arguments.model)
    except MissingExtraError as error:
        parser.error(str(error))
    data = read_set(arguments.set)
    fused = HybridRetriever.from_vectorstore(Stores(data).langchain, k=10, vector_timeout=None)
    systems = {
        "Fused": fused,
        "Reranked": fused.with_options(reranker=reranker),
    }

    rows, by_question = [], []
    for name, retriever in systems.items():
        started = process_time()
        run = {
            id: {hit.id: -float(rank) for rank, hit in enumerate(retriever.search(text))}
            for id, text in data.queries.items()
        }
        cost = 1000 * (process_time() - started) / len(run)
        means = ir_measures.calc_aggregate(MEASURES, data.labels, run)
        rows.append([name, *(f"{means[each]:.3f}" for each in MEASURES), f"{cost:.1f}"])
        each = {m.query_id: m.value for m in ir_measures.iter_calc(MEASURES[:1], data.labels, run)}
        by_question.append([each[id] for id in data.queries])
    print(markdown_table(["", *map(str, MEASURES), "CPU ms a query"], rows))
    gains = np.subtract(by_question[1], by_question[0])
    margin = 1.96 * gains.std(ddof=1) / np.sqrt(len(gains))
    print(f"\nnDCG@10 gain {gains.mean():+.3f} ± {margin:.3f} (95%) over {len(gains)} questions")


if __name__ == "__main__":
    main()
