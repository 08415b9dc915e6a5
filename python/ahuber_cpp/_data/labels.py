"""Labels of rows, such as groups and factors, as integer codes; and arguments labelled by column."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .frames import column_names, column_values, frame_columns, is_frame, is_pandas, row_index, take_columns
from .inputs import as_matrix, is_dask, shared_index

# Python objects that one call of compiled code may hash or sort, since Ctrl-C waits for that call.
_BLOCK = 1 << 15


class Labels(NamedTuple):
    """One or more factors over the same rows."""

    codes: np.ndarray
    """(n, k) int64 in column order; factor j's codes run from 0 to ``len(levels[j]) - 1``, with no gap."""
    levels: list[np.ndarray]
    """Each factor's distinct labels: sorted, or in order of appearance if their types do not compare."""
    names: list[str]
    """Each factor's column name, or else the argument's."""


def encode_labels(
    labels: Any, name: str, rows: int | None = None, index: Any = None, *, most: int | None = None
) -> Labels:
    """Encode the argument `name`: (n,) or (n, k) labels of any type, a frame, or a list or dict of columns.

    It must have no missing label and at most `most` factors, and agree with X's `rows` and pandas `index`.
    """
    if not isinstance(labels, Labels):
        columns = label_columns(labels, name, rows)
        rows = len(columns[0][1]) if rows is None else rows
        labels = Labels(np.empty((rows, len(columns)), np.int64, order="F"), [], [])
        for position, (title, column) in enumerate(columns):
            index = shared_index(index, **{name: column})
            _check_length(len(column), rows, name)
            codes, levels = factorize(column, name)
            if (codes < 0).any():
                where = f", column {title!r}" if len(columns) > 1 else ""
                raise ValueError(f"{name} has a missing label at row {codes.argmin()}{where}")
            labels.codes[:, position] = codes
            labels.levels.append(levels)
            labels.names.append(title)
    _check_length(len(labels.codes), rows, name)
    if most is not None and len(labels.names) > most:
        allowed = "one column" if most == 1 else f"at most {most} columns"
        raise ValueError(f"{name} must have {allowed} of labels, but its shape is {labels.codes.shape}")
    return labels


def _check_length(found: int, rows: int | None, name: str) -> None:
    if rows is not None and found != rows:
        raise ValueError(f"{name} must have one label for each of {rows} rows, but it has {found}")


def label_columns(labels: Any, name: str, rows: int | None = None) -> list[tuple[str, Any]]:
    """Split labels into named columns, without reading them."""
    is_list = isinstance(labels, (list, tuple))
    if isinstance(labels, str) or (
        is_list and 0 < len(labels) < min(rows or 0, 3) and isinstance(labels[0], str)
    ):
        raise ValueError(f"{name} can be a column's name only after fit_formula; pass one label for each row")
    if is_dask(labels):
        raise ValueError(f"{name} is a Dask collection but X is not: pass {name}.compute()")
    named = None
    if is_frame(labels):
        named = frame_columns(labels)
        columns = [column for _, column in named]
    elif getattr(labels, "nlevels", 1) > 1:
        # A pandas MultiIndex.
        return label_columns(labels.to_frame(index=False).to_numpy(), name, rows)
    elif isinstance(labels, Mapping):
        named, columns = list(labels.items()), list(labels.values())
    elif is_list and len(labels) and np.ndim(labels[0]) == 1:
        # Nested lists are rows, as in numpy, if there are as many as X has; arrays are always columns.
        by_row = isinstance(labels[0], (list, tuple)) and rows in (None, len(labels))
        columns = list(np.array(labels, dtype=object).T) if by_row else list(labels)
    elif not is_list and len(getattr(labels, "shape", ())) == 2:
        columns = list(np.asanyarray(labels).T)
    else:
        columns = [labels]
    if not columns or not all(_is_column(column) for column in columns):
        raise ValueError(f"{name} must have one entry for each row")
    if named is not None:
        return [(str(title), column) for title, column in named]
    numbered = [name] if len(columns) == 1 else [f"{name}[{j}]" for j in range(len(columns))]
    return [((column_names(one) or [title])[0], one) for title, one in zip(numbered, columns, strict=True)]


def _is_column(value: Any) -> bool:
    sized = (
        hasattr(value, "__len__") and hasattr(value, "__getitem__") and not isinstance(value, (str, bytes))
    )
    return sized and len(getattr(value, "shape", (0,))) == 1


