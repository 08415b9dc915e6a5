"""Results for several responses on one design."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._errors import InferenceError
from .fit import Fit, _formula_text
from .inference import Inference
from .model import LinearModel
from .report import _FORMATS, _TITLE, summarize
from .stored import Stored
from .summary import Summary


class MultiInference(Stored):
    """Inference for each of k responses on its own. Index it by position for one response's `Inference`.

    Attributes
    ----------
    params, bse, tvalues, pvalues : ndarray of shape (k, p)
    cov : ndarray of shape (k, p, p)
    """

    def __init__(self, results: list[Inference]) -> None:
        self.results = results

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, response: int) -> Inference:
        return self.results[response]

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in ("params", "bse", "tvalues", "pvalues", "cov"):
            raise AttributeError(f"MultiInference has no attribute {name!r}; index it for one response")
        return np.array([getattr(result, name) for result in self.results])

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Return intervals of shape (k, p, 2)."""
        return np.array([result.conf_int(level) for result in self.results])

    def __repr__(self) -> str:
        return (
            f"MultiInference({len(self)} responses, cov_type={self[0].cov_type!r}, target={self[0].target!r})"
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
        return (self[position] for position in range(len(self)))

    def __getitem__(self, response: int | str) -> Fit:
        if isinstance(response, str):
            if response not in self._names():
                raise KeyError(response)
            response = self._names().index(response)
        fit = self.fits[response]
        fit._encoder = self._encoder
        return fit

    def _names(self) -> list[str]:
        return self.response_names or [f"y{position}" for position in range(len(self))]

    def inference(self, *arguments: Any, **options: Any) -> MultiInference:
        """Run `Fit.inference`, with these arguments, for each response."""
        results = []
        for name, fit in zip(self._names(), self, strict=True):
            try:
                results.append(fit.inference(*arguments, **options))
            except InferenceError as error:
                raise InferenceError(f"response {name!r}: {error}") from None
        return MultiInference(results)

    def conf_int(self, level: float = 0.95, **options: Any) -> np.ndarray:
        """Return each response's `Fit.conf_int`, in an array of shape (k, d + 1, 2)."""
        return self.inference(**options).conf_int(level)

    def summary(self, level: float = 0.95, **options: Any) -> Summary:
        """Return the responses' `Fit.summary` tables as one."""
        return summarize_many(list(self), self._names(), level, options)

    @property
    def fitted(self) -> np.ndarray:
        """Each response's `Fit.fitted`, of shape (n, k)."""
        return np.column_stack([fit.fitted for fit in self])

    @property
    def residuals(self) -> np.ndarray:
        """Each response's `Fit.residuals`, of shape (n, k)."""
        return np.column_stack([fit.residuals for fit in self])

    @property
    def huber_weights(self) -> np.ndarray:
        """Each response's `Fit.huber_weights`, of shape (n, k)."""
        return np.column_stack([fit.huber_weights for fit in self])

    @property
    def clipped(self) -> np.ndarray:
        """Each response's `Fit.clipped`, of shape (n, k)."""
        return np.column_stack([fit.clipped for fit in self])

    def __repr__(self) -> str:
        shape = f"{len(self)} responses, {self.coef.shape[1]} columns"
        return f"MultiFit({_formula_text(self)}{shape}, converged={self.converged.all()})"


def summarize_many(fits: list[Fit], names: list[str], level: float, options: dict[str, Any]) -> Summary:
    """Describe several responses in one table, whose rows are labelled ``response: parameter``."""
    parts = [summarize(fit, level, options) for fit in fits]
    facts, notes = {}, []
    for heading in dict.fromkeys(heading for part in parts for heading in part.facts):
        if len({part.facts.get(heading) for part in parts}) == 1:
            facts[heading] = parts[0].facts[heading]
    common_notes = [note for note in parts[0].notes if all(note in part.notes for part in parts)]
    for name, part in zip(names, parts, strict=True):
        own = [f"{heading}: {value}." for heading, value in part.facts.items() if heading not in facts]
        own += [note for note in part.notes if note not in common_notes]
        notes += [f"{name}. {' '.join(own)}"] if own else []
    labels = [f"{name}: {label}" for name, part in zip(names, parts, strict=True) for label in part.labels]
    absent = np.full(len(parts[0].labels), np.nan)
    headings = max((part.columns for part in parts), key=len)
    columns = {
        heading: np.concatenate([part.columns.get(heading, absent) for part in parts]) for heading in headings
    }
    return Summary(
        f"{_TITLE} of {len(fits)} responses", facts, labels, columns, common_notes + notes, _FORMATS
    )
