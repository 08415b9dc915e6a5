"""`fit_path` and cross-validation beside their peers, with each answer's optimality recomputed.

python benchmarks/speed_penalized.py [--data FOLDER] [--every-peer] [--only PART ...]
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import _support
import numpy as np
import rpeers
from cpp_timer import cpp_milliseconds
from measure import fastest, peak_megabytes, ratio_table
from penalized_oracle import violations, worst_violation
from scipy import sparse
from scipy.stats import gmean
from simulate import Array, design, generator, linear, load_table, lognormal, markdown_table
from sklearn.linear_model import LassoCV

import ahuber_cpp as ah
from ahuber_cpp.sklearn import AdaptiveHuberLassoCV

SHAPES = [(100, 1000, 0.5), (500, 5000, 0.5), (500, 2000, 0.95), (1000, 20_000, 0.5), (20_000, 500, 0.5)]
# Past this many entries, hqreg and skglm take up to a quarter of a minute for each path.
QUICK_ENTRIES = 3_000_000
CV_SHAPES = {
    "tall": [(1000, 20), (30_000, 20), (6000, 300), (100_000, 60)],
    "wide": [(150, 800), (400, 6000)],
}
GLMNET_CV = rpeers.Peer("glmnet", "cv.glmnet(X, y, nfolds = 5)", 'coef(fit, s = "lambda.min")')


def standardized(X: Array) -> Array:
    return np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0))


def response(X: Any, *labels: object, skewed: bool = False) -> Array:
    """Draw y from ten of the columns, with t(2) noise, or skewed noise of varying spread."""
    rng = generator("response", *labels)
    coef = np.zeros(X.shape[1])
    coef[rng.choice(len(coef), 10, replace=False)] = rng.choice([-1, 1], 10) * rng.uniform(1, 3, 10)
    rows = X.shape[0]
    return X @ coef + (lognormal(rng, rows, 1.5) * np.exp(X[:, 0] / 2) if skewed else rng.standard_t(2, rows))


def problem(n: int, d: int, correlation: float) -> tuple[Array, Array]:
    X = standardized(design(generator("path", n, d), n, d, correlation))
    return X, response(X, n, d)


def path_problems(folder: str | None) -> Iterator[tuple[str, Array, Array, float]]:
    for n, d, correlation in SHAPES:
        yield f"{n:,} × {d:,}" + ", ρ = 0.95" * (correlation > 0.5), *problem(n, d, correlation), 3.0
    if folder is not None:
        X, y, _ = load_table(folder, "nci60_krt19")
        yield "NCI-60, 59 × 12,980", standardized(X), y, 20.0


def skglm_path(X: Array, y: Array, tau: float, alphas: Array) -> Array:
    """Return a row of intercept and slopes for each alpha."""
    from skglm.datafits import Huber
    from skglm.penalties import L1
    from skglm.solvers import AndersonCD

    solver = AndersonCD(fit_intercept=True, warm_start=True)
    coef, fitted, rows = np.zeros(X.shape[1] + 1), np.zeros(len(y)), []
    for alpha in alphas:
        solver.tol = 1e-4 * alpha
        coef = solver.solve(X, y, Huber(tau), L1(alpha), coef, fitted)[0]
        fitted = X @ coef[:-1] + coef[-1]
        rows.append(np.roll(coef, 1))
    return np.array(rows)


def compare_paths(name: str, X: Array, y: Array, tau: float, every_peer: bool) -> dict[str, float]:
    """Print one shape's table and return its times in seconds."""
    results = {}
    for label, matrix in (("ahuber_cpp", X), ("ahuber_cpp, C order", np.ascontiguousarray(X))):
        call = partial(ah.fit_path, matrix, y, tau=tau)
        seconds, path = fastest(call)
        results[label] = seconds, np.c_[path.intercepts, path.coefs], f"{peak_megabytes(call):.0f}"
    alphas = path.alphas
    slow_peers = every_peer or X.size <= QUICK_ENTRIES
    for label, peer in [("hdhuber", rpeers.HDHUBER_PATH), ("hqreg", rpeers.HQREG_PATH)][: 1 + slow_peers]:
        if found := rpeers.run(
            peer, [(X, y)], repeats=3 if X.size <= QUICK_ENTRIES else 1, tau=tau, alphas=alphas
        )[0]:
            results[label] = found.seconds, found.coefficients, ""
    if slow_peers and importlib.util.find_spec("skglm"):
        skglm_path(X, y, tau, alphas[:3])  # It compiles on its first call.
        results["skglm"] = (*fastest(partial(skglm_path, X, y, tau, alphas), budget=0.1), "")

    one_pass = fastest(lambda: y @ X, budget=0.1)[0]
    rows = []
    for label, (seconds, fits, megabytes) in results.items():
        worst = violations(X, y, fits[:, 1:], fits[:, 0], alphas[: len(fits)], tau).max()
        ratio = seconds / results["ahuber_cpp"][0]
        rows.append([label, 1e3 * seconds, ratio, seconds / one_pass, megabytes, f"{worst:.0e}", len(fits)])
    print(
        markdown_table(
            [name, "ms", "÷ ahuber_cpp", "X'v passes", "peak MB", "violation ÷ alpha", "alphas"], rows
        )
    )
    return {label: result[0] for label, result in results.items()} | {"X'v": one_pass}


