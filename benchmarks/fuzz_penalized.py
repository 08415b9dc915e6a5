"""Fit small random problems, degenerate ones included, and recompute the optimality of every answer.

python benchmarks/fuzz_penalized.py --count 20000
"""

from __future__ import annotations

import argparse

import _support
from penalized_fuzz import BEYOND_PRECISION, check


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args(argv)
    failures = warned = 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        fault = check(seed)
        if fault == BEYOND_PRECISION:
            warned += 1
        elif fault:
            failures += 1
            print(f"seed {seed}: {fault}", flush=True)
    print(f"{failures} of {arguments.count} problems failed; {warned} warned, being {BEYOND_PRECISION}")


if __name__ == "__main__":
    main()
