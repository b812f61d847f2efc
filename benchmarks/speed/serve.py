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
    questions, times = json.load(sys.stdin), []
    started = perf_counter()
    index = Index(sys.argv[1], cache_mb=json.loads(sys.argv[2]))
    for question in questions:
        index.search(question)
        times.append((perf_counter() - started) * 1000)
        started = perf_counter()
    print(json.dumps([*times, peak_megabytes()]))
