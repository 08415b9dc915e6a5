"""Results of penalised fits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .double_selection import DoubleSelection
from .model import LinearModel
from .stored import Stored

if TYPE_CHECKING:
    from .._core import CrossValidationFields, PathFields
    from .._data.inputs import Data
    from .._options import Options
    from .summary import Summary

# Format 1 did not keep the factors, and had no constraints.
_ABSENT_IN_FORMAT_1 = {"penalty_factor": None, "positive": None}


class PenalizedTraining(NamedTuple):
    """What inference after selection needs of a fit. No pickle holds it."""

    data: Data
    options: Options
    factors: np.ndarray | None
    """The caller's penalty factors, not an adaptive lasso's."""
    groups: Any
    fingerprint: int


class PathFit(LinearModel):
    """Penalised fits at falling alphas and one threshold. `predict` gives a column for each alpha.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
    coefs : ndarray of shape (n_alphas, d)
        In the units of the input.
    intercepts : ndarray of shape (n_alphas,)
    huber_intercepts : ndarray of shape (n_alphas,)
        The intercepts before the mean step. With `coefs`, they minimise the objective.
    tau : float
    tau_rule : str
        How `tau` was chosen: the rule's name, or "fixed".
    penalty : {"l1", "adaptive", "scad", "mcp"}
    l1_ratio : float
        That of the objective which was minimised, in the units of y.
    penalty_factor : ndarray of shape (d,) or None
        The factors that were used, which the adaptive lasso sets itself.
    positive : ndarray of bool, of shape (d,), or None
        The coefficients that were kept from being negative.
    converged : bool
        Whether every point met the tolerance.
    termination : {"converged", "iteration_limit", "stalled"}
    n_iter : ndarray of shape (n_alphas,)
    optimality : ndarray of shape (n_alphas,)
        The largest violation of the optimality conditions, as a fraction of alpha.
    bounds : (ndarray, ndarray) or None
        Truncation bounds, which `predict` applies again.
    feature_names : list of str or None
    """

    def __init__(
        self,
        fields: PathFields,
        tau_rule: str,
        penalty: str,
        positive: np.ndarray | None,
        feature_names: list[str] | None,
    ) -> None:
        self.alphas = fields["alphas"]
        self.coef = fields["coef"]
        self.intercept = fields["intercept"]
        self.huber_intercepts = fields["huber_intercepts"]
        self.tau = fields["tau"]
        self.tau_rule = tau_rule
        self.penalty = penalty
        self.l1_ratio = fields["l1_ratio"]
        self.penalty_factor = fields["penalty_factor"]
        self.positive = positive
        self.termination = fields["termination"]
        self.n_iter = fields["n_iter"]
        self.optimality = fields["optimality"]
        self.bounds = fields["bounds"]
        self.feature_names = feature_names
        self._rows_apart = fields["rows_apart"]

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return {**_ABSENT_IN_FORMAT_1, **super()._upgrade(state, version)}

    @property
    def coefs(self) -> np.ndarray:
        """The coefficients, one row for each alpha."""
        return self.coef

    @property
    def intercepts(self) -> np.ndarray:
        """The intercept at each alpha."""
        return self.intercept

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance at every alpha."""
        return bool(self.termination == "converged")

    def __repr__(self) -> str:
        return (
            f"PathFit({len(self.alphas)} alphas from {self.alphas[0]:.4g} to {self.alphas[-1]:.4g}, "
            f"selecting {np.count_nonzero(self.coef[0])} to {np.count_nonzero(self.coef[-1])} of "
            f"{self.coef.shape[1]} columns, penalty={self.penalty!r}, tau={self.tau:.4g} ({self.tau_rule}), "
            f"converged={self.converged})"
        )


class CrossValidation(Stored):
    """What cross-validation saw.

    Attributes
    ----------
    alphas, scores, standard_errors : ndarray of shape (n_alphas,)
        The curve at the chosen tau: the mean held-out Huber loss, and its standard error over the folds.
        Far outliers add a constant to every score, which is capped.
    fold_scores : ndarray of shape (n_alphas, n_splits)
        Each split's mean loss. At ``tau=inf`` it is half the mean squared error.
    best : int
        The position of the chosen alpha.
    rule : {"min", "1se"}
    n_splits : int
    taus, tau_scores : ndarray
        The thresholds tried, falling, and one common held-out loss of each at its best alpha.
    truncations, truncation_scores : ndarray or None
        The same for ``truncate="auto"``, in robust scales; ``inf`` is no truncation.
    """

    def __init__(
        self,
        fields: CrossValidationFields,
        rule: str,
        truncations: tuple[np.ndarray, np.ndarray] | None,
    ) -> None:
        self.alphas = fields["path"]["alphas"]
        self.scores = fields["scores"]
        self.standard_errors = fields["standard_errors"]
        self.fold_scores = fields["fold_scores"]
        self.best = fields["best"]
        self.rule = rule
        self.n_splits = self.fold_scores.shape[1]
        self.taus = fields["taus"]
        self.tau_scores = fields["tau_scores"]
        self.truncations = None if truncations is None else truncations[0]
        self.truncation_scores = None if truncations is None else truncations[1]

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return {"fold_scores": None, **super()._upgrade(state, version)}

    def __repr__(self) -> str:
        return (
            f"CrossValidation({self.n_splits} splits, {len(self.taus)} taus, {len(self.alphas)} alphas, "
            f"alpha={self.alphas[self.best]:.4g} by rule {self.rule!r})"
        )


