"""Turn what users hold into what C++ reads. Every copy of an input is made here.

NaN, infinities and negative weights are left for C++ to find, in a pass that it makes anyway.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from .convert import as_floats, position_text
from .frames import NamedMatrix, column_names, is_table, row_index, table_values
from .sparse import canonical_sparse, is_sparse

_FLOAT64 = np.dtype(np.float64)
_FLOAT32 = np.dtype(np.float32)


class Data(NamedTuple):
    """The inputs of a fit, with matching rows."""

    X: Any
    """Aligned float32 or float64 matrix of any strides, or canonical scipy CSR or CSC."""
    y: np.ndarray
    """Contiguous float64: (n,), or (n, k) in column order for k > 1 responses."""
    weights: np.ndarray | None
    feature_names: list[str] | None
    response_names: list[str] | None
    index: Any
    """The pandas index of the rows, if any input had one."""
    terms: dict[str, list[int]] | None = None
    """The columns of each term, after a formula."""


def is_dask(value: object) -> bool:
    """Tell whether `value` is a Dask collection, without importing Dask."""
    return hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None  # type: ignore[attr-defined]


def _as_numbers(value: Any, name: str, *, masked_as_nan: bool = False) -> Any:
    """Return a float ndarray of one or two dimensions, or a canonical sparse matrix."""
    if type(value) is not np.ndarray:
        if value is None:
            raise ValueError(f"{name} must be an array, not None")
        if is_dask(value):
            raise ValueError(
                f"{name} is a Dask collection, which only `fit` and `predict` accept, with X and y both "
                f"in Dask. If it fits in memory, pass {name}.compute()."
            )
        if is_table(value):
            value = table_values(value, name)
        elif type(value).__module__.startswith("pandas.") and getattr(value, "ndim", 0) == 1:
            # One of pandas' own arrays, such as the values of a nullable series.
            value = table_values(sys.modules["pandas"].Series(value, copy=False), name)
        if is_sparse(value):
            return canonical_sparse(value, name)
    array = _as_array(value, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have 1 or 2 dimensions, but its shape is {array.shape}")
    masked = sys.modules.get("numpy.ma")
    if masked is not None and isinstance(value, masked.MaskedArray) and masked.is_masked(value):
        if not masked_as_nan:
            raise ValueError(
                f"{name} has a masked entry at {position_text(tuple(np.argwhere(value.mask)[0]))}"
            )
        return np.where(value.mask, np.nan, as_floats(array, name))
    return as_floats(array, name, on_disk=isinstance(value, np.memmap))


def _as_array(value: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind in "USc" and array.size:
        # Entry by entry, so that the error can point at the first that is not a number.
        return np.asarray(value, dtype=object) if isinstance(value, (list, tuple)) else array
    return array


def as_matrix(X: Any, name: str = "X") -> Any:
    """Return X as an aligned float32 or float64 matrix, or as canonical CSR or CSC; 1-D is one column."""
    if (
        type(X) is np.ndarray
        and X.ndim == 2
        and (X.dtype is _FLOAT64 or X.dtype is _FLOAT32)
        and X.flags.aligned
    ):
        return X
    X = _as_numbers(X, name)
    return X[:, np.newaxis] if X.ndim == 1 else X


def as_vector(values: Any, name: str, length: int | None = None, *, allow_2d: bool = False) -> np.ndarray:
    """Return contiguous float64 with `length` rows. One column is flattened; more need `allow_2d`."""
    plain = type(values) is np.ndarray and values.ndim == 1 and values.dtype is _FLOAT64
    if not (plain and (flags := values.flags).c_contiguous and flags.aligned):
        values = _as_numbers(values, name, masked_as_nan=allow_2d and len(getattr(values, "shape", ())) == 2)
        if values.ndim == 2 and (values.shape[1] == 0 or (values.shape[1] > 1 and not allow_2d)):
            raise ValueError(f"{name} must be a vector or one column, but its shape is {values.shape}")
        if is_sparse(values):
            values = values.toarray()
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        values = np.asfortranarray(values, dtype=np.float64)
    if length is not None and len(values) != length:
        raise ValueError(f"{name} has {len(values)} rows, but X has {length}")
    return values


def shared_index(index: Any = None, **arguments: Any) -> Any:
    """Return the pandas index that `index` and the arguments share; refuse rows labelled differently."""
    owner = "X"
    for name, value in arguments.items():
        other = row_index(value)
        if other is None:
            continue
        if index is None:
            index, owner = other, name
        elif not index.equals(other):
            raise ValueError(
                f"{owner} and {name} have different indexes, so their rows may not match. Align them with "
                f"{name}.loc[{owner}.index], or pass {name}.to_numpy() to match by position."
            )
    return index


def prepare(X: Any, y: Any, weights: Any = None, *, allow_2d_y: bool = False) -> Data:
    """Check and convert the inputs of a fit. Arrays that are already usable are not copied."""
    matrix = as_matrix(X)
    rows = matrix.shape[0]
    if rows == 0:
        raise ValueError("X has no rows")
    response = as_vector(y, "y", rows, allow_2d=allow_2d_y)
    row_weights = None if weights is None else as_vector(weights, "weights", rows)
    if matrix is X and response is y and row_weights is weights:
        return Data(X, y, weights, None, None, None)
    index = shared_index(X=X, y=y, weights=weights)
    terms = X.terms if isinstance(X, NamedMatrix) else None
    return Data(matrix, response, row_weights, column_names(X), column_names(y), index, terms)
