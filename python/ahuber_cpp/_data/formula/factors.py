"""Evaluate one factor of a formula: arithmetic in floats, with all that is learnt from other rows kept."""

from __future__ import annotations

import datetime
import functools
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._optional import require
from ..frames import is_pandas
from ..labels import listed
from .rewriter import compile_factor, names_in
from .syntax import Formula, factors_of
from .table import as_numbers, plain

_SINGLE_VALUES = (numbers.Number, np.generic, str, datetime.date, datetime.timedelta)
_FROM_R = {
    "offset": "subtract it from the response, as in I(y - z) ~ x",
    "factor": "write C(g)",
    "relevel": "write C(g, Treatment('base'))",
    "cbind": "write a + b ~ x",
    "ns": "write cr(x, df=4, constraints='center')",
    "sqrt": "write np.sqrt",
    "log1p": "write np.log1p",
}


class Numbers(NamedTuple):
    """A factor of one or more numeric columns."""

    values: np.ndarray
    """(n, m)"""
    suffixes: list[str]
    redundant: str | None = None
    """The suffix of the column to leave out beside an intercept, if the columns add up to a constant."""


class Category(NamedTuple):
    """A factor of labels, with the options of ``C``."""

    values: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


Factor = Numbers | Category


@functools.cache
def transforms() -> dict[str, Any]:
    """Return the names that every formula may use."""
    theirs = require("formulaic.transforms").TRANSFORMS

    def hashed(data: Any, levels: int, contrasts: Any = None, *, spans_intercept: bool = False) -> Category:
        return Category(np.asarray(theirs["hashed"](data, levels)), contrasts, range(levels), spans_intercept)

    def log(x: Any, base: Any = None) -> Any:
        return np.log(x) if base is None else np.log(x) / np.log(base)

    own = {"C": Category, "Q": theirs["I"], "hashed": hashed, "log": log, "exp10": lambda x: 10.0**x}
    return {**theirs, **own}