class PenalizedFit(DoubleSelection, LinearModel):
    """A penalised adaptive Huber regression, in the units of the input.

    Attributes
    ----------
    coef : ndarray of shape (d,)
    intercept : float
    huber_intercept : float
        The intercept before the mean step. With `coef`, it minimises the objective at `alpha` and `tau`.
    alpha, tau : float
    tau_rule : str
        How `tau` was chosen: the rule's name, or "fixed".
    penalty : {"l1", "adaptive", "scad", "mcp"}
    l1_ratio : float
        That of the objective which was minimised, in the units of y.
    penalty_factor : ndarray of shape (d,) or None
        The factors that were used, which the adaptive lasso sets itself.
    positive : ndarray of bool, of shape (d,), or None
        The coefficients that were kept from being negative.
    selected : ndarray of int
        The columns with non-zero coefficients.
    converged : bool
        Whether this fit, and every point of `path`, met the tolerance.
    termination : {"converged", "iteration_limit", "stalled"}
    n_iter : int
        Steps of the solver at `alpha`.
    optimality : float
        The largest violation of the optimality conditions, as a fraction of alpha.
    path : PathFit or None
        The fits along the alphas of `cv`, if alpha was cross-validated.
    cv : CrossValidation or None
    selection_frequency : ndarray of shape (d,) or None
        The share of the folds that selected each column at `alpha`.
    bounds : (ndarray, ndarray) or None
        Truncation bounds, which `predict` applies again.
    feature_names : list of str or None
    """

    _transient = (*LinearModel._transient, "_training")

    def __init__(
        self,
        path: PathFit,
        cv: CrossValidation | None = None,
        selection_frequency: np.ndarray | None = None,
        bulk_scale: float = 0.0,
    ) -> None:
        point = 0 if cv is None else cv.best
        self.coef = path.coefs[point].copy()
        self.intercept = float(path.intercepts[point])
        self.huber_intercept = float(path.huber_intercepts[point])
        self.alpha = float(path.alphas[point])
        self.tau = path.tau
        self.tau_rule = path.tau_rule
        self.penalty = path.penalty
        self.l1_ratio = path.l1_ratio
        self.penalty_factor = path.penalty_factor
        self.positive = path.positive
        self.termination = path.termination
        self.n_iter = int(path.n_iter[point])
        self.optimality = float(path.optimality[point])
        self.bounds = path.bounds
        self.feature_names = path.feature_names
        self.path = path if len(path.alphas) > 1 else None
        self.cv = cv
        self.selection_frequency = selection_frequency
        self._rows_apart = path._rows_apart
        self._bulk_scale = max(bulk_scale, self.tau)
        self._threads = path._threads
        self._training: PenalizedTraining | None = None
        self._inferences: dict[Any, Any] = {}

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return {**_ABSENT_IN_FORMAT_1, "_inferences": {}, **super()._upgrade(state, version)}

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance."""
        return bool(self.termination == "converged")

    @property
    def selected(self) -> np.ndarray:
        """The positions of the columns with non-zero coefficients."""
        return np.flatnonzero(self.coef)

    def summary(self) -> Summary:
        """List the selected columns.

        Returns
        -------
        Summary
            Prints as text, shows as HTML in notebooks, and has ``to_frame()``.
        """
        from .summary import Summary, column_labels

        selected = self.selected
        names = column_labels(self.feature_names, len(self.coef))
        facts: dict[str, Any] = {} if self.formula is None else {"Formula": self.formula}
        if self.n_dropped:
            facts["Rows dropped"] = f"{self.n_dropped} incomplete"
        how = "given"
        if self.cv is not None and self.path is not None:
            how = f"{self.cv.n_splits} splits, rule {self.cv.rule}"
        facts |= {
            "Penalty": self.penalty + (f", l1_ratio {self.l1_ratio:g}" if self.l1_ratio < 1 else ""),
            "alpha": f"{self.alpha:.5g} ({how})",
            "tau": f"{self.tau:.5g} ({self.tau_rule})",
            "Selected": f"{len(selected)} of {len(self.coef)} columns",
            "Intercept": self.intercept,
        }
        if self.intercept != self.huber_intercept:
            facts["Mean step"] = f"moved the intercept by {self.intercept - self.huber_intercept:+.4g}"
        if not self.converged:
            facts["Converged"] = f"no ({self.termination})"
        columns = {"coef": self.coef[selected]}
        if self.selection_frequency is not None:
            columns["share of folds"] = self.selection_frequency[selected]
        note = "There are no p-values here, since the columns were chosen on the same data: see inference()."
        labels = [names[column] for column in selected]
        return Summary("Penalised adaptive Huber regression", facts, labels, columns, [note])

    def __repr__(self) -> str:
        return (
            f"PenalizedFit({len(self.selected)} of {len(self.coef)} columns, intercept={self.intercept:.4g}, "
            f"penalty={self.penalty!r}, alpha={self.alpha:.4g}, tau={self.tau:.4g} ({self.tau_rule}), "
            f"converged={self.converged})"
        )
