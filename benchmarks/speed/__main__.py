"""python -m benchmarks.speed FOLDER: every measure, as Markdown tables."""

import argparse
import os
import sys
from pathlib import Path

# Before NumPy loads: everything is measured on one thread.
os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")

from ..beir import SetError
from . import edge, frameworks, growth, peers, scale, sustained

MEASURES = {
    "peers": peers.run,
    "frameworks": frameworks.run,
    "sustained": sustained.run,
    "edge": edge.run,
    "edits": scale.edits,
    "growth": growth.run,
    "million": scale.million,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="speed", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds bulk-zh, bulk-en, stard and scifact")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--chart", type=Path, help="save the comparison with peers as a picture")
    arguments = parser.parse_args()
    try:
        for name in arguments.only:
            extra = [arguments.chart] if name == "peers" else []
            print(f"## {name}\n\n{MEASURES[name](arguments.folder, *extra)}\n", flush=True)
    except SetError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
