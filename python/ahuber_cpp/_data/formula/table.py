"""The columns that a formula reads: pandas series of a few plain types, whatever held them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._optional import require
from ..frames import as_narwhals, column_names, is_frame, is_pandas, take_columns
from ..inputs import is_dask, shared_index
from ..labels import label_columns

_KINDS = {"b": "bool", "i": "int64", "u": "uint64", "f": "float64", "M": "dates", "m": "durations"}
_NUMBERS = ("bool", "int64", "uint64", "float64")
_PLAIN_ALREADY = tuple(map(np.dtype, (bool, np.int64, np.float64)))


class Table:
    """A frame, a dict of columns or a single row, as it was when it was given."""

    def __init__(self, data: Any, name: str) -> None:
        pandas = require("pandas")
        if is_dask(data):
            raise ValueError(
                f"{name} is a Dask collection, which formulas do not accept: use `fit` on numeric columns"
            )
        if isinstance(data, pandas.Series) and data.index.dtype.kind != "O":
            data = data.to_frame()
        elif isinstance(data, (Mapping, pandas.Series)):
            columns = {key: _native(value) for key, value in data.items()}
            one_row = not any(map(pandas.api.types.is_list_like, columns.values()))
            data = pandas.DataFrame([columns] if one_row else columns)
        elif isinstance(data, np.ndarray) and data.dtype.names:
            data = pandas.DataFrame(data)
        if not is_frame(data):
            raise ValueError(
                f"{name} must be a data frame or a dictionary of columns, not {type(data).__name__}"
            )
        # Shallow copies, so that later changes to the caller's frame cannot misalign groups named later.
        self._frame = data.copy(deep=False) if is_pandas(data) else as_narwhals(data).clone()
        self.name = name
        self.index = data.index if is_pandas(data) else pandas.RangeIndex(len(self._frame))
        self.names = column_names(data) or []
        self._positions = {column: position for position, column in enumerate(self.names)}
        self._uses = Counter(self.names)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, column: str) -> Any:
        if self._uses[column] != 1:
            found = "several columns" if self._uses[column] else "no column"
            raise ValueError(f"{self.name} has {found} named {column!r}")
        return plain(take_columns(self._frame, self._positions[column]))

    def columns_for(self, given: Any, name: str, fitted: int | None = None) -> list[Any]:
        """Return the series that an argument names or holds, with the table's index.

        Values for the `fitted` rows alone come back as they are.
        """
        named = names_among(given, len(self), fitted)
        if unknown := [column for column in named if column not in self._uses]:
            raise ValueError(f"{name} is {unknown[0]!r}, which is not a column of data")
        if named:
            parts = [given] if isinstance(given, str) else given
            columns = [(one, self[one].array) if isinstance(one, str) else (name, one) for one in parts]
        else:
            columns = label_columns(
                given, name, fitted if isinstance(given, list) and len(given) == fitted else len(self)
            )
        series = []
        for title, column in columns:
            if len(column) == len(self):
                shared_index(self.index, **{name: column})
                series.append(plain(column).set_axis(self.index).rename(title))
            elif len(column) == fitted:
                series.append(column)
            else:
                raise ValueError(
                    f"{name} must name a column or have {len(self)} entries, one per row of data"
                )
        return series


def names_among(given: Any, *row_counts: int | None) -> list[str]:
    """Return the columns' names in an argument that is a name, or a list too short to be of labels."""
    is_short_list = isinstance(given, (list, tuple)) and len(given) not in row_counts and len(given) <= 4
    return [one for one in (given if is_short_list else [given]) if isinstance(one, str)]


def _native(value: Any) -> Any:
    """Return another library's series as a pandas array, without the pyarrow that polars would need."""
    if (series := as_narwhals(value)) is None:
        return value
    import narwhals

    # polars reads a name such as "^a$" as a pattern.
    pandas, dtype, series = require("pandas"), series.dtype, series.alias("values")
    if dtype.is_integer() and series.null_count():
        # As floats, long identifiers would merge.
        return pandas.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if dtype.is_numeric() and not dtype.is_decimal():
        return series.to_numpy()
    if dtype == narwhals.Enum:
        return pandas.Categorical(series.to_numpy(), categories=dtype.categories)
    if dtype == narwhals.Datetime and dtype.time_zone:
        return pandas.to_datetime(series.to_numpy(), utc=True).tz_convert(dtype.time_zone).array
    if series.implementation.is_pyarrow():
        # Arrow's own conversion, since by way of numpy a dictionary's nulls become its last value.
        return series.to_native().to_pandas().array
    return series.to_numpy()


def plain(column: Any) -> Any:
    """Return a series of bool, 64-bit numbers, dates, durations, categories or text, numbered from 0."""
    pandas = require("pandas")
    series = pandas.Series(_native(column), copy=False).reset_index(drop=True)
    if isinstance(series.dtype, pandas.CategoricalDtype):
        return series
    if isinstance(series.dtype, pandas.SparseDtype):
        series = series.sparse.to_dense()
    if series.dtype in _PLAIN_ALREADY:
        return series
    kind = pandas.api.types.infer_dtype(series, skipna=True)
    if kind == "boolean":
        return series.astype("boolean" if series.hasnans else bool)
    if kind == "integer" and series.count() and -(2**63) <= int(series.min()) <= int(series.max()) < 2**64:
        dtype = "Int64" if int(series.max()) < 2**63 else "UInt64"
        return series.astype(dtype if series.hasnans else dtype.lower())
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return pandas.Series(series.to_numpy(dtype=np.float64, na_value=np.nan), copy=False)
    if kind in ("date", "datetime", "datetime64"):
        return pandas.Series(pandas.DatetimeIndex(series))
    if kind in ("timedelta", "timedelta64"):
        return pandas.Series(pandas.TimedeltaIndex(series))
    return series.dt.to_timestamp() if isinstance(series.dtype, pandas.PeriodDtype) else series


def kind_of(series: Any) -> str:
    """Name the type of a plain column's values."""
    if series.dtype == "category":
        series = plain(np.asarray(series.cat.categories))
    return _KINDS.get(series.dtype.kind, "text")


def as_kind(series: Any, kind: str | None, name: str) -> Any:
    """Return a plain column of new rows with the type that it had in the fit, if that loses nothing."""
    if series.dtype == "category":
        series = plain(np.asarray(series))
    found = kind_of(series)
    if kind is None or found == kind:
        return series
    if found not in _NUMBERS or kind not in _NUMBERS:
        had, has = ("numbers" if one in _NUMBERS else one for one in (kind, found))
        raise ValueError(
            f"The column {name!r} held {had} in the fit, but now holds {has}, such as "
            f"{series.head(1).tolist()[0]!r}: convert it"
        )
    with np.errstate(invalid="ignore"):
        cast = series.to_numpy().astype(kind)
    return require("pandas").Series(cast) if (cast == series.to_numpy()).all() else series


def as_numbers(series: Any) -> np.ndarray | None:
    """Return a plain column as floats, dates and durations being counted in days; None if it holds labels."""
    kind = series.dtype.kind
    if kind in "mM":
        times = (series if kind == "m" or series.dt.tz is None else series.dt.tz_convert(None)).to_numpy()
        return np.asarray((times if kind == "m" else times - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
    return series.to_numpy(dtype=np.float64, na_value=np.nan) if kind in "biuf" else None
