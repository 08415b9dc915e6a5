"""Turns the `cv` argument into splits of the rows."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._data.inputs import Data
from .._data.labels import encode_labels
from .._native import core
from .._options import positive_integer


class Split(NamedTuple):
    """Row numbers, as int64."""

    train: np.ndarray | None
    """None stands for all the rows that are not in `test`."""
    test: np.ndarray


def make_splits(
    cv: Any, data: Data, groups: Any = None, random_state: Any = 0, repeats: Any = 1
) -> list[Split]:
    """Return the splits for a count of folds, a scikit-learn splitter or (train, test) pairs.

    Counted folds are random, drawn `repeats` times, keep each group whole and ignore rows of zero weight.
    Splits with no weight to test on are left out.
    """
    rows = len(data.y)
    repeats = positive_integer("repeats", repeats)
    labels = None if groups is None else encode_labels(groups, "groups", rows, data.index, most=2)
    if isinstance(cv, numbers.Integral) and not isinstance(cv, bool):
        core.check_repeats(repeats, rows)
        codes, generator = None if labels is None else labels.codes[:, 0], _generator(random_state)
        return [split for _ in range(repeats) for split in _random_folds(int(cv), data, codes, generator)]
    if repeats > 1:
        raise ValueError("repeats applies only when cv is a count of folds; use a splitter that repeats")
    if isinstance(cv, (str, bytes)) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(f"cv must be a count of folds, a splitter or (train, test) pairs; got {cv!r}")
    pairs = cv
    if hasattr(cv, "split"):
        pairs = cv.split(data.X, data.y, None if labels is None else labels.levels[0][labels.codes[:, 0]])
    splits = [_checked_split(pair, rows) for pair in pairs]
    weights = np.ones(rows) if data.weights is None else data.weights
    splits = [split for split in splits if weights[split.test].any()]
    if not splits:
        raise ValueError("cv has no split with weight on its test rows")
    return splits


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(f"random_state must be a seed, a generator or None; got {random_state!r}") from None


def _random_folds(
    count: int, data: Data, groups: np.ndarray | None, generator: np.random.Generator
) -> list[Split]:
    if count < 2:
        raise ValueError(f"cv must be at least 2 folds; got {count}")
    rows = np.arange(len(data.y), dtype=np.int64) if data.weights is None else np.flatnonzero(data.weights)
    if groups is None:
        if len(rows) < count:
            raise ValueError(
                f"cv={count} needs at least {count} rows of positive weight, but n_samples={len(rows)}: "
                "lower cv, or give alpha"
            )
        fold_of = generator.permutation(len(rows)) % count
    else:
        fold_of = _group_folds(count, groups[rows], generator)
    return [Split(None, rows[fold_of == fold].astype(np.int64, copy=False)) for fold in range(count)]


def _group_folds(count: int, groups: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Deal the groups to the folds, largest first and back and forth, which evens out their rows."""
    sizes = np.bincount(groups)
    codes, sizes = (np.cumsum(sizes > 0) - 1)[groups], sizes[sizes > 0]
    if len(sizes) < count:
        raise ValueError(f"cv={count} needs at least {count} groups, but groups has {len(sizes)}")
    turn = np.argsort(np.lexsort((generator.permutation(len(sizes)), -sizes))) % (2 * count)
    return np.minimum(turn, 2 * count - 1 - turn)[codes]


def _row_numbers(part: Any, rows: int) -> np.ndarray:
    part = np.asarray(part)
    if part.dtype == bool and part.shape == (rows,):
        part = np.flatnonzero(part)
    if part.ndim != 1 or (part.size and part.dtype.kind not in "iu"):
        raise ValueError("each split in cv must hold row numbers, or a mask with one entry for each row")
    if part.size and (part.min() < 0 or part.max() >= rows):
        raise ValueError(f"cv has a row number outside 0 to {rows - 1}")
    return np.ascontiguousarray(part, dtype=np.int64)


def _checked_split(pair: Any, rows: int) -> Split:
    try:
        train, test = pair
    except (TypeError, ValueError):
        raise ValueError("each split in cv must be a (train, test) pair") from None
    train, test = _row_numbers(train, rows), _row_numbers(test, rows)
    is_partition = (np.bincount(np.concatenate([train, test]), minlength=rows) == 1).all()
    return Split(None if is_partition else train, test)