def paths(settings: argparse.Namespace) -> dict[str, dict[str, float]]:
    times = {shape[0]: compare_paths(*shape, settings.every_peer) for shape in path_problems(settings.data)}
    rows = []
    for peer in ("hdhuber", "hqreg", "skglm"):
        if ratios := [shape[peer] / shape["ahuber_cpp"] for shape in times.values() if peer in shape]:
            rows.append([peer, float(gmean(ratios)), min(ratios), len(ratios)])
    print(markdown_table(["Speed-up of fit_path against", "geometric mean", "least", "shapes"], rows))
    return times


def cross_validation(_: argparse.Namespace) -> dict[str, dict[str, float]]:
    X, y, truth, _intercept = linear(generator("speed", "cv"), 100, 500, "t2", correlation=0.5)
    seconds, fit = fastest(partial(ah.fit_penalized, X, y))
    results = {"ahuber_cpp": (seconds, fit.coef)}
    for label, peer in (("hqreg", rpeers.HQREG_CV), ("adaHuber", rpeers.ADAHUBER_CV)):
        if found := rpeers.run(peer, [(X, y)], repeats=3)[0]:
            results[label] = found.seconds, found.coefficients[1:]
    rows = [
        [label, 1e3 * own, own / seconds, np.linalg.norm(coef - truth)]
        for label, (own, coef) in results.items()
    ]
    print(markdown_table(["5-fold CV, 100 × 500", "ms", "÷ ahuber_cpp", "slope error"], rows))
    return {"CV, 100 × 500": {label: result[0] for label, result in results.items()}}


def against_least_squares(_: argparse.Namespace) -> dict[str, dict[str, float]]:
    """Time the default search beside least-squares lassos, each with its own defaults and five folds."""
    rows, speed_ups = [], {"tall": [], "wide": []}
    for kind, shapes in CV_SHAPES.items():
        for (n, d), noise in itertools.product(shapes, ("t(2)", "skewed")):
            X = standardized(design(generator("cv", n, d), n, d, 0.5))
            y = response(X, n, d, skewed=noise == "skewed")
            found = rpeers.run(GLMNET_CV, [(X, y)], repeats=3 if X.size <= QUICK_ENTRIES else 2)[0]
            glmnet = found.seconds if found else np.nan
            for order in "CF":
                matrix = np.asarray(X, order=order)
                ours = fastest(partial(ah.fit_penalized, matrix, y), budget=0.2)[0]
                estimator = fastest(partial(AdaptiveHuberLassoCV().fit, matrix, y), budget=0.2)[0]
                cpp = cpp_milliseconds("cv", matrix, y) / 1e3
                # On wide data LassoCV takes many times as long as cv.glmnet.
                lasso = (
                    fastest(partial(LassoCV(cv=5).fit, matrix, y), budget=0.2)[0]
                    if kind == "tall"
                    else np.nan
                )
                speed_ups[kind].append(float(np.fmin(lasso, glmnet) / ours))
                times = (
                    1e3 * seconds if seconds > 0 else "" for seconds in (ours, estimator, cpp, lasso, glmnet)
                )
                rows.append([f"{n:,} × {d:,}", noise, order, *times, speed_ups[kind][-1]])
    header = [
        "Default CV, ms",
        "noise",
        "order",
        "ahuber_cpp",
        "its estimator",
        "C++",
        "LassoCV",
        "cv.glmnet",
        "speed-up",
    ]
    print(markdown_table(header, rows))
    summary = [[kind, float(gmean(ratios)), min(ratios)] for kind, ratios in speed_ups.items()]
    print(markdown_table(["Speed-up on the faster peer", "geometric mean", "least"], summary))
    return {}


def _timed(label: str, X: Any, y: Array, entry: Callable[..., Any], **options: Any) -> list[Any]:
    """Return a row of the label, milliseconds, peak megabytes and violation. A slow call runs only once."""
    call = partial(entry, X, y, **options)
    results = []
    start = time.perf_counter()
    megabytes = peak_megabytes(lambda: results.append(call()))
    seconds = time.perf_counter() - start
    if seconds < 0.5:
        seconds = fastest(call, budget=0.1)[0]
    options["penalty_factor"] = results[0].penalty_factor
    return [label, 1e3 * seconds, round(megabytes), f"{worst_violation(X, y, results[0], **options):.0e}"]


