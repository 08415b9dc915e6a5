"""Fit a model written as a formula."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._data.encoder import Encoder, as_frame
from ._data.inputs import as_vector
from ._fit import fit
from ._optional import require
from ._penalized import fit_penalized


def _usable_names(formula: str, frame: Any, scope: Mapping[str, Any]) -> dict[str, Any]:
    """Return the caller's functions and constants that the formula mentions.

    Row data outside the frame is left out: it could not be aligned, nor found again at prediction.
    """
    transforms = require("formulaic.transforms").TRANSFORMS
    usable = {}
    for name in set(re.findall(r"\w+", formula)).intersection(scope).difference(frame.columns):
        value = scope[name]
        if callable(value) or (name not in transforms and not _holds_rows(value, len(frame))):
            usable[name] = value
    return usable


def _holds_rows(value: Any, rows: int) -> bool:
    if isinstance(value, (list, tuple)):
        return len(value) == rows
    shape = getattr(value, "shape", None)
    return isinstance(shape, tuple) and shape[:1] == (rows,)


def _refuse(flawed: np.ndarray, index: Any, what: str) -> None:
    """Give the row's label: the solver's own message would count only the rows that were kept."""
    if flawed.any():
        raise ValueError(f"{what} at the row of data labelled {index[flawed][0]}")


def fit_formula(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    groups: Any = None,
    context: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Fit an adaptive Huber regression written as a formula.

    Parameters
    ----------
    formula : str
        ``"response ~ terms"`` in formulaic's syntax, such as ``"spend ~ log(age) + C(plan) * female"``.
        ``0 +`` removes the intercept, and ``"a + b ~ x"`` fits several responses. A formula is run as
        Python code, so do not take one from an untrusted source.
    data : pandas or polars frame, Arrow table, or dict of columns
        Rows are dropped where the response, a term, the weight or the group is missing.
    weights : str or array_like, optional
        A column's name, or one weight per row of `data`.
    groups : str or array_like, optional
        A column's name, or one label per row of `data`. Standard errors are then clustered by group.
    context : mapping, optional
        Functions and constants that the formula uses. By default, those in the caller's scope.
    **options
        Passed to `fit`; or to `fit_penalized`, if `alpha` or `penalty` is among them.

    Returns
    -------
    Fit, MultiFit or PenalizedFit
        Its ``n_dropped`` counts the incomplete rows. Its ``predict`` takes a frame with the original
        columns, and raises a ValueError on a missing value or an unseen category.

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
    if "fit_intercept" in options:
        raise ValueError("fit_intercept is set by the formula: write 'y ~ 0 + x' for no intercept")
    frame = as_frame(data, "data")
    if context is None:
        caller = sys._getframe(1)
        context = {**caller.f_globals, **caller.f_locals}
    given = {name: value for name, value in (("weights", weights), ("groups", groups)) if value is not None}
    reserved = [value for value in given.values() if isinstance(value, str)]
    encoder = Encoder(formula, frame, reserved, _usable_names(formula, frame, context))

    columns = {name: encoder.column(value, name) for name, value in given.items()}
    incomplete = np.zeros(len(frame), dtype=bool)
    for values in columns.values():
        incomplete |= require("pandas").isna(values)
    X, y, options["fit_intercept"] = encoder.learn(incomplete)
    for term, values in (*y.items(), *X.items()):
        _refuse(np.isinf(as_vector(values, term)), X.index, f"{term} is infinite")
    if weights is not None:
        options["weights"] = kept = as_vector(columns["weights"], "weights")[encoder.kept]
        _refuse((kept < 0) | np.isinf(kept), X.index, "weights is negative or infinite")
    if groups is not None:
        encoder.groups = columns["groups"][encoder.kept]

    if "alpha" in options or "penalty" in options:
        result: Any = fit_penalized(X, y, groups=encoder.groups, **options)
    else:
        result = fit(X, y, **options)
    result._encoder = encoder
    if getattr(result, "path", None) is not None:
        result.path._encoder = encoder
    return result
