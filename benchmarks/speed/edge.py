"""Start-up time and memory of a small process over a file."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from bm25_hybrid import Index, Passage

from ..tables import markdown_table
from . import workloads


def serve(path: Path, questions: list[str], cache_mb: float | None = None) -> list[float]:
    """The ms to the first answer, the ms of each other one, and the peak MB."""
    command = [sys.executable, "-m", f"{__package__}.serve", str(path), json.dumps(cache_mb)]
    done = subprocess.run(
        command, input=json.dumps(questions), capture_output=True, text=True, check=True
    )
    return list(json.loads(done.stdout))


def run(folder: Path) -> str:
    workload = workloads.load(folder, "zh", 8200, questions=500)
    questions = [question for each in workload.questions.values() for question in each]
    with tempfile.TemporaryDirectory() as scratch:
        with Index(path := Path(scratch, "kb.db")) as index:
            index.upsert(Passage(str(at), text) for at, text in enumerate(workload.texts))
        rows = []
        for cache_mb in (None, 64):
            first, *others, peak = serve(path, questions, cache_mb)
            size = path.stat().st_size / 2**20
            rows.append(
                [
                    f"cache_mb={cache_mb}",
                    f"{size:.0f}",
                    f"{first:.0f}",
                    f"{fmean(others):.2f}",
                    f"{peak:.1f}",
                ]
            )
    return markdown_table(
        [
            "8,200 passages",
            "File MB",
            "First answer ms",
            f"Mean of {len(questions):,}, ms",
            "Peak MB",
        ],
        rows,
    )
