"""Results of unpenalised fits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ._model import LinearModel
from ._options import Options


class Training(NamedTuple):
    """What a fit was given. The arrays are the caller's own, not copies."""

    data: Any
    """`Data` in memory, or `Partitions` on Dask."""
    options: Options


class Fit(LinearModel):
    """An adaptive Huber regression, in the units of the input.

    Attributes
    ----------
    coef : ndarray of shape (d,)
    intercept : float
    tau : float
        The Huber threshold. `coef` and `huber_intercept` minimise the loss at this value.
    tau_rule : str
        How `tau` was chosen: the rule's name, or "fixed".
    huber_intercept : float
        The intercept before the mean step.
    converged : bool
    termination : {"converged", "iteration_limit", "stalled"}
    n_iter : int
        Steps of the solver.
    n_passes : int
        Passes over the rows, which on Dask are rounds of tasks.
    optimality : float
        An upper bound on the cosine between the clipped residuals and any column.
    clipped_share : float
        The share of the weight on rows outside `tau`.
    n_samples : float
        Rows of positive weight, or the total of frequency weights.
    rank : int
        The rank of X, with the intercept.
    aliased : list of int
        Columns that are constant or depend on earlier ones.
    bounds : (ndarray, ndarray) or None
        Truncation bounds, which `predict` applies again.
    feature_names : list of str or None
    """

    _transient = ("_training", "_working_coefs", "_fingerprint")

    def __init__(self, fields: tuple[Any, ...], tau_rule: str, training: Training) -> None:
        (
            self.coef,
            self.intercept,
            self.tau,
            self.termination,
            self.n_iter,
            self.optimality,
            self.huber_intercept,
            self.clipped_share,
            self._bulk_scale,
            self._ladder,
            self.bounds,
            self.rank,
            self.aliased,
            self.n_samples,
            self.n_passes,
            self._working_coefs,
            self._fingerprint,
        ) = fields
        self.tau_rule = tau_rule
        self.fit_intercept = training.options.fit_intercept
        self.feature_names = training.data.feature_names
        self._training = training

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance."""
        return bool(self.termination == "converged")

    def __repr__(self) -> str:
        coef = np.array2string(self.coef, precision=4, threshold=10, separator=", ", max_line_width=1000)
        return (
            f"Fit(intercept={self.intercept:.4g}, coef={coef}, tau={self.tau:.4g} ({self.tau_rule}), "
            f"converged={self.converged})"
        )


class MultiFit(LinearModel):
    """Fits of k responses on one design. Index it, by position or name, for one response's `Fit`.

    Attributes
    ----------
    coef : ndarray of shape (k, d)
    intercept, tau, converged, n_iter, optimality : ndarray of shape (k,)
    response_names : list of str or None
    """

    def __init__(self, fits: list[Fit], response_names: list[str] | None) -> None:
        self.fits = fits
        self.response_names = response_names
        self.feature_names = fits[0].feature_names
        self.bounds = fits[0].bounds
        self.coef = np.array([fit.coef for fit in fits])
        self.intercept = np.array([fit.intercept for fit in fits])
        self.tau = np.array([fit.tau for fit in fits])
        self.converged = np.array([fit.converged for fit in fits])
        self.n_iter = np.array([fit.n_iter for fit in fits])
        self.optimality = np.array([fit.optimality for fit in fits])

    def predict(self, X: Any) -> Any:
        """Predict every response at new rows, each with its own truncation bounds; see `Fit.predict`."""
        if all(np.array_equal(fit.bounds or (), self.bounds or ()) for fit in self.fits):
            return super().predict(X)
        return np.stack([fit.predict(X) for fit in self.fits], axis=1)

    def __len__(self) -> int:
        return len(self.fits)

    def __iter__(self) -> Iterator[Fit]:
        return iter(self.fits)

    def __getitem__(self, response: int | str) -> Fit:
        if not isinstance(response, str):
            return self.fits[response]
        if response not in (self.response_names or ()):
            raise KeyError(response)
        return self.fits[list(self.response_names or ()).index(response)]

    def __repr__(self) -> str:
        return (
            f"MultiFit({len(self)} responses, {self.coef.shape[1]} columns, converged={self.converged.all()})"
        )
