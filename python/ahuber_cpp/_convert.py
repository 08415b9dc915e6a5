"""Turn numpy arrays of any dtype into floats, or say which entry is in the way."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "durations"}
# float() would parse the first two and drop the imaginary part or the unit of the rest.
_NOT_REAL = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64)


def position_text(index: tuple[Any, ...]) -> str:
    """Describe an index into an array of one or two dimensions."""
    return ", ".join(f"{axis} {at}" for axis, at in zip(("row", "column"), index, strict=False))


def not_numeric(name: str, found: str) -> ValueError:
    """Build the error for an argument that holds something other than real numbers."""
    return ValueError(
        f"{name} must hold real numbers, not {found}. Convert it, or use fit_formula for categories."
    )


def as_floats(array: np.ndarray, name: str) -> np.ndarray:
    """Return `array` as aligned, native float32 or float64, copying only if it is not that already."""
    kind = array.dtype.kind
    if kind == "O":
        return _from_objects(array, name)
    if kind not in "biuf":
        raise not_numeric(name, _KINDS.get(kind, str(array.dtype)))
    single = kind == "f" and array.dtype.itemsize <= 4
    return np.require(array, np.float32 if single else np.float64, "A")


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    if set(map(type, array.flat)) <= {float, bool, np.float64, np.float32, np.int64}:
        return array.astype(np.float64)
    pandas_missing = getattr(sys.modules.get("pandas"), "NA", None)
    values = np.empty(array.shape)
    for index, entry in np.ndenumerate(array):
        try:
            if isinstance(entry, _NOT_REAL):
                raise TypeError
            values[index] = np.nan if entry is None or entry is pandas_missing else float(entry)
        except (TypeError, ValueError, OverflowError):
            found = "text" if isinstance(entry, (str, bytes)) else type(entry).__name__
            raise not_numeric(name, f"{found} ({entry!r:.40} at {position_text(index)})") from None
    return values
