"""The price of robustness: each job beside the least-squares tool for it, on the same data in one run."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import _support
import numpy as np
import rpeers
import scipy.sparse
from cpp_timer import cpp_milliseconds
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
    others = [
        milliseconds(partial(AdaptiveHuberRegressor().fit, X, y)),
        cpp_milliseconds("fit", X, y),
        milliseconds(lambda: ah.fit(X, y).conf_int()),
        cpp_milliseconds("intervals", X, y),
    ]
    return [plain, ours, *(time / plain for time in (ours, *others)), adahuber / ours]


def fits() -> None:
    rows: dict[tuple[str, str], list[list[Any]]] = {}
    for n, d in SHAPES:
        X, ys = responses(n, d)
        for noise, y in ys.items():
            found = rpeers.run(rpeers.ADAHUBER, [(X, y)], repeats=3)[0]
            for order in "CF":
                times = fit_times(np.asarray(X, order=order), y, 1e3 * found.seconds if found else np.nan)
                rows.setdefault((noise, order), []).append([f"{n:,} × {d}", noise, order, *times])
    ratios = ["fit", "estimator", "C++", "with intervals", "with intervals, C++", "adaHuber ÷ fit"]
    means = [
        [*key, *gmean([row[5:] for row in own]).tolist(), min(row[-1] for row in own)]
        for key, own in rows.items()
    ]
    print(markdown_table(["Noise", "Order", *ratios, "least"], means))
    header = ["Default fit", "Noise", "Order", "numpy, ms", "fit, ms", *ratios]
    print(markdown_table(header, [row for own in rows.values() for row in own]))


def beside(
    name: str, ours: Callable[[], Any], rival: str, theirs: Callable[[], Any], cpp: Any = ""
) -> list[Any]:
    times = milliseconds(ours), milliseconds(theirs)
    return [name, times[0], cpp, rival, times[1], times[0] / times[1]]


def other_jobs() -> Iterator[list[Any]]:
    rng = generator("price", "others")
    X = rng.standard_normal((80, 3))
    skewed = np.exp(X[:, :1] / 2) * rng.lognormal(size=(80, 20_000))
    for noise, Y in {"t(2)": rng.standard_t(2, skewed.shape), "skewed": skewed}.items():
        yield beside(
            f"20,000 responses on 80 × 3 with p-values, {noise}",
            lambda Y=Y: ah.fit(X, Y).inference().pvalues,
            "`lstsq`",
            partial(np.linalg.lstsq, X, Y),
            cpp_milliseconds("responses", X, Y),
        )
    for order in "CF":
        Z = np.asarray(rng.standard_t(3, (1000, 200)), order=order)
        yield beside(
            f"`huber_covariance`, 1,000 × 200, one thread, {order} order",
            partial(ah.huber_covariance, Z, n_jobs=1),
            "`numpy.cov`",
            partial(np.cov, Z.T),
            cpp_milliseconds("covariance", Z, Z[:, 0]),
        )
    for n, d in [(300, 7), (30_000, 33), (400_000, 61)]:
        design, ys = responses(n, d)
        for noise, y in ys.items():
            fit = partial(ah.fit, design, y)
            yield beside(
                f'`truncate="auto"`, {n:,} × {d}, {noise}', partial(fit, truncate="auto"), "the fit", fit
            )
    S = scipy.sparse.random_array((100_000, 2000), density=0.005, format="csr", rng=rng)
    signal = S @ rng.standard_normal(2000)
    noises = {
        "t(2)": rng.standard_t(2, len(signal)),
        "skewed": np.exp(signal / 4) * rng.lognormal(size=len(signal)),
    }
    for noise, values in noises.items():
        fit = partial(ah.fit, S, signal + values)
        # Intervals are cached, but an uncached call needs a fit of its own.
        _, both, _, rival, alone, ratio = beside("", lambda fit=fit: fit().conf_int(), "the fit", fit)
        yield [f"Intervals for a sparse 100,000 × 2,000, {noise}", both - alone, "", rival, alone, ratio - 1]


def main() -> None:
    warnings.simplefilter("ignore")
    fits()
    print(markdown_table(["Job", "ms", "C++, ms", "Beside", "ms", "ratio"], other_jobs()))


if __name__ == "__main__":
    main()
