"""Inference that was stored in format 1, whose intervals were centred on a second, lightly clipped fit.

It cannot be converted, since a pickle has no rows. These functions stand in for the core's, so that it
gives the answers that it gave when it was stored.
"""

from __future__ import annotations

from collections.abc import Hashable
from hashlib import sha256
from typing import Any

import numpy as np

from .._data.sparse import as_dense

_COLUMNS = ("estimate", "centre", "standard_error", "below", "above")
# The forms were the estimate, the centre, four measures of skew, and two square roots of covariances.
_ROOTS = 6
_LEAST_REACH = 0.125


def estimate_fields(table: np.ndarray, df: float) -> dict[str, Any]:
    """Name the columns of a stored table."""
    return {
        **dict(zip(_COLUMNS, table.T, strict=True)),
        "df": np.full(len(table), df),
        "aliased": np.zeros(len(table), bool),
    }


def upgrade_keys(cached: dict[tuple[Any, ...], Any]) -> dict[tuple[Hashable, ...], Any]:
    """Rename a fit's cached inferences. A key ended with a column's name, a digest of labels, or None."""
    return {(one.cov_type, one.target, *key[2:5], key[-1], None): one for key, one in cached.items()}


def key_of_labels(key: tuple[Hashable, ...], groups: Any) -> tuple[Hashable, ...]:
    """Return the key as format 1 had it: integer labels were their own codes, and objects were not sorted."""
    labels = np.ravel(
        np.asarray(
            groups, dtype=object if isinstance(groups, (list, tuple)) and isinstance(groups[0], str) else None
        )
    )
    if labels.dtype.kind == "O":
        known: dict[Any, int] = {}
        labels = np.array([known.setdefault(label, len(known)) for label in labels])
    return (
        (*key[:5], sha256(labels.astype(np.int64).tobytes()).digest(), None)
        if labels.dtype.kind in "biu"
        else key
    )


def _describe(inference: Any, forms: np.ndarray) -> dict[str, Any]:
    root, pooled = (np.hypot.reduce(block, axis=1, initial=0.0) for block in np.hsplit(forms[:, _ROOTS:], 2))
    error = np.maximum(root, np.finfo(float).eps ** 0.5 * pooled)
    divisors = np.array([pooled, pooled, pooled, error])
    leans = forms[:, 2:_ROOTS].T / np.where(divisors > 0, divisors, np.inf)
    sides = []
    for leverage, level, spread, outlier in (np.maximum(-leans, 0), np.maximum(leans, 0)):
        unseen = 55 * leverage**2 + 10 * level + 1.1 * inference["skewness"] * np.minimum(spread, 2)
        sides.append(error * (1 + np.maximum(np.minimum(unseen - 2 * outlier - 0.25, 3), 0.12 * outlier)))
    return estimate_fields(np.column_stack([forms[:, 0], forms[:, 1], error, *sides]), inference["df"])


def contrast_estimates(inference: Any, contrasts: np.ndarray) -> dict[str, Any]:
    """Describe combinations of the parameters."""
    return _describe(inference, contrasts @ inference["forms"])


def estimates_at(inference: Any, X: Any, threads: int) -> dict[str, Any]:
    """Describe the regression function at rows."""
    X = np.clip(np.asarray_chkfinite(as_dense(X)), *inference["bounds"] or (-np.inf, np.inf))
    return contrast_estimates(inference, np.c_[np.ones((len(X), int(inference["intercept"]))), X])


def parameter_covariance(inference: Any) -> np.ndarray:
    """Return the covariance of the parameters."""
    root = np.hsplit(inference["forms"][:, _ROOTS:], 2)[0]
    return np.asarray(root @ root.T)


def statistics(estimates: Any) -> np.ndarray:
    """Return the quantile at which each interval reaches zero."""
    gap, sign = np.abs(estimates["estimate"]), np.sign(estimates["estimate"])
    error, shift = (
        np.where(sign < 0, estimates["above"], estimates["below"]),
        gap - sign * estimates["centre"],
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        reached = np.maximum((gap - shift) / error, gap / (error + np.maximum(shift, 0)))
        return np.where(gap > 0, sign * np.fmin(reached, gap / (_LEAST_REACH * error)), 0.0)


def pvalues(estimates: Any) -> np.ndarray:
    """Return two-sided p-values."""
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(estimates["df"], -np.abs(statistics(estimates))))


def intervals(estimates: Any, level: float) -> np.ndarray:
    """Return lower and upper bounds."""
    from scipy.special import stdtrit

    quantile, bounds = stdtrit(estimates["df"], (1 + level) / 2), []
    for side, error in ((-1, estimates["below"]), (1, estimates["above"])):
        shift = side * (estimates["centre"] - estimates["estimate"])
        reach = np.minimum(shift + quantile * error, quantile * (error + np.maximum(shift, 0)))
        bounds.append(estimates["estimate"] + side * np.maximum(reach, quantile * _LEAST_REACH * error))
    return np.column_stack(bounds)


def wald_test(inference: Any, restrictions: np.ndarray, values: np.ndarray) -> dict[str, Any]:
    """Test several restrictions by their most significant combination."""
    from scipy.special import fdtrc

    gaps, count = restrictions @ inference["forms"], len(restrictions)
    gaps[:, :2] -= values[:, np.newaxis]
    root = np.hsplit(gaps[:, _ROOTS:], 2)[0]
    worst = np.linalg.solve(root @ root.T, gaps[:, 1]) @ gaps if count > 1 else gaps[0]
    statistic = float(statistics(_describe(inference, worst[np.newaxis]))[0] ** 2 / count)
    return {
        "statistic": statistic,
        "pvalue": float(fdtrc(count, inference["df"], statistic)),
        "df_num": count,
        "df_denom": inference["df"],
    }
