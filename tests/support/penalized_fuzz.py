"""Small random penalised problems, degenerate ones included, and a check of each answer's optimality."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.random import Generator
from penalized_oracle import violations
from scipy import sparse

import ahuber_cpp as ah

# The fit warns that it stopped short, and a coefficient's rounding is over a ten-millionth of tau.
BEYOND_PRECISION = "beyond double precision"


def _pick(rng: Generator, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def _design(rng: Generator, n: int, d: int) -> np.ndarray:
    X = _pick(
        rng,
        lambda: rng.standard_normal((n, d)),
        lambda: rng.standard_t(1.5, (n, d)),
        lambda: rng.standard_normal((n, 1)) + 10.0 ** rng.uniform(-3, 0) * rng.standard_normal((n, d)),
        lambda: 1.0 * (rng.random((n, d)) < rng.uniform(0.02, 0.6)),
        lambda: 1.0 * rng.integers(-1, 3, (n, d)),
        lambda: rng.standard_normal((n, d)) * (rng.random((n, d)) < 0.2),
        lambda: rng.random((n, 1)) ** (1 + np.arange(d) % 9),
        lambda: np.eye(d)[rng.integers(d, size=n)],
    )()
    if rng.random() < 0.2:
        X[:, rng.integers(d)] = _pick(rng, 0.0, 0.3, X[:, 0], -2 * X[:, 0], X[:, 0] + X[:, -1])
    if rng.random() < 0.1:
        X[rng.integers(n, size=n // 2)] = X[0]
    if rng.random() < 0.1:
        X[rng.integers(n)] *= 1e3
    return X


def _response(rng: Generator, X: np.ndarray) -> np.ndarray:
    n, d = X.shape
    signal = X @ (rng.standard_normal(d) * (rng.random(d) < _pick(rng, 0.1, 0.5, 1.0)))
    return _pick(
        rng,
        lambda: signal + rng.standard_normal(n),
        lambda: signal + rng.standard_t(1.2, n),
        lambda: signal + rng.lognormal(0, 2, n),
        lambda: signal + 1e-3 * rng.standard_normal(n),
        lambda: signal + rng.standard_normal(n) + (rng.random(n) < 0.15) * _pick(rng, 1e3, 1e9),
        lambda: signal + rng.standard_normal(n) * (rng.random(n) < _pick(rng, 0.0, 0.4)),
        lambda: (rng.random(n) < 0.15) * rng.lognormal(2, 1, n),
        lambda: 1.0 * rng.integers(_pick(rng, 1, 2, 3), size=n),
    )()


def random_problem(seed: int) -> tuple[Any, np.ndarray, dict[str, Any]]:
    """Return X, y and the options of `fit_path`."""
    rng = np.random.default_rng(seed)
    n, d = (int(rng.integers(1, _pick(rng, 6, 30, 30, 150))) for _ in range(2))
    X = _design(rng, n, d)
    unit = 10.0 ** _pick(rng, 0, 0, rng.uniform(-9, 9))
    y = unit * _response(rng, X)
    options: dict[str, Any] = {
        "tau": _pick(rng, "auto", "classical", "tuning-free", np.inf, *unit * 10.0 ** rng.uniform(-4, 2, 4)),
        "alphas": _pick(rng, 2, 5, 20),
        "alpha_min_ratio": _pick(rng, None, None, 1e-4),
        "penalty": _pick(rng, "l1", "l1", "l1", "mcp", "scad"),
        "l1_ratio": _pick(rng, 1.0, 1.0, 1.0, 0.5, 0.01, 0.0),
        "standardize": bool(rng.random() < 0.7),
        "fit_intercept": bool(rng.random() < 0.85),
        "truncate": _pick(rng, None, None, None, 2.0, (-0.5, 1.5)),
    }
    if rng.random() < 0.3:
        options["weights"] = _pick(rng, 1.0 * rng.integers(4, size=n), rng.lognormal(0, 2, n))
        options["weights"][rng.integers(n)] = 1.0
    if rng.random() < 0.25:
        options["penalty_factor"] = rng.choice([0, 0.3, 1, 4, np.inf], d, p=[0.1, 0.2, 0.45, 0.2, 0.05])
    if rng.random() < 0.2:
        X = X * 10.0 ** rng.uniform(-2, 2, d)
    X = X.astype(_pick(rng, np.float64, np.float64, np.float32))
    layouts = (
        np.asarray,
        np.asfortranarray,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        sparse.csr_array,
        sparse.csc_array,
    )
    X = _pick(rng, *layouts)(X)
    options["positive"] = _pick(rng, False, False, False, True, rng.random(d) < 0.5)
    return X, y, options


def check(seed: int) -> str | None:
    """Return what is wrong with the answer to one problem, if anything."""
    X, y, options = random_problem(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ah.ConvergenceWarning)
        warnings.simplefilter("ignore", ah.MeanShiftWarning)
        warnings.simplefilter("error", RuntimeWarning)
        if seed % 10 == 0 and np.count_nonzero(options.get("weights", np.ones(len(y)))) >= 3:
            truncate = options["truncate"] if seed % 30 else "auto"
            path = ah.fit_penalized(X, y, cv=3, **options | {"truncate": truncate}).path
        else:
            path = ah.fit_path(X, y, **options)
    if not (np.isfinite(path.coefs).all() and np.isfinite(path.intercepts).all() and path.tau > 0):
        return "not finite"
    names = ("weights", "penalty", "penalty_factor", "standardize", "fit_intercept", "positive")
    known = {name: options[name] for name in names if name in options} | {"l1_ratio": path.l1_ratio}
    found = violations(
        X, y, path.coefs, path.huber_intercepts, path.alphas, path.tau, bounds=path.bounds, **known
    )
    # Residuals carry the rounding of their largest term, which no solver can get under.
    dense = np.abs(X.toarray() if sparse.issparse(X) else X).astype(np.float64)
    terms = np.abs(path.huber_intercepts) + np.abs(path.coefs) @ (dense.max(axis=0) + 1e-300)
    terms += min(path.tau, np.abs(y).max()) * 100
    rounding = 1e-14 * terms * (1.0 if options["standardize"] else max(dense.max(), 1.0)) / path.alphas
    if not path.converged and (terms > 1e9 * path.tau).any():
        return BEYOND_PRECISION
    if (found > 1e-4 + rounding).any():
        return f"violation {found[np.argmax(found - rounding)]:.2g}, {path.termination}"
    return None if path.converged else f"optimal but {path.termination}"
