"""Standard errors, intervals and tests. The objects store plain arrays; the core does the arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data.inputs import as_matrix, as_vector
from .._native import core
from .._options import positive_number
from .request import COV_TYPES, TARGETS, Request
from .stored import Stored
from .summary import Summary, column_labels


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
        Degrees of freedom of the t distribution.
    """

    def __init__(self, margins: np.ndarray, df: float) -> None:
        self._margins = margins
        self.df = df

    @property
    def params(self) -> np.ndarray:
        """The estimates."""
        return self._margins[:, 0].copy()

    @property
    def bse(self) -> np.ndarray:
        """Standard errors."""
        return self._margins[:, 2].copy()

    @property
    def tvalues(self) -> np.ndarray:
        """The t quantile at which each interval reaches zero: ``params / bse`` when it is symmetric."""
        return np.asarray(core.margin_statistics(self))

    @property
    def pvalues(self) -> np.ndarray:
        """Two-sided p-values against zero. Each is under ``1 - level`` just when its interval excludes 0."""
        return np.asarray(core.margin_pvalues(self))

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Return confidence intervals, each of which holds its estimate.

        Parameters
        ----------
        level : float, default 0.95

        Returns
        -------
        ndarray of shape (m, 2)
            Lower and upper bounds.
        """
        return np.asarray(core.margin_intervals(self, check_level(level)))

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
        shown = Estimates(self._margins[:20], self.df)
        labels = [str(row) for row in range(len(shown._margins))]
        title = f"Estimates ({len(labels)} of {len(self._margins)})"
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
        The threshold of the fit that the standard errors belong to.
    df : float
        Rows less parameters, or clusters less one.
    n_clusters, maxlags : int
        Zero where they do not apply.
    replicates : ndarray of shape (n_boot, p) or None
        The bootstrap's refits.
    """

    def __init__(self, fields: tuple[Any, ...], request: Request, model: Any) -> None:
        self._forms, self._skewness, self.df, self.tau, self.n_clusters, self.maxlags = fields[:6]
        self._pinned_rows = fields[6]
        self.replicates = fields[7].T if fields[7].size else None
        self.cov_type = list(COV_TYPES)[request.cov_type]
        self.target = list(TARGETS)[request.target]
        self._model = model
        self._margins = core.parameter_margins(self)

    @property
    def names(self) -> list[str]:
        """The parameters' names."""
        return parameter_labels(self._model)

    @property
    def cov(self) -> np.ndarray:
        """The covariance matrix of the parameters."""
        return np.asarray(core.parameter_covariance(self))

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
        return Estimates(core.margins_at(self, self._model._matrix(X)), self.df)

    def contrast(self, contrasts: Any) -> Estimates:
        """Estimate linear combinations of the parameters, such as the difference of two slopes.

        Parameters
        ----------
        contrasts : array_like of shape (p,) or (m, p), or as the `restrictions` of `wald_test`

        Returns
        -------
        Estimates
        """
        return Estimates(core.contrast_margins(self, self._combinations(contrasts, "contrasts")), self.df)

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
        statistic, pvalue, count = core.wald_test(self, matrix, targets)
        return WaldTest(statistic, pvalue, count, self.df)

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
