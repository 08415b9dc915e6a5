"""Double selection (Belloni, Chernozhukov and Hansen, 2014): which columns to refit beside a given one."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from .._data.inputs import Data
from .._data.sparse import as_dense
from .._fit import fit
from .._penalized import fit_penalized
from .._results.fit import Fit
from .losses import root_mean_square, row_shares

# The penalty is this margin over the noise's largest correlation with any column, as bounded with
# probability 1 - _MISS / log n.
_MARGIN, _MISS = 1.1, 0.1
# The noise is measured again until it falls by less than this factor.
_SETTLED, _MOST_ROUNDS = 0.95, 15
# A column that others explain to this share of its spread has nothing left to select by.
_EXPLAINED = 1e-6
# Cross-validation also picks columns that fit only noise. As controls they would widen the interval, and hide
# noise from its standard error. So a pick must stand this many standard errors clear.
_CLEAR = 3.0
# Controls take at most this share of the rows, or the residuals would say little about the noise.
_MOST_CONTROLS = 0.5


class Refits:
    """Unpenalised fits on a few columns of a penalised fit's rows."""

    def __init__(self, penalized: Any, groups: Any, n_jobs: int | None) -> None:
        self.model, self.groups = penalized, groups
        self.data: Data = penalized._training.data
        options, factors = penalized._training.options, penalized._training.factors
        self.shared: dict[str, Any] = {
            "weights": self.data.weights,
            "weight_type": options.weight_type.name,
            "fit_intercept": options.fit_intercept,
            "n_jobs": (options.threads or None) if n_jobs is None else n_jobs,
        }
        self.shares = row_shares(self.data)
        self.factors = np.ones(self.data.X.shape[1]) if factors is None else factors
        constant: dict[str, Any] = {**self.shared, "fit_intercept": True}
        self.n = fit(self._columns([]), self.data.y, tau=np.inf, **constant).n_samples
        clear = self._clear_picks()
        self.for_y = [column for column in self._by_strength(penalized) if column in clear]

    def refit(self, column: int) -> Fit:
        """Regress y on the controls and, last, this column."""
        forced = [other for other in np.flatnonzero(self.factors == 0).tolist() if other != column]
        # Each lasso's strongest picks come first, in case there is no room for all.
        ranked = sorted(pair for picks in (self.for_y, self._predictors(column)) for pair in enumerate(picks))
        optional = [other for other in dict.fromkeys(other for _, other in ranked) if other != column]
        optional = [other for other in optional if self.factors[other] > 0]
        controls = sorted(forced + optional[: max(int(_MOST_CONTROLS * self.n) - len(forced), 0)])
        tau = self.model.tau if self.model.tau_rule == "fixed" else self.model.tau_rule
        block = self._columns([*controls, column])
        result = fit(block, self.data.y, tau=tau, groups=self.groups, **self.shared)
        # HAC errors put the rows in the order of their index, if it holds dates.
        training = result._rows("standard errors")
        result._training = training._replace(data=training.data._replace(index=self.data.index))
        return result

    def _columns(self, positions: Any) -> np.ndarray:
        block = as_dense(self.data.X[:, positions], np.float64)
        bounds = self.model.bounds
        return block if bounds is None else block.clip(bounds[0][positions], bounds[1][positions])

    def _by_strength(self, lasso: Any) -> list[int]:
        """Return the selected columns, by falling effect of one standard deviation."""
        block = self._columns(lasso.selected)
        block = (block - np.einsum("i,ij->j", self.shares, block)) * lasso.coef[lasso.selected]
        strengths = [-root_mean_square(column, self.shares) for column in block.T]
        return list(lasso.selected[np.argsort(strengths, kind="stable")].tolist())

    def _clear_picks(self) -> set[int]:
        """Return the fit's columns that would have a clear correlation with its scores if left out."""
        model, shares = self.model, self.shares
        block, coef = self._columns(model.selected), model.coef[model.selected]
        residuals = np.where(shares > 0, self.data.y - model.huber_intercept - block @ coef, 0)
        scores = residuals.clip(-model.tau, model.tau)
        inside, noise = shares[scores == residuals].sum(), root_mean_square(scores, shares)
        if self.shared["fit_intercept"]:
            block = block - shares @ block
        clear = set()
        for column, values, slope in zip(model.selected.tolist(), block.T, coef, strict=True):
            spread = root_mean_square(values, shares)
            pull = abs((shares * scores) @ (values / spread)) + inside * abs(slope) * spread
            if pull * math.sqrt(self.n) >= _CLEAR * noise:
                clear.add(column)
        return clear

    def _noise(self, target: np.ndarray, positions: list[int]) -> float:
        """Return the standard deviation of what least squares on these columns leaves of `target`."""
        block = self._columns(positions)
        if not positions and not self.shared["fit_intercept"]:
            return root_mean_square(target, self.shares)
        line = fit(block, target, tau=np.inf, **self.shared)
        freedom = max(self.n - line.rank, 1.0)
        return root_mean_square(target - line.predict(block), self.shares) * math.sqrt(self.n / freedom)

    def _predictors(self, column: int) -> list[int]:
        """Return what a lasso of this column on the others selects, at a penalty just above the noise."""
        target = self._columns([column])[:, 0]
        factors = np.where(np.isinf(self.factors), np.inf, self.factors > 0)
        factors[column] = np.inf
        candidates = int(np.count_nonzero(factors == 1))
        tail = _MISS / math.log(max(self.n, 3)) / (2 * max(candidates, 1))
        level = -_MARGIN * NormalDist().inv_cdf(tail) / math.sqrt(self.n)
        noise = spread = self._noise(target, [])
        selected: list[int] = []
        for _ in range(_MOST_ROUNDS if candidates else 0):
            if noise <= _EXPLAINED * spread:
                break
            options: Any = {"penalty_factor": factors, "truncate": self.model.bounds, "progress": False}
            lasso = fit_penalized(
                self.data.X, target, alpha=level * noise, tau=np.inf, **options, **self.shared
            )
            selected = self._by_strength(lasso)
            previous, noise = noise, self._noise(target, selected)
            if noise > _SETTLED * previous:
                break
        return selected
