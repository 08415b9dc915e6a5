"""What a fit says of its training rows: residuals, clipping, and measures of fit."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.inputs import Data
from .._errors import InferenceError
from .._native import core
from .._options import make_options
from .._tuning.losses import huber_loss, root_mean_square, row_shares
from .effects import sum_of_effects
from .labeled import Coefficients, labeled
from .model import LinearModel

if TYPE_CHECKING:
    from .fit import Training

# What `per_row` gives a row that a formula dropped.
_WHEN_DROPPED = {"fitted": np.nan, "residuals": np.nan, "huber_weights": 0.0, "clipped": False}


class Diagnostics(LinearModel):
    """The part of `Fit` that reads the training rows again. Each value costs about one prediction."""

    huber_coef = Coefficients()
    huber_intercept: float
    tau: float
    _training: Training | None
    _fields: core.FitFields
    _r_squared: float | None = None

    def _rows(self, purpose: str) -> Training:
        if self._training is None:
            raise InferenceError(
                f"{purpose} need the training rows, which pickles leave out; compute them before pickling"
            )
        return self._training

    def _require_unchanged(self, fingerprint: int) -> None:
        if fingerprint != self._fields["fingerprint"]:
            raise ValueError("X, y or the weights have changed since the fit: fit again")

    def _unchanged_data(self, purpose: str) -> Data:
        data = self._rows(purpose).data
        if not isinstance(data, Data):
            raise ValueError("a fit on Dask gathers no values for single rows; y - fit.predict(X) is lazy")
        self._require_unchanged(core.fingerprint(data.X, data.y, data.weights, self._threads))
        return data

    def _fitted(self, huber: bool = False) -> np.ndarray:
        data, absorb = self._unchanged_data("diagnostics"), self._rows("diagnostics").options.absorb
        coef, intercept = (self.huber_coef, self.huber_intercept) if huber else (self.coef, self.intercept)
        fitted = core.predict(data.X, coef[np.newaxis], np.array([intercept]), self.bounds, self._threads)
        return np.ravel(fitted) + sum_of_effects(self._absorbed, absorb, huber)

    def _residuals(self, huber: bool = False) -> np.ndarray:
        fitted, data = self._fitted(huber), self._rows("diagnostics").data
        return np.where(True if data.weights is None else data.weights > 0, data.y - fitted, np.nan)

    def _by_row(self, values: Any) -> np.ndarray:
        return labeled(np.asarray(values), self._rows("diagnostics").data.index)

    @property
    def fitted(self) -> np.ndarray:
        """``predict(X)`` for the training rows."""
        return self._by_row(self._fitted())

    @property
    def residuals(self) -> np.ndarray:
        """``y - fitted``; NaN for rows of no weight, which the fit left out."""
        return self._by_row(self._residuals())

    @property
    def huber_weights(self) -> np.ndarray:
        """Each row's ``min(1, tau / |r|)``, r being its residual in the Huber fit; 0 if left out."""
        sizes = np.abs(self._residuals(huber=True))
        inside = (sizes <= self.tau).astype(np.float64)
        return self._by_row(np.divide(self.tau, sizes, out=inside, where=sizes > self.tau))

    @property
    def clipped(self) -> np.ndarray:
        """Whether each row's residual in the Huber fit lies outside `tau`."""
        return self._by_row(np.abs(self._residuals(huber=True)) > self.tau)

    def per_row(self) -> dict[str, np.ndarray]:
        """Return `fitted`, `residuals`, `huber_weights` and `clipped` for every row of the caller's table.

        Rows that a formula dropped get NaN, NaN, 0 and False, so ``data.assign(**fit.per_row())`` lines up.
        """
        columns = {name: np.asarray(getattr(self, name)) for name in _WHEN_DROPPED}
        if (kept := self.kept_rows) is not None:
            for name, values in columns.items():
                columns[name] = np.full(len(kept) + self.n_dropped, _WHEN_DROPPED[name])
                columns[name][kept] = values
        return columns

    @property
    def r_squared(self) -> float:
        """One minus the weighted squared residuals over the squares about y's mean; NaN if y is constant."""
        if self._r_squared is None:
            residuals, data = self._residuals(), self._rows("diagnostics").data
            shares = row_shares(data)
            # About one of its values, a constant y is exactly zero.
            y = data.y - data.y[shares.argmax()]
            total = root_mean_square(y - shares @ y, shares)
            self._r_squared = 1 - (root_mean_square(residuals, shares) / total) ** 2 if total else math.nan
        return self._r_squared

    @property
    def huber_r_squared(self) -> float:
        """One minus the Huber loss at `tau` over that of the best constant; NaN if y is constant."""
        residuals, data = self._residuals(huber=True), self._rows("diagnostics").data
        shares = row_shares(data)
        options = make_options(0, self.tau)._replace(threads=self._threads)
        level = core.fit(np.empty((len(data.y), 0)), data.y, 1, data.weights, options)[0]["huber_intercept"]
        both = np.where(shares > 0, [residuals, data.y - level], 0.0)
        unit = np.abs(both[1]).max()
        if unit == 0:
            return math.nan
        own, constant = huber_loss(both / unit, self.tau / unit) @ shares
        return float(1 - own / constant)

    def _known_r_squared(self) -> float:
        """Return `r_squared`, or NaN where the rows are on Dask, have changed or are gone."""
        with contextlib.suppress(ValueError):
            return self.r_squared
        return math.nan
