"""Reproduce the experiments of Sun, Zhou and Fan, "Adaptive Huber Regression" (JASA, 2020).

    python benchmarks/paper.py [--nci60 FILE] [--plots FOLDER] [--quick] [--only PART ...]

FILE is a CSV table with the KRT19 protein level first and one column for each gene.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import _support
import matplotlib.pyplot as plt
import numpy as np
import simulate
from numpy.random import Generator
from simulate import Array, markdown_table

import ahuber_cpp as ah

Noise = Callable[[Generator, int], Array]

# Each law with the paper's mean errors of adaptive Huber regression and of least squares.
TABLE_1: dict[str, tuple[Noise, float, float]] = {
    "N(0, 4)": (simulate.NOISES["normal"], 0.566, 0.567),
    "t(1.5)": (simulate.NOISES["t1.5"], 0.806, 1.355),
    "log-normal(0, 4), centred": (partial(simulate.lognormal, sigma=2.0), 3.917, 8.529),
}


def student(df: float) -> Noise:
    return lambda rng, n: rng.standard_t(df, n)


def slope_errors(noise: Noise, n: int, d: int, runs: int, fits: list[Callable[..., Any]]) -> Array:
    """Return the (fits, runs) l2 errors. The designs depend on the shape alone, which smooths the curves."""
    designs, noises = simulate.generator("designs", n, d), simulate.generator("noise", n, d)
    coef = simulate.paper_coefficients(d)
    errors = np.empty((len(fits), runs))
    for run in range(runs):
        X = simulate.design(designs, n, d)
        y = X @ coef + noise(noises, n)
        errors[:, run] = [np.linalg.norm(fit(X, y).coef - coef) for fit in fits]
    return errors


def table_1(settings: argparse.Namespace) -> None:
    fits = [partial(ah.fit, tau=tau) for tau in (np.inf, "paper", "lepski", "tuning-free", "auto")]
    rows = []
    for name, (noise, huber, least_squares) in TABLE_1.items():
        errors = slope_errors(noise, 100, 5, 2000 // settings.thinning, fits)
        ours = [f"{row.mean():.3f} ({row.std():.3f})" for row in errors]
        rows.append([name, *ours, errors[1].mean() / errors[0].mean(), huber / least_squares])
    header = ["Noise", "OLS", "paper", "lepski", "tuning-free", "auto", "paper / OLS", "As published"]
    print("Table 1: mean (sd) of the l2 error, n = 100, d = 5\n")
    print(markdown_table(header, rows))


def at_theory_rates(X: Array, y: Array, delta: float) -> Any:
    """Fit at the rates of the paper's theorems, in units of the noise's scale of 1."""
    n, d = X.shape
    effective = n / np.log(d) if d > 5 else n
    tau = 0.5 * effective ** max(1 / (1 + delta), 0.5)
    if d <= 5:
        return ah.fit(X, y, tau=tau)
    return ah.fit_penalized(X, y, tau=tau, alpha=2.0 * tau / effective)


def save(figure: Any, settings: argparse.Namespace, name: str) -> None:
    settings.plots.mkdir(parents=True, exist_ok=True)
    figure.savefig(settings.plots / name, dpi=90)
    print(f"Wrote {settings.plots / name}\n")


def phase_transition(settings: argparse.Namespace) -> None:
    degrees = np.linspace(1.1, 3.0, 20)
    figure, panels = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for axes, d, runs, fit in zip(panels, (5, 1000), (200, 20), (ah.fit, ah.fit_penalized), strict=True):
        curves = []
        for df in degrees:
            fits = [
                partial(at_theory_rates, delta=df - 1.05),
                partial(fit, tau="paper"),
                partial(fit, tau=np.inf),
                fit,
            ]
            errors = slope_errors(student(df), 500, d, max(runs // settings.thinning, 1), fits)
            curves.append(-np.log(errors).mean(axis=1))
        labels = ["the theorems' rates", 'tau="paper"', "least squares" if d == 5 else "lasso", "default"]
        axes.plot(degrees - 1.05, curves, marker=".", label=labels)
        axes.axvline(1.0, color="grey", linestyle=":")
        axes.set(xlabel="δ = df − 1.05", ylabel="mean of −log(error)", title=f"n = 500, d = {d}")
        axes.legend()
    save(figure, settings, "phase-transition.png")


def effective_sample_size(settings: argparse.Namespace) -> None:
    effective = np.array([30, 45, 65, 90, 120, 160])
    figure, (plain, rescaled) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained", sharey=True)
    for d in (100, 500, 5000):
        sizes = np.round(effective * np.log(d)).astype(int)
        fits = [partial(at_theory_rates, delta=0.45)]
        errors = [slope_errors(student(1.5), n, d, 40 // settings.thinning, fits).mean() for n in sizes]
        plain.plot(sizes, errors, marker="o", label=f"d = {d}")
        rescaled.plot(sizes / np.log(d), errors, marker="o")
    plain.set(xlabel="n", ylabel="mean l2 error")
    rescaled.set(xlabel="n / log d")
    plain.legend()
    save(figure, settings, "effective-sample-size.png")


def nci60(settings: argparse.Namespace) -> None:
    if settings.nci60 is None:
        print("NCI-60 is left out: pass --nci60 FILE\n")
        return
    X, y, genes = simulate.read_table(settings.nci60)
    predict_protein(X, y, genes, settings, published=True)
    predict_protein(X, np.log2(y), genes, settings, published=False)


def predict_protein(
    X: Array, y: Array, genes: list[str], settings: argparse.Namespace, published: bool
) -> None:
    methods: dict[str, tuple[dict[str, Any], str]] = {
        "lasso": ({"tau": np.inf}, "7.64 (42)"),
        'tau="paper"': ({"tau": "paper", "cv": 3}, "6.74 (11)"),
        "default": ({}, ""),
        'truncate="auto"': ({"truncate": "auto"}, "5.76 (7)"),
    }
    held_out = range(0, len(y), settings.thinning)

    def scores(misses: Any, residuals: Array) -> list[float]:
        return [np.mean(np.abs(misses)), np.sqrt(np.mean(np.square(misses))), np.mean(np.abs(residuals))]

    rows: list[list[Any]] = []
    for centre in (np.median, np.mean):
        misses = [y[row] - centre(np.delete(y, row)) for row in held_out]
        rows.append([f"{centre.__name__} of y", *scores(misses, y - centre(y)), 0, "", ""])
    for name, (options, theirs) in methods.items():
        misses = []
        for row in held_out:
            fit = ah.fit_penalized(np.delete(X, row, axis=0), np.delete(y, row), **options)
            misses.append(y[row] - fit.predict(X[[row]])[0])
        fit = ah.fit_penalized(X, y, **options)
        chosen = np.argsort(-abs(fit.coef) * X.std(axis=0))[: np.count_nonzero(fit.coef)]
        leading = ", ".join(genes[column] for column in chosen[:5])
        rows.append([name, *scores(misses, y - fit.predict(X)), len(chosen), leading, theirs])
    header = ["Fit", "MAE", "RMSE", "In-sample MAE", "Genes", "Largest effects", "Published MAE (genes)"]
    print(f"NCI-60, {X.shape[0]} × {X.shape[1]}: leave-one-out errors, tuned again inside each fold\n")
    shown = slice(None if published else -1)
    print(markdown_table(header[shown], [row[shown] for row in rows]))


PARTS = {"table": table_1, "phase": phase_transition, "size": effective_sample_size, "nci60": nci60}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nci60", metavar="FILE")
    parser.add_argument(
        "--plots", metavar="FOLDER", type=Path, default=Path(__file__).parents[1] / "docs/images"
    )
    parser.add_argument(
        "--quick", dest="thinning", action="store_const", const=20, default=1, help="fewer runs"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    settings = parser.parse_args()
    warnings.simplefilter("ignore", ah.MeanShiftWarning)
    for part in settings.only:
        PARTS[part](settings)


if __name__ == "__main__":
    main()