def breadth(_: argparse.Namespace) -> dict[str, dict[str, float]]:
    shapes, columns, worst = [(150, 700), (700, 6000), (30_000, 120)], [], 0.0
    for n, d in shapes:
        X, y = problem(n, d, 0.3)
        path = partial(_timed, X=X, y=y, entry=ah.fit_path, tau=2.0)
        single = partial(path, entry=ah.fit_penalized, alpha=3 / np.sqrt(n))
        rows = [
            path("path"),
            path("one thread", n_jobs=1),
            path("C order", X=np.ascontiguousarray(X)),
            path("float32", X=X.astype(np.float32)),
            path("sparse, 10% full", X=sparse.csc_array(X * (X > 1.28))),
            path("weights", weights=generator("weights").exponential(size=n)),
            path("truncate=2.5", truncate=2.5),
            path('tau="auto"', tau="auto"),
            path("tau = 0.1", tau=0.1),
            path("elastic net", l1_ratio=0.5),
            path("positive=True", positive=True),
            path("SCAD", penalty="scad"),
            path("MCP", penalty="mcp"),
            path("LAMM, to 0.05 of the first alpha", solver="lamm", alpha_min_ratio=0.05),
            single("one alpha"),
            single("one alpha, LAMM", solver="lamm"),
            single("default CV", alpha="cv", tau="auto"),
            single("default CV, adaptive", alpha="cv", tau="auto", penalty="adaptive"),
            single("default CV, 3 repeats", alpha="cv", tau="auto", repeats=3),
            single("default CV, positive=True", alpha="cv", tau="auto", positive=True),
            single("default CV, MCP", alpha="cv", tau="auto", penalty="mcp"),
        ]
        interval = fastest(lambda X=X, y=y: ah.fit_penalized(X, y).inference([0]), budget=0.1)[0]
        columns.append(
            {row[0]: row[1] for row in rows} | {"default CV, and one column's interval": 1e3 * interval}
        )
        worst = max(worst, *(float(row[3]) for row in rows))
    print(ratio_table(columns, shapes, "path"))
    print(f"The largest violation ÷ alpha among them is {worst:.0e}.\n")
    return {}


def large(_: argparse.Namespace) -> dict[str, dict[str, float]]:
    rng = generator("large")
    positions = rng.integers(200_000, size=5_000_000), rng.integers(50_000, size=5_000_000)
    X = sparse.csr_array((rng.standard_normal(5_000_000), positions), shape=(200_000, 50_000))
    y = response(X, "sparse")
    label = "sparse 200,000 × 50,000, 60 MB"
    rows = [
        _timed(f"{label}: one alpha", X, y, ah.fit_penalized, alpha=0.01),
        _timed(f"{label}: path", X, y, ah.fit_path, tau=2.0),
        _timed(f"{label}: default CV", X, y, ah.fit_penalized),
    ]
    for dtype, n in ((np.float64, 250_000), (np.float32, 500_000)):
        for order in "CF":
            X = rng.standard_normal((n, 200) if order == "C" else (200, n), dtype)
            X = X if order == "C" else X.T
            y = response(X[:, :20], n)
            label = f"400 MB, {n:,} × 200, {dtype.__name__}, {order} order"
            rows.append(
                _timed(f"{label}: one alpha, truncated", X, y, ah.fit_penalized, alpha=1e-3, truncate=3.0)
            )
            rows.append(_timed(f"{label}: path", X, y, ah.fit_path, tau=2.0))
    print(markdown_table(["Large", "ms", "peak MB", "violation ÷ alpha"], rows))
    return {}


PARTS = {
    "paths": paths,
    "cv": cross_validation,
    "least-squares": against_least_squares,
    "breadth": breadth,
    "large": large,
}


def main(argv: list[str] | None = None) -> dict[str, dict[str, float]]:
    """Print the tables and return the seconds of the comparisons with peers, by shape."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="the folder of the wide tables")
    parser.add_argument(
        "--every-peer", action="store_true", help="run the slow peers on the large shapes too"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    settings = parser.parse_args(argv or [])
    warnings.filterwarnings("ignore", module="skglm|numba")
    warnings.simplefilter("ignore", ah.MeanShiftWarning)
    times: dict[str, dict[str, float]] = {}
    for part in settings.only:
        times |= PARTS[part](settings)
    return times


if __name__ == "__main__":
    import sys

    main(sys.argv[1:])
