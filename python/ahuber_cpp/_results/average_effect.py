"""The average effect of changing one column of the data, as a contrast of the slopes."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.formula.reading import sources
from .._data.formula.syntax import factors_of
from .._data.sparse import as_dense
from .._errors import InferenceError
from .._tuning.losses import row_shares
from .labeled import positions
from .summary import column_labels

if TYPE_CHECKING:
    from .._data.inputs import Data
    from .fit import Fit

# Of a value's own size: the error of a central difference is about the square of this.
_STEP = 1e-5
# Values nearer to zero than this share of the column's range count as that large.
_LEAST_SIZE = 1e-5
# No smooth term makes this share of its whole change within one step.
_JUMP = 0.05


class Change:
    """The fitted rows' design, with one column of the data set to other values."""

    def __init__(self, fit: Fit, data: Data, column: Any) -> None:
        self.fit = fit
        self.shares = row_shares(data)
        self.used = self.shares > 0
        if fit._encoder is None:
            names = column_labels(fit.feature_names, len(fit.coef))
            position = positions([column], "column", names)[0]
            self.name = names[position]
            # No other column of X moves.
            self.moving: Any = [position]
            self.values: Any = as_dense(data.X[:, self.moving]).ravel().astype(np.float64)
            self.levels = None
        else:
            if column not in fit._encoder.table.names:
                raise ValueError(f"column is {column!r}, which is not a column of the data")
            parsed = fit._encoder.parsed
            absorbed = sources(parsed, factors_of(parsed.absorbed), fit._encoder.memory).values()
            if column in fit._encoder.dropped_variables or column in absorbed:
                raise InferenceError(
                    f"{column!r} is absorbed, or in a term dropped as aliased, so its effect is unknown"
                )
            self.name, self.moving = column, slice(None)
            self.values = fit._encoder.training_column(column)
            self.levels = fit._encoder.levels_of(column)

    def contrasts(self, values: Any, by: Any) -> dict[str, np.ndarray]:
        """Return, under a label, the mean change in the design for each comparison that is asked for."""
        if values is not None and by is not None:
            raise ValueError("pass values or by, not both")
        if by is not None:
            return {f"{self.name} + {by}": self._mean(self._at(self._shifted(by)) - self._at(self.values))}
        if values is None:
            values = self._default_values()
        if values is None:
            return {f"{self.name} (slope)": self._slope()}
        if np.ndim(values) != 1 or len(values) < 2:
            raise ValueError(f"values must list two or more values of {self.name!r}; got {values!r}")
        first, *others = values
        base = self._at(first)
        return {f"{self.name}: {one} vs {first}": self._mean(self._at(one) - base) for one in others}

    def _default_values(self) -> Any:
        if self.levels is not None:
            return self.levels
        if self.values.dtype.kind in "mM":
            raise ValueError(f"{self.name!r} holds times: pass by= a duration, or values=")
        distinct = np.unique(np.asarray(self.values)[self.used])
        if len(distinct) == 1:
            raise ValueError(f"{self.name!r} is constant, so its effect is unknown")
        return distinct.tolist() if len(distinct) == 2 or self.values.dtype.kind == "O" else None

    def _shifted(self, by: Any) -> Any:
        kind = self.values.dtype.kind
        if kind not in "iufmM" or (kind in "iuf") != isinstance(by, numbers.Real):
            raise ValueError(f"{by!r} cannot be added to {self.name!r}: pass values= to compare")
        return self.values + by

    def _at(self, values: Any) -> Any:
        if self.fit._encoder is None:
            matrix = np.full(len(self.shares), values, dtype=np.float64)[:, np.newaxis]
        else:
            matrix = self.fit._encoder.matrix_with(self.name, values)
        if self.fit.bounds is None:
            return matrix
        lower, upper = self.fit.bounds
        return np.clip(as_dense(matrix), lower[self.moving], upper[self.moving])

    def _mean(self, change: Any, per: Any = 1.0) -> np.ndarray:
        contrast = np.zeros(len(self.fit.coef))
        contrast[self.moving] = (self.shares / per) @ change
        if not np.isfinite(contrast).all():
            raise ValueError(f"The model is not defined at those values of {self.name!r}")
        return contrast

    def _slope(self) -> np.ndarray:
        """Return the mean derivative, by central differences that stay in the range that splines know."""
        values = np.asarray(self.values, dtype=np.float64)
        least, most = values[self.used].min(), values[self.used].max()
        values = values.clip(least, most)
        steps = _STEP * np.abs(values).clip(_LEAST_SIZE * (most - least), most - least)
        below, above = np.maximum(values - steps, least), np.minimum(values + steps, most)
        start = self._at(below)
        change = self._at(above) - start
        local, whole = (as_dense(abs(one).max(axis=0)).ravel() for one in (change, self._at(most) - start))
        if ((whole > 0) & ((local == 0) | (local > _JUMP * whole))).any():
            raise ValueError(f"The model jumps with {self.name!r}, so it has no slope: pass by= or values=")
        return self._mean(change, above - below)
