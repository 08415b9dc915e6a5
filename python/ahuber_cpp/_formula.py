"""Fit a model written as a formula."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any, overload

import numpy as np

from ._data.encoder import Encoder, refuse_rows
from ._data.formula.syntax import INTERCEPT
from ._data.formula.table import Table, names_among
from ._data.frames import NamedMatrix
from ._data.inputs import as_vector
from ._data.labels import encode_labels, listed
from ._data.sparse import as_dense
from ._errors import AliasedWarning, MeanShiftWarning, substituting, warn
from ._fit import fit
from ._optional import require
from ._penalized import fit_penalized
from ._results.fit import Fit
from ._results.multi import MultiFit
from ._results.penalized import PenalizedFit

# A row breaks a relation between columns if it misses by this share of their ranges.
_RELATION_TOLERANCE = 1e-6


@overload
def fit_formula(
    formula: str,
    data: Any,
    *,
    alpha: float | str,
    weights: Any = None,
    groups: Any = None,
    context: Mapping[str, Any] | None = None,
    **options: Any,
) -> PenalizedFit: ...
@overload
def fit_formula(
    formula: str,
    data: Any,
    *,
    penalty: str,
    weights: Any = None,
    groups: Any = None,
    context: Mapping[str, Any] | None = None,
    **options: Any,
) -> PenalizedFit: ...
@overload
def fit_formula(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    groups: Any = None,
    context: Mapping[str, Any] | None = None,
    **options: Any,
) -> Fit: ...
def fit_formula(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    groups: Any = None,
    context: Mapping[str, Any] | None = None,
    **options: Any,
) -> Fit | MultiFit | PenalizedFit:
    """Fit an adaptive Huber regression written as a formula.

    Parameters
    ----------
    formula : str
        ``"response ~ terms"`` in formulaic's syntax, such as ``"spend ~ log(age) + C(plan) * female"``.
        ``0 +`` removes the intercept, ``"a + b ~ x"`` fits several responses, and ``"y ~ x | firm + year"``
        absorbs effects. A formula is run as Python code, so do not take one from an untrusted source.
    data : pandas or polars frame, Arrow table, or dict of columns
        Rows are dropped where a column that the formula uses, a term, the weight or a group is missing.
    weights : str or array_like, optional
        A column's name, or one weight per row of `data`.
    groups : str, list of two str, or array_like, optional
        Columns' names, or one label per row of `data`. Standard errors are then clustered by group.
    context : mapping, optional
        Functions and constants that the formula uses. By default, those in the caller's scope.
    **options
        Passed to `fit`; or to `fit_penalized`, if `alpha` or `penalty` is among them.

    Returns
    -------
    Fit, MultiFit or PenalizedFit
        Its ``n_dropped`` counts the incomplete rows, and ``kept_rows`` places the others. Its ``predict``
        takes a frame with the original columns; an incomplete row gets NaN, and an unseen level is an error.

    Warns
    -----
    AliasedWarning
        If columns are constant or depend on earlier ones. Unless the fit is penalised, they are dropped.

    Examples
    --------
    >>> data = {"y": [1, 3, 5, 8, 10, 12, None], "x": [0, 1, 2, 0, 1, 2, 3], "arm": list("aaabbbb")}
    >>> result = fit_formula("y ~ x + arm", data)
    >>> result.feature_names, result.coef.round(6).tolist(), result.n_dropped
    (['x', 'arm[T.b]'], [2.0, 7.0], 1)
    """
    require("formulaic")
    if not isinstance(formula, str):
        raise ValueError(f"formula must be a string such as 'y ~ x', not {type(formula).__name__}")
    for option, spelling in (("fit_intercept", "'y ~ 0 + x' for no intercept"), ("absorb", "'y ~ x | firm'")):
        if option in options:
            raise ValueError(f"{option} is set by the formula: write {spelling}")
    if context is None:
        caller = sys._getframe(1)
        context = ChainMap(caller.f_locals, caller.f_globals)
    table = Table(data, "data")
    encoder = Encoder(formula, table, names_among(weights, len(table)) + names_among(groups, len(table)))
    penalized = "alpha" in options or "penalty" in options
    if penalized and encoder.parsed.absorbed:
        raise ValueError(
            "A penalised fit cannot absorb effects: write them as terms, such as C(firm), with a "
            "penalty_factor of 0"
        )

    complete = np.ones(len(table), dtype=bool)
    if groups is not None:
        for column in table.columns_for(groups, "groups"):
            complete &= column.notna().to_numpy()
    if weights is not None:
        weights = _weights(table, weights)
        complete &= ~np.isnan(weights)
    X, y, absorbed = encoder.learn(complete, complete if weights is None else weights != 0, context)

    options["fit_intercept"] = INTERCEPT in encoder.parsed.terms
    if weights is not None:
        options["weights"] = kept = weights[encoder.kept]
        refuse_rows((kept < 0) | np.isinf(kept), X.index, "weights is negative or infinite")
    if groups is not None:
        options["groups"] = encode_labels(encoder.row_labels(groups, "groups"), "groups")
    if absorbed:
        options["absorb"] = encode_labels(absorbed, "absorb")

    if encoder.n_dropped and isinstance(options.get("cv"), (list, tuple, Iterator)):
        options["cv"] = [[_among_kept(rows, encoder) for rows in split] for split in options["cv"]]

    result = fit_penalized(X, y, **options) if penalized else _fit_without_aliased(X, y, encoder, options)
    result._encoder = encoder
    if isinstance(result, PenalizedFit) and result.path is not None:
        result.path._encoder = encoder
    return result


def _among_kept(rows: Any, encoder: Encoder) -> np.ndarray:
    """Return where some rows of the data, given as positions or a mask, lie among those that were kept."""
    rows, total = np.asarray(rows), len(encoder.table)
    if rows.dtype.kind not in "biu" or (rows.dtype == bool and len(rows) != total) or (rows >= total).any():
        raise ValueError(f"cv must hold pairs of positions among the {total} rows of data")
    return np.flatnonzero(np.isin(encoder.kept, np.arange(total)[rows]))


def _weights(table: Table, given: Any) -> np.ndarray:
    columns = table.columns_for(given, "weights")
    if len(columns) > 1:
        raise ValueError("weights must be one column")
    return as_vector(columns[0], "weights")


def _fit_without_aliased(X: NamedMatrix, y: NamedMatrix, encoder: Encoder, options: dict[str, Any]) -> Any:
    """Fit, and if columns depend on earlier ones fit again without them, as R does."""
    if empty := sorted(set(map(encoder.parsed.name, encoder.parsed.terms)).difference(X.terms or (), [""])):
        warn(f"Dropped as aliased, for having a category with one level: {listed(empty)}", AliasedWarning)
    with substituting({AliasedWarning: None}):
        result = fit(X, y, **options)
    aliased = list((result[0] if isinstance(result, MultiFit) else result).aliased)
    if not aliased:
        return result
    rest = encoder.drop_columns(X, aliased)
    encoder.relation, encoder.relation_effects, involved = _relation(X, rest, aliased, options)
    if "absorb" in options:
        sources = "the absorbed effects or earlier columns"
    else:
        sources = f"earlier columns ({listed(involved)})" if involved else "earlier columns"
    names = listed([X.columns[column] for column in aliased])
    warn(f"Dropped as aliased, being constant or determined by {sources}: {names}", AliasedWarning)
    if isinstance(bounds := options.get("truncate"), (tuple, list, np.ndarray)) and np.iterable(bounds):
        options["truncate"] = tuple(_without(bound, aliased, X.columns) for bound in bounds)
    # The fitted values are the same, so the first fit has said what there is to say about them.
    with substituting({MeanShiftWarning: None}):
        return fit(rest, y, **options)


def _without(bound: Any, aliased: list[int], names: list[str]) -> Any:
    """Return a truncation bound for the columns that remain."""
    if hasattr(bound, "items"):
        dropped = {names[column] for column in aliased}
        return {name: value for name, value in bound.items() if name not in dropped}
    return np.delete(bound, aliased) if np.ndim(bound) else bound


def _relation(
    X: NamedMatrix, rest: NamedMatrix, aliased: list[int], options: dict[str, Any]
) -> tuple[tuple[np.ndarray, float, float], Any, list[str]]:
    """Return v, c and a slack with ``|x'v + c| <= slack`` at the training rows, and the kept columns in it.

    A new row's prediction is the same whichever columns are dropped only if it keeps every relation between
    them. One random mixture of the relations stands for all, since a row that breaks any breaks that too.
    """
    weights = options.get("weights")
    values = X.values if weights is None else X.values[weights > 0]
    low, high = (as_dense(end).ravel() for end in (values.min(0), values.max(0)))
    ranges = np.where(high > low, high - low, np.where(high == 0, 1.0, np.abs(high)))
    multipliers = np.zeros(len(X.columns))
    multipliers[aliased] = np.random.default_rng(0).uniform(1, 2, len(aliased)) / ranges[aliased]
    shared = {
        name: options[name] for name in ("weights", "fit_intercept", "n_jobs", "absorb") if name in options
    }
    with substituting({AliasedWarning: None}):
        mixture = fit(rest.values, X.values @ multipliers, tau=np.inf, **shared)
    kept = np.delete(np.arange(len(X.columns)), aliased)
    multipliers[kept] = -np.asarray(mixture.coef)
    misses = np.asarray(mixture.residuals)
    slack = _RELATION_TOLERANCE + 2 * np.abs(misses if weights is None else misses[weights > 0]).max()
    involved = [X.columns[j] for j in kept if abs(multipliers[j]) * ranges[j] > _RELATION_TOLERANCE]
    effects = mixture._absorbed and (mixture._absorbed.levels, mixture._absorbed.values)
    return (multipliers, -float(mixture.intercept), float(slack)), effects, involved
