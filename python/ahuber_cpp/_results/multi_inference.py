"""Inference for many responses at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import InferenceError
from .._native import core
from .estimates import Estimates, guard_level, stacked
from .inference import Inference
from .labeled import labeled, positions
from .stored import Stored
from .summary import Summary


class MultiWaldTest(NamedTuple):
    """Each response's `WaldTest`, with Benjamini and Hochberg's adjustment over the responses."""

    statistic: np.ndarray
    pvalue: np.ndarray
    qvalue: np.ndarray
    df_num: int
    df_denom: np.ndarray


def adjusted(pvalues: np.ndarray) -> np.ndarray:
    """Return Benjamini and Hochberg's q_(i) = min over j >= i of m p_(j) / j, down each column, NaN aside."""
    order = np.argsort(pvalues, axis=0)
    counts, ranks = np.isfinite(pvalues).sum(axis=0), np.arange(1, len(pvalues) + 1)[:, np.newaxis]
    scaled = np.take_along_axis(pvalues, order, axis=0) * counts / ranks
    qvalues = np.empty_like(scaled)
    # NaNs sort last, and fmin passes over them.
    np.put_along_axis(qvalues, order, np.fmin.accumulate(scaled[::-1], axis=0)[::-1], axis=0)
    return qvalues


def response_labels(names: list[str] | None, count: int) -> list[str]:
    """Return the responses' names, or y0, y1, ... where they have none."""
    return names or [f"y{position}" for position in range(count)]


