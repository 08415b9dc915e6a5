"""What every result shares: prediction with columns matched by name."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._data.frames import column_names, is_frame
from .._data.inputs import as_matrix, is_dask, shared_index
from .._data.labels import known_codes, label_columns, listed, match_columns
from .._errors import AliasedWarning, warn
from .._native import core
from .._options import thread_count
from .labeled import Coefficients
from .stored import Stored


class NewRows(NamedTuple):
    """The rows, among those given for prediction, that have one."""

    matrix: Any
    """What the coefficients multiply, before truncation."""
    effects: np.ndarray | None
    """The sum of each row's absorbed effects."""
    positions: np.ndarray | None = None
    """None if every row has a prediction."""
    total: int = 0

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Return results for all the rows given, with NaN at those that have none."""
        if self.positions is None:
            return values
        restored = np.full((self.total, *values.shape[1:]), np.nan)
        restored[self.positions] = values
        return restored


class LinearModel(Stored):
    """A linear predictor. Subclasses set the four attributes below."""

    coef = Coefficients()
    """(d,), or (k, d) for k responses or k points of a path."""
    intercept: Any
    """A number, or (k,)."""
    bounds: tuple[np.ndarray, np.ndarray] | None
    """Lower and upper truncation bounds of each column."""
    feature_names: list[str] | None
    # The threads that the fit was given; 0 stands for the CPUs available.
    _threads: int = 0
    _absorbed: Any = None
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

    @property
    def kept_rows(self) -> np.ndarray | None:
        """The positions in `data` of the rows that `fit_formula` kept. Pickles leave them out."""
        return None if self._encoder is None or self._encoder.kept is None else self._encoder.kept.copy()

    @property
    def terms(self) -> dict[str, list[int]] | None:
        """The positions in `coef` of each term of the formula."""
        return None if self._encoder is None else self._encoder.term_columns(self.feature_names)

    def _row_labels(self, labels: Any, name: str) -> Any:
        """Return labels for the rows fitted. After a formula, they may be given as columns' names."""
        return labels if self._encoder is None or labels is None else self._encoder.row_labels(labels, name)

    def _new_rows(self, X: Any, absorb: Any = None) -> NewRows:
        """Encode, match and check the rows to predict."""
        if absorb is not None and (self._absorbed is None or self._encoder is not None):
            raise ValueError("absorb is only for the result of fit(X, y, absorb=...)")
        expected = self.coef.shape[-1]
        if self._encoder is None:
            matrix, positions, total = as_matrix(match_columns(X, self.feature_names)), None, 0
            labels = None if self._absorbed is None else self._absorbed_labels(X, absorb, matrix.shape[0])
        else:
            matrix, positions, total, absorbed = self._encoder.encode(X)
            matrix = as_matrix(matrix if len(positions) else np.empty((0, expected)))
            positions, labels = None if len(positions) == total else positions, list(absorbed.values())
        if (found := matrix.shape[1]) != expected:
            hint = ". Pass a single row with shape (1, d)." if matrix.shape == (expected, 1) else ""
            raise ValueError(f"X has {found} columns, but the fit has {expected}{hint}")
        return NewRows(matrix, self._effects_at(labels) if labels else None, positions, total)

    def _absorbed_labels(self, X: Any, absorb: Any, rows: int) -> list[Any]:
        """Return a column of labels for each absorbed factor, from `absorb` or else from the frame X."""
        names = self._absorbed.names
        if absorb is None and not (is_frame(X) and set(names) <= set(column_names(X) or ())):
            raise ValueError(
                f"The fit absorbed {listed(names)}: pass the new rows' labels as predict(X, absorb=...)"
            )
        columns = label_columns(match_columns(X, names) if absorb is None else absorb, "absorb", rows)
        if len(set(names)) == len(names) and set(names) <= dict(columns).keys():
            columns = [(name, dict(columns)[name]) for name in names]
        if len(columns) != len(names) or any(len(column) != rows for _, column in columns):
            raise ValueError(f"absorb must have {len(names)} columns of {rows} labels, one for each row of X")
        for _, column in columns:
            shared_index(X=X, absorb=column)
        return [column for _, column in columns]

    def _effects_at(self, labels: list[Any]) -> np.ndarray:
        absorbed = self._absorbed
        codes = np.array(
            [known_codes(*each) for each in zip(labels, absorbed.levels, absorbed.names, strict=True)]
        )
        effects = np.asarray(sum(values[own] for values, own in zip(absorbed.values, codes, strict=True)))
        if absorbed.components is not None:
            components = np.array([each[own] for each, own in zip(absorbed.components, codes, strict=True)])
            effects[(components != components[0]).any(axis=0)] = np.nan
        complete = (codes >= 0).all(axis=0)
        if count := np.count_nonzero(complete & np.isnan(effects).reshape(len(effects), -1).any(axis=1)):
            warn(
                f"The prediction is NaN at {count} rows: a level had no weight in the fit, or no rows of the "
                "fit connect the row's levels",
                AliasedWarning,
            )
        effects[~complete] = np.nan
        return effects

    def _matrix(self, X: Any) -> Any:
        """Return new rows as the matrix that the coefficients multiply, if all have a prediction."""
        rows = self._new_rows(X)
        if rows.positions is not None:
            row = np.setdiff1d(np.arange(rows.total), rows.positions)[0]
            raise ValueError(f"X has a missing value at row {row}, so nothing can be predicted there")
        return rows.matrix

    def predict(self, X: Any, *, absorb: Any = None, n_jobs: int | None = None) -> Any:
        """Predict the response at new rows, truncating them as in the fit.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame of shape (n, d)
            If the fit had column names, a frame's columns are matched by name and others are ignored.
            After a formula, an incomplete row gets NaN. Dask input gives a lazy result.
        absorb : array_like of shape (n,) or (n, k), optional
            The rows' labels, after ``fit(X, y, absorb=...)``, unless X has them as columns.
        n_jobs : int, optional
            Threads; by default as in the fit.

        Returns
        -------
        ndarray of shape (n,), or (n, k) for k responses or k points of a path
        """
        if is_dask(X):
            from .._data.dask import predict_lazily

            if self._absorbed is not None:
                raise ValueError("A fit with absorbed effects cannot predict on Dask: pass X.compute()")
            return predict_lazily(self, X, n_jobs)
        rows = self._new_rows(X, absorb)
        coefs = np.ascontiguousarray(np.atleast_2d(self.coef), dtype=np.float64)
        intercepts = np.ascontiguousarray(self.intercept, dtype=np.float64)
        threads = self._threads if n_jobs is None else thread_count(n_jobs)
        predictions = core.predict(rows.matrix, coefs, intercepts, self.bounds, threads)
        predictions = predictions[:, 0] if self.coef.ndim == 1 else predictions
        return rows.restore(predictions if rows.effects is None else predictions + rows.effects)
