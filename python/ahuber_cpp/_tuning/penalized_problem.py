"""Checks the options of a penalised fit and holds its problem in the C++ core."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._data.inputs import Data, as_vector
from .._data.labels import by_label
from .._native import core
from .._options import Options, choose, flag, positive_integer, positive_number

PENALTIES = dict(core.PenaltyKind.__members__)
RULES = {"min": core.AlphaRule.least_loss, "1se": core.AlphaRule.one_standard_error}


class Penalty(NamedTuple):
    """The fields of ``ahuber::Penalty``, which the bindings read by name."""

    kind: core.PenaltyKind
    l1_ratio: float
    factors: np.ndarray | None
    gamma: float | None
    standardize: bool
    positive: np.ndarray | None


class Alphas(NamedTuple):
    """Given values, or else the size and depth of a grid."""

    values: np.ndarray | None
    size: int = 1
    ratio: float | None = None


def is_number(value: Any) -> bool:
    """Tell whether `value` is a real number and not a truth value."""
    return isinstance(value, (float, numbers.Real)) and not isinstance(value, bool)


def make_penalty(
    data: Data, penalty: Any, l1_ratio: Any, factors: Any, gamma: Any, standardize: Any, positive: Any
) -> Penalty:
    """Check and encode the penalty's options. The core checks their ranges."""
    if not is_number(l1_ratio):
        raise ValueError(f"l1_ratio must be a number between 0 and 1; got {l1_ratio!r}")
    return Penalty(
        choose("penalty", penalty, PENALTIES),
        float(l1_ratio),
        None if factors is None else _by_column(factors, "penalty_factor", data, 1.0),
        None if gamma is None else positive_number("gamma", gamma),
        flag("standardize", standardize),
        _positive(positive, data),
    )


def _by_column(given: Any, name: str, data: Data, default: float) -> np.ndarray:
    """Return one number for each column. A mapping or a Series is matched by column or by term."""
    columns = data.X.shape[1]
    values = as_vector(by_label(given, name, data.feature_names or columns, default, data.terms), name)
    if len(values) != columns:
        raise ValueError(f"{name} has {len(values)} entries, but X has {columns} columns")
    return values


def _positive(given: Any, data: Data) -> np.ndarray | None:
    if not isinstance(given, Mapping) and np.ndim(given) == 0:
        flags = np.full(data.X.shape[1], flag("positive", given))
    else:
        flags = _by_column(given, "positive", data, 0.0)
        if not np.isin(flags, (0, 1)).all():
            raise ValueError("positive must be True, False, or one of them for each column")
    return flags.astype(bool) if flags.any() else None


def make_alphas(alphas: Any, ratio: Any) -> Alphas:
    """Check a count of alphas, or their values."""
    ratio = None if ratio is None else positive_number("alpha_min_ratio", ratio)
    if np.ndim(alphas) == 0:
        return Alphas(None, positive_integer("alphas", alphas), ratio)
    values = as_vector(alphas, "alphas")
    if not (len(values) and np.isfinite(values).all() and (values >= 0).all()):
        raise ValueError("alphas must hold at least one value, each finite and not negative")
    return Alphas(values, len(values), ratio)


def one_alpha(alpha: Any) -> Alphas:
    """Check a single alpha."""
    if not (is_number(alpha) and 0 <= alpha < math.inf):
        raise ValueError(f"alpha must be 'cv' or a finite number that is not negative; got {alpha!r}")
    return Alphas(np.array([alpha], dtype=np.float64))


class Problem(NamedTuple):
    """Checked inputs, and the session that holds them in the core."""

    data: Data
    options: Options
    penalty: Penalty
    tau_rule: str
    session: core.PenalizedSession
