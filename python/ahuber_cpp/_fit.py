"""Unpenalised adaptive Huber regression."""

from __future__ import annotations

from collections.abc import Sized
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, overload

import numpy as np

from ._data.inputs import Data, is_dask, prepare
from ._data.labels import encode_labels, listed
from ._data.responses import check_responses, one_response, without_missing
from ._native import core
from ._options import Options, choose, make_options
from ._results.fit import Fit, Training, fit_training, tested_groups
from ._results.multi import Lazy, MultiFit
from ._tuning.selection import THRESHOLD_RULES, select
from ._warnings import warn_about, warn_aliased

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MISSING = {"raise": 0, "drop": 1}


class FitOptions(TypedDict, total=False):
    """The keywords of `fit`."""

    tau: float | str
    weights: Any
    weight_type: str
    groups: Any
    absorb: Any
    truncate: Any
    fit_intercept: bool
    solver: str
    tol: float
    max_iter: int | None
    missing: str
    n_jobs: int | None


class _Table(Protocol):
    """A data frame, as opposed to a series or an array."""

    @property
    def columns(self) -> Sized: ...


# An array's type seldom tells its dimensions, so it is typed as one response.
@overload
def fit(X: Any, y: _Table | list[list[float]], **options: Unpack[FitOptions]) -> Fit | MultiFit: ...
@overload
def fit(X: Any, y: object, **options: Unpack[FitOptions]) -> Fit: ...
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
) -> Fit | MultiFit:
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
        if drop and (empty := np.flatnonzero(np.isnan(data.y).all(axis=0)).tolist()):
            names = [data.response_names[k] for k in empty] if data.response_names else empty
            raise ValueError(f"y has a response with no values: {listed(names)}")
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
    several = isinstance(data, Data) and data.y.ndim == 2
    if several:
        check_responses(data, bool(drop))
    if choose_bounds or rule in THRESHOLD_RULES:
        fits = _fit_by_comparison(training, rule, choose_bounds, bool(drop))
    elif not several:
        in_memory = drop and isinstance(data, Data)
        fits = [fit_training(training._replace(data=without_missing(data)) if in_memory else training, rule)]
    elif absorb is not None or (drop and np.isnan(data.y).any()):
        fits = _fit_by_pattern(training, rule)
    else:
        return _fit_batch(training, rule)
    warn_aliased(fits)
    warn_about(fits)
    return MultiFit(fits, training) if several else fits[0]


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
    singles = [data] if data.y.ndim == 1 else [one_response(data, k) for k in range(data.y.shape[1])]
    singles = [without_missing(single) if drop else single for single in singles]
    chosen = (Training(one, select(fit_data, one, options, rule, choose_bounds), groups) for one in singles)
    return [fit_training(one, rule) for one in chosen]


def _fit_batch(training: Training, rule: str) -> MultiFit:
    """Fit the columns of y in one call, and make a Python object only for those that may need a warning."""
    data, options, groups = training
    count = data.y.shape[1]
    batch = core.fit(data.X, data.y.ravel(order="F"), count, data.weights, options, tested_groups(groups))
    fits = Lazy(count, lambda k: Fit(batch[k], rule, Training(one_response(data, k), options, groups)))
    columns = batch.columns()
    shifts = np.abs(columns["bulk_shift"]) / np.where(
        columns["bulk_scale"] > 0, columns["bulk_scale"], np.inf
    )
    worst = {columns["converged"].argmin(), shifts.argmax(), columns["rows_apart"].argmax()}
    warn_aliased(fits[:1])
    warn_about([fits[k] for k in sorted(worst)])
    return MultiFit(fits, training, batch)


def _fit_by_pattern(training: Training, rule: str) -> list[Fit]:
    """Fit the columns of y, in one call for all those that lack the same rows."""
    data, options, groups = training
    singles = [without_missing(one_response(data, k)) for k in range(data.y.shape[1])]
    patterns: dict[bytes, list[int]] = {}
    for k, absent in enumerate(np.isnan(data.y).T):
        patterns.setdefault(np.packbits(absent).tobytes(), []).append(k)
    fits: dict[int, Fit] = {}
    for members in patterns.values():
        responses, weights = np.concatenate([singles[k].y for k in members]), singles[members[0]].weights
        batch = core.fit(data.X, responses, len(members), weights, options, tested_groups(groups))
        for position, k in enumerate(members):
            fits[k] = Fit(batch[position], rule, Training(singles[k], options, groups))
    return [fits[k] for k in range(len(singles))]