class MultiEstimates(Stored):
    """The same m estimates for each of k responses.

    Attributes
    ----------
    params, bse, tvalues, pvalues, qvalues : ndarray of shape (k, m)
    names : list of str
    response_names : list of str or None
    """

    def __init__(
        self,
        tested: Estimates,
        params: np.ndarray,
        refusals: dict[int, str],
        names: list[str],
        response_names: list[str] | None,
        named: bool,
    ) -> None:
        self._tested = tested
        """The estimates of all but the responses in `refusals`, end to end."""
        self._params = params
        self._refusals = refusals
        self.names = names
        self.response_names = response_names
        self._named = named or response_names is not None

    def __len__(self) -> int:
        return len(self._params)

    def _for_all(self, values: Any, *shape: int) -> np.ndarray:
        """Return the values of the responses that were tested, with NaN for the others."""
        filled = np.full((len(self), *shape), np.nan)
        filled[np.delete(np.arange(len(self)), list(self._refusals))] = np.reshape(values, (-1, *shape))
        return filled

    def _label(self, values: np.ndarray, *more: Any) -> np.ndarray:
        return labeled(values, self.response_names, self.names, *more) if self._named else values

    def _table(self, values: np.ndarray) -> np.ndarray:
        return self._label(self._for_all(values, len(self.names)))

    @property
    def params(self) -> np.ndarray:
        """The estimates."""
        return self._label(self._params.copy())

    @property
    def bse(self) -> np.ndarray:
        """Standard errors."""
        return self._table(self._tested.bse)

    @property
    def tvalues(self) -> np.ndarray:
        """``params / bse``."""
        return self._table(self._tested.tvalues)

    @property
    def pvalues(self) -> np.ndarray:
        """Two-sided p-values against zero."""
        return self._table(self._tested.pvalues)

    @property
    def qvalues(self) -> np.ndarray:
        """Benjamini and Hochberg's adjusted p-values, over the responses that have one, column by column."""
        return self._label(adjusted(np.asarray(self.pvalues)))

    @guard_level
    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Return intervals of shape (k, m, 2), each on its own."""
        bounds = self._for_all(self._tested.conf_int(level=level), len(self.names), 2)
        return self._label(bounds, ("lower", "upper"))

    @property
    def untestable(self) -> dict[str, str]:
        """Why each response that has no standard errors, such as a constant one, has none."""
        names = response_labels(self.response_names, len(self))
        return {names[response]: reason for response, reason in self._refusals.items()}

    @property
    def n_untestable(self) -> int:
        """The count of those responses. They keep their `params`, and the rest is NaN."""
        return len(self._refusals)

    def table(self, parameter: int | str | None = None, *, level: float = 0.95) -> Summary:
        """List the responses by rising p-value for one parameter.

        Parameters
        ----------
        parameter : int or str, optional
            Needed if there are several besides the intercept.
        level : float, default 0.95

        Returns
        -------
        Summary
        """
        slopes = [column for column, name in enumerate(self.names) if name != "Intercept"] or [0]
        chosen = slopes if parameter is None else positions(parameter, "parameter", self.names)
        if len(chosen) != 1:
            raise ValueError(f"A table is for one parameter: name one, such as {self.names[-1]!r}")
        column = chosen[0]
        own = self._tested._take(slice(column, None, len(self.names)))
        columns = {heading: self._for_all(values) for heading, values in own._columns(level).items()}
        columns["coef"] = self._params[:, column]
        columns["q-value"] = adjusted(columns["p-value"][:, np.newaxis])[:, 0]
        order = np.argsort(columns["p-value"], kind="stable")
        names = response_labels(self.response_names, len(self))
        facts = {"Responses": f"{len(self):,}", "Not tested": f"{np.isnan(columns['p-value']).sum():,}"}
        columns = {heading: values[order] for heading, values in columns.items()}
        formats = dict.fromkeys(("p-value", "q-value"), ".3g")
        return Summary(self.names[column], facts, [names[k] for k in order], columns, formats=formats)

    def __repr__(self) -> str:
        return f"MultiEstimates({self._counts()}, {len(self.names)} estimates of each)"

    def _counts(self) -> str:
        return f"{len(self)} responses" + (f", {self.n_untestable} untestable" if self._refusals else "")


class MultiInference(MultiEstimates):
    """Inference for each of k responses on its own. Index it, by position or name, for one's `Inference`.

    Attributes
    ----------
    params, bse, tvalues, pvalues, qvalues : ndarray of shape (k, p)
    cov : ndarray of shape (k, p, p)
    names : list of str
    response_names : list of str or None
    results : sequence of Inference
        With None for each response that is `untestable`.
    """

    _transient = ("_batch",)

    def __init__(
        self,
        results: Sequence[Inference | None],
        params: np.ndarray,
        refusals: dict[int, str],
        response_names: list[str] | None,
        batch: core.InferenceBatch | None = None,
    ) -> None:
        self.results, self._batch = results, batch
        self._first = first = next(self._each())
        named = first._model.feature_names is not None
        super().__init__(self._estimates(None), params, refusals, first.names, response_names, named)

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        results = super()._upgrade(state, version)["results"]
        return vars(MultiInference(results, np.array([one.params for one in results]), {}, None))

    def _each(self) -> Iterator[Inference]:
        return (result for result in self.results if result is not None)

    def _estimates(self, contrasts: np.ndarray | None) -> Estimates:
        if self._batch is not None:
            return self._first._others(self._batch.estimates(contrasts, self._first._model._threads))
        return stacked([one if contrasts is None else one.contrast(contrasts) for one in self._each()])

    def __getitem__(self, response: int | str) -> Inference:
        if isinstance(response, str):
            names = response_labels(self.response_names, len(self))
            if response not in names:
                raise KeyError(response)
            response = names.index(response)
        if (result := self.results[response]) is None:
            response %= len(self)
            name = response_labels(self.response_names, len(self))[response]
            raise InferenceError(f"response {name!r}: {self._refusals[response]}")
        return result

    @property
    def cov(self) -> np.ndarray:
        """Each response's covariance matrix of the parameters."""
        size = len(self.names)
        return self._label(self._for_all([one.cov for one in self._each()], size, size), self.names)

    def contrast(self, contrasts: Any) -> MultiEstimates:
        """Estimate the same combinations for every response; see `Inference.contrast`."""
        matrix, names = self._first._contrasts(contrasts, "contrasts")
        tested = self._estimates(matrix)
        params = self._params @ matrix.T
        named = self._named or names is not None
        names = names or [str(row) for row in range(len(matrix))]
        return MultiEstimates(tested, params, self._refusals, names, self.response_names, named)

    def wald_test(self, restrictions: Any, values: Any = 0.0) -> MultiWaldTest:
        """Make the same joint test for every response; see `Inference.wald_test`."""
        contrasts = self._first._contrasts(restrictions, "restrictions")
        targets = contrasts.targets(values)
        tests = self._for_all([one.wald_test(contrasts.matrix, targets) for one in self._each()], 4)
        columns = tests[:, 0], tests[:, 1], adjusted(tests[:, [1]])[:, 0], tests[:, 3]
        statistic, pvalue, qvalue, df = (labeled(column.copy(), self.response_names) for column in columns)
        return MultiWaldTest(statistic, pvalue, qvalue, len(targets), df)

    def __repr__(self) -> str:
        first = self._first
        return f"MultiInference({self._counts()}, cov_type={first.cov_type!r}, target={first.target!r})"
