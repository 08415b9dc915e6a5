"""Options of `fit` that are chosen by comparing fits: the paper's two rules for tau, and the truncation."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._data.inputs import Data
from .._data.sparse import as_dense
from .._native import core
from .._options import TAU_RULES, Options
from .losses import TIE, advantage, dot, huber_loss, root_mean_square, row_shares

Solve = Callable[[Data, Options], Any]

_PAPER_CONSTANTS = (0.5, 1.0, 1.5)
_PAPER_FOLDS = 3
# The noise's scale over least squares' estimate of it: from a third to three times, in steps of 1.5.
_LEPSKI_SCALES = 1.5 ** np.arange(7) / 3
_LEPSKI_CONSTANT = 8.0
# In tuning-free thresholds. Heavy tails stay far inside the first, and get the literal rules.
_ABSURD_THRESHOLDS, _LARGE_THRESHOLDS = 10_000, 100

# In robust scales. The search starts at the second.
_TRUNCATION_SCALES = (6.0, 3.5, 2.5, 2.0)
# Standard errors by which truncation must lower the loss.
_TRUNCATION_EVIDENCE = 0.5
# A loss is within about the square of this of its minimum, which is enough to compare it.
_TRIAL_TOLERANCE = 1e-3
_CLASSICAL_MADS = 1.345 / 0.6745
# In thresholds. Sums of residuals up to this size do not overflow.
_LARGEST = 1e280


def select(solve: Solve, data: Data, options: Options, rule: str, choose_bounds: bool) -> Options:
    """Return the options with the truncation, and then tau, replaced by the chosen numbers."""
    if choose_bounds:
        options = options._replace(bounds=_choose_bounds(solve, data, options))
    if rule in THRESHOLD_RULES:
        data = without_absurd_values(solve, data, options)
        least_squares = solve(data, options)
        if least_squares.n_samples > 1:
            options = options._replace(tau=THRESHOLD_RULES[rule](solve, data, options, least_squares))
    return options


def without_absurd_values(solve: Solve, data: Data, options: Options) -> Data:
    """Pull in any y that lies so far out that it alone would set a standard deviation."""
    robust = solve(data, options._replace(tau_rule=TAU_RULES["tuning-free"]))
    fitted = _predict(robust, data, options)
    residuals = data.y - fitted
    pulled = fitted + np.sign(residuals) * _LARGE_THRESHOLDS * robust.tau
    return data._replace(y=np.where(np.abs(residuals) > _ABSURD_THRESHOLDS * robust.tau, pulled, data.y))


def _weights(data: Data) -> np.ndarray:
    return np.ones(len(data.y)) if data.weights is None else data.weights


def _predict(fit: Any, data: Data, options: Options) -> np.ndarray:
    """Predict with no mean step, whose noise would hide differences between slopes."""
    intercepts = np.array([fit.huber_intercept])
    return np.asarray(
        core.predict(data.X, fit.huber_coef[np.newaxis], intercepts, fit.bounds, options.threads)[:, 0]
    )


def _median(values: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the lower median."""
    if weights is None:
        middle = (len(values) - 1) // 2
        return float(np.partition(values, middle)[middle])
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(totals, totals[-1] * (0.5 - TIE))]])


