"""A fresh process with only the core: open a file, answer the questions on stdin, and report."""

import json
import sys
from time import perf_counter

from bm25_hybrid import Index


def peak_megabytes() -> float:
    # Not getrusage, whose peak is inherited from the parent.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


if __name__ == "__main__":
    first, *others = json.load(sys.stdin)
    started = perf_counter()
    index = Index(sys.argv[1], cache_mb=json.loads(sys.argv[2]))
    index.search(first)
    answered = perf_counter()
    for question in others:
        index.search(question)
    mean = (perf_counter() - answered) / len(others)
    print(json.dumps([(answered - started) * 1000, mean * 1000, peak_megabytes()]))
