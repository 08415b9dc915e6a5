"""Read frames and series: pandas directly, for its index and sparse columns, and others through narwhals."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from .convert import as_floats, not_numeric


@dataclass
class NamedMatrix:
    """A dense or sparse matrix with a frame's labels: what a formula hands to a fit."""

    values: Any
    columns: list[str]
    index: Any
    terms: dict[str, list[int]] | None = None


def is_pandas(value: object) -> bool:
    """Tell whether `value` is a pandas frame or series, without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, (pandas.DataFrame, pandas.Series))


def as_narwhals(value: Any) -> Any:
    """Return a frame or series of any library but pandas in narwhals' wrapper, and None for anything else."""
    # Tables speak Arrow's protocols, so that arrays are told apart without importing narwhals.
    marks = ("__arrow_c_stream__", "__arrow_c_array__", "collect_schema")
    if is_pandas(value) or not any(hasattr(type(value), mark) for mark in marks):
        return None
    import narwhals

    if (arrow := sys.modules.get("pyarrow")) is not None:
        if isinstance(value, arrow.Array):
            value = arrow.chunked_array([value])
        elif isinstance(value, arrow.RecordBatch):
            value = arrow.table(value)
    table = narwhals.from_native(value, pass_through=True, allow_series=True)
    if isinstance(table, narwhals.LazyFrame):
        raise ValueError("A lazy frame cannot be read: call .collect() first")
    return table if isinstance(table, (narwhals.DataFrame, narwhals.Series)) else None


def _labelled(value: Any) -> Any:
    return value if is_pandas(value) or isinstance(value, NamedMatrix) else as_narwhals(value)


def is_table(value: Any) -> bool:
    """Tell whether `value` is a frame or a series."""
    return _labelled(value) is not None


def is_frame(value: Any) -> bool:
    """Tell whether `value` is a table of named columns."""
    return hasattr(type(table := _labelled(value)), "columns") or isinstance(table, NamedMatrix)


def column_names(value: Any) -> list[str] | None:
    """Return the names of a frame's columns or of a named series, as text."""
    table = _labelled(value)
    if is_frame(table):
        return list(map(str, table.columns.tolist() if is_pandas(table) else table.columns))
    return None if table is None or table.name is None or str(table.name) == "" else [str(table.name)]


def row_index(value: Any) -> Any:
    """Return the index of a pandas object, and None for anything else."""
    return value.index if is_pandas(value) or isinstance(value, NamedMatrix) else None


def take_columns(frame: Any, positions: int | list[int]) -> Any:
    """Return the columns of `frame` at `positions`, or for one position a series."""
    return frame.iloc[:, positions] if is_pandas(frame) else as_narwhals(frame)[:, positions]


def frame_columns(frame: Any) -> list[tuple[str, Any]]:
    """Return a frame's columns with their names."""
    table = _labelled(frame)
    columns = (column for _, column in table.items()) if is_pandas(table) else table.iter_columns()
    return list(zip(column_names(table) or [], columns, strict=True))


def column_values(column: Any, rows: slice = slice(None)) -> np.ndarray:
    """Return rows of any one-dimensional container, with NaN, NaT, NA or None for missing entries."""
    if (series := as_narwhals(column)) is not None:
        series = series[rows]
        values, missing = series.to_numpy(), series.is_null().to_numpy()
        # Arrow gives numpy a dictionary's last value in place of a null.
        return _with_none(values, missing)
    part = getattr(column, "iloc", column)[rows]
    if isinstance(part, (list, tuple)):
        # numpy would turn a NaN among text into text.
        numbers = set(map(type, part)) in ({int}, {float}, {bool})
        return np.array(part) if numbers else np.fromiter(part, object, len(part))
    if isinstance(part, np.ndarray) and np.any(getattr(part, "mask", False)):
        return _with_none(np.asarray(part), np.ma.getmaskarray(part))
    return np.asarray(part)


def _with_none(values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    if missing.any():
        values = values.astype(object)
        values[missing] = None
    return values


def table_values(value: Any, name: str) -> Any:
    """Return the numbers in a frame or series, with NaN for missing entries."""
    table = _labelled(value)
    if isinstance(table, NamedMatrix):
        return table.values
    if not is_frame(table):
        return _series_values(table, name)
    if is_pandas(table):
        dtypes = set(table.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return table.to_numpy(dtype=np.float32 if dtypes == {np.dtype(np.float32)} else np.float64)
        if all(map(_is_sparse_about_zero, dtypes)):
            return _sparse_values(table)
    elif table.columns and all(dtype.is_float() for dtype in table.schema.values()):
        return table.to_numpy()
    values = np.empty(table.shape, order="F")
    for position, (column, series) in enumerate(frame_columns(table)):
        values[:, position] = _series_values(series, f"{name} column {column!r}")
    return values


def _is_sparse_about_zero(dtype: Any) -> bool:
    fill = getattr(dtype, "fill_value", None)
    return isinstance(fill, (int, float, np.number, np.bool_)) and bool(fill == 0) and dtype.kind in "biuf"


def _sparse_values(frame: Any) -> Any:
    from scipy import sparse

    columns = [series.array for _, series in frame.items()]
    values = np.concatenate([column.sp_values for column in columns], dtype=np.float64)
    rows = np.concatenate([column.sp_index.indices for column in columns])
    starts = np.cumsum([0, *(column.npoints for column in columns)])
    return sparse.csc_array((values, rows, starts), shape=frame.shape)


def _series_values(series: Any, name: str) -> np.ndarray:
    dtype = series.dtype
    if not is_pandas(series):
        import narwhals

        if dtype.is_numeric() or dtype == narwhals.Boolean or series.null_count() == len(series):
            return series.cast(narwhals.Float64).to_numpy()
        if dtype == narwhals.Categorical and series.to_numpy().dtype.kind in "biuf":
            # Arrow may store numbers in a dictionary.
            return as_floats(column_values(series), name)
        raise not_numeric(name, str(dtype))
    if dtype.kind in "biuf":
        if isinstance(dtype, np.dtype):
            return as_floats(series.to_numpy(), name)
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    if dtype.kind != "O" or dtype.name == "category":
        raise not_numeric(name, dtype.name)
    return as_floats(series.to_numpy(dtype=object, na_value=np.nan), name)
