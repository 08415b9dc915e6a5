"""Read pandas, polars and Arrow tables without importing any of those libraries."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .convert import as_floats, not_numeric


def library_of(value: object) -> str | None:
    """Return "pandas", "polars" or "pyarrow" for their frames and series, and None for anything else."""
    for library, classes in (
        ("pandas", ("DataFrame", "Series")),
        ("polars", ("DataFrame", "Series", "LazyFrame")),
        ("pyarrow", ("Table", "RecordBatch")),
    ):
        module = sys.modules.get(library)
        if module is not None and isinstance(value, tuple(getattr(module, name) for name in classes)):
            return library
    return None


def column_names(value: Any) -> list[str] | None:
    """Return the names of a frame's columns or of a named series, as text."""
    library = library_of(value)
    if library is None:
        return None
    if library == "pyarrow":
        return list(value.column_names)
    if type(value).__name__ == "LazyFrame":
        return list(value.collect_schema().names())
    if len(value.shape) == 1:
        return None if value.name is None or str(value.name) == "" else [str(value.name)]
    return list(map(str, value.columns.tolist() if library == "pandas" else value.columns))


def row_index(value: Any) -> Any:
    """Return the index of a pandas object, and None for anything else."""
    return value.index if library_of(value) == "pandas" else None


def frame_columns(value: Any) -> list[tuple[str, Any]] | None:
    """Return a frame's columns with their names, and None for anything else."""
    library = library_of(value)
    if library is None or len(getattr(value, "shape", ())) != 2:
        return None
    columns = (
        [column for _, column in value.items()]
        if library == "pandas"
        else value.columns
        if library == "pyarrow"
        else value.get_columns()
    )
    return list(zip(column_names(value) or [], columns, strict=True))


def column_values(column: Any, rows: slice = slice(None)) -> np.ndarray:
    """Return rows of any one-dimensional container, with NaN, NaT, NA or None for missing entries."""
    part = getattr(column, "iloc", column)[rows]
    if isinstance(part, (list, tuple)):
        # numpy would turn a NaN among text into text.
        numbers = set(map(type, part)) in ({int}, {float}, {bool})
        return np.array(part) if numbers else np.fromiter(part, object, len(part))
    if hasattr(getattr(part, "type", None), "index_type"):
        # Arrow gives numpy a dictionary's last value in place of a null.
        part = part.cast(part.type.value_type)
    if hasattr(part, "mask") and isinstance(part, np.ndarray) and np.ma.is_masked(part):
        return np.where(part.mask, None, np.asarray(part, dtype=object))
    return np.asarray(part)


def take_columns(frame: Any, positions: list[int]) -> Any:
    """Return the columns of `frame` at `positions`."""
    library = library_of(frame)
    if library == "pandas":
        return frame.iloc[:, positions]
    if library == "pyarrow":
        return frame.select(positions)
    # By position, since polars reads some names as patterns.
    return frame.select(sys.modules["polars"].nth(positions))


def frame_values(frame: Any, name: str) -> Any:
    """Return the numbers in a frame or series, with NaN for missing entries."""
    library = library_of(frame)
    if library == "pyarrow":
        return _stack(frame, name, lambda j, label: as_floats(np.asarray(frame.column(j)), label))
    if type(frame).__name__ == "LazyFrame":
        raise ValueError(f"{name} is a polars LazyFrame: call .collect() first")
    read = _pandas_series if library == "pandas" else _polars_series
    if len(frame.shape) == 1:
        return read(frame, name)
    if library == "polars":
        if all(dtype.is_float() for dtype in frame.dtypes):
            return frame.to_numpy()
        return _stack(frame, name, lambda j, label: read(frame.to_series(j), label))

    dtypes = set(frame.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy(dtype=np.float32 if dtypes == {np.dtype(np.float32)} else np.float64)
    if all(isinstance(dtype, sys.modules["pandas"].SparseDtype) and _fills_zero(dtype) for dtype in dtypes):
        return frame.sparse.to_coo()
    return _stack(frame, name, lambda j, label: read(frame.iloc[:, j], label))


def _fills_zero(dtype: Any) -> bool:
    return isinstance(dtype.fill_value, (int, float, np.number)) and bool(dtype.fill_value == 0)


def _stack(frame: Any, name: str, read: Callable[[int, str], np.ndarray]) -> np.ndarray:
    values = np.empty(frame.shape, order="F")
    for position, column in enumerate(column_names(frame) or []):
        values[:, position] = read(position, f"{name} column {column!r}")
    return values


def _pandas_series(series: Any, name: str) -> np.ndarray:
    dtype = series.dtype
    if dtype.kind in "biuf":
        if isinstance(dtype, np.dtype):
            return as_floats(series.to_numpy(), name)
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    if dtype.kind != "O" or dtype.name == "category":
        raise not_numeric(name, dtype.name)
    return as_floats(series.to_numpy(dtype=object, na_value=np.nan), name)


def _polars_series(series: Any, name: str) -> np.ndarray:
    polars = sys.modules["polars"]
    if not (series.dtype.is_numeric() or series.dtype in (polars.Boolean, polars.Null)):
        raise not_numeric(name, str(series.dtype))
    return series.cast(polars.Float64).to_numpy()
