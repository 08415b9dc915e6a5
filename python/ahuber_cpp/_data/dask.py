"""Run the solver's passes on the partitions of Dask collections."""

from __future__ import annotations

import copy
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .._native import core
from .frames import column_names
from .inputs import is_dask, prepare
from .labels import as_list, encode_labels, factorize, known_codes, match_columns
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
        cure = ": fit each response separately" if name == "y" else ""
        raise ValueError(f"{name} must be one column on Dask{cure}")
    counts = _row_counts(vector)
    if counts is not None and wanted is not None:
        if sum(counts) != sum(wanted):
            raise ValueError(f"{name} has {sum(counts)} rows, but X has {sum(wanted)}")
        return vector.rechunk({0: wanted})
    if vector.npartitions != X.npartitions:
        raise ValueError(f"{name} has {vector.npartitions} partitions, but X has {X.npartitions}")
    return vector


def _together(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _parts(*collections: Any) -> list[tuple[Any, ...]]:
    """Return each partition's part of every collection, as delayed objects; None stays None."""
    parts: list[list[Any]] = [[None] * collections[0].npartitions for _ in collections]
    frames = {position: one for position, one in enumerate(collections) if _is_frame(one)}
    if frames:
        first, *others = frames.values()
        options = dict.fromkeys(("align_dataframes", "enforce_metadata", "transform_divisions"), False)
        joint = first.map_partitions(_together, *others, meta=(None, object), **options)
        # Simplified as one expression, they share one read of just their columns, and one shuffle. Dask's
        # full optimiser would also merge partitions, and differently for what it does not see together.
        simplified = joint.simplify()
        joint = simplified if simplified.npartitions == joint.npartitions else joint
        tuples = joint.to_delayed(optimize_graph=False)
        for place, position in enumerate(frames):
            parts[position] = [one[place] for one in tuples]
    for position, one in enumerate(collections):
        if one is not None and position not in frames:
            parts[position] = list(one.to_delayed(optimize_graph=False).ravel())
    return list(zip(*parts, strict=True))


@contextmanager
def _in_partition(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None


def _levels(number: int, groups: Any) -> np.ndarray:
    with _in_partition(number):
        return encode_labels(groups, "groups").levels[0]


class _Reading(NamedTuple):
    """How every partition is to be read."""

    feature_names: list[str] | None
    drop_missing: bool


def _answer(
    request: bytes, number: int, reading: _Reading, levels: Any, X: Any, y: Any, weights: Any, groups: Any
) -> bytes:
    """Run one pass on one partition, which is checked as a table in memory is."""
    with _in_partition(number):
        if is_sparse(X):
            raise ValueError("X has sparse blocks, which are not supported on Dask")
        X, index, codes = match_columns(X, reading.feature_names), None, None
        if len(X) == 0 and len(y) == 0:
            X, y, weights = np.empty((0, X.shape[1] if X.ndim == 2 else 1)), np.empty(0), None
        else:
            data = prepare(X, y, weights)
            (X, y, weights), index = (without_missing(data) if reading.drop_missing else data)[:3], data.index
        if groups is not None:
            own = encode_labels(groups, "groups", len(y), index)
            codes = known_codes(own.levels[0], levels, "groups")[own.codes[:, 0]]
        return bytes(core.answer(request, X, y, weights, codes))


def _combine(request: bytes, *answers: bytes) -> bytes:
    return bytes(core.combine(request, answers))


class Partitions:
    """The rows of a fit on Dask. Each call of `send` is one round over them."""

    def __init__(self, X: Any, y: Any, weights: Any, *, drop_missing: bool = False) -> None:
        X = _row_blocks(X, "X")
        self.columns = int(X.shape[1]) if X.ndim == 2 else 1
        self.feature_names = column_names(X._meta) if _is_frame(X) else None
        self.response_names = self.terms = None
        self._reading = _Reading(self.feature_names, drop_missing)
        self._inputs = X, _aligned(y, "y", X), None if weights is None else _aligned(weights, "weights", X)
        self._parts = _parts(*self._inputs, None)
        self._levels: Any = None

    def with_groups(self, groups: Any) -> tuple[Partitions, int]:
        """Return the same rows with a code for each cluster, and the count of clusters."""
        import dask

        if not is_dask(groups):
            groups = encode_labels(groups, "groups", most=1).codes
        groups = _aligned(groups, "groups", self._inputs[0])
        tasks = [dask.delayed(_levels)(number, *part) for number, part in enumerate(_parts(groups))]
        found = dask.compute(*tasks, optimize_graph=False)
        levels = factorize([label for own in found for label in as_list(own)], "groups")[1]
        grouped = copy.copy(self)
        grouped._parts = _parts(*self._inputs, groups)
        grouped._levels = dask.delayed(levels, name=f"huber-levels-{uuid.uuid4().hex}")
        return grouped, len(levels)

    def send(self, request: bytes) -> bytes:
        """Return the merged summary of a pass."""
        import dask

        shared = dask.delayed(request, name=f"huber-request-{uuid.uuid4().hex}")
        answers = [
            dask.delayed(_answer)(shared, number, self._reading, self._levels, *inputs)
            for number, inputs in enumerate(self._parts)
        ]
        while len(answers) > 1:
            starts = range(0, len(answers), _FAN_IN)
            answers = [dask.delayed(_combine)(shared, *answers[start : start + _FAN_IN]) for start in starts]
        return bytes(answers[0].compute(optimize_graph=False))


def predict_lazily(model: Any, X: Any, n_jobs: int | None) -> Any:
    """Return a Dask array of predictions, with one block for each partition of X."""
    import dask
    import dask.array

    X = _row_blocks(X, "X")
    # Wrong columns are refused now, not when the result is computed.
    model._new_rows(X._meta if _is_frame(X) else np.empty((0, *X.shape[1:])))
    if _is_frame(X) and X.ndim == 2 and model.formula is None and model.feature_names is not None:
        X = X[[label for label in X.columns if str(label) in model.feature_names]]
    shared = dask.delayed(model, name=f"huber-model-{uuid.uuid4().hex}", traverse=False)
    counts = _row_counts(X) or (np.nan,) * X.npartitions
    return dask.array.concatenate(
        [
            dask.array.from_delayed(
                shared.predict(part, n_jobs=n_jobs), (count, *model.coef.shape[:-1]), np.float64
            )
            for (part,), count in zip(_parts(X), counts, strict=True)
        ]
    )
