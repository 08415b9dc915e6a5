"""How often the default 95% intervals hold the truth, beside least squares with HC3 errors.

python benchmarks/coverage_of_intervals.py [--runs 4000] [--seed report]
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import _support
import numpy as np
import real_tables
import simulate
from numpy.random import Generator
from simulate import Array, Problem, least_squares_intervals, markdown_table

import ahuber_cpp as ah

SHAPES = ((100, 1), (100, 5), (500, 5), (5000, 5))
INFINITE_VARIANCE = ("t1.5", "pareto")


class Cell(NamedTuple):
    """A kind of data set."""

    name: str
    n: int
    d: int
    draw: Callable[[Generator], Problem]


class Outcome(NamedTuple):
    """A cell's results. Coverages are in percent, one for each parameter."""

    ours: Array
    least_squares: Array
    mean_width: float
    median_width: float

    @property
    def gap(self) -> float:
        """Our worst coverage less that of least squares or 95, whichever is lower."""
        return float(np.min(self.ours - np.minimum(self.least_squares, 95.0)))


def random_slope(rng: Generator, n: int, d: int) -> Problem:
    """Draw a first slope that is log-normal from row to row, so that the skew's sign follows that of x1."""
    X, coef = simulate.design(rng, n, d), simulate.paper_coefficients(d)
    return Problem(X, 1.0 + X @ coef + X[:, 0] * simulate.lognormal(rng, n, 1.5), coef, 1.0)


def cells() -> Iterator[Cell]:
    """List the simulated cells and the resamples."""
    noises = [(noise, False) for noise in ("normal", "t3", "t1.5", "outliers", "lognormal", "pareto")]
    for noise, varying in noises + [(noise, True) for noise in ("normal", "lognormal", "pareto")]:
        for n, d in SHAPES:
            draw = partial(simulate.linear, n=n, d=d, noise=noise, varying=varying)
            yield Cell(noise + ", varying" * varying, n, d, draw)
    for name, model in (("random slope", random_slope), ("revenue", simulate.revenue)):
        for n, d in SHAPES[1:]:
            yield Cell(name, n, d, partial(model, n=n, d=d))
    table = real_tables.population("Ecdat/MedExp")
    for n in (300, 1000, 5000):
        yield Cell("MedExp", n, len(table.coef), partial(simulate.resample, problem=table, n=n))


def measure(cell: Cell, runs: int, seed: str) -> Outcome:
    """Run one cell. Data sets on which least squares has no interval are drawn again."""
    rng = simulate.generator(seed, cell.name, cell.n, cell.d)
    pairs: list[tuple[Array, Array]] = []
    while len(pairs) < runs:
        problem = cell.draw(rng)
        if (reference := least_squares_intervals(problem.X, problem.y)) is not None:
            pairs.append((ah.fit(problem.X, problem.y, n_jobs=1).conf_int(), reference))
    lower, upper = np.moveaxis(np.array(pairs), -1, 0)
    truth = np.r_[problem.intercept, problem.coef]
    ours, least_squares = 100 * np.mean((lower <= truth) & (truth <= upper), axis=0)
    means, medians = np.mean(upper - lower, axis=0), np.median(upper - lower, axis=0)
    return Outcome(
        ours, least_squares, float(np.mean(means[0] / means[1])), float(np.mean(medians[0] / medians[1]))
    )


def coverage_table(settings: argparse.Namespace) -> None:
    """Print each cell, and the totals."""
    results = [(cell, measure(cell, settings.runs, settings.seed)) for cell in cells()]
    rows = [
        (
            cell.name,
            f"{cell.n:,} × {cell.d}",
            *(f"{pick(one.ours):.1f} ({pick(one.least_squares):.1f})" for pick in (lambda c: c[0], np.min)),
            f"{one.gap:+.1f}",
            f"{one.mean_width:.2f}",
            f"{one.median_width:.2f}",
        )
        for cell, one in results
    ]
    header = ("Noise", "n × d", "Intercept", "Worst parameter", "Gap", "Mean width", "Median width")
    print(markdown_table(header, rows))
    finite = [one for cell, one in results if not cell.name.startswith(INFINITE_VARIANCE)]
    for label, group in (("All", [one for _, one in results]), ("Finite-variance", finite)):
        print(
            f"{label} cells ({len(group)}): worst gap {min(one.gap for one in group):+.1f}, "
            f"mean width {np.mean([one.mean_width for one in group]):.3f}, "
            f"median width {np.mean([one.median_width for one in group]):.3f}, "
            f"90% or more in {sum(one.ours.min() >= 90 for one in group)} "
            f"(least squares {sum(one.least_squares.min() >= 90 for one in group)})"
        )


def ab_table(settings: argparse.Namespace) -> None:
    """Print A/B tests on 20,000 rows of revenue that is 95% zero, beside the difference in means."""
    rows = []
    for sigma, lift in ((1.0, 0.0), (1.5, 0.0), (1.0, 0.2), (1.5, 0.2)):
        rng = simulate.generator(settings.seed, "ab", sigma, lift)
        records = []
        for _ in range(settings.runs):
            arm, revenue = 1.0 * (rng.random(20000) < 0.5), np.zeros(20000)
            buyers = np.flatnonzero(rng.random(20000) < 0.05)
            revenue[buyers] = rng.lognormal(3.0, sigma, len(buyers)) * (1 + lift * arm[buyers])
            fit, plain = ah.fit(arm, revenue, n_jobs=1), least_squares_intervals(arm, revenue)
            assert plain is not None
            records.append((*fit.conf_int()[1], *plain[1], fit.coef[0]))
        lower, upper, plain_lower, plain_upper, effect = np.array(records).T
        truth, width = 0.05 * lift * np.exp(3 + sigma**2 / 2), plain_upper - plain_lower
        rejects = [100 * np.mean(a * b > 0) for a, b in ((lower, upper), (plain_lower, plain_upper))]
        rows.append(
            (
                f"{sigma:g}",
                f"{lift:.0%}",
                f"{rejects[0]:.1f} ({rejects[1]:.1f})",
                f"{100 * np.mean((lower <= truth) & (truth <= upper)):.1f}",
                f"{np.mean(np.abs(effect - (plain_lower + plain_upper) / 2) / width):.2f}",
                f"{np.mean(upper - lower) / np.mean(width):.2f}",
            )
        )
    header = ("Spend's sigma", "Lift", "Rejects at 5%", "Coverage", "Effects apart, in widths", "Mean width")
    print("\n" + markdown_table(header, rows))


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=4000, help="data sets in each cell")
    parser.add_argument("--seed", default="report")
    settings = parser.parse_args()
    warnings.simplefilter("ignore", ah.MeanShiftWarning)
    coverage_table(settings)
    ab_table(settings)


if __name__ == "__main__":
    main()
