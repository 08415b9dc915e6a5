"""Time and memory of fits with absorbed effects and clustered errors, beside pyfixest's least squares.

python benchmarks/speed_panels.py [rows]
"""

from __future__ import annotations

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pyfixest
from measure import fastest, peak_megabytes

import ahuber_cpp as ah

FORMULA = "y ~ x0 + x1 + x2 | unit + other"


def firms_and_months(rows: int, rng: np.random.Generator) -> np.ndarray:
    """Ten rows to a firm on average, over 100 months, in no order."""
    return np.c_[rng.integers(0, rows // 10, rows), rng.integers(0, 100, rows)]


def workers_and_firms(rows: int, rng: np.random.Generator, reach: int) -> np.ndarray:
    """Ten years of each worker, who in one year of twenty moves up to `reach` places on a ring of firms."""
    workers, firms = rows // 10, rows // 100
    moves = rng.integers(-reach, reach + 1, (workers, 10)) * (rng.random((workers, 10)) < 0.05)
    firm = (rng.integers(0, firms, (workers, 1)) + moves.cumsum(axis=1)) % firms
    return np.c_[np.repeat(np.arange(workers), 10), firm.ravel()]


def make_table(labels: np.ndarray, skewed: bool, rng: np.random.Generator) -> pd.DataFrame:
    rows = len(labels)
    effects = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in labels.T)
    X = rng.standard_normal((rows, 3)) + 0.5 * effects[:, None]
    noise = (
        np.exp(0.3 * X[:, 0]) * (rng.lognormal(size=rows) - np.exp(0.5))
        if skewed
        else rng.standard_t(2, rows)
    )
    table = pd.DataFrame(X, columns=["x0", "x1", "x2"])
    return table.assign(y=X.sum(axis=1) + 3 * effects + noise, unit=labels[:, 0], other=labels[:, 1])


def ours(table: pd.DataFrame, tau: float | str) -> np.ndarray:
    fit = ah.fit_formula(FORMULA, table, tau=tau, groups="unit")
    assert fit.converged
    fit.conf_int()
    return np.asarray(fit.coef)


def theirs(table: pd.DataFrame) -> np.ndarray | None:
    try:
        return pyfixest.feols(FORMULA, table, vcov={"CRV1": "unit"}).coef().to_numpy()
    except ValueError:
        return None


def main(rows: int = 1_000_000) -> None:
    warnings.filterwarnings("ignore", ".*singleton")
    rng = np.random.default_rng(0)
    panels = {
        "Firms and months, t(2) noise": (firms_and_months(rows, rng), False),
        "Firms and months, skewed noise of varying spread": (firms_and_months(rows, rng), True),
        "Workers who move anywhere": (workers_and_firms(rows, rng, rows), False),
        "Workers who move to one of 100 neighbours": (workers_and_firms(rows, rng, 50), False),
    }
    print(
        f"| {rows:,} rows | default | τ = inf | pyfixest {pyfixest.__version__} | Gap in slopes at τ = inf |"
    )
    print("|---|---|---|---|---|")
    for name, (labels, skewed) in panels.items():
        table = make_table(labels, skewed, rng)
        cells, slopes = [], []
        for call in (partial(ours, table, "auto"), partial(ours, table, np.inf), partial(theirs, table)):
            seconds, coef = fastest(call)
            slopes.append(coef)
            cells.append(
                f"fails after {seconds:.1f} s"
                if coef is None
                else f"{seconds:.2f} s, {peak_megabytes(call):.0f} MB"
            )
        gap = "" if slopes[2] is None else f"{np.abs(slopes[1] - slopes[2]).max():.0e}"
        print(f"| {name} | {' | '.join(cells)} | {gap} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
