"""The price of robustness: each job beside the least-squares tool for it, on the same data in one run."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import _support
import numpy as np
import rpeers
import scipy.sparse
from measure import fastest
from scipy.stats import gmean
from simulate import Array, generator, linear, markdown_table

import ahuber_cpp as ah
from ahuber_cpp.sklearn import AdaptiveHuberRegressor

SHAPES = [(7_000, 13), (150_000, 70), (600_000, 30), (700_000, 35), (9_000, 300), (6_000, 350)]


def milliseconds(call: Callable[[], Any]) -> float:
    return 1e3 * fastest(call, 0.3)[0]


def normal_equations(X: Array, y: Array) -> Array:
    return np.linalg.solve(X.T @ X, X.T @ y)


def responses(n: int, d: int) -> tuple[Array, dict[str, Array]]:
    rng = generator("price", n, d)
    X, y, coef, _ = linear(rng, n, d, "t2", correlation=0.5)
    return X, {"t(2)": y, "skewed": X @ coef + np.exp(X[:, 0] / 2) * (rng.lognormal(0, 1, n) - np.exp(0.5))}


def fit_times(X: Array, y: Array, adahuber: float) -> list[float]:
    """Return numpy's and our times, ours over numpy's through each interface, and our lead on adaHuber."""
    plain, ours = milliseconds(partial(normal_equations, X, y)), milliseconds(partial(ah.fit, X, y))
    estimator = milliseconds(partial(AdaptiveHuberRegressor().fit, X, y))
    intervals = milliseconds(lambda: ah.fit(X, y).conf_int())
    return [plain, ours, ours / plain, estimator / plain, intervals / plain, adahuber / ours]


def fits(shapes: list[tuple[int, int]] = SHAPES, peer: bool = True) -> None:
    rows: dict[tuple[str, str], list[list[Any]]] = {}
    for n, d in shapes:
        X, ys = responses(n, d)
        for noise, y in ys.items():
            found = rpeers.run(rpeers.ADAHUBER, [(X, y)], repeats=3)[0] if peer else None
            for order in "CF":
                times = fit_times(np.asarray(X, order=order), y, 1e3 * found.seconds if found else np.nan)
                rows.setdefault((noise, order), []).append([f"{n:,} × {d}", noise, order, *times])
    for (noise, order), own in rows.items():
        own.append(["geometric mean", noise, order, "", "", *gmean([row[5:] for row in own]).tolist()])
    header = ["Default fit", "Noise", "Order", "numpy, ms", "fit, ms", "÷ numpy", "estimator ÷ numpy"]
    header += ["with intervals ÷ numpy", "adaHuber ÷ fit"]
    print(markdown_table(header, [row for own in rows.values() for row in own]))


def other_jobs() -> None:
    rng = generator("price", "others")
    jobs: dict[str, tuple[Callable[[], Any], str, Callable[[], Any]]] = {}
    X = rng.standard_normal((80, 3))
    for noise, Y in {
        "t(2)": rng.standard_t(2, (80, 20_000)),
        "skewed": rng.lognormal(size=(80, 20_000)),
    }.items():
        jobs[f"20,000 responses on 80 × 3 with p-values, {noise}"] = (
            lambda Y=Y: ah.fit(X, Y).inference().pvalues,
            "`lstsq`",
            partial(np.linalg.lstsq, X, Y),
        )
    Z = rng.standard_t(3, (1000, 200))
    jobs["`huber_covariance`, 1,000 × 200, one thread"] = (
        partial(ah.huber_covariance, Z, n_jobs=1),
        "`numpy.cov`",
        partial(np.cov, Z.T),
    )
    for n, d in [(300, 7), (30_000, 33), (400_000, 61)]:
        design, ys = responses(n, d)
        for noise, y in ys.items():
            fit = partial(ah.fit, design, y)
            jobs[f'`truncate="auto"`, {n:,} × {d}, {noise}'] = (partial(fit, truncate="auto"), "the fit", fit)
    S = scipy.sparse.random_array((100_000, 2000), density=0.005, format="csr", rng=rng)
    signal = S @ rng.standard_normal(2000)
    skewed = np.exp(signal / 4) * rng.lognormal(size=100_000)
    for noise, y in {"t(2)": signal + rng.standard_t(2, 100_000), "skewed": signal + skewed}.items():
        fit = partial(ah.fit, S, y)
        jobs[f"Fit and intervals, sparse 100,000 × 2,000, {noise}"] = (
            lambda fit=fit: fit().conf_int(),
            "the fit",
            fit,
        )
    rows = []
    for name, (ours, rival, theirs) in jobs.items():
        times = milliseconds(ours), milliseconds(theirs)
        rows.append([name, times[0], rival, times[1], times[0] / times[1]])
    print(markdown_table(["Job", "ms", "Beside", "ms", "ratio"], rows))


def main() -> None:
    warnings.simplefilter("ignore")
    fits()
    other_jobs()


if __name__ == "__main__":
    main()
