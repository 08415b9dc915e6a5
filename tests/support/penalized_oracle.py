"""The optimality conditions of a penalised Huber fit, recomputed with NumPy alone."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse


def penalty_slope(size: np.ndarray, level: np.ndarray, penalty: str, gamma: float | None) -> np.ndarray:
    if penalty == "mcp":
        return np.maximum(level - size / (gamma or 3.0), 0)
    if penalty == "scad":
        gamma = gamma or 3.7
        return np.minimum(level, np.maximum(gamma * level - size, 0) / (gamma - 1))
    return level


def violations(
    X: Any,
    y: np.ndarray,
    coefs: np.ndarray,
    intercepts: np.ndarray,
    alphas: np.ndarray,
    tau: float,
    *,
    weights: np.ndarray | None = None,
    bounds: tuple[np.ndarray, np.ndarray] | None = None,
    penalty: str = "l1",
    l1_ratio: float = 1.0,
    penalty_factor: Any = 1.0,
    gamma: float | None = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    positive: Any = False,
) -> np.ndarray:
    """Return the worst violation at each point of a path, as a fraction of its alpha."""
    if sparse.issparse(X) and (bounds is not None or X.shape[0] * X.shape[1] < 1e6):
        X = X.toarray()
    if bounds is not None:
        X = np.clip(X, *bounds)
    X = X.astype(np.float64, copy=False)
    w = np.full(len(y), 1 / len(y)) if weights is None else weights / np.sum(weights)
    mean = X.T @ w * fit_intercept
    if sparse.issparse(X):
        spread = np.sqrt(np.maximum(X.multiply(X).T @ w - mean**2, 0))
    else:
        spread = np.sqrt(w @ (X - mean) ** 2)
    varies = spread > 1e-12 * np.abs(mean)
    scale = np.where(varies & standardize, spread, 1.0)

    coefs, alphas = np.atleast_2d(coefs), np.atleast_1d(alphas)[:, None]
    scores = w[:, None] * np.clip(y[:, None] - np.atleast_1d(intercepts) - X @ coefs.T, -tau, tau)
    negative_gradients, sizes = (X.T @ scores).T / scale, coefs * scale
    level = alphas * np.minimum(penalty_factor, 1e200)
    slopes = penalty_slope(np.abs(sizes), level * l1_ratio, penalty, gamma)
    gaps = np.where(
        sizes == 0,
        np.maximum(np.where(positive, negative_gradients, np.abs(negative_gradients)) - slopes, 0),
        np.abs(negative_gradients - level * (1 - l1_ratio) * sizes - np.sign(sizes) * slopes),
    )
    gaps = np.where(np.logical_and(positive, sizes < 0), np.inf, gaps)
    worst = (gaps * (varies & np.isfinite(penalty_factor))).max(axis=1)
    return np.maximum(worst, np.abs(scores.sum(axis=0)) * fit_intercept) / alphas[:, 0]


def worst_violation(X: Any, y: np.ndarray, result: Any, **options: Any) -> float:
    """Return the worst violation of a `PathFit` or `PenalizedFit`. Options it has no use for are ignored."""
    names = (
        "weights",
        "penalty",
        "l1_ratio",
        "penalty_factor",
        "gamma",
        "standardize",
        "fit_intercept",
        "positive",
    )
    known = {name: options[name] for name in names if options.get(name) is not None}
    is_path = hasattr(result, "alphas")
    intercepts = result.huber_intercepts if is_path else result.huber_intercept
    alphas = result.alphas if is_path else result.alpha
    return float(
        violations(X, y, result.coef, intercepts, alphas, result.tau, bounds=result.bounds, **known).max()
    )
