"""Every unpenalised feature beside its plain counterpart, then threads and growth with n."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import _support
import numpy as np
import pandas as pd
import real_tables
import scipy.sparse
from measure import fastest, peak_megabytes, ratio_table
from simulate import WIDE_TABLES, generator, linear, load_table, markdown_table, raised

import ahuber_cpp as ah
from ahuber_cpp.sklearn import AdaptiveHuberRegressor

SHAPES = [(300, 7), (30_000, 33), (400_000, 61)]


def features(n: int, d: int) -> Iterator[tuple[str, Callable[[], Any]]]:
    rng = generator("breadth", n, d)
    problem = linear(rng, n, d, "lognormal", correlation=0.3)
    X, y = problem.X, problem.y
    fit = partial(ah.fit, X, y)
    yield "default", fit
    yield "column order", partial(ah.fit, np.asfortranarray(X), y)
    yield "float32", partial(ah.fit, X.astype(np.float32), y)
    yield "pandas frame", partial(ah.fit, pd.DataFrame(X), pd.Series(y))
    yield "scikit-learn estimator", partial(AdaptiveHuberRegressor().fit, X, y)
    yield "sparse, 10% stored", partial(ah.fit, scipy.sparse.csr_array(X * (rng.random(X.shape) < 0.1)), y)
    yield "weights", partial(fit, weights=rng.exponential(size=n))
    yield "varying spread", partial(ah.fit, X, y * np.exp(X[:, 0] / 2))
    yield "5% gross errors", partial(ah.fit, X, raised(rng, problem).y)
    yield "correlation 1 − 1e-10", partial(ah.fit, X[:, :1] + 1e-5 * X, y)
    yield "a duplicate column", partial(ah.fit, np.column_stack([X[:, 1:], X[:, 1]]), y)
    yield "truncate=3", partial(fit, truncate=3)
    yield 'truncate="auto"', partial(fit, truncate="auto")
    for tau in ("tuning-free", "classical", "paper", "lepski", 2.0, 1e-2, 1e-6):
        yield f"tau={tau!r}".replace("'", '"'), partial(fit, tau=tau)
    yield 'tau=2.0, solver="irls"', partial(fit, tau=2.0, solver="irls")
    yield "fit and HC3 intervals", lambda: fit().conf_int()
    groups = np.arange(n) // 10
    yield "fit and cluster intervals", lambda: fit().inference("cluster", groups=groups).bse
    yield "fit and HAC intervals", lambda: fit().inference("HAC", maxlags=5).bse
    years = np.arange(n) % 10
    panel = np.c_[groups, years]
    yield "fit and two-way cluster intervals", lambda: fit().inference(groups=panel).bse
    yield "fit and HAC intervals within panels", lambda: fit().inference(groups=groups, time=years).bse
    yield "two absorbed factors", partial(fit, absorb=panel)
    yield "the same with cluster intervals", lambda: fit(absorb=panel, groups=groups).conf_int()
    Y = y[:, None] * rng.uniform(0.5, 1.5, (n, 10))
    yield "10 responses with q-values", lambda: ah.fit(X, Y).inference().qvalues
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, g=(np.arange(n) % 60).astype(str))
    formula = partial(ah.fit_formula, "y ~ . - g", frame)
    yield "formula", formula
    yield "formula with a factor of 60 levels", partial(ah.fit_formula, "y ~ x0 + C(g)", frame)
    yield (
        "formula, a term's test and LaTeX",
        lambda: (one := formula(), one.inference().wald_test("x0"), one.summary().to_latex()),
    )
    yield "formula and an average effect", lambda: formula().average_effect("x0")
    yield "predict", partial(fit().predict, X)
    yield "huber_mean", partial(ah.huber_mean, X)
    yield "huber_covariance", partial(ah.huber_covariance, X)
    yield 'huber_covariance, shrink="auto"', partial(ah.huber_covariance, X, shrink="auto")


def default_seconds(n: int, d: int) -> float:
    return fastest(next(features(n, d))[1])[0]


def at_level(level: str, n: int, d: int) -> float:
    code = f"import speed_breadth; print(speed_breadth.default_seconds({n}, {d}))"
    environment = {**os.environ, "AHUBER_SIMD": level}
    command = [sys.executable, "-c", code]
    return float(subprocess.check_output(command, cwd=Path(__file__).parent, env=environment))


def breadth() -> None:
    columns = []
    for n, d in SHAPES:
        times = {name: 1e3 * fastest(call, 0.1)[0] for name, call in features(n, d)}
        for level in ah._native.available_levels():
            if level != ah.simd_level:
                times[f"SIMD level {level}"] = 1e3 * at_level(level, n, d)
        columns.append(times)
    print(ratio_table(columns, SHAPES, "default"))


def scaling() -> None:
    rows = []
    for n, d in [(40_000, 50), (400_000, 50), (4_000_000, 50), (20_000, 1000)]:
        X, y, *_ = linear(generator("scaling", n, d), n, d, "t2", correlation=0.5)
        one, two = (fastest(partial(ah.fit, X, y, n_jobs=jobs))[0] for jobs in (1, 2))
        peak = peak_megabytes(partial(ah.fit, X, y))
        rows.append([f"{n:,} × {d:,}", 1e3 * one, 1e3 * two, one / two, round(X.nbytes / 1e6), round(peak)])
    print(markdown_table(["Default fit", "1 thread, ms", "2 threads, ms", "ratio", "X, MB", "peak MB"], rows))


def on_real_tables(folder: str | None) -> None:
    tables = {name: real_tables.population(name)[:2] for name in real_tables.TALL}
    tables |= {name: load_table(folder, name)[:2] for name in WIDE_TABLES if folder}
    rows = []
    for name, (X, y) in tables.items():
        times = [1e3 * fastest(partial(call, X, y))[0] for call in (ah.fit, ah.fit_penalized)]
        rows.append([name, f"{X.shape[0]:,} × {X.shape[1]:,}", *times])
    print(markdown_table(["Table", "n × d", "fit, ms", "fit_penalized, ms"], rows))


def main(data: str | None = None) -> None:
    warnings.simplefilter("ignore")
    breadth()
    scaling()
    on_real_tables(data)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="folder of the wide tables")
    main(parser.parse_args().data)
