"""Score each side and the hybrid on the same recorded questions."""

from dataclasses import replace
from functools import partial
from typing import Any

from ..hybrid.options import has_identifier
from ..hybrid.pipeline import Pipeline
from ..passage import Passage
from ..progress import progress
from .metrics import measure
from .questions import read_questions
from .replay import Ask, Case, RecordedRun, described, labels_met, record, settings_of, strict
from .report import Evaluation, Outcome, QuestionResult


def evaluate(pipeline: Pipeline, questions: Any, ask: Ask, source_key: str | None) -> Evaluation:
    """Search each question once, and score both sides and the hybrid on the answers."""
    pipeline = strict(pipeline)
    return scored(pipeline, record(pipeline, read_questions(questions), ask, source_key), ask)


def scored(pipeline: Pipeline, run: RecordedRun, ask: Ask) -> Evaluation:
    """The evaluation of a pipeline on questions whose vector answers are already recorded."""
    systems, k = _systems(pipeline), pipeline.options.k
    results, refusals = [], []
    with progress("Scoring", len(run.answerable), " questions") as advance:
        for case in run.answerable:
            assert case.question.recording
            nearest = case.question.recording.cut_to(pipeline.options.width).hits
            passages = [hit.passage for hit in nearest]
            outcomes = {"vectors": _outcome(case, run, passages, passages, k)}
            for name, system in systems.items():
                candidates = case.searched(system)
                result = candidates.result()
                among = [hit.passage for hit in candidates.hits]
                outcomes[name] = _outcome(case, run, [hit.passage for hit in result], among, k)
                if name == "hybrid":
                    refusals.append(result.status.refused)
            text = case.labelled.text
            kind = case.labelled.kind or ("identifier" if has_identifier(text) else "no identifier")
            explain = partial(_explain, pipeline, ask)
            best = max(case.grades, key=case.grades.__getitem__)
            example = run.examples.get(best, best)
            results.append(
                QuestionResult(
                    text, case.labelled.id, kind, case.grades, example, outcomes, explain
                )
            )
            advance(1)
    unranked = pipeline.with_options(reranker=None)
    return Evaluation(
        k,
        described(settings_of(pipeline)),
        results,
        unknown=run.unknown,
        unseen=run.unseen,
        skipped=run.skipped,
        refused=sum(refusals),
        unanswerable={
            case.labelled.text: not case.searched(unranked).result() for case in run.unanswerable
        },
    )


def _systems(pipeline: Pipeline) -> dict[str, Pipeline]:
    """The pipelines that get a row in the report, besides the vectors alone."""
    plain = pipeline.with_options(reranker=None, min_strength=0.0)
    systems = {}
    if pipeline.has_index:
        # Half of fetch_k, as BM25 alone keeps twice its k as candidates.
        k = max(pipeline.options.k, pipeline.options.width // 2)
        systems["bm25"] = replace(plain.with_options(k=k, vector_weight=0.0), source=None)
    systems["rerank only"] = plain.with_options(candidates="vector")
    if pipeline.options.reranker is not None:
        systems["no reranker"] = pipeline.with_options(reranker=None)
    return systems | {"hybrid": pipeline}


def _outcome(
    case: Case, run: RecordedRun, hits: list[Passage], among: list[Passage], k: int
) -> Outcome:
    """The metrics of one ranking. `among` holds all the candidates that it was cut from."""
    met = labels_met(hits[:k], case.grades, run.source_keys)
    figures = {
        name: float(value) for name, value in measure(met, list(case.grades.values()), k).items()
    }
    figures["found"] = float((labels_met(among, case.grades, run.source_keys) >= 0).any())
    labels = list(case.grades)
    return Outcome(
        [hit.id for hit in hits[:k]],
        [labels[position] if position >= 0 else None for position in met],
        figures,
    )


def _explain(pipeline: Pipeline, ask: Ask, text: str, expected: str | None) -> Any:
    return pipeline.explain(ask(text), expected)
