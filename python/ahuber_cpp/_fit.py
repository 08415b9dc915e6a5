"""Unpenalised adaptive Huber regression."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._data.inputs import Data, is_dask, prepare
from ._data.labels import encode_labels
from ._data.responses import single_responses, without_missing
from ._native import core
from ._options import Options, choose, make_options
from ._results.fit import Fit, Training, fit_training, tested_groups
from ._results.multi import MultiFit
from ._tuning.selection import THRESHOLD_RULES, select
from ._warnings import warn_about, warn_aliased

_MISSING = {"raise": 0, "drop": 1}


def fit(
    X: Any,
    y: Any,
    *,
    tau: float | str = "auto",
    weights: Any = None,
    weight_type: str = "sampling",
    groups: Any = None,
    absorb: Any = None,
    truncate: Any = None,
    fit_intercept: bool = True,
    solver: str = "auto",
    tol: float = 1e-8,
    max_iter: int | None = None,
    missing: str = "raise",
    n_jobs: int | None = None,
) -> Any:
    """Regress the mean of heavy-tailed `y` on `X`.

    Parameters
    ----------
    X : array_like, sparse matrix, data frame or Dask collection of shape (n, d)
        Float32 and float64 arrays, `numpy.memmap` included, are read in place. At most 20,000 columns.
    y : array_like of shape (n,) or (n, k)
        Each of k responses gets its own threshold.
    tau : {"auto", "tuning-free", "classical", "paper", "lepski"} or float, default "auto"
        The Huber threshold. "auto" clips hard only where that is shown not to bias the mean. Use
        "classical" when large values are errors rather than part of the mean. A number, in the units of
        `y`, gives the exact minimiser, and ``inf`` least squares.
    weights : array_like of shape (n,), optional
    weight_type : {"sampling", "frequency"}, default "sampling"
        Sampling weights are relative; frequency weights equal repeated rows.
    groups : array_like of shape (n,) or (n, 2), optional
        Each row's cluster, for the tests of ``tau="auto"`` and as the default of `Fit.inference`.
    absorb : array_like of shape (n,) or (n, k), optional
        Labels of factors, such as firms and years, whose effects are solved with the slopes in place of an
        intercept. `coef` and inference cover X's columns alone; see `Fit.effects`.
    truncate : float, "auto" or (lower, upper), optional
        Clip each column to this many robust scales about its median, to a cross-validated number of
        them, or to bounds in the units of `X`.
    fit_intercept : bool, default True
    solver : {"auto", "irls"}, default "auto"
        Newton steps, or the paper's reweighted least squares. Both reach the same optimum.
    tol : float, default 1e-8
        The largest cosine allowed between the clipped residuals and the span of `X`.
    max_iter : int, optional
        The most steps: by default 1000 + 10 d, or 20,000 for IRLS.
    missing : {"raise", "drop"}, default "raise"
        With "drop", each response is fitted on the rows where it is not NaN.
    n_jobs : int, optional
        Threads; by default the CPUs available. The count changes no bit of the result.

    Returns
    -------
    Fit, or MultiFit for several responses

    Raises
    ------
    ValueError
        For NaN, inf, wrong shapes or bad options.

    Warns
    -----
    ConvergenceWarning
        If the solver stopped short of `tol`.
    MeanShiftWarning
        If one-sided values stand far apart from the rest.
    AliasedWarning
        If columns are constant or depend on others.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((1000, 2))
    >>> fit(X, X @ [2.0, -1.0] + rng.standard_t(1.5, 1000)).coef.round()
    array([ 2., -1.])
    """
    drop = missing != "raise" and choose("missing", missing, _MISSING)
    if is_dask(X):
        if absorb is not None:
            raise ValueError("absorb needs the data in memory: pass X.compute()")
        from ._data.dask import Partitions

        data: Any = Partitions(X, y, weights, drop_missing=bool(drop))
        columns = data.columns
    else:
        data = prepare(X, y, weights, allow_2d_y=True)
        columns = data.X.shape[1]
        if groups is not None:
            groups = encode_labels(groups, "groups", len(data.y), data.index, most=2).codes
        if drop and np.isnan(data.y).all(axis=0).any():
            raise ValueError("y has a response with no values")
    rule = tau if isinstance(tau, str) else "fixed"
    choose_bounds = isinstance(truncate, str) and truncate == "auto"
    tau, truncate = np.inf if rule in THRESHOLD_RULES else tau, None if choose_bounds else truncate
    options = make_options(
        columns,
        tau,
        weight_type,
        truncate,
        fit_intercept,
        solver,
        tol,
        max_iter,
        n_jobs,
        names=data.feature_names,
    )

    if absorb is not None:
        labels = encode_labels(absorb, "absorb", len(data.y), data.index)
        options = options._replace(absorb=labels, fit_intercept=False)

    training = Training(data, options, groups)
    if choose_bounds or rule in THRESHOLD_RULES:
        fits = _fit_by_comparison(training, rule, choose_bounds, bool(drop))
    elif not isinstance(data, Data):
        fits = [fit_training(training, rule)]
    elif data.y.ndim == 1:
        fits = [fit_training(training._replace(data=without_missing(data)) if drop else training, rule)]
    else:
        fits = _fit_responses(training, rule, bool(drop))
    warn_aliased(fits)
    warn_about(fits)
    return fits[0] if len(fits) == 1 else MultiFit(fits, data.response_names)


def fit_data(data: Data, options: Options, rule: str = "fixed") -> Fit:
    """Fit one response from checked inputs, with no groups and no warnings."""
    return fit_training(Training(data, options), rule)


def _fit_by_comparison(training: Training, rule: str, choose_bounds: bool, drop: bool) -> list[Fit]:
    """Fit each response with the options that a comparison of many fits chooses for it."""
    data, options, groups = training
    name = 'truncate="auto"' if choose_bounds else f'tau="{rule}"'
    if options.absorb is not None:
        raise ValueError(f"{name} compares many fits and cannot absorb effects; pass a number")
    if not isinstance(data, Data):
        raise ValueError(f"{name} compares many fits and needs data in memory; on Dask, pass a number")
    singles = [data] if data.y.ndim == 1 else single_responses(data, drop)
    singles = [without_missing(single) if drop else single for single in singles]
    chosen = (Training(one, select(fit_data, one, options, rule, choose_bounds), groups) for one in singles)
    return [fit_training(one, rule) for one in chosen]


def _fit_responses(training: Training, rule: str, drop: bool) -> list[Fit]:
    """Fit the columns of y, in one call for all those that have the same rows."""
    data, options, groups = training
    singles = single_responses(data, drop)
    count = len(singles)
    batches: dict[bytes, list[int]] = {b"": list(range(count))}
    if drop:
        batches.clear()
        for k, single in enumerate(singles):
            batches.setdefault(np.packbits(np.isnan(single.y)).tobytes(), []).append(k)
        singles = [without_missing(single) for single in singles]

    fits: dict[int, Fit] = {}
    for batch in batches.values():
        responses = np.concatenate([singles[k].y for k in batch]) if drop else data.y.ravel(order="F")
        results = core.fit(
            data.X, responses, len(batch), singles[batch[0]].weights, options, tested_groups(groups)
        )
        for k, fields in zip(batch, results, strict=True):
            fits[k] = Fit(fields, rule, Training(singles[k], options, groups))
    return [fits[k] for k in range(count)]
