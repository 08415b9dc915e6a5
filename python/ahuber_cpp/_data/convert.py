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


def as_floats(array: np.ndarray, name: str, *, on_disk: bool = False) -> np.ndarray:
    """Return `array` as aligned, native float32 or float64, copying only if it is not that already.

    With `on_disk` the copy goes to a temporary file, since it may not fit in memory.
    """
    kind = array.dtype.kind
    if kind == "O":
        return _from_objects(array, name)
    if kind not in "biuf":
        raise not_numeric(name, _KINDS.get(kind, str(array.dtype)))
    exact_in_single = array.dtype.itemsize <= (4 if kind == "f" else 2)
    dtype = np.float32 if exact_in_single else np.float64
    if on_disk and array.size and not (array.dtype == dtype and array.flags.aligned):
        return _copy_to_disk(array, dtype)
    return np.require(array, dtype, "A")


def _copy_to_disk(array: np.ndarray, dtype: type) -> np.ndarray:
    from tempfile import TemporaryFile

    by_column = array.flags.f_contiguous
    # Written and not mapped, so that a full disk is an OSError and not a bus error.
    with TemporaryFile() as file:
        flags: Any = ["external_loop", "buffered"]
        order: Any = "F" if by_column else "C"
        for block in np.nditer(
            array, flags, op_dtypes=dtype, casting="unsafe", order=order, buffersize=1 << 18
        ):
            file.write(np.asarray(block).tobytes())
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r", shape=array.shape, order=order))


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
