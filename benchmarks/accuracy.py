"""Accuracy of the defaults beside the peers', as Markdown tables.

    python benchmarks/accuracy.py [--quick] [--only PART ...]

The constants of tau="auto" were tuned on the seed "tune"; figures are reported on the seed "report".
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import _support
import numpy as np
import real_tables
import rpeers
import simulate
import statsmodels.api as sm
from numpy.random import Generator
from simulate import Array, Problem, markdown_table
from sklearn.linear_model import HuberRegressor

import ahuber_cpp as ah

SHAPES = {(100, 5): 400, (500, 1): 400, (1000, 20): 60, (5000, 5): 80}
NOISES = ("normal", "t1.5", "t3", "lognormal", "pareto", "outliers")
VARYING = ("normal", "lognormal", "pareto")


class Cell(NamedTuple):
    name: str
    runs: int
    draw: Callable[[Generator], Problem]

    def problems(self, settings: argparse.Namespace) -> Iterator[Problem]:
        rng = simulate.generator(settings.seed, self.name)
        return (self.draw(rng) for _ in range(max(self.runs // 20, 2) if settings.quick else self.runs))


def ours(X: Array, y: Array, **options: Any) -> Array:
    fit = ah.fit(X, y, **options)
    return np.r_[fit.intercept, fit.coef]


def scikit_learn(X: Array, y: Array) -> Array:
    fit = HuberRegressor(max_iter=1000).fit(X, y)
    return np.r_[fit.intercept_, fit.coef_]


ESTIMATORS: dict[str, Callable[[Array, Array], Array]] = {
    "auto": ours,
    "OLS": simulate.least_squares,
    "tuning-free": partial(ours, tau="tuning-free"),
    "classical": partial(ours, tau="classical"),
    "scikit-learn": scikit_learn,
    "statsmodels": lambda X, y: sm.RLM(y, np.c_[np.ones(len(y)), X]).fit().params,
}


def errors_of(fitted: Array, problem: Problem) -> tuple[float, float]:
    """Return the l2 error of the slopes and the absolute error of the intercept."""
    return float(np.linalg.norm(fitted[1:] - problem.coef)), abs(fitted[0] - problem.intercept)


def measure(problems: Iterable[Problem], estimators: dict[str, Callable[..., Array]]) -> dict[str, Array]:
    """Return each estimator's (runs, 2) slope and intercept errors."""
    errors = np.array([[errors_of(fit(p.X, p.y), p) for fit in estimators.values()] for p in problems])
    return dict(zip(estimators, errors.transpose(1, 0, 2), strict=True))


def main_cells() -> Iterator[Cell]:
    for (n, d), runs in SHAPES.items():
        linear = partial(simulate.linear, n=n, d=d)
        for noise in NOISES:
            yield Cell(f"{noise}, {n} × {d}", runs, partial(linear, noise=noise))
        for noise in VARYING:
            yield Cell(f"{noise}, varying, {n} × {d}", runs, partial(linear, noise=noise, varying=True))
        yield Cell(f"revenue, {n} × {d}", runs, partial(simulate.revenue, n=n, d=d))
    for name in real_tables.TALL:
        table = real_tables.population(name)
        for n, runs in ((300, 100), (3000, 40)):
            yield Cell(f"{name}, {n} rows", runs, partial(simulate.resample, problem=table, n=n))