def _choose_bounds(solve: Solve, data: Data, options: Options) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the truncation under which the Huber loss is least, or None unless it is clearly so.

    Every candidate has the same parameters, so their losses compare fairly with no rows held out.
    """
    options = options._replace(solver=core.Solver.automatic, tol=_TRIAL_TOLERANCE, max_iter=None)
    start = _TRUNCATION_SCALES[1]
    pilot = solve(data, options._replace(tau_rule=TAU_RULES["tuning-free"], truncate_scales=start))
    # Nothing can be clipped, or the fits nearly interpolate and so tell nothing.
    if pilot.bounds is None or 0.8 * pilot.n_samples < pilot.rank + 1:
        return None
    lower, upper = pilot.bounds
    robust_scales = (upper - lower) / (2 * start)
    if not np.isfinite(robust_scales).any():
        return None
    robust_scales[np.isinf(robust_scales)] = 0.0
    residuals = data.y - _predict(pilot, data, options)
    spread = _median(np.abs(residuals - _median(residuals, data.weights)), data.weights)
    tau = _CLASSICAL_MADS * spread if spread > TIE * pilot.tau else pilot.tau
    options = options._replace(tau_rule=core.TauRule.fixed, tau=tau)
    shares = row_shares(data)

    def attempt(scales: float | None) -> tuple[Any, np.ndarray]:
        widening = None if scales is None else (scales - start) * robust_scales
        bounds = None if widening is None else (lower - widening, upper + widening)
        fitted = _predict(solve(data, options._replace(bounds=bounds)), data, options)
        return bounds, huber_loss((data.y - fitted).clip(-_LARGEST * tau, _LARGEST * tau) / tau, 1.0)

    whole = attempt(None)[1]
    bounds, losses = attempt(start)
    for scales in _TRUNCATION_SCALES[2:] if dot(shares, whole - losses) > 0 else _TRUNCATION_SCALES[:1]:
        other_bounds, other_losses = attempt(scales)
        if dot(shares, losses - other_losses) <= 0:
            break
        bounds, losses = other_bounds, other_losses
    # An outlier's loss is the same under both, and must not make their difference look like rounding.
    common = np.maximum(np.minimum(losses, whole) - 1, 0)
    evidence = advantage(losses - common, whole - common, shares, pilot.n_samples)
    return bounds if evidence > _TRUNCATION_EVIDENCE else None


def _held_out_errors(solve: Solve, data: Data, options: Options) -> float:
    """Return the mean absolute error in cross-validation.

    Rows are dealt into folds in order of y, so the result does not depend on their order or on a seed.
    Held-out rows get no weight, so X is not copied.
    """
    weights = _weights(data)
    rows = np.flatnonzero(weights > 0)
    rows = rows[np.argsort(data.y[rows])]
    total = 0.0
    for held_out in (rows[fold::_PAPER_FOLDS] for fold in range(_PAPER_FOLDS if len(rows) > 1 else 0)):
        training = weights.copy()
        training[held_out] = 0.0
        fitted = _predict(solve(data._replace(weights=training), options), data, options)
        total += dot(np.abs(data.y - fitted)[held_out], weights[held_out]) / weights.sum()
    return total


def _paper_tau(solve: Solve, data: Data, options: Options, least_squares: Any) -> float:
    """Return c sd(y) sqrt(n / log n), with the c of least absolute error in 3-fold cross-validation."""
    weights, n = _weights(data), least_squares.n_samples
    spread = root_mean_square(data.y - dot(weights / weights.sum(), data.y), weights)
    if spread == 0:
        return math.inf
    candidates = [options._replace(tau=c * spread * math.sqrt(n / math.log(n))) for c in _PAPER_CONSTANTS]
    errors = np.array([_held_out_errors(solve, data, candidate) for candidate in candidates])
    # Thresholds that clip nothing tie up to rounding, and the first of them wins.
    return candidates[int(np.argmax(errors <= errors.min() * (1 + 1e-6)))].tau


def _lepski_tau(solve: Solve, data: Data, options: Options, least_squares: Any) -> float:
    """Return the least threshold whose fit lies within the theory's error bound of each later one."""
    weights, n, rank = _weights(data), least_squares.n_samples, least_squares.rank
    spread = root_mean_square(data.y - _predict(least_squares, data, options), weights)
    if spread == 0 or n <= rank:
        return math.inf
    sigmas = spread * math.sqrt(n / (n - rank)) * _LEPSKI_SCALES
    taus = sigmas * math.sqrt(n / math.log(n))
    fitted = [_predict(solve(data, options._replace(tau=float(tau))), data, options) for tau in taus]
    bounds = _LEPSKI_CONSTANT * sigmas * math.sqrt(max(rank, 1) * math.log(n) / n)
    ratios = np.zeros(len(taus))
    for j, k in zip(*np.triu_indices(len(taus), 1), strict=True):
        ratios[j] = max(ratios[j], root_mean_square(fitted[k] - fitted[j], weights) / bounds[k])
    # The bound's last factor is at least 1, so its pass over X is rarely needed.
    factor = 1.0 if ratios[0] <= 1 else _largest_whitened_entry(data, least_squares)
    return float(taus[np.argmax(ratios <= factor)])


def _largest_whitened_entry(data: Data, fit: Any) -> float:
    """Return the largest entry of S^(-1/2) x over the rows, for standardised columns with Gram matrix S."""
    weights = row_shares(data)

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        height = max(1, 2**20 // data.X.shape[1])
        for top in range(0, len(weights), height):
            block = as_dense(data.X[top : top + height], np.float64)
            yield np.clip(block, *fit.bounds) if fit.bounds else block, weights[top : top + height]

    centre = sum(w @ block for block, w in blocks()) * fit.fit_intercept
    gram: Any = sum((block - centre).T * w @ (block - centre) for block, w in blocks())
    scales = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
    values, vectors = np.linalg.eigh(gram / scales / scales[:, np.newaxis])
    kept = values > 1e-12 * values[-1]
    root = (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T / scales[:, np.newaxis]
    return max(float(np.abs((block - centre)[w > 0] @ root).max(initial=1.0)) for block, w in blocks())


THRESHOLD_RULES = {"paper": _paper_tau, "lepski": _lepski_tau}
