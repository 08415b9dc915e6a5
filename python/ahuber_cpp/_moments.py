"""Means and covariances that hold up under heavy tails."""

from __future__ import annotations

import math
import numbers
import sys
from typing import Any

import numpy as np

from ._data.frames import library_of
from ._data.inputs import as_matrix
from ._native import core
from ._options import flag, thread_count


def _pandas_if_frame(values: Any) -> Any:
    return sys.modules["pandas"] if library_of(values) == "pandas" and values.ndim == 2 else None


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


def huber_covariance(X: Any, *, psd: bool = False, n_jobs: int | None = None) -> Any:
    """Estimate the covariance matrix of heavy-tailed columns.

    Entry (j, k) is the Huber mean of ``(X[i, j] - X[l, j]) * (X[i, k] - X[l, k]) / 2`` over pairs of rows
    (Ke, Minsker, Ren, Sun and Zhou 2019). Up to 256 rows it uses every pair, and past that at least 16
    pairs per row, so time and memory are linear in n. The order of the rows changes nothing.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame of shape (n, d)
        At least 2 rows and at most 20,000 columns.
    psd : bool, default False
        Return the nearest positive semi-definite matrix. Distance is the Frobenius norm with each column
        scaled to unit variance, so that units do not matter.
    n_jobs : int, optional
        Threads; by default the CPUs available.

    Returns
    -------
    ndarray of shape (d, d)
        A pandas DataFrame gives a labelled DataFrame.
    """
    psd = flag("psd", psd)
    covariance = core.huber_covariance(as_matrix(X), thread_count(n_jobs))
    if psd:
        covariance = _nearest_psd(covariance)
    pandas = _pandas_if_frame(X)
    return pandas.DataFrame(covariance, index=X.columns, columns=X.columns) if pandas else covariance


def _nearest_psd(covariance: np.ndarray) -> np.ndarray:
    scales = np.sqrt(np.diag(covariance))
    divisors = np.where(scales > 0, scales, 1.0)
    values, vectors = np.linalg.eigh(covariance / divisors / divisors[:, np.newaxis])
    if values[0] >= 0:
        return covariance
    factor = scales[:, np.newaxis] * vectors[:, values > 0] * np.sqrt(values[values > 0])
    return np.asarray(factor @ factor.T)
