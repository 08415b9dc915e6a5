"""Means and covariances that hold up under heavy tails."""

from __future__ import annotations

import math
import numbers
import sys
from typing import Any, Literal

import numpy as np

from ._data.frames import is_pandas
from ._data.inputs import as_matrix
from ._native import core
from ._options import flag, thread_count


def _pandas_if_frame(values: Any) -> Any:
    return sys.modules["pandas"] if is_pandas(values) and values.ndim == 2 else None


def huber_mean(x: Any, axis: int | None = 0, *, n_jobs: int | None = None) -> Any:
    """Estimate the mean of heavy-tailed values.

    The estimate solves ``sum(clip(x - mean, -tau, tau)) = 0`` together with
    ``sum(min((x - mean)**2 / tau**2, 1)) = log(n)``, so fewer than ``log(n)`` values are clipped. Its
    target is the mean, not the bulk: a share of gross errors larger than that moves it.

    Parameters
    ----------
    x : array_like, sparse matrix or data frame
    axis : int or None, default 0
        The axis to average over; None averages all entries.
    n_jobs : int, optional
        Threads; by default the CPUs available.

    Returns
    -------
    float or ndarray
        `x`'s shape without `axis`. A pandas DataFrame gives a labelled Series.
    """
    if isinstance(x, (list, tuple)) and x and np.ndim(x[0]) > 0:
        x = as_matrix(x, "x") if np.ndim(x[0]) == 1 else np.asarray(x)
    shape = getattr(x, "shape", ())
    if isinstance(x, np.ndarray) and len(shape) > 2:
        if axis is None:
            return huber_mean(x.reshape(-1), n_jobs=n_jobs)
        x = np.moveaxis(x, _checked_axis(axis, len(shape)), 0)
        return huber_mean(x.reshape(len(x), math.prod(x.shape[1:])), n_jobs=n_jobs).reshape(x.shape[1:])

    matrix = as_matrix(x, "x")
    dimensions = len(shape) or 1
    if axis is None:
        matrix, axis, dimensions = as_matrix(matrix.reshape(-1, 1), "x"), 0, 1
    along_rows = _checked_axis(axis, dimensions) == 1
    means = core.huber_means(matrix, along_rows, thread_count(n_jobs))
    if dimensions == 1:
        return float(means[0])
    pandas = _pandas_if_frame(x)
    return pandas.Series(means, index=x.index if along_rows else x.columns) if pandas else means


def _checked_axis(axis: Any, dimensions: int) -> int:
    if isinstance(axis, numbers.Integral) and -dimensions <= int(axis) < dimensions:
        return int(axis) % dimensions
    raise ValueError(f"axis must be None or an integer from {-dimensions} to {dimensions - 1}; got {axis!r}")


def huber_covariance(
    X: Any, *, shrink: Literal["auto"] | None = None, psd: bool = True, n_jobs: int | None = None
) -> Any:
    """Estimate the covariance matrix of heavy-tailed columns.

    Each column is clipped about its Huber mean: lightly for its variance, and further for its correlations.
    An entry depends on its two columns alone, and the matrix is positive semi-definite.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame of shape (n, d)
        At least 2 rows and at most 20,000 columns.
    shrink : None or "auto", default None
        "auto" shrinks the correlations towards zero and the variances towards each other, by as much as
        their noise warrants. The result can be inverted even if d > n, unless a column is constant.
    psd : bool, default True
        Has no effect, since the result is always positive semi-definite.
    n_jobs : int, optional
        Threads; by default the CPUs available.

    Returns
    -------
    ndarray of shape (d, d)
        A pandas DataFrame gives a labelled DataFrame.
    """
    flag("psd", psd)
    if shrink is not None and not (isinstance(shrink, str) and shrink == "auto"):
        raise ValueError(f"shrink must be None or 'auto'; got {shrink!r}")
    covariance = core.huber_covariance(as_matrix(X), shrink is not None, thread_count(n_jobs))
    pandas = _pandas_if_frame(X)
    return pandas.DataFrame(covariance, index=X.columns, columns=X.columns) if pandas else covariance
