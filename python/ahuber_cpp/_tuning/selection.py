"""Options of `fit` that are chosen by comparing fits: the paper's two rules for tau, and the truncation."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._data.inputs import Data
from .._native import core
from .._options import TAU_RULES, Options

Solve = Callable[[Data, Options], Any]

_PAPER_CONSTANTS = (0.5, 1.0, 1.5)
# The noise's scale over least squares' estimate of it: from a third to three times, in steps of 1.5.
_LEPSKI_SCALES = 1.5 ** np.arange(7) / 3
_TRUNCATION_SCALES = (6.0, 3.5, 2.5, 2.0)
# In tuning-free thresholds. Heavy tails stay far inside the first, and get the literal rules.
_ABSURD_THRESHOLDS, _LARGE_THRESHOLDS = 10_000, 100
_CLASSICAL_MADS = 1.345 / 0.6745


def select(solve: Solve, data: Data, options: Options, rule: str, choose_bounds: bool) -> Options:
    """Return the options with the truncation, and then tau, replaced by the chosen numbers."""
    if choose_bounds:
        trial = options._replace(tau_rule=TAU_RULES["auto"]) if rule in THRESHOLD_RULES else options
        options = options._replace(truncate_scales=_choose_truncation(solve, data, trial))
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


def _root_mean_square(values: np.ndarray, weights: np.ndarray) -> float:
    values, weights = values[weights > 0], weights[weights > 0]
    unit = np.abs(values).max()
    return float(unit * np.sqrt(np.average((values / unit) ** 2, weights=weights))) if unit > 0 else 0.0


def _predict(fit: Any, data: Data, options: Options) -> np.ndarray:
    """Predict with no mean step, whose noise would hide differences between slopes."""
    intercepts = np.array([fit.huber_intercept])
    return np.asarray(
        core.predict(data.X, fit.coef[np.newaxis], intercepts, fit.bounds, options.threads)[:, 0]
    )


def _held_out_residuals(
    solve: Solve, data: Data, candidates: list[Options], folds: int, used: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (candidates, rows) residuals in the first `used` folds, and those rows' shares of weight.

    Rows are dealt into folds in order of y, so the result does not depend on their order or on a seed.
    Held-out rows get no weight, so X is not copied and each fold finds its own truncation bounds.
    """
    weights = _weights(data)
    rows = np.flatnonzero(weights > 0)
    rows = rows[np.argsort(data.y[rows])]
    if len(rows) == 1:
        return np.zeros((len(candidates), 1)), np.ones(1)
    residuals, shares = [], []
    for held_out in (rows[fold::folds] for fold in range(used)):
        training = weights.copy()
        training[held_out] = 0.0
        fits = [(solve(data._replace(weights=training), options), options) for options in candidates]
        residuals.append([data.y[held_out] - _predict(fit, data, options)[held_out] for fit, options in fits])
        shares.append(weights[held_out])
    return np.hstack(residuals), np.hstack(shares) / np.hstack(shares).sum()


def _choose_truncation(solve: Solve, data: Data, options: Options) -> float:
    """Return the robust scales of least held-out loss, or inf unless they win by half a standard error."""
    tightest = solve(data, options._replace(truncate_scales=_TRUNCATION_SCALES[-1]))
    # Nothing can be clipped, or the folds would interpolate and so tell nothing.
    if not np.isfinite(tightest.bounds or ()).any() or 0.8 * tightest.n_samples < tightest.rank + 1:
        return math.inf
    scales = (math.inf, *_TRUNCATION_SCALES)
    candidates = [options._replace(truncate_scales=scale) for scale in scales]
    rows = np.count_nonzero(_weights(data))
    folds = 3 if rows >= 50 * tightest.rank else 5
    # One split of many rows is enough: a far row shows whether it is fitted or held out.
    used = 1 if rows >= max(5000, 100 * tightest.rank) else folds
    residuals, weights = _held_out_residuals(solve, data, candidates, folds, used)
    if options.fit_intercept:
        residuals -= np.median(residuals, axis=1, keepdims=True)
    sizes = np.abs(residuals)
    threshold = _CLASSICAL_MADS * np.median(sizes, axis=1).min()
    inside = np.minimum(sizes, threshold)
    # The Huber loss over its threshold, which neither overflows nor vanishes with the threshold.
    losses = sizes - inside * (1 - inside / (2 * threshold or 1))
    gains = losses[0] - losses
    means = gains @ weights
    best = int(np.argmax(means))
    error = _root_mean_square(gains[best] - means[best], weights) * np.linalg.norm(weights)
    return scales[best] if means[best] > 0.5 * error else math.inf


