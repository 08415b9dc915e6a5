"""Results of unpenalised fits."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._data.inputs import Data
from .._native import core
from .._options import TAU_RULES, Options, thread_count
from .._progress import progress_bar
from .average_effect import Change
from .diagnostics import Diagnostics
from .effects import absorbed_effects, effects_by_label
from .estimates import Estimates, guard_level
from .inference import Inference
from .model import LinearModel
from .report import summarize
from .request import Request, make_request
from .summary import Summary


class Training(NamedTuple):
    """What a fit was given. The arrays are the caller's own, not copies."""

    data: Any
    """`Data` in memory, or `Partitions` on Dask."""
    options: Options
    groups: Any = None
    """The rows' clusters: (n, k) codes in memory, or on Dask as given."""


class Ladder(NamedTuple):
    """Huber fits at falling thresholds. Only the chosen rung is solved in full."""

    taus: np.ndarray
    coefs: np.ndarray
    """(rungs, d)"""
    intercepts: np.ndarray
    chosen: int
    """The rung that ``tau="auto"`` keeps."""


def _formula_text(model: LinearModel) -> str:
    dropped = f"n_dropped={model.n_dropped}, " if model.n_dropped else ""
    return "" if model.formula is None else f"{model.formula!r}, {dropped}"


class Fit(Diagnostics):
    """An adaptive Huber regression, in the units of the input.

    Attributes
    ----------
    coef : ndarray of shape (d,)
    intercept : float
        The estimate. The default and tuning-free rules correct the Huber fit for what it clipped.
    tau : float
        The Huber threshold.
    tau_rule : str
        How `tau` was chosen: the rule's name, or "fixed".
    huber_coef : ndarray of shape (d,)
    huber_intercept : float
        The exact minimiser of the Huber loss at `tau`.
    route : {"symmetric", "independent", "pooled"} or None
        How ``tau="auto"`` got from its Huber fits to the mean. `summary` says why.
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
        The rank of X, with the intercept or the absorbed effects.
    aliased : list of int
        Columns that are constant or depend on others.
    bounds : (ndarray, ndarray) or None
        Truncation bounds, which `predict` applies again.
    feature_names : list of str or None
    """

    _transient = ("_training", "_fields")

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
        self.huber_coef = fields["huber_coef"]
        self.route = None if fields["route"] == "none" else fields["route"]
        self._route_reason = fields["route_reason"]
        self._mean_step = fields["mean_step"]
        self._bulk_shift = fields["bulk_shift"]
        self._rows_apart = fields["rows_apart"]
        self._fields = fields
        self._absorbed = absorbed_effects(fields["effects"], training.options.absorb)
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
        self._training = training
        self._grouped = training.groups is not None
        self._threads = training.options.threads
        self._inferences: dict[tuple[Any, ...], Inference] = {}

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        from . import format_1

        state = super()._upgrade(state, version)
        cached = state["_inferences"]
        # Whether a formula had groups shows only in what its default inference was.
        plain = any(len(key) == 7 and key[5] and one.cov_type == "HC3" for key, one in cached.items())
        return {
            **state,
            "huber_coef": state["coef"].copy(),
            "route": None,
            "_mean_step": state["intercept"] - state["huber_intercept"],
            "_grouped": state.get("_encoder") is not None and not plain,
            "_inferences": format_1.upgrade_keys(cached),
        }

    def __getstate__(self) -> dict[str, Any]:
        if self._inferences:
            # So that the summary is the same after loading.
            self._known_r_squared()
        return super().__getstate__()

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance."""
        return bool(self.termination == "converged")

    @property
    def effects(self) -> dict[str, dict[Any, float]]:
        """The absorbed effects, as ``{factor: {level: effect}}``. All factors but the first average zero."""
        return effects_by_label(self._absorbed, huber=False)

    @property
    def huber_effects(self) -> dict[str, dict[Any, float]]:
        """The effects that go with `huber_coef`."""
        return effects_by_label(self._absorbed, huber=True)

    @property
    def n_singletons(self) -> int:
        """The count of rows left out for being alone in an absorbed level, whose effect fits them exactly."""
        return 0 if self._absorbed is None else int(self._absorbed.singletons)

    def inference(
        self,
        cov_type: str | None = None,
        groups: Any = None,
        maxlags: int | None = None,
        target: str | None = None,
        *,
        time: Any = None,
        n_boot: int = 500,
        random_state: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Inference:
        """Compute standard errors, intervals and p-values. Results are cached, and survive pickling.

        Parameters
        ----------
        cov_type : {"HC3", "HC1", "cluster", "HAC", "bootstrap"}, optional
            By default "HAC" given `time` or `maxlags`; else "cluster" if there are groups; else "HC3".
        groups : array_like of shape (n,) or (n, 2), optional
            Each row's cluster, in one or two ways; by default the fit's. After `fit_formula`, columns' names
            will do. The bootstrap resamples groups, and "HAC" works within them.
        maxlags : int, optional
            For "HAC". By default ``floor(4 * (periods / 100) ** (2 / 9))``.
        target : {"mean", "huber"}, optional
            The conditional mean's coefficients, which `coef` estimates, or the Huber coefficients at `tau`,
            which `huber_coef` does. By default "huber" for a numeric or classical `tau`, else "mean".
        time : array_like of shape (n,) or str, optional
            For "HAC", each row's time; the values that occur are consecutive periods. By default the rows'
            order, or their dates if a pandas index holds them.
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
            If the data cannot support standard errors (too few rows, one cluster, an exact fit),
            or the fit was unpickled before they were computed.
        ValueError
            For bad options, or if the arrays have changed since the fit.
        """
        request = self._request(cov_type, groups, maxlags, target, time, n_boot, random_state)
        if groups is not None and self._training is not None and not isinstance(self._training.data, Data):
            return self._infer(request, groups, time, n_jobs, progress)
        key = request.key(groups, time)
        if self._training is None and key not in self._inferences and isinstance(key[5], bytes):
            from .format_1 import key_of_labels

            key = key_of_labels(key, groups)
        if key not in self._inferences:
            self._inferences[key] = self._infer(request, groups, time, n_jobs, progress)
        return self._inferences[key]

    def _request(
        self, cov_type: Any, groups: Any, maxlags: Any, target: Any, time: Any, n_boot: Any, random_state: Any
    ) -> Request:
        if target is None:
            target = "huber" if self.tau_rule in ("fixed", "classical") else "mean"
        grouped = groups is not None or self._grouped
        request = make_request(cov_type, grouped, time is not None, maxlags, target, n_boot, random_state)
        if request.cov_type == "cluster" and not grouped:
            raise ValueError('cov_type="cluster" needs groups, one label for each row')
        if groups is not None and not request.takes_groups:
            raise ValueError('groups is only for cov_type="cluster", "HAC" or "bootstrap"')
        return request

    def _with_labels(self, request: Request, groups: Any, time: Any) -> Request:
        """Add the groups and times of rows in memory."""
        data, _, own_groups = self._rows("standard errors")
        groups = own_groups if groups is None and request.takes_groups else self._row_labels(groups, "groups")
        return request.with_labels(groups, self._row_labels(time, "time"), len(data.y), data.index)

    def _infer(
        self, request: Request, groups: Any, time: Any, n_jobs: int | None, progress: bool | None
    ) -> Inference:
        data, options, own_groups = self._rows("standard errors")
        if n_jobs is not None:
            options = options._replace(threads=thread_count(n_jobs))
        if isinstance(data, Data):
            request = self._with_labels(request, groups, time)
            with progress_bar(
                request.n_boot, "bootstrap", request.cov_type == "bootstrap" and progress
            ) as bar:
                fields = core.infer(data.X, data.y, data.weights, self._fields, options, request, bar.update)
        else:
            groups = own_groups if groups is None and request.takes_groups else groups
            rows = data if groups is None else data.with_groups(groups)[0]
            fields = core.infer_partitions(rows.send, self._fields, options, request)
        return Inference(fields, request, self)

    @guard_level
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
        return self.inference(**options).conf_int(level=level)

    @guard_level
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

    def average_effect(self, column: Any, values: Any = None, *, by: Any = None, **options: Any) -> Estimates:
        """Estimate how the mean prediction over the fitted rows moves when one column of the data changes.

        Every term that uses the column moves with it. By default, a column of categories or of two values
        compares each with the first, and any other gives its average slope.

        Parameters
        ----------
        column : str or int
            After a formula, a column of the data. Otherwise one of X.
        values : list, optional
            Set the column to each of these, and compare with the first.
        by : number or duration, optional
            Add this to each row's value.
        **options
            Passed to `inference`.

        Returns
        -------
        Estimates
            One for each comparison. The intervals take the other columns as given.
        """
        changes = Change(self, self._unchanged_data("average effects"), column).contrasts(values, by)
        # The intercept does not move.
        matrix = np.pad(list(changes.values()), ((0, 0), (int(self.fit_intercept), 0)))
        effects = self.inference(**options).contrast(matrix)
        effects._labels = list(changes)
        return effects

    @property
    def ladder(self) -> Ladder:
        """The coefficients along the thresholds that ``tau="auto"`` chooses from, whatever this fit used."""
        fields = self._ladder
        if fields is None:
            data, options, groups = self._rows("the ladder's fits")
            default = options._replace(
                tau_rule=TAU_RULES["auto"], solver=core.Solver.automatic, max_iter=None
            )
            twin = fit_training(Training(data, default, groups), "auto")
            self._require_unchanged(twin._fields["fingerprint"])
            fields = twin._ladder
        return Ladder(fields[0].copy(), fields[1].T.copy(), fields[2].copy(), fields[3])

    def __repr__(self) -> str:
        coef = np.array2string(self.coef, precision=4, threshold=10, separator=", ", max_line_width=1000)
        return (
            f"Fit({_formula_text(self)}intercept={self.intercept:.4g}, coef={coef}, "
            f"tau={self.tau:.4g} ({self.tau_rule}), converged={self.converged})"
        )


def fit_training(training: Training, rule: str) -> Fit:
    """Fit one response from checked inputs, with no warnings."""
    data, options, groups = training
    if isinstance(data, Data):
        fields = core.fit(data.X, data.y, 1, data.weights, options, tested_groups(groups))[0]
    else:
        rows = data if groups is None else data.with_groups(groups)[0]
        fields = core.fit_partitions(rows.send, data.columns, options)
    return Fit(fields, rule, training)


def tested_groups(codes: np.ndarray | None) -> np.ndarray | None:
    """Return the clusters that the default rule's tests respect: of two ways, the one that has more."""
    return None if codes is None else np.ascontiguousarray(codes[:, codes.max(axis=0).argmax()])
