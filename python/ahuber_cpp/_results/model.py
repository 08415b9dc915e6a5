"""What every result shares: prediction with columns matched by name."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from .._data.frames import column_names, take_columns
from .._data.inputs import as_matrix, is_dask
from .._native import core
from .stored import Stored


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def match_columns(X: Any, feature_names: list[str] | None) -> Any:
    """Return the columns of a frame that the fit used, in its order. Other inputs go by position."""
    names = None if feature_names is None or len(getattr(X, "shape", ())) == 1 else column_names(X)
    if feature_names is None or names is None or names == list(feature_names):
        return X
    counts = Counter(names)
    if missing := [name for name in feature_names if name not in counts]:
        raise ValueError(f"X lacks columns that the fit used: {_listed(missing)}")
    if repeated := [name for name, uses in Counter(feature_names).items() if uses > 1 or counts[name] > 1]:
        raise ValueError(
            f"The columns of X cannot be matched by name, since these repeat: {_listed(repeated)}"
        )
    positions = {name: position for position, name in enumerate(names)}
    return take_columns(X, [positions[name] for name in feature_names])


class LinearModel(Stored):
    """A linear predictor. Subclasses set the four attributes below."""

    coef: np.ndarray
    """(d,), or (k, d) for k responses or k points of a path."""
    intercept: Any
    """A number, or (k,)."""
    bounds: tuple[np.ndarray, np.ndarray] | None
    """Lower and upper truncation bounds of each column."""
    feature_names: list[str] | None
    # Set by `fit_formula`.
    _encoder: Any = None

    @property
    def formula(self) -> str | None:
        """The formula, for a result of `fit_formula`."""
        return None if self._encoder is None else self._encoder.formula

    @property
    def n_dropped(self) -> int:
        """The count of incomplete rows that `fit_formula` left out."""
        return 0 if self._encoder is None else self._encoder.n_dropped

    def _row_groups(self, groups: Any) -> Any:
        """Return the groups of the rows fitted. After a formula, `groups` may name a column."""
        return groups if self._encoder is None else self._encoder.row_groups(groups)

    def _matrix(self, X: Any) -> Any:
        """Return new rows as the matrix that the coefficients multiply, before truncation."""
        if self._encoder is not None:
            X = self._encoder.encode(X)
        matrix = as_matrix(match_columns(X, self.feature_names))
        found, expected = matrix.shape[1], self.coef.shape[-1]
        if found != expected:
            hint = ". Pass a single row with shape (1, d)." if matrix.shape == (expected, 1) else ""
            raise ValueError(f"X has {found} columns, but the fit has {expected}{hint}")
        return matrix

    def predict(self, X: Any) -> Any:
        """Predict the response at new rows, truncating them as in the fit.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame of shape (n, d)
            If the fit had column names, a frame's columns are matched by name and others are ignored.
            Dask input gives a lazy result.

        Returns
        -------
        ndarray of shape (n,), or (n, k) for k responses or k points of a path
        """
        if is_dask(X):
            from .._data.dask import predict_lazily

            return predict_lazily(self, X)
        coefs = np.ascontiguousarray(np.atleast_2d(self.coef), dtype=np.float64)
        intercepts = np.ascontiguousarray(self.intercept, dtype=np.float64)
        predictions = core.predict(self._matrix(X), coefs, intercepts, self.bounds, 0)
        return predictions[:, 0] if self.coef.ndim == 1 else predictions
