"""Results of unpenalised fits."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np

from .._data.inputs import Data
from .._errors import InferenceError
from .._native import core
from .._options import TAU_RULES, Options, thread_count
from .._progress import progress_bar
from .inference import Inference
from .model import LinearModel
from .report import summarize
from .request import Request, group_labels, make_request, uses_groups
from .summary import Summary


class Training(NamedTuple):
    """What a fit was given. The arrays are the caller's own, not copies."""

    data: Any
    """`Data` in memory, or `Partitions` on Dask."""
    options: Options


class Ladder(NamedTuple):
    """Huber fits at falling thresholds, before the mean step. Only the chosen rung is solved in full."""

    taus: np.ndarray
    coefs: np.ndarray
    """(rungs, d)"""
    intercepts: np.ndarray
    chosen: int
    """The rung that ``tau="auto"`` keeps."""


def _formula_text(model: LinearModel) -> str:
    dropped = f"n_dropped={model.n_dropped}, " if model.n_dropped else ""
    return "" if model.formula is None else f"{model.formula!r}, {dropped}"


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
        Columns that are constant or depend on others.
    bounds : (ndarray, ndarray) or None
        Truncation bounds, which `predict` applies again.
    feature_names : list of str or None
    """

    _transient = ("_training", "_working_coefs", "_fingerprint")

    def __init__(self, fields: core.FitFields, tau_rule: str, training: Training) -> None:
        self.coef = fields["coef"]
        self.intercept = fields["intercept"]
        self.tau = fields["tau"]
        self.termination = fields["termination"]
        self.n_iter = fields["n_iter"]
        self.optimality = fields["optimality"]
        self.huber_intercept = fields["huber_intercept"]
        self.clipped_share = fields["clipped_share"]
        self._bulk_scale = fields["bulk_scale"]
        self.bounds = fields["bounds"]
        self.rank = fields["rank"]
        self.aliased = fields["aliased"]
        self.n_samples = fields["n_samples"]
        self.n_passes = fields["n_passes"]
        self._working_coefs = fields["working_coefs"]
        self._fingerprint = fields["fingerprint"]
        ladder = fields["ladder"]
        self._ladder: Any = ladder and (
            ladder["taus"],
            ladder["coefs"].T,
            ladder["intercepts"],
            ladder["chosen"],
        )
        self.tau_rule = tau_rule
        self.fit_intercept = training.options.fit_intercept
        self.feature_names = training.data.feature_names
        self._training: Training | None = training
        self._inferences: dict[tuple[Any, ...], Inference] = {}

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance."""
        return bool(self.termination == "converged")

    def inference(
        self,
        cov_type: str | None = None,
        groups: Any = None,
        maxlags: int | None = None,
        target: str | None = None,
        *,
        n_boot: int = 500,
        random_state: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Inference:
        """Compute standard errors, intervals and p-values. Results are cached, and survive pickling.

        Parameters
        ----------
        cov_type : {"HC3", "HC1", "cluster", "HAC", "bootstrap"}, optional
            By default "HC3"; or "cluster" given `groups`, or "HAC" given `maxlags`.
        groups : array_like of shape (n,) or str, optional
            Each row's cluster, or after `fit_formula` a column's name. The bootstrap takes groups too.
        maxlags : int, optional
            For "HAC", with the rows in time order. By default ``floor(4 * (n / 100) ** (2 / 9))``.
        target : {"mean", "huber"}, optional
            What the intervals are for: the conditional mean's coefficients, or the Huber coefficients at
            the fitted `tau`. By default "huber" for a numeric or classical `tau`, and otherwise "mean".
        n_boot, random_state : int, default 500 and 0
            The bootstrap's number of refits, and its seed.
        n_jobs : int, optional
            Threads; by default as in the fit. The count changes no bit of the result.
        progress : bool, optional
            Show a bar for the bootstrap. By default only long runs in a terminal or notebook get one.

        Returns
        -------
        Inference

        Raises
        ------
        InferenceError
            If the data cannot support standard errors (aliased columns, too few rows, one cluster, an
            exact fit), or the fit was unpickled before they were computed.
        ValueError
            For bad options, or if the arrays have changed since the fit.
        """
        if target is None:
            target = "huber" if self.tau_rule in ("fixed", "classical") else "mean"
        # A formula's groups are not pickled, so results that use them are also filed under what was asked.
        named = groups is not None
        asked = make_request(cov_type, named, maxlags, target, n_boot, random_state)
        alias = (*asked, cov_type is None and self._encoder is not None, groups)
        has_alias = not named or isinstance(groups, str)
        if has_alias and alias in self._inferences:
            return self._inferences[alias]
        if self._training is None and self._encoder is not None and has_alias:
            self._rows("standard errors")

        groups = self._row_groups(groups)
        request = make_request(cov_type, groups is not None, maxlags, target, n_boot, random_state)
        if not uses_groups(request, named, groups is not None):
            groups = None
        result = self._infer(request, groups, n_jobs, progress)
        if has_alias:
            self._inferences[alias] = result
        return result

    def _infer(self, request: Request, groups: Any, n_jobs: int | None, progress: bool | None) -> Inference:
        key = None
        if self._training is None or isinstance(self._training.data, Data):
            if groups is not None:
                from hashlib import sha256

                groups = group_labels(groups, self._training and self._training.data)
            key = (*request, None if groups is None else sha256(groups).digest())
            if key in self._inferences:
                return self._inferences[key]
        data, options = self._rows("standard errors")
        if key is None:
            rows = (data if groups is None else data.with_groups(groups)[0]).send
        else:
            rows = (data.X, data.y, data.weights, groups)
        if n_jobs is not None:
            options = options._replace(threads=thread_count(n_jobs))
        with progress_bar(request.n_boot, "bootstrap", request.resamples and progress) as bar:
            fields = core.infer(rows, self, options, tuple(request), bar.update)
        model = copy.copy(self)
        model._training, model._inferences = None, {}
        result = Inference(fields, request, model)
        if key is not None:
            self._inferences[key] = result
        return result

    def conf_int(self, level: float = 0.95, **options: Any) -> np.ndarray:
        """Return confidence intervals for the intercept, if there is one, and the slopes.

        Parameters
        ----------
        level : float, default 0.95
        **options
            Passed to `inference`.

        Returns
        -------
        ndarray of shape (d + 1, 2)
        """
        return self.inference(**options).conf_int(level)

    def summary(self, level: float = 0.95, **options: Any) -> Summary:
        """Describe the fit in a table with intervals, or with the reason why there are none.

        Parameters
        ----------
        level : float, default 0.95
        **options
            Passed to `inference`.

        Returns
        -------
        Summary
            It prints as text, shows as HTML in a notebook, and has ``to_frame()``.
        """
        return summarize(self, level, options)

    def _rows(self, purpose: str) -> Training:
        if self._training is None:
            raise InferenceError(
                f"{purpose} need the training rows, which pickles leave out; compute them before pickling"
            )
        return self._training

    def _refit(self, purpose: str, tau_rule: core.TauRule) -> Fit:
        """Fit the same rows at this tau or by a rule, which also shows whether they have changed."""
        data, options = self._rows(purpose)
        steps = 1 if tau_rule == core.TauRule.fixed else None
        options = options._replace(
            tau_rule=tau_rule, tau=self.tau, solver=core.Solver.automatic, max_iter=steps
        )
        if isinstance(data, Data):
            fields = core.fit(data.X, data.y, 1, data.weights, options)[0]
        else:
            fields = core.fit_partitions(data.send, data.columns, options)
        twin = Fit(fields, self.tau_rule, Training(data, options))
        if twin._fingerprint != self._fingerprint:
            raise ValueError("X, y or the weights have changed since the fit: fit again")
        return twin

    def _fitted(self, intercept: float) -> np.ndarray:
        data = self._rows("diagnostics").data
        if not isinstance(data, Data):
            raise ValueError("a fit on Dask gathers no values for single rows; y - fit.predict(X) is lazy")
        self._refit("diagnostics", core.TauRule.fixed)
        return np.ravel(core.predict(data.X, self.coef[np.newaxis], np.array([intercept]), self.bounds, 0))

    def _residuals(self, intercept: float) -> np.ndarray:
        fitted, data = self._fitted(intercept), self._rows("diagnostics").data
        return np.where(True if data.weights is None else data.weights > 0, data.y - fitted, np.nan)

    @property
    def fitted(self) -> np.ndarray:
        """``predict(X)`` for the training rows."""
        return self._fitted(self.intercept)

    @property
    def residuals(self) -> np.ndarray:
        """``y - fitted``; NaN for rows of no weight, which the fit left out."""
        return self._residuals(self.intercept)

    @property
    def huber_weights(self) -> np.ndarray:
        """Each row's ``min(1, tau / |r|)``, r being its residual before the mean step; 0 if left out."""
        sizes = np.abs(self._residuals(self.huber_intercept))
        inside = (sizes <= self.tau).astype(np.float64)
        return np.asarray(np.divide(self.tau, sizes, out=inside, where=sizes > self.tau))

    @property
    def clipped(self) -> np.ndarray:
        """Whether each row's residual before the mean step lies outside `tau`."""
        return np.asarray(np.abs(self._residuals(self.huber_intercept)) > self.tau)

    @property
    def ladder(self) -> Ladder:
        """The coefficients along the thresholds that ``tau="auto"`` chooses from, whatever this fit used."""
        fields = self._ladder or self._refit("the ladder's fits", TAU_RULES["auto"])._ladder
        return Ladder(fields[0].copy(), fields[1].T.copy(), fields[2].copy(), fields[3])

    def __repr__(self) -> str:
        coef = np.array2string(self.coef, precision=4, threshold=10, separator=", ", max_line_width=1000)
        return (
            f"Fit({_formula_text(self)}intercept={self.intercept:.4g}, coef={coef}, "
            f"tau={self.tau:.4g} ({self.tau_rule}), converged={self.converged})"
        )
