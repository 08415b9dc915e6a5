"""Run the solver's passes on the partitions of Dask collections."""

from __future__ import annotations

import copy
import uuid
from typing import Any

import numpy as np

from .._native import core
from .frames import column_names
from .inputs import is_dask, prepare
from .responses import without_missing
from .sparse import is_sparse

# Answers merged by one task. A tree of these keeps every task small, however many partitions there are.
_FAN_IN = 16


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "divisions")


def _row_blocks(collection: Any, name: str) -> Any:
    """Return the collection with whole rows in each block."""
    if not is_dask(collection) or not hasattr(collection, "to_delayed"):
        raise ValueError(f"{name} must be a Dask array, frame or series, partitioned as X is")
    if collection.ndim not in (1, 2):
        raise ValueError(f"{name} must have 1 or 2 dimensions, but it has {collection.ndim}")
    if _is_frame(collection) or collection.ndim == 1:
        return collection
    if np.isnan(collection.shape[1]):
        raise ValueError(f"{name} has an unknown number of columns: call {name}.compute_chunk_sizes()")
    return collection if collection.numblocks[1] == 1 else collection.rechunk({1: -1})


def _row_counts(collection: Any) -> tuple[int, ...] | None:
    return None if _is_frame(collection) or np.isnan(collection.shape[0]) else collection.chunks[0]


def _aligned(vector: Any, name: str, X: Any) -> Any:
    """Return a column that is split into partitions as X is."""
    import dask.array

    wanted = _row_counts(X)
    if wanted is not None and not is_dask(vector):
        vector = dask.array.from_array(np.asanyarray(vector), chunks=-1, name=False)
    vector = _row_blocks(vector, name)
    if vector.ndim == 2 and vector.shape[1] != 1:
        raise ValueError(f"{name} must be one column on Dask: fit each response separately")
    counts = _row_counts(vector)
    if counts is not None and wanted is not None:
        if sum(counts) != sum(wanted):
            raise ValueError(f"{name} has {sum(counts)} rows, but X has {sum(wanted)}")
        return vector.rechunk({0: wanted})
    if vector.npartitions != X.npartitions:
        raise ValueError(f"{name} has {vector.npartitions} partitions, but X has {X.npartitions}")
    return vector


def _parts(collection: Any) -> list[Any]:
    # Unoptimised, since the optimiser may merge a frame's partitions differently for X and for y.
    parts = collection.to_delayed(optimize_graph=False)
    return list(parts if _is_frame(collection) else parts.ravel())


def _labels(groups: Any) -> np.ndarray:
    return np.asarray(groups).reshape(-1)


def _distinct_labels(number: int, groups: Any) -> np.ndarray:
    import pandas as pd

    labels = pd.unique(_labels(groups))
    if pd.isna(labels).any():
        raise ValueError(f"In partition {number}: groups has a missing value")
    return np.asarray(labels)


def _answer(
    request: bytes, number: int, drop_missing: bool, X: Any, y: Any, weights: Any, codes: Any
) -> bytes:
    """Run one pass on one partition."""
    try:
        if is_sparse(X):
            raise ValueError("X has sparse blocks, which are not supported on Dask")
        if len(X) == 0 and len(y) == 0:
            X, y, weights = np.empty((0, X.shape[1] if X.ndim == 2 else 1)), np.empty(0), None
        else:
            data = prepare(X, y, weights)
            X, y, weights = (without_missing(data) if drop_missing else data)[:3]
        return bytes(core.answer(request, X, y, weights, codes))
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None


def _combine(request: bytes, *answers: bytes) -> bytes:
    return bytes(core.combine(request, answers))


class Partitions:
    """The rows of a fit on Dask. Each call of `send` is one round over them."""

    def __init__(self, X: Any, y: Any, weights: Any, *, drop_missing: bool = False) -> None:
        self._X = X = _row_blocks(X, "X")
        self.columns = int(X.shape[1]) if X.ndim == 2 else 1
        self.feature_names = column_names(X._meta) if _is_frame(X) else None
        self.response_names = None
        self._drop_missing = drop_missing
        absent = [None] * X.npartitions
        self._parts = [
            _parts(X),
            _parts(_aligned(y, "y", X)),
            absent if weights is None else _parts(_aligned(weights, "weights", X)),
            absent,
        ]

    def with_groups(self, groups: Any) -> tuple[Partitions, int]:
        """Return the same rows with a code for each cluster, and the count of clusters."""
        import dask
        import pandas as pd

        parts = _parts(_aligned(groups, "groups", self._X))
        found = dask.compute(*(dask.delayed(_distinct_labels)(*numbered) for numbered in enumerate(parts)))
        labels = pd.Index(np.concatenate(found)).unique()
        shared = dask.delayed(labels)
        grouped = copy.copy(self)
        grouped._parts = [
            *self._parts[:3],
            [shared.get_indexer(dask.delayed(_labels)(part)) for part in parts],
        ]
        return grouped, len(labels)

    def send(self, request: bytes) -> bytes:
        """Return the merged summary of a pass."""
        import dask

        shared = dask.delayed(request, name=f"huber-request-{uuid.uuid4().hex}")
        answers = [
            dask.delayed(_answer)(shared, number, self._drop_missing, *inputs)
            for number, inputs in enumerate(zip(*self._parts, strict=True))
        ]
        while len(answers) > 1:
            starts = range(0, len(answers), _FAN_IN)
            answers = [dask.delayed(_combine)(shared, *answers[start : start + _FAN_IN]) for start in starts]
        return bytes(answers[0].compute(optimize_graph=False))


def predict_lazily(model: Any, X: Any) -> Any:
    """Return a Dask array of predictions, with one block for each partition of X."""
    import dask
    import dask.array

    X = _row_blocks(X, "X")
    # Wrong columns are refused now, not when the result is computed.
    model._matrix(X._meta if _is_frame(X) else np.empty((0, *X.shape[1:])))
    shared = dask.delayed(model, name=f"huber-model-{uuid.uuid4().hex}", traverse=False)
    counts = _row_counts(X) or (np.nan,) * X.npartitions
    return dask.array.concatenate(
        [
            dask.array.from_delayed(shared.predict(part), (count, *model.coef.shape[:-1]), np.float64)
            for part, count in zip(_parts(X), counts, strict=True)
        ]
    )