class Evaluation:
    """Evaluates factors on one set of rows.

    `states` holds what transforms have learnt, such as knots, and `summaries` the single values that
    parts such as ``x.mean()`` had. Both are filled in if `learn_from` marks the rows to learn from.
    """

    def __init__(
        self,
        formula: Formula,
        columns: Mapping[str, Any],
        rows: int,
        scope: Mapping[str, Any],
        states: dict[str, Any],
        summaries: dict[str, Any],
        learn_from: np.ndarray | None = None,
    ) -> None:
        self.formula, self.columns, self.rows, self.scope = formula, columns, rows, scope
        self.states, self.summaries, self.learn_from = states, summaries, learn_from
        self._missing = np.zeros(rows, dtype=bool)

    def factor(self, code: str, *, as_labels: bool = False) -> tuple[Factor, np.ndarray]:
        """Return a factor, and the rows where it has no value."""
        self._missing = np.zeros(self.rows, dtype=bool)
        label, as_labels = self.formula.labels[code], as_labels or code in factors_of(self.formula.absorbed)
        try:
            name = code.strip("()")
            value = self.columns[name] if name in self.columns else self._run(code)
            factor = self._as_factor(
                Category(value) if as_labels and not isinstance(value, Category) else value
            )
        except NameError as error:
            cure = _FROM_R.get(error.name or "", "to use values for its rows, make them a column of it")
            raise ValueError(
                f"Cannot evaluate {label}: {error.name!r} is not a column, a function or a constant; {cure}"
            ) from None
        except MemoryError:
            raise
        except Exception as error:
            used = [name for name in names_in([code]) if name in self.columns]
            text = sorted(self.formula.columns[name] for name in used if self.columns[name].dtype.kind == "O")
            note = f" ({listed(text)} holds text or categories)" if text else ""
            raise ValueError(f"Cannot evaluate {label}: {error}{note}") from error
        if isinstance(factor, Numbers):
            return factor, self._missing | np.isnan(factor.values).any(axis=1)
        sources = [self.columns[name].dtype.kind for name in names_in([code]) if name in self.columns]
        labels = factor.values
        if labels.dtype.kind == "f" and set(sources) <= set("biuM") and (np.asarray(labels) % 1 == 0).all():
            # Whole numbers were floats only for the arithmetic.
            labels = plain(labels.astype(np.int64)).array
        return factor._replace(values=labels), self._missing | np.asarray(labels.isna())

    def _run(self, code: str) -> Any:
        compiled, names = compile_factor(code, self.columns, self.summaries)
        floats = {name: self.floats(self.columns[name]) for name in names if name in self.columns}
        return eval(compiled, {**transforms(), **self.scope, **floats, "__hooks__": self})

    def _as_factor(self, value: Any) -> Factor:
        metadata = getattr(value, "__formulaic_metadata__", None)
        value = value if metadata is None else value.__wrapped__
        if isinstance(value, Category):
            levels = None if value.levels is None else list(value.levels)
            return value._replace(values=self._column(value.values).array, levels=levels)
        if isinstance(value, np.ndarray) and value.ndim == 2:
            value = dict(
                zip(getattr(metadata, "column_names", None) or range(value.shape[1]), value.T, strict=True)
            )
        if not isinstance(value, (dict, require("pandas").DataFrame)):
            column = self._column(value)
            values = as_numbers(column)
            return Category(column.array) if values is None else Numbers(values[:, np.newaxis], [""])
        fields = dict(value.items())
        values = np.empty((self.rows, len(fields)), order="F")
        for position, field in enumerate(fields.values()):
            values[:, position] = self._column(field).to_numpy(dtype=np.float64)
        redundant = f"[{metadata.drop_field}]" if metadata is not None and metadata.spans_intercept else None
        return Numbers(values, [f"[{name}]" for name in fields], redundant)

    def _column(self, value: Any) -> Any:
        value = getattr(value, "__wrapped__", value)
        if np.shape(value) != (self.rows,):
            raise ValueError("it does not give one value for each row")
        if getattr(getattr(value, "dtype", None), "kind", "") == "c":
            raise ValueError("it holds complex numbers")
        if self.learn_from is not None and is_pandas(value):
            order = value.index.get_level_values(-1)
            shuffled = order.dtype.kind == "i" and not order.is_monotonic_increasing
            if shuffled and (np.sort(order) == np.arange(self.rows)).all():
                raise ValueError("it gives the rows in another order: make it a column of data")
        return plain(value)

    # The hooks that the compiled code calls.

    def stored(self, name: str) -> Any:
        """Return a column with its own type."""
        return self.columns[name]

    @staticmethod
    def floats(value: Any) -> Any:
        """Return whole numbers and truth values as floats, which neither overflow nor add as logic does."""
        return (
            value.astype(np.float64)
            if getattr(getattr(value, "dtype", None), "kind", "f") in "biu"
            else value
        )

    def recall(self, key: str) -> Any:
        """Return the single value that a part had on the training rows."""
        return self.summaries[key]

    def remember(self, key: str, value: Any) -> Any:
        """Keep a part's value if it is a single one, so that new rows do not get a mean of their own."""
        if self.learn_from is not None and isinstance(value, _SINGLE_VALUES):
            self.summaries[key] = value
        return value

    def with_state(self, key: str, function: Any) -> Any:
        """Hand a transform such as ``center`` or ``bs`` its state."""
        if not getattr(function, "__is_stateful_transform__", False):
            return function
        if self.learn_from is None and key not in self.states:
            raise ValueError("what it learnt from the training rows was not stored; fit again")
        return functools.partial(
            self._transform, functools.partial(function, _state=self.states.setdefault(key, {}))
        )

    def _transform(self, transform: Callable[..., Any], data: Any, *args: Any, **options: Any) -> Any:
        """Apply a transform so that it sees no missing value, and learns nothing from rows of no weight."""
        values = as_numbers(self._column(data)) if np.shape(data) == (self.rows,) else None
        if values is None:
            return transform(data, *args, **options)
        usable = ~np.isnan(values)
        if self.learn_from is not None:
            known = values[usable & self.learn_from]
            if np.isinf(known).any() or not len(known):
                raise ValueError("its argument is infinite at some row, or missing at every row")
            if len(known) < self.rows:
                transform(known, *args, **options)
                usable &= (known.min() <= values) & (values <= known.max())
        self._missing |= ~usable
        return transform(np.where(usable, values, values[usable.argmax()]), *args, **options)
