"""Arrays that also know the names of their entries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._data.labels import listed
from .._optional import require
from .summary import Summary

_MOST_SHOWN = 30


class LabeledArray(np.ndarray):
    """A numpy array whose entries can also be read by name: ``fit.coef["age"]``.

    Integers, slices and masks go by position. Whatever is computed from it has no labels, so that nothing
    is ever aligned or mislabelled.

    Attributes
    ----------
    labels : tuple
        For each axis, a sequence of names, a pandas index, or None.
    """

    labels: tuple[Any, ...] = ()

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if self.labels and any(map(_is_named, keys)):
            key = tuple(self._position(part, axis) for axis, part in enumerate(keys))
        return np.asarray(self)[key]

    def _position(self, key: Any, axis: int) -> Any:
        if not _is_named(key):
            return key
        if isinstance(key, list):
            return [self._position(name, axis) for name in key]
        names = [] if axis >= self.ndim or self.labels[axis] is None else list(self.labels[axis])
        if names.count(key) != 1:
            raise KeyError(f"{key!r} names {names.count(key)} entries on axis {axis}, of: {listed(names)}")
        return names.index(key)

    def __iter__(self) -> Any:
        return iter(np.asarray(self))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array if array is self else np.asarray(array)[()]

    def __reduce__(self) -> tuple[Any, ...]:
        reduced = super().__reduce__()
        return reduced[0], reduced[1], (reduced[2], self.labels)

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state[0])
        self.labels = state[1]

    def round(self, decimals: Any = 0, out: Any = None) -> Any:
        """Round the entries, and keep their labels."""
        return labeled(np.asarray(self).round(decimals, out), *self.labels)

    def to_pandas(self) -> Any:
        """Return a pandas Series or DataFrame with these labels. It needs one or two dimensions."""
        pandas = require("pandas")
        return (pandas.Series if self.ndim == 1 else pandas.DataFrame)(np.array(self), *self.labels)

    def to_dict(self) -> dict[Any, Any]:
        """Map each label of the first axis to its number, or to its list of numbers."""
        return dict(zip(self._names(0), self.tolist(), strict=True))

    def _names(self, axis: int) -> Sequence[Any]:
        return self.labels[axis] if self.labels and self.labels[axis] is not None else range(self.shape[axis])

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __repr__(self) -> str:
        if not self.labels or self.ndim > 2 or not self.size:
            return repr(np.asarray(self))
        table = np.asarray(self).reshape(len(self), -1)[:_MOST_SHOWN, :_MOST_SHOWN]
        headings = ["value"] if self.ndim == 1 else map(str, self._names(1))
        columns = dict(zip(headings, table.T, strict=False))
        title = f"LabeledArray of shape {self.shape}" + (", in part" if table.size < self.size else "")
        return repr(Summary(title, {}, self._names(0)[:_MOST_SHOWN], columns))


def _is_named(key: Any) -> bool:
    return isinstance(key, str) or (isinstance(key, list) and any(isinstance(part, str) for part in key))


def labeled(values: np.ndarray, *labels: Any) -> np.ndarray:
    """Return a view of `values` with labels for its leading axes, or `values` itself if none has any."""
    if all(names is None for names in labels):
        return values
    view = values.view(LabeledArray)
    view.labels = labels + (None,) * (values.ndim - len(labels))
    return view


class Coefficients:
    """A model's `coef`: stored as a plain array, and read with the names of the responses and columns."""

    def __set_name__(self, owner: Any, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: Any = None) -> np.ndarray:
        if model is None:
            return self  # type: ignore[return-value]
        values = vars(model)[self._name]
        responses = [vars(model).get("response_names")] * (values.ndim - 1)
        return labeled(values, *responses, vars(model).get("feature_names"))

    def __set__(self, model: Any, values: np.ndarray) -> None:
        vars(model)[self._name] = np.asarray(values)


def positions(
    wanted: Any, argument: str, names: Sequence[str], terms: Mapping[str, Sequence[int]] | None = None
) -> list[int]:
    """Return the positions that integers, a mask, names or terms stand for. A name wins over a term."""
    given = np.atleast_1d(np.asarray(wanted, dtype=object)).tolist()
    if len(given) == len(names) and all(isinstance(one, (bool, np.bool_)) for one in given):
        return [position for position, one in enumerate(given) if one]
    places: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        places.setdefault(name, []).append(position)
    # Formulas respell their terms' spaces.
    by_term = {term.replace(" ", ""): members for term, members in (terms or {}).items()}
    found: list[int] = []
    for one in given:
        if isinstance(one, Integral) and not isinstance(one, bool) and -len(names) <= int(one) < len(names):
            found.append(int(one) % len(names))
        elif not isinstance(one, str):
            raise ValueError(f"{argument} must hold names, or positions under {len(names)}; got {one!r}")
        elif len(places.get(one, ())) > 1:
            raise ValueError(f"{argument} names {one!r}, which is not the name of one parameter: it repeats")
        elif members := places.get(one) or by_term.get(one.replace(" ", "")):
            found.extend(members)
        else:
            choices = f"or of a term ({listed(list(terms))})" if terms else f"({listed(names)})"
            raise ValueError(f"{argument} names {one!r}, which is not the name of one parameter {choices}")
    return found
