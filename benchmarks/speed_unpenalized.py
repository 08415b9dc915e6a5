"""`fit` beside its peers, on the same data in one run, with each answer's optimality recomputed."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import _support
import numpy as np
import rpeers
import statsmodels.api as sm
from measure import fastest, peak_megabytes
from quantes.linear import low_dim
from scipy.optimize import minimize_scalar
from scipy.stats import gmean
from simulate import Array, generator, linear, markdown_table
from sklearn.linear_model import HuberRegressor

import ahuber_cpp as ah

SHAPES = [(100, 5), (10_000, 20), (100_000, 100), (1_000_000, 50), (5_000, 500)]
# Past this many entries, the slowest peers take many seconds each.
QUICK_ENTRIES = 3_000_000


class Answer(NamedTuple):
    """Slopes, and the intercept and threshold that they minimise the loss at, where the tool tells."""

    coef: Array
    intercept: float | None = None
    tau: float | None = None


def ours(X: Array, y: Array, tau: float | str) -> Answer:
    fit = ah.fit(X, y, tau=tau)
    return Answer(fit.huber_coef, fit.huber_intercept, fit.tau)


def scikit_learn(X: Array, y: Array) -> Answer:
    fit = HuberRegressor().fit(X, y)
    return Answer(fit.coef_, fit.intercept_, fit.epsilon * fit.scale_)


def statsmodels(X: Array, y: Array) -> Answer:
    fit = sm.RLM(y, sm.add_constant(X)).fit()
    return Answer(fit.params[1:], fit.params[0], 1.345 * fit.scale)


def quantes(X: Array, y: Array) -> Answer:
    fit = low_dim(X, y).adaHuber()
    return Answer(fit["beta"][1:], fit["beta"][0], fit["robust"])


def largest_cosine(X: Array, y: Array, answer: Answer) -> float:
    """Measure optimality; a tool that hides its threshold and intercept gets the most favourable ones."""
    residuals = y - X @ answer.coef
    norms = np.sqrt(np.einsum("ij,ij->j", X, X))

    def cosine(tau: float, intercept: float | None) -> float:
        if intercept is None:
            intercept = ah.fit(np.empty((len(y), 0)), residuals, tau=tau).intercept
        scores = np.clip(residuals - intercept, -tau, tau)
        return float(np.abs(scores @ X / norms).max() / np.linalg.norm(scores))

    if answer.tau is not None:
        return cosine(answer.tau, answer.intercept)
    limits = np.log([0.1, np.abs(residuals).max()])
    return float(minimize_scalar(lambda t: cosine(np.exp(t), None), bounds=limits).fun)


def compare(n: int, d: int, every_peer: bool) -> dict[str, float]:
    """Print one shape's table and return its times in seconds."""
    X, y, truth, _ = linear(generator("speed", n, d), n, d, "t2", correlation=0.5)
    slow_peers = every_peer or X.size <= QUICK_ENTRIES
    calls: dict[str, Callable[[], Answer]] = {
        "tuning-free": partial(ours, X, y, "tuning-free"),
        "default": partial(ours, X, y, "auto"),
        "fixed tau": partial(ours, X, y, 3.0),
        "quantes": partial(quantes, X, y),
        "scikit-learn": partial(scikit_learn, X, y),
    }
    # At a million rows statsmodels takes minutes and 15 GB.
    if slow_peers and n < 1_000_000:
        calls["statsmodels"] = partial(statsmodels, X, y)
    results = {name: (*fastest(call), peak_megabytes(call)) for name, call in calls.items()}
    for name, peer in [("adaHuber", rpeers.ADAHUBER), ("MASS::rlm", rpeers.RLM)][: 1 + slow_peers]:
        if found := rpeers.run(peer, [(X, y)], repeats=5 if name == "adaHuber" else 2)[0]:
            results[name] = (found.seconds, Answer(found.coefficients[1:]), np.nan)

    times = {name: result[0] for name, result in results.items()}
    times["X'v"], times["X'X"] = fastest(lambda: y @ X)[0], fastest(lambda: X.T @ X)[0]
    rows = [
        [
            name,
            1e3 * seconds,
            seconds / times["tuning-free"],
            seconds / times["X'v"],
            "" if np.isnan(megabytes) else round(megabytes),
            f"{largest_cosine(X, y, answer):.0e}",
            float(np.linalg.norm(answer.coef - truth)),
        ]
        for name, (seconds, answer, megabytes) in results.items()
    ]
    rows += [[name, 1e3 * times[name], "", "", "", "", ""] for name in ("X'v", "X'X")]
    header = [f"{n:,} × {d}", "ms", "÷ tuning-free", "X'v passes", "peak MB", "optimality", "slope error"]
    print(markdown_table(header, rows))
    return times


def many_responses() -> None:
    rng = generator("speed", "responses")
    X = rng.standard_normal((2500, 5))
    Y = X @ rng.standard_normal((5, 500)) + rng.standard_t(2, (2500, 500))
    together = fastest(lambda: ah.fit(X, Y))[0]
    loop = fastest(lambda: [HuberRegressor().fit(X, y) for y in Y.T])[0]
    header = ["500 responses on 2,500 × 5", "fit, ms", "scikit-learn loop, ms", "ratio"]
    print(markdown_table(header, [["default", 1e3 * together, 1e3 * loop, loop / together]]))


def main(every_peer: bool = False) -> dict[str, dict[str, float]]:
    """Print the tables and return the times by shape."""
    warnings.simplefilter("ignore")
    times = {f"{n:,} × {d}": compare(n, d, every_peer) for n, d in SHAPES}
    large = list(times.values())[1:]
    rows = []
    for peer in ("adaHuber", "quantes", "scikit-learn"):
        for rule in ("tuning-free", "default") if peer in large[0] else ():
            ratios = [shape[peer] / shape[rule] for shape in large]
            rows.append([f"{rule} against {peer}", float(gmean(ratios)), min(ratios)])
    print(markdown_table(["Speed-up, n ≥ 5,000", "geometric mean", "least"], rows))
    many_responses()
    return times


if __name__ == "__main__":
    main()
