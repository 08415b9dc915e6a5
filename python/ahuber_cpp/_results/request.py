"""Checks the arguments of `Fit.inference`, and names each request for the cache."""

from __future__ import annotations

import numbers
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._data.labels import encode_labels, factorize, known_codes, label_columns
from .._native import core
from .._options import choose, positive_integer

COV_TYPES = {
    "HC1": core.CovarianceType.hc1,
    "HC3": core.CovarianceType.hc3,
    "cluster": core.CovarianceType.cluster,
    "HAC": core.CovarianceType.hac,
    "bootstrap": core.CovarianceType.bootstrap,
}
TARGETS = {"mean": core.Target.mean, "huber": core.Target.huber}
_SPELLINGS = {name.lower(): name for name in COV_TYPES}


class Request(NamedTuple):
    """The fields of ``ahuber::InferenceOptions``, which the bindings read by name."""

    covariance: core.CovarianceType
    target: core.Target
    maxlags: int | None
    n_boot: int
    seed: int
    groups: np.ndarray | None = None
    second_groups: np.ndarray | None = None
    time: np.ndarray | None = None

    @property
    def cov_type(self) -> str:
        """The covariance type as users spell it."""
        return _SPELLINGS[self.covariance.name]

    @property
    def takes_groups(self) -> bool:
        """Whether groups have any part in this covariance type."""
        return self.cov_type not in ("HC1", "HC3")

    def with_labels(self, groups: Any, time: Any, rows: int, index: Any) -> Request:
        """Return the request with the rows' groups and times, as codes."""
        request = self
        if groups is not None:
            first, *second = encode_labels(groups, "groups", rows, index, most=2).codes.T
            request = request._replace(groups=first, second_groups=second[0] if second else None)
        if time is None and self.cov_type == "HAC" and index is not None:
            levels = map(index.get_level_values, range(index.nlevels))
            dated = [level for level in levels if _is_dated(level)]
            if len(dated) == 1 and not dated[0].is_monotonic_increasing:
                time = dated[0].to_numpy()
        if time is not None:
            request = request._replace(time=_periods(time, rows, index))
        return request

    def key(self, groups: Any, time: Any) -> tuple[Hashable, ...]:
        """Return a name that needs no training rows, and holds nothing of the core or of the labels."""
        return (
            self.cov_type,
            self.target.name,
            self.maxlags,
            self.n_boot,
            self.seed,
            _tag(groups, "groups"),
            _tag(time, "time"),
        )


def _is_dated(level: Any) -> bool:
    return level.dtype.kind in "mM" or level.inferred_type in ("date", "datetime", "period")


def _periods(time: Any, rows: int, index: Any) -> np.ndarray:
    """Return codes that rise with time. Ordered categories keep their own order."""
    codes, (levels,), _ = encode_labels(time, "time", rows, index, most=1)
    dtype: Any = getattr(label_columns(time, "time", rows)[0][1], "dtype", None)
    if hasattr(dtype, "categories") and getattr(dtype, "ordered", type(dtype).__name__ == "Enum"):
        return np.asarray(known_codes(levels, np.asarray(dtype.categories), "time")[codes[:, 0]])
    if isinstance(levels[0], str):
        raise ValueError("time holds text, whose order is unknown: use numbers, dates or ordered categories")
    return np.asarray(codes[:, 0])


def _tag(labels: Any, name: str) -> Hashable:
    """Stand for labels by the names of their columns, or by a digest."""
    if labels is None or isinstance(labels, str):
        return labels
    if isinstance(labels, (list, tuple)) and len(labels) <= 2 and all(isinstance(one, str) for one in labels):
        return tuple(labels)
    from hashlib import sha256

    return sha256(
        b"".join(factorize(column, name)[0].tobytes() for _, column in label_columns(labels, name))
    ).digest()


def _count(name: str, value: Any, limit: int) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and 0 <= int(value) < limit:
        return int(value)
    raise ValueError(f"{name} must be a non-negative integer under {limit:.3g}; got {value!r}")


def make_request(
    cov_type: Any, grouped: bool, timed: bool, maxlags: Any, target: Any, n_boot: Any, seed: Any
) -> Request:
    """Check and encode options. With no `cov_type`, it follows from the lags, the times or the groups."""
    if cov_type is None:
        cov_type = "HAC" if timed or maxlags is not None else "cluster" if grouped else "HC3"
    elif isinstance(cov_type, str):
        cov_type = _SPELLINGS.get(cov_type.lower(), cov_type)
    return Request(
        choose("cov_type", cov_type, COV_TYPES),
        choose("target", target, TARGETS),
        None if maxlags is None else _count("maxlags", maxlags, 2**62),
        positive_integer("n_boot", n_boot),
        _count("random_state", seed, 2**64),
    )
