"""Results for several responses on one design."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from .._errors import InferenceError, InferenceWarning, warn
from .._native import core
from .._options import thread_count
from .estimates import FORMATS, guard_level
from .fit import Fit, Training, _formula_text
from .inference import Inference
from .labeled import Coefficients, labeled
from .model import LinearModel
from .multi_inference import MultiInference, response_labels
from .report import _TITLE, summarize
from .request import Request
from .summary import Summary

_Item = TypeVar("_Item")
_STACKED = ("coef", "intercept", "huber_coef", "huber_intercept", "tau", "converged", "n_iter", "optimality")


class Lazy(Sequence[_Item]):
    """A list whose items are made when they are first read. It pickles as a plain list."""

    def __init__(self, count: int, make: Callable[[int], _Item]) -> None:
        self._positions, self._make = range(count), make
        self._made: dict[int, _Item] = {}

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self[position] for position in self._positions[key]]
        position = self._positions[key]
        if position not in self._made:
            self._made[position] = self._make(position)
        return self._made[position]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _stack(fits: Sequence[Fit]) -> dict[str, np.ndarray]:
    return {name: np.array([getattr(fit, name) for fit in fits]) for name in _STACKED}


class MultiFit(LinearModel):
    """Fits of k responses on one design. Index it, by position or name, for one response's `Fit`.

    Attributes
    ----------
    coef, huber_coef : ndarray of shape (k, d)
    intercept, huber_intercept, tau, converged, n_iter, optimality : ndarray of shape (k,)
    response_names : list of str or None
    fits : sequence of Fit
    """

    _transient = ("_batch", "_training")
    huber_coef = Coefficients()
    huber_intercept: np.ndarray
    tau: np.ndarray
    converged: np.ndarray
    n_iter: np.ndarray
    optimality: np.ndarray

    def __init__(self, fits: Sequence[Fit], training: Training, batch: core.FitBatch | None = None) -> None:
        """With a `batch`, the responses share their rows and options, and `fits` is read only if asked."""
        self.fits, self._training, self._batch = fits, training, batch
        self.response_names = training.data.response_names
        self.feature_names, self.bounds, self._threads = (
            fits[0].feature_names,
            fits[0].bounds,
            fits[0]._threads,
        )
        columns: Any = _stack(fits) if batch is None else batch.columns()
        vars(self).update({name: columns[name] for name in _STACKED})
        self._inferences: dict[Any, MultiInference] = {}

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return {**super()._upgrade(state, version), **_stack(state["fits"]), "_inferences": {}}

    def __getstate__(self) -> dict[str, Any]:
        # Reading a response's inference files it with that response's fit, where it is found after loading.
        for inference in self._inferences.values():
            list(inference.results)
        list(self)
        return super().__getstate__()

    def predict(self, X: Any, *, absorb: Any = None, n_jobs: int | None = None) -> Any:
        """Predict every response at new rows, each with its own truncation bounds; see `Fit.predict`."""
        if self._batch is not None or all(
            fit._absorbed is None and np.array_equal(fit.bounds or (), self.bounds or ()) for fit in self.fits
        ):
            return super().predict(X, absorb=absorb, n_jobs=n_jobs)
        return np.stack([fit.predict(X, absorb=absorb, n_jobs=n_jobs) for fit in self], axis=1)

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
        return response_labels(self.response_names, len(self))

    def inference(self, *arguments: Any, **options: Any) -> MultiInference:
        """Run `Fit.inference`, with these arguments, for each response.

        A response that cannot be tested, such as a constant one, gets NaN, and one `InferenceWarning` counts
        them. If none can be tested, the first one's `InferenceError` is raised.
        """
        bound = inspect.signature(self[0].inference).bind(*arguments, **options)
        bound.apply_defaults()
        asked = dict(bound.arguments)
        n_jobs, _ = asked.pop("n_jobs"), asked.pop("progress")
        request = self[0]._request(**asked)
        key = request.key(asked["groups"], asked["time"])
        if key in self._inferences:
            return self._inferences[key]

        batch = None
        results: Sequence[Inference | None]
        if self._batch is not None and request.cov_type != "bootstrap":
            batch = self._infer_batch(
                self._batch, self[0]._with_labels(request, asked["groups"], asked["time"]), n_jobs
            )
            results, refusals = (
                _inferences_of(batch, self.fits, self._encoder, request, key),
                batch.refusals(),
            )
        else:
            results, refusals = self._infer_each(bound.arguments)
        if refusals:
            first = min(refusals)
            reason = f"response {self._names()[first]!r}: {refusals[first]}"
            if len(refusals) == len(self):
                raise InferenceError(reason)
            warn(
                f"{len(refusals):,} of {len(self):,} responses cannot be tested, and get NaN; {reason}",
                InferenceWarning,
            )

        huber = request.target.name == "huber"
        coef, intercept = (self.huber_coef, self.huber_intercept) if huber else (self.coef, self.intercept)
        params = np.column_stack([intercept, coef]) if self[0].fit_intercept else np.array(coef)
        self._inferences[key] = MultiInference(results, params, refusals, self.response_names, batch)
        return self._inferences[key]

    def _infer_batch(self, batch: core.FitBatch, request: Request, n_jobs: int | None) -> core.InferenceBatch:
        data, options, _ = self._training
        options = options if n_jobs is None else options._replace(threads=thread_count(n_jobs))
        try:
            return batch.infer(data.X, data.y.ravel(order="F"), data.weights, options, request)
        except InferenceError as error:
            raise InferenceError(f"response {self._names()[0]!r}: {error}") from None

    def _infer_each(self, options: dict[str, Any]) -> tuple[list[Inference | None], dict[int, str]]:
        results: list[Inference | None] = [None] * len(self)
        refusals = {}
        for response, fit in enumerate(self):
            try:
                results[response] = fit.inference(**options)
            except InferenceError as error:
                refusals[response] = str(error)
        return results, refusals

    @guard_level
    def conf_int(self, level: float = 0.95, **options: Any) -> np.ndarray:
        """Return each response's `Fit.conf_int`, in an array of shape (k, d + 1, 2)."""
        return self.inference(**options).conf_int(level=level)

    @guard_level
    def summary(self, level: float = 0.95, **options: Any) -> Summary:
        """Return the responses' `Fit.summary` tables as one. For many, see ``inference().table``."""
        return summarize_many(list(self), self._names(), level, options)

    def _by_row(self, name: str) -> np.ndarray:
        values = np.column_stack([getattr(fit, name) for fit in self])
        return labeled(values, self._training.data.index, self.response_names)

    @property
    def fitted(self) -> np.ndarray:
        """Each response's `Fit.fitted`, of shape (n, k)."""
        return self._by_row("fitted")

    @property
    def residuals(self) -> np.ndarray:
        """Each response's `Fit.residuals`, of shape (n, k)."""
        return self._by_row("residuals")

    @property
    def huber_weights(self) -> np.ndarray:
        """Each response's `Fit.huber_weights`, of shape (n, k)."""
        return self._by_row("huber_weights")

    @property
    def clipped(self) -> np.ndarray:
        """Each response's `Fit.clipped`, of shape (n, k)."""
        return self._by_row("clipped")

    @property
    def r_squared(self) -> np.ndarray:
        """Each response's `Fit.r_squared`."""
        return labeled(np.array([fit.r_squared for fit in self]), self.response_names)

    def __repr__(self) -> str:
        shape = f"{len(self)} responses, {self.coef.shape[1]} columns"
        return f"MultiFit({_formula_text(self)}{shape}, converged={self.converged.all()})"


def _inferences_of(
    batch: core.InferenceBatch, fits: Sequence[Fit], encoder: Any, request: Request, key: Any
) -> Lazy[Inference | None]:
    """Return each response's inference, which also enters its fit's cache once it is read."""

    def make(response: int) -> Inference | None:
        if (fields := batch.fields(response)) is None:
            return None
        fit = fits[response]
        fit._encoder = encoder
        return fit._inferences.setdefault(key, Inference(fields, request, fit))

    return Lazy(len(fits), make)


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
        f"{_TITLE} of {len(fits)} responses", facts, labels, columns, common_notes + notes, FORMATS
    )