def _paper_tau(solve: Solve, data: Data, options: Options, least_squares: Any) -> float:
    """Return c sd(y) sqrt(n / log n), with the c of least absolute error in 3-fold cross-validation."""
    weights, n = _weights(data), least_squares.n_samples
    spread = _root_mean_square(data.y - (weights / weights.sum()) @ data.y, weights)
    if spread == 0:
        return math.inf
    candidates = [options._replace(tau=c * spread * math.sqrt(n / math.log(n))) for c in _PAPER_CONSTANTS]
    residuals, weights = _held_out_residuals(solve, data, candidates, 3, 3)
    errors = np.abs(residuals) @ weights
    # Thresholds that clip nothing tie up to rounding, and the first of them wins.
    return candidates[int(np.argmax(errors <= errors.min() * (1 + 1e-6)))].tau


def _lepski_tau(solve: Solve, data: Data, options: Options, least_squares: Any) -> float:
    """Return the least threshold whose fit lies within the theory's error bound of each later one."""
    weights, n, rank = _weights(data), least_squares.n_samples, least_squares.rank
    spread = _root_mean_square(data.y - _predict(least_squares, data, options), weights)
    if spread == 0 or n <= rank:
        return math.inf
    sigmas = spread * math.sqrt(n / (n - rank)) * _LEPSKI_SCALES
    taus = sigmas * math.sqrt(n / math.log(n))
    fitted = [_predict(solve(data, options._replace(tau=float(tau))), data, options) for tau in taus]
    bounds = 8 * sigmas * math.sqrt(max(rank, 1) * math.log(n) / n)
    ratios = np.zeros(len(taus))
    for j, k in zip(*np.triu_indices(len(taus), 1), strict=True):
        ratios[j] = max(ratios[j], _root_mean_square(fitted[k] - fitted[j], weights) / bounds[k])
    # The bound's last factor is at least 1, so its pass over X is rarely needed.
    factor = 1.0 if ratios[0] <= 1 else _largest_whitened_entry(data, least_squares)
    return float(taus[np.argmax(ratios <= factor)])


def _largest_whitened_entry(data: Data, fit: Any) -> float:
    """Return the largest entry of S^(-1/2) x over the rows, for standardised columns with Gram matrix S."""
    weights = _weights(data) / _weights(data).sum()

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        height = max(1, 2**20 // data.X.shape[1])
        for top in range(0, len(weights), height):
            block = data.X[top : top + height]
            block = np.asarray(block if isinstance(block, np.ndarray) else block.toarray(), dtype=np.float64)
            yield np.clip(block, *fit.bounds) if fit.bounds else block, weights[top : top + height]

    centre = sum(w @ block for block, w in blocks()) * fit.fit_intercept
    gram: Any = sum((block - centre).T * w @ (block - centre) for block, w in blocks())
    scales = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
    values, vectors = np.linalg.eigh(gram / scales / scales[:, np.newaxis])
    kept = values > 1e-12 * values[-1]
    root = (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T / scales[:, np.newaxis]
    return max(float(np.abs((block - centre)[w > 0] @ root).max(initial=1.0)) for block, w in blocks())


THRESHOLD_RULES = {"paper": _paper_tau, "lepski": _lepski_tau}
