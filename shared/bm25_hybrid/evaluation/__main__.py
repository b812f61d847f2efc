"""Compare two saved reports. Exits with 0 for a pass, 1 for a fail and 2 for bad input."""

import argparse
import sys

from .comparison import compare
from .metrics import METRICS


def main() -> int:
    parser = argparse.ArgumentParser("python -m bm25_hybrid.evaluation", description=__doc__)
    parser.add_argument("before")
    parser.add_argument("after")
    parser.add_argument(
        "--tolerance",
        type=float,
        help="the drop allowed (default: 0.01)",
        default=argparse.SUPPRESS,
    )
    parser.add_argument(
        "--metrics",
        nargs="+",
        choices=METRICS,
        help="default: ndcg recall",
        default=argparse.SUPPRESS,
    )
    try:
        comparison = compare(**vars(parser.parse_args()))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    # A pipe on Windows may have no Chinese, and a crash here would look like a fail.
    encoding = sys.stdout.encoding
    print(str(comparison).encode(encoding, "backslashreplace").decode(encoding))
    return 0 if comparison else 1


if __name__ == "__main__":
    sys.exit(main())
