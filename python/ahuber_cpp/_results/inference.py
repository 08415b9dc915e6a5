"""Standard errors, intervals and tests. The objects store plain arrays; the core does the arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple, cast

import numpy as np

from .._data.inputs import as_matrix, as_vector
from .._errors import InferenceError
from .._native import core
from .._options import positive_number
from .request import Request
from .stored import FORMAT_VERSION, Stored
from .summary import Summary, column_labels

_ALIASED = "aliased with other columns, so the data do not determine it"
_UNSEEN = "it rests on one row or cluster, whose noise the fit absorbs"


class WaldTest(NamedTuple):
    """An F statistic, its p-value, and its two degrees of freedom."""

    statistic: float
    pvalue: float
    df_num: int
    df_denom: float


def check_level(level: Any) -> float:
    """Return a confidence level as a float."""
    expected = "between 0 and 1, such as 0.95"
    if positive_number("level", level, expected) >= 1:
        raise ValueError(f"level must be {expected}; got {level!r}")
    return float(level)


def parameter_labels(model: Any) -> list[str]:
    """Return the names of the intercept, if there is one, and of the slopes."""
    return ["Intercept"] * model.fit_intercept + column_labels(model.feature_names, model.coef.shape[-1])


class Estimates(Stored):
    """Several estimates with their uncertainty, each on its own.

    Attributes
    ----------
    df : float
        The fit's degrees of freedom: rows less parameters, or clusters less one.
    """

    _format = FORMAT_VERSION

    def __init__(self, estimates: core.EstimateFields, df: float) -> None:
        self._estimates = estimates
        self.df = df

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        from . import format_1

        state = super()._upgrade(state, version)
        return {
            "_estimates": format_1.estimate_fields(state.pop("_margins"), state["df"]),
            "_format": 1,
            **state,
        }

    @property
    def _core(self) -> Any:
        """The module that does the arithmetic."""
        return import_module(".format_1", __package__) if self._format == 1 else core

    def _others(self, estimates: core.EstimateFields) -> Estimates:
        others = Estimates(estimates, self.df)
        others._format = self._format
        return others

    @property
    def params(self) -> np.ndarray:
        """The estimates."""
        return self._estimates["estimate"].copy()

    @property
    def bse(self) -> np.ndarray:
        """Each estimate's own standard error; NaN where `reasons` gives one."""
        return self._estimates["standard_error"].copy()

    @property
    def dfs(self) -> np.ndarray:
        """Each estimate's degrees of freedom: fewer than `df` where few rows or clusters are behind it."""
        return self._estimates["df"].copy()

    @property
    def reasons(self) -> list[str | None]:
        """Why each estimate has no standard error, or None where it has one."""
        flags = zip(np.isnan(self._estimates["standard_error"]), self._estimates["aliased"], strict=True)
        return [(_ALIASED if aliased else _UNSEEN) if missing else None for missing, aliased in flags]

    @property
    def tvalues(self) -> np.ndarray:
        """``params / bse``."""
        return np.asarray(self._core.statistics(self._estimates))

    @property
    def pvalues(self) -> np.ndarray:
        """Two-sided p-values against zero. Each is under ``1 - level`` just when its interval excludes 0."""
        return np.asarray(self._core.pvalues(self._estimates))

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Return confidence intervals: the Wald ones, or longer on the side of a long tail.

        Parameters
        ----------
        level : float, default 0.95

        Returns
        -------
        ndarray of shape (m, 2)
            Lower and upper bounds.
        """
        return np.asarray(self._core.intervals(self._estimates, check_level(level)))

    def _columns(self, level: float) -> dict[str, np.ndarray]:
        lower, upper = self.conf_int(level).T
        return {
            "coef": self.params,
            "std err": self.bse,
            "p-value": self.pvalues,
            f"lower {100 * level:g}%": lower,
            f"upper {100 * level:g}%": upper,
        }

    def __repr__(self) -> str:
        first: Any = {name: values[:20] for name, values in cast(dict, self._estimates).items()}
        shown = self._others(first)
        labels = [str(row) for row in range(len(shown.params))]
        title = f"Estimates ({len(labels)} of {len(self.params)})"
        return repr(Summary(title, {}, labels, shown._columns(0.95)))


class Inference(Estimates):
    """Inference on a fit's parameters: the intercept, if there is one, and then the slopes.

    It holds no training rows.

    Attributes
    ----------
    params, bse, tvalues, pvalues : ndarray of shape (p,)
    cov : ndarray of shape (p, p)
    names : list of str
    cov_type : {"HC1", "HC3", "cluster", "HAC", "bootstrap"}
    target : {"mean", "huber"}
    tau : float
        The fit's threshold.
    df : float
        Rows less parameters, or clusters less one.
    n_clusters, maxlags : int
        Zero where they do not apply.
    replicates : ndarray of shape (n_boot, p) or None
        The bootstrap's refits.
    """

    def __init__(self, fields: core.InferenceFields, request: Request, model: Any) -> None:
        super().__init__(core.parameter_estimates(fields), fields["df"])
        self._fields = fields
        self.tau, self.n_clusters, self.maxlags = fields["tau"], fields["n_clusters"], fields["maxlags"]
        self.replicates = fields["replicates"] if fields["replicates"].size else None
        self.cov_type = request.cov_type
        self.target = request.target.name
        self._pinned_rows = fields["pinned_rows"]
        self._model = model

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        state, model = super()._upgrade(state, version), state["_model"]
        fields = {"forms": state.pop("_forms"), "skewness": state.pop("_skewness"), "df": state["df"]}
        return {**state, "_fields": {**fields, "intercept": model.fit_intercept, "bounds": model.bounds}}

    @property
    def names(self) -> list[str]:
        """The parameters' names."""
        return parameter_labels(self._model)

    @property
    def cov(self) -> np.ndarray:
        """The covariance matrix of the parameters."""
        return np.asarray(self._core.parameter_covariance(self._fields))

    def predict(self, X: Any) -> Estimates:
        """Estimate the regression function at new rows.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame of shape (m, d)
            As for the fit's `predict`.

        Returns
        -------
        Estimates
            Its ``conf_int()`` gives intervals for the mean at each row, not for a new observation.
        """
        if self._model._absorbed is not None:
            raise InferenceError("absorbed effects have no standard errors, so predictions have no intervals")
        return self._others(
            self._core.estimates_at(self._fields, self._model._matrix(X), self._model._threads)
        )

    def contrast(self, contrasts: Any) -> Estimates:
        """Estimate linear combinations of the parameters, such as the difference of two slopes.

        Parameters
        ----------
        contrasts : array_like of shape (p,) or (m, p), or as the `restrictions` of `wald_test`

        Returns
        -------
        Estimates
        """
        return self._others(
            self._core.contrast_estimates(self._fields, self._combinations(contrasts, "contrasts"))
        )

    def wald_test(self, restrictions: Any, values: Any = 0.0) -> WaldTest:
        """Test jointly that ``restrictions @ params == values``.

        Parameters
        ----------
        restrictions : array_like of shape (p,) or (q, p), or a name, a dict, or a list of those
            A name stands for that parameter, and a dict maps names to their multipliers.
        values : float or array_like of shape (q,), default 0

        Returns
        -------
        WaldTest
            With one restriction, the p-value agrees with that combination's interval.
        """
        matrix = self._combinations(restrictions, "restrictions")
        targets = as_vector([values] * len(matrix) if np.ndim(values) == 0 else values, "values")
        return WaldTest(**self._core.wald_test(self._fields, matrix, targets))

    def _combinations(self, given: Any, argument: str) -> np.ndarray:
        rows: Any = [given] if isinstance(given, (str, dict)) else given
        if isinstance(rows, Sequence) and rows and all(isinstance(row, (str, dict)) for row in rows):
            names = self.names
            terms = [{row: 1.0} if isinstance(row, str) else row for row in rows]
            for name in (name for row in terms for name in row):
                if names.count(name) != 1:
                    raise ValueError(f"{argument} names {name!r}, which is not the name of one parameter")
            rows = [[row.get(name, 0.0) for name in names] for row in terms]
        matrix = as_matrix(rows, argument)
        dense = np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), dtype=np.float64)
        return dense.T if np.ndim(rows) == 1 else dense

    def __repr__(self) -> str:
        title = f"Inference (cov_type={self.cov_type!r}, target={self.target!r})"
        return repr(Summary(title, {}, self.names, self._columns(0.95)))
