"""Standard errors, intervals and tests. The objects store plain arrays; the core does the arithmetic."""

from __future__ import annotations

import copy
import weakref
from typing import Any, NamedTuple

import numpy as np

from .._data.labels import listed
from .._errors import InferenceError
from .._native import core
from .contrasts import Contrasts, read_contrasts
from .estimates import FORMATS, Estimates
from .request import Request
from .summary import Summary, column_labels

# With fewer degrees of freedom than this, an interval is visibly longer than two standard errors.
_FEW_DEGREES = 10


class WaldTest(NamedTuple):
    """An F statistic, its p-value, and its two degrees of freedom."""

    statistic: float
    pvalue: float
    df_num: int
    df_denom: float


def parameter_labels(model: Any) -> list[str]:
    """Return the names of the intercept, if there is one, and of the slopes."""
    return ["Intercept"] * model.fit_intercept + column_labels(model.feature_names, model.coef.shape[-1])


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

    _transient = ("_fit",)
    _two_way = False

    def __init__(self, fields: core.InferenceFields, request: Request, fit: Any) -> None:
        super().__init__(core.parameter_estimates(fields), fields["df"])
        self._fields = fields
        self.tau, self.n_clusters, self.maxlags = fields["tau"], fields["n_clusters"], fields["maxlags"]
        self.replicates = fields["replicates"] if fields["replicates"].size else None
        self.cov_type = request.cov_type
        self.target = request.target.name
        self._two_way = request.second_groups is not None
        self._pinned_rows = fields["pinned_rows"]
        self._model = copy.copy(fit)
        self._model._training, self._model._inferences = None, {}
        # For measures of fit, which need the rows and so are computed only if asked for.
        self._fit = weakref.ref(fit)
        self._labels = None if fit.feature_names is None else self.names

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        state, model = super()._upgrade(state, version), state["_model"]
        fields = {"forms": state.pop("_forms"), "skewness": state.pop("_skewness"), "df": state["df"]}
        state["_labels"] = None if model.feature_names is None else parameter_labels(model)
        return {**state, "_fields": {**fields, "intercept": model.fit_intercept, "bounds": model.bounds}}

    @property
    def names(self) -> list[str]:
        """The parameters' names."""
        return parameter_labels(self._model)

    @property
    def cov(self) -> np.ndarray:
        """The covariance matrix of the parameters."""
        return self._label(self._core.parameter_covariance(self._fields), self._labels)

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
        rows = self._model._new_rows(X)
        found = self._core.estimates_at(self._fields, rows.matrix, self._model._threads)
        if rows.positions is not None:
            found = {name: rows.restore(values) for name, values in found.items()}
            found |= {"aliased": found["aliased"] == 1, "df": np.nan_to_num(found["df"], nan=self.df)}
        return self._others(found)

    def contrast(self, contrasts: Any) -> Estimates:
        """Estimate linear combinations of the parameters, such as the difference of two slopes.

        Parameters
        ----------
        contrasts : array_like of shape (p,) or (m, p), or as the `restrictions` of `wald_test`

        Returns
        -------
        Estimates
        """
        matrix, names = self._contrasts(contrasts, "contrasts")
        return self._others(self._core.contrast_estimates(self._fields, matrix), names)

    def wald_test(self, restrictions: Any, values: Any = 0.0) -> WaldTest:
        """Test jointly that ``restrictions @ params == values``.

        Parameters
        ----------
        restrictions : array_like of shape (p,) or (q, p), a frame, or names, dicts and Series
            A name stands for that parameter, or for all those of a term. A dict, a Series or a frame's
            row gives multipliers by the parameters' names.
        values : float or array_like of shape (q,), default 0

        Returns
        -------
        WaldTest
            With one restriction, the p-value agrees with that combination's interval.
        """
        contrasts = self._contrasts(restrictions, "restrictions")
        return WaldTest(**self._core.wald_test(self._fields, contrasts.matrix, contrasts.targets(values)))

    def term_tests(self) -> Summary:
        """Test that each term of the formula is zero, given the others. With no formula, each column.

        Returns
        -------
        Summary
        """
        terms, unit = self._terms(), np.eye(len(self.names))
        tests = np.array([self.wald_test(unit[rows]) for rows in terms.values()]).reshape(-1, 4)
        columns = dict(zip(("F", "p-value", "df num", "df denom"), tests.T, strict=True))
        return Summary(f"Wald tests ({self.cov_type})", {}, list(terms), columns, self._notes(), FORMATS)

    def _terms(self) -> dict[str, list[int]]:
        """Return the positions of each term's parameters."""
        first = int(self._model.fit_intercept)
        terms = self._model.terms or {name: [j] for j, name in enumerate(self.names[first:])}
        return {term: [first + j for j in columns] for term, columns in terms.items() if len(columns)}

    def _contrasts(self, given: Any, argument: str) -> Contrasts:
        return read_contrasts(given, argument, self.names, self._terms() if self._model.formula else {})

    def _notes(self) -> list[str]:
        notes = super()._notes()
        few = (self.dfs < min(_FEW_DEGREES, self.df / 2)) & np.isfinite(self.bse)
        if few.any():
            named = listed([name for name, is_few in zip(self.names, few, strict=True) if is_few])
            units, least = "clusters" if self.n_clusters else "rows", self.dfs[few].min()
            notes.append(f"Few {units} are behind {named}, with as few as {least:.2g} degrees of freedom.")
        return notes

    def _title(self) -> str:
        return f"Inference (cov_type={self.cov_type!r}, target={self.target!r})"

    def __repr__(self) -> str:
        return repr(self.summary())