def factorize(column: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return one column's int64 codes, with -1 where the label is missing, and its levels."""
    if hasattr(array := getattr(column, "array", column), "categories"):
        # pandas has coded the rows already.
        codes, used = _factorize_numbers(np.asarray(array.codes))
        ranks, levels = factorize(np.asarray(array.categories)[used[used >= 0]], name)
        return np.r_[used[used < 0], ranks][codes], levels
    if column_values(column, slice(0, _BLOCK)).dtype.kind in "biufmM":
        values = column_values(column)
        if values.dtype.kind != "O":
            return _factorize_numbers(values)
    return _factorize_objects(column, name)


def _factorize_numbers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if values.dtype.kind in "iu" and len(values) and 0 <= values.min() <= values.max() < 4 * len(values):
        # Counting needs no sort.
        present = np.bincount(values.astype(np.int64, copy=False)) > 0
        return (np.cumsum(present, dtype=np.int64) - 1)[values], np.flatnonzero(present)
    levels, codes = np.unique(values, return_inverse=True)
    return np.where(values == values, codes, -1).astype(np.int64, copy=False), levels[levels == levels]


def _factorize_objects(column: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    first_row: dict[Any, int] = {}
    firsts = np.empty(len(column), np.int64)
    for start in range(0, len(column), _BLOCK):
        block = column_values(column, slice(start, start + _BLOCK)).tolist()
        try:
            found = map(first_row.setdefault, block, range(start, len(column)))
            firsts[start : start + _BLOCK] = np.fromiter(found, np.int64, len(block))
        except TypeError as error:
            raise ValueError(f"{name} must hold single values, such as text or numbers: {error}") from None
    levels = [label for label in first_row if type(label) is str or not is_missing(label)]
    with contextlib.suppress(TypeError):
        levels = _sorted(levels)
    code_at = np.full(len(column), -1, np.int64)
    code_at[np.fromiter((first_row[label] for label in levels), np.int64, len(levels))] = np.arange(
        len(levels)
    )
    return code_at[firsts], np.fromiter(levels, object, len(levels))


def is_missing(label: Any) -> bool:
    """Tell whether a value is None, NaN, NaT or pandas' NA, which compares as neither True nor False."""
    same = label == label
    return label is None or not (isinstance(same, (bool, np.bool_)) and same)


def _sorted(distinct: list[Any]) -> list[Any]:
    """Sort by splitting at a sample's median, down to lists that take no time."""
    if len(distinct) <= 2 * _BLOCK:
        return sorted(distinct)
    pivot = sorted(distinct[:: len(distinct) // 100])[50]
    return _sorted([one for one in distinct if one < pivot]) + _sorted(
        [one for one in distinct if not one < pivot]
    )


def as_list(levels: Any) -> list[Any]:
    """Return labels as Python's own objects, which are equal across dtypes and units of time."""
    if not isinstance(levels, np.ndarray):
        return list(levels)
    return list(
        (levels.astype(f"{levels.dtype.kind}8[us]") if levels.dtype.kind in "mM" else levels).tolist()
    )


def known_codes(column: Any, levels: Any, name: str) -> np.ndarray:
    """Return each new label's position in `levels`, or -1 where it is missing. An unseen one is an error."""
    codes, found = factorize(column, name)
    position_of = {label: position for position, label in enumerate(as_list(levels))}
    labels = as_list(found)
    if unseen := [label for label in labels if label not in position_of]:
        raise ValueError(f"{name} has a level that is unseen by the fit: {listed(unseen)}")
    return np.array([*map(position_of.__getitem__, labels), -1], dtype=np.int64)[codes]


def listed(names: Sequence[Any]) -> str:
    """Return the first few names, for a message."""
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def match_columns(X: Any, feature_names: list[str] | None) -> Any:
    """Return the columns of a frame that the fit used, in its order. Other inputs go by position."""
    if feature_names is None:
        return X
    if is_pandas(X) and X.ndim == 1 and X.index.dtype.kind == "O" and set(feature_names) <= set(X.index):
        # One row of a frame.
        X = X.to_frame().T
    is_named_series = isinstance(getattr(X, "name", None), str) and X.name != "" and not is_dask(X)
    names = column_names(X) if is_frame(X) or is_named_series else None
    if names is None or names == list(feature_names):
        return X
    counts = Counter(names)
    if missing := [name for name in feature_names if name not in counts]:
        raise ValueError(f"X lacks columns that the fit used: {listed(missing)}")
    if repeated := [name for name, uses in Counter(feature_names).items() if uses > 1 or counts[name] > 1]:
        raise ValueError(
            f"The columns of X cannot be matched by name, since these repeat: {listed(repeated)}"
        )
    positions = {name: position for position, name in enumerate(names)}
    return take_columns(X, [positions[name] for name in feature_names])


def by_label(
    given: Any,
    name: str,
    columns: Sequence[str] | int,
    default: float,
    terms: Mapping[str, Sequence[int]] | None = None,
) -> Any:
    """Put a dict or Series in the order of `columns`, as (d,) floats, and a frame as (m, d).

    Columns that the argument `name` leaves out get `default`. A label may also be one of `terms`, for all
    of that term's columns; a column's own label wins. Unnamed columns, given as a count, answer to 0 and
    "x0", and so on. Anything without labels comes back as it is.
    """
    if is_frame(given):
        labels, values = column_names(given) or [], given
    elif isinstance(given, Mapping) or row_index(given) is not None:
        pairs = list(given.items())
        labels, values = [str(label) for label, _ in pairs], [[value for _, value in pairs]]
    else:
        return given

    count = columns if isinstance(columns, int) else len(columns)
    places: dict[str, Sequence[int]]
    if isinstance(columns, int):
        places = {label: [j] for j in range(count) for label in (str(j), f"x{j}")}
    else:
        places = {**(terms or {}), **{label: [j] for j, label in enumerate(columns)}}
    # pandas numbers what the caller did not label.
    numbered = row_index(given) is not None and labels == [str(j) for j in range(count)]
    if numbered and not any(label in places for label in labels):
        return given.to_numpy()
    if unknown := [label for label in labels if label not in places]:
        raise ValueError(f"{name} names a column that X lacks: {listed(unknown)}")
    uses = Counter(() if isinstance(columns, int) else columns)
    if repeated := [label for label, times in Counter(labels).items() if max(times, uses[label]) > 1]:
        raise ValueError(f"{name} cannot be matched by name, since these repeat: {listed(repeated)}")

    numbers = as_matrix(values, name)
    matched = np.full((numbers.shape[0], count), default, dtype=np.float64)
    for position in sorted(range(len(labels)), key=lambda j: -len(places[labels[j]])):
        matched[:, places[labels[position]]] = numbers[:, [position]]
    return matched if is_frame(given) else matched[0]
