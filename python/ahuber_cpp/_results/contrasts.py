"""Reads contrasts and restrictions, however they are spelt, as rows of a matrix."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data.frames import row_index
from .._data.inputs import as_matrix, as_vector
from .._data.labels import by_label
from .._data.sparse import as_dense
from .labeled import positions


class Contrasts(NamedTuple):
    """Linear combinations of the parameters."""

    matrix: np.ndarray
    """(m, p)"""
    names: list[str] | None

    def targets(self, values: Any) -> np.ndarray:
        """Return one value for each row, from a number, or from several that may be labelled."""
        values = by_label(values, "values", self.names or len(self.matrix), 0.0)
        return as_vector([values] * len(self.matrix) if np.ndim(values) == 0 else values, "values")


def _is_labeled_row(given: Any) -> bool:
    return isinstance(given, (str, Mapping)) or (row_index(given) is not None and given.ndim == 1)


def _spelt(row: np.ndarray, names: list[str]) -> str:
    """Write a combination as ``a - 2 b``."""
    parts = [
        f"{'-' if row[j] < 0 else '+'} {'' if abs(row[j]) == 1 else f'{abs(row[j]):g} '}{names[j]}"
        for j in np.flatnonzero(row)
    ]
    return " ".join(parts).removeprefix("+ ") or "0"


def read_contrasts(
    given: Any, argument: str, names: list[str], terms: Mapping[str, Sequence[int]]
) -> Contrasts:
    """Read a matrix, a frame, or one or a list of names, terms, dicts and Series."""
    rows: Any = [given] if _is_labeled_row(given) else given
    if isinstance(rows, Sequence) and rows and all(map(_is_labeled_row, rows)):
        weighted: list[Any] = []
        for row in rows:
            if isinstance(row, str):
                weighted += [np.arange(len(names)) == j for j in positions(row, argument, names, terms)]
            else:
                if isinstance(row, Mapping):
                    positions(list(map(str, row)), argument, names)
                weighted.append(by_label(row, argument, names, 0.0))
        matrix = np.array(weighted, dtype=np.float64)
        return Contrasts(matrix, [_spelt(row, names) for row in matrix])
    matrix = as_matrix(by_label(rows, argument, names, 0.0), argument)
    matrix = as_dense(matrix, np.float64)
    index = row_index(rows)
    return Contrasts(
        matrix.T if np.ndim(rows) == 1 else matrix, None if index is None else list(map(str, index))
    )
