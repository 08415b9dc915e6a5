"""Checks of unpenalised fits that share no code with the library."""

import numpy as np
from numpy.testing import assert_allclose

RULES = ["auto", "tuning-free", "classical", 1.5]


def sample(n=500, d=5, seed=0, df=3):
    """Standard normal X and t noise about the plane 1 + x1 + 2 x2 + ..."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    return X, 1 + X @ np.arange(1.0, d + 1) + rng.standard_t(df, n)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def least_squares(X, y):
    return np.linalg.lstsq(with_ones(X), y, rcond=None)[0]


def parameters(fit):
    return np.r_[fit.intercept, fit.coef]


def huber_residuals(fit, X, y):
    """Residuals of the Huber minimiser, before any mean step, in extended precision."""
    X = X if fit.bounds is None else np.clip(X, *fit.bounds)
    return (y - X.astype(np.longdouble) @ fit.huber_coef - fit.huber_intercept).astype(float)


def huber_objective(residuals, tau, weights=1.0):
    score = np.clip(residuals, -tau, tau)
    return np.mean(weights * score * (residuals - score / 2))


def largest_cosine(fit, X, y, weights=None):
    """The largest cosine between the clipped residuals and a column, raw or centred."""
    weights = np.ones(len(y)) if weights is None else weights
    score = np.clip(huber_residuals(fit, X, y), -fit.tau, fit.tau)
    score = score / np.abs(score[weights > 0]).max()
    columns = np.asarray(X if fit.bounds is None else np.clip(X, *fit.bounds), dtype=float)
    if fit.fit_intercept:
        columns = with_ones(np.column_stack([columns, columns - np.average(columns, 0, weights)]))
    norms = np.sqrt(weights @ columns**2) * np.sqrt(weights @ score**2)
    return np.max(np.abs((weights * score) @ columns) / np.where(norms > 0, norms, 1))


def assert_optimal(fit, X, y, weights=None):
    assert fit.converged
    assert largest_cosine(fit, X, y, weights) <= 1e-6


def assert_same_fit(actual, expected, tolerance=1e-6):
    assert_allclose(parameters(actual), parameters(expected), rtol=tolerance, atol=tolerance)
    assert_allclose(actual.tau, expected.tau, rtol=tolerance)