def compare_with_peers(settings: argparse.Namespace) -> None:
    summaries = {}
    for cell in main_cells():
        problems = list(cell.problems(settings))
        errors = measure(problems, ESTIMATORS)
        if rpeers.installed("adaHuber"):
            fits = zip(rpeers.run(rpeers.ADAHUBER, problems), problems, strict=True)
            errors["adaHuber"] = np.array(
                [errors_of(fit.coefficients, p) if fit else (np.nan,) * 2 for fit, p in fits]
            )
        # A peer is scored on the data sets where it gave numbers.
        summaries[cell.name] = [
            [np.nanmean(e[:, 0]), np.nanquantile(e[:, 0], 0.95), np.nanmean(e[:, 1])] for e in errors.values()
        ]
    names, figures = list(errors), np.array(list(summaries.values()))
    ratios = figures / np.nanmin(figures[:, 1:], axis=1, keepdims=True)
    geometric, worst = np.exp(np.nanmean(np.log(ratios), axis=0)), np.nanmax(ratios, axis=0)

    rows: list[list[Any]] = []
    for index, title in enumerate(("Slopes, mean", "Slopes, 95th percentile", "Intercept, mean")):
        rows += [
            [f"{title}: geometric mean", *geometric[:, index]],
            [f"{title}: worst cell", *worst[:, index]],
        ]
    print(f"Error over that of the best peer in each of {len(figures)} cells\n")
    print(markdown_table(["", *names], rows))
    print(f"auto over tuning-free: {geometric[0, 0] / geometric[names.index('tuning-free'), 0]:.3f}\n")
    print("Mean slope error over the best peer's, by cell\n")
    print(markdown_table(["Cell", *names], [[c, *r] for c, r in zip(summaries, ratios[..., 0], strict=True)]))


def growing_samples(settings: argparse.Namespace) -> None:
    estimators = {name: ESTIMATORS[name] for name in ("auto", "OLS", "tuning-free", "classical")}
    sizes = {100: 400, 1000: 400, 10_000: 100, 100_000: 40, 1_000_000: 10}
    rows = []
    for noise in ("lognormal", "pareto"):
        for n, runs in sizes.items():
            cell = Cell(
                f"{noise}, {n:,} × 5", runs, partial(simulate.linear, n=n, d=5, noise=noise, varying=True)
            )
            rows.append(
                [cell.name, *(e[:, 0].mean() for e in measure(cell.problems(settings), estimators).values())]
            )
    print("Skewed noise of varying spread: mean slope error\n")
    print(markdown_table(["Cell", *estimators], rows))


def truncation(settings: argparse.Namespace) -> None:
    def draw(rng: Generator, spoil: str, n: int, d: int, noise: str) -> Problem:
        X, y, coef, intercept = simulate.linear(rng, n, d, noise)
        if spoil == "2% of X set to 30":
            X[rng.random(X.shape) < 0.02] = 30.0
        elif spoil == "5 rows × 100":
            X[:5] *= 100.0
        elif spoil == "clean t(3) columns":
            heavy = rng.standard_t(3, X.shape)
            X, y = heavy, y + (heavy - X) @ coef
        return Problem(X, y, coef, intercept)

    estimators = {"none": ours, "auto": partial(ours, truncate="auto")}
    rows = []
    for spoil in ("2% of X set to 30", "5 rows × 100", "clean normal columns", "clean t(3) columns"):
        for n, d, noise in ((100, 5, "t3"), (500, 5, "normal"), (500, 5, "t1.5"), (2000, 20, "lognormal")):
            cell = Cell(f"{spoil}, {noise}, {n} × {d}", 60, partial(draw, spoil=spoil, n=n, d=d, noise=noise))
            plain, auto = (e[:, 0].mean() for e in measure(cell.problems(settings), estimators).values())
            rows.append([cell.name, plain, auto, auto / plain])
    print("Truncation: mean slope error\n")
    print(markdown_table(["Cell", "None", '"auto"', "Ratio"], rows))


PARTS = {
    "peers": compare_with_peers,
    "growth": growing_samples,
    "truncation": truncation,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a twentieth of the runs")
    parser.add_argument("--seed", default="report")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    settings = parser.parse_args()
    warnings.filterwarnings("ignore", message="a few one-sided")
    warnings.filterwarnings("ignore", module="sklearn|statsmodels")
    for part in settings.only:
        PARTS[part](settings)


if __name__ == "__main__":
    main()
