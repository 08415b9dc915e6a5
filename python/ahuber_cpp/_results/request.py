"""Checks the arguments of `Fit.inference` and encodes them for the C++ core."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from .._data.inputs import Data, is_dask, shared_index
from .._options import choose, positive_integer

# The codes follow the enums in inference/options.hpp.
COV_TYPES = {"HC1": 0, "HC3": 1, "cluster": 2, "HAC": 3, "bootstrap": 4}
TARGETS = {"mean": 0, "huber": 1}
_SPELLINGS = {name.lower(): name for name in COV_TYPES}


class Request(NamedTuple):
    """The fields of ``ahuber::InferenceOptions``, in the order that the bindings read them."""

    cov_type: int
    target: int
    maxlags: int | None
    n_boot: int
    seed: int

    @property
    def resamples(self) -> bool:
        """Whether this asks for the bootstrap."""
        return self.cov_type == COV_TYPES["bootstrap"]


def _count(name: str, value: Any, limit: int) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and 0 <= int(value) < limit:
        return int(value)
    raise ValueError(f"{name} must be a non-negative integer under {limit:.3g}; got {value!r}")


def make_request(cov_type: Any, grouped: bool, maxlags: Any, target: Any, n_boot: Any, seed: Any) -> Request:
    """Check and encode options. With no `cov_type`, it follows from the lags or the groups."""
    if cov_type is None:
        cov_type = "HAC" if maxlags is not None else "cluster" if grouped else "HC3"
    elif isinstance(cov_type, str):
        cov_type = _SPELLINGS.get(cov_type.lower(), cov_type)
    return Request(
        choose("cov_type", cov_type, COV_TYPES),
        choose("target", target, TARGETS),
        None if maxlags is None else _count("maxlags", maxlags, 2**62),
        positive_integer("n_boot", n_boot),
        _count("random_state", seed, 2**64),
    )


def uses_groups(request: Request, named: bool, grouped: bool) -> bool:
    """Tell whether to cluster. Groups that the caller `named` in this call must not go unused."""
    if request.cov_type == COV_TYPES["cluster"] and not grouped:
        raise ValueError('cov_type="cluster" needs groups, one label for each row')
    usable = request.cov_type == COV_TYPES["cluster"] or request.resamples
    if named and not usable:
        raise ValueError('groups is only for cov_type="cluster" or "bootstrap"')
    return grouped and usable


def _is_missing(label: Any) -> bool:
    # pandas.NA compares as NA, which is neither True nor False.
    same = label == label
    return label is None or not (isinstance(same, (bool, np.bool_)) and same)


def group_labels(groups: Any, data: Data | None) -> np.ndarray:
    """Return one int64 for each row, equal where the labels are. An unpickled fit has no `data`."""
    if isinstance(groups, str):
        raise ValueError("groups can be a column's name only after fit_formula; pass one label for each row")
    if is_dask(groups):
        raise ValueError("groups is a Dask collection but X is not: pass groups.compute()")
    shared_index(None if data is None else data.index, groups=groups)
    labels = np.asarray(groups)
    if labels.dtype.kind in "US" and isinstance(groups, (list, tuple)):
        # As text, a NaN among names would become a cluster of its own.
        labels = np.asarray(groups, dtype=object)
    rows = labels.size if data is None else len(data.y)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"groups must have one label for each of {rows} rows, but its shape is {labels.shape}"
        )
    labels = labels.ravel()
    missing = np.zeros(rows, dtype=bool) | np.ravel(np.ma.getmask(groups))
    if labels.dtype.kind in "biu":
        codes = labels
    elif labels.dtype.kind == "O":
        known: dict[Any, int] = {}
        codes = np.fromiter((known.setdefault(label, len(known)) for label in labels), np.int64, rows)
        missing |= np.fromiter(map(_is_missing, known), bool, len(known))[codes]
    else:
        codes = np.unique(labels, return_inverse=True)[1]
        missing |= labels != labels
    if missing.any():
        raise ValueError(f"groups has a missing label at row {missing.argmax()}")
    return np.require(codes, np.int64, ["C", "A"])
