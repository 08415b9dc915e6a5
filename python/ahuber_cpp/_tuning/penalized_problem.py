"""Checks the options of a penalised fit and holds its problem in the C++ core."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data.inputs import Data, as_vector
from .._fit import fit_data
from .._native import core
from .._options import Options, choose, flag, make_options, positive_integer, positive_number
from .._results.penalized import PathFit
from .selection import without_absurd_values

PENALTIES = {"l1": core.PenaltyKind.l1, "scad": core.PenaltyKind.scad, "mcp": core.PenaltyKind.mcp}


class Penalty(NamedTuple):
    """The fields of ``ahuber::Penalty``, which the bindings read by name."""

    kind: core.PenaltyKind
    l1_ratio: float
    factors: np.ndarray | None
    gamma: float | None
    standardize: bool


class Alphas(NamedTuple):
    """Given values, falling, or else the size and depth of a grid."""

    values: np.ndarray | None
    size: int = 1
    ratio: float | None = None


def is_number(value: Any) -> bool:
    """Tell whether `value` is a real number and not a truth value."""
    return isinstance(value, (float, numbers.Real)) and not isinstance(value, bool)


def make_penalty(
    data: Data, penalty: Any, l1_ratio: Any, factors: Any, gamma: Any, standardize: Any
) -> Penalty:
    """Check and encode the penalty's options. The core checks their ranges."""
    if not is_number(l1_ratio):
        raise ValueError(f"l1_ratio must be a number between 0 and 1; got {l1_ratio!r}")
    return Penalty(
        choose("penalty", penalty, PENALTIES),
        float(l1_ratio),
        None if factors is None else _factors(factors, data),
        None if gamma is None else positive_number("gamma", gamma),
        flag("standardize", standardize),
    )


def _factors(factors: Any, data: Data) -> np.ndarray:
    """Return one factor for each column. A mapping or a Series is matched to the columns by name."""
    columns = data.X.shape[1]
    if isinstance(factors, dict) or (hasattr(factors, "items") and _has_names(factors, data)):
        by_name = {str(name): factor for name, factor in factors.items()}
        if unknown := sorted(set(by_name).difference(data.feature_names or ())):
            raise ValueError(f"penalty_factor names a column that X lacks: {unknown[0]!r}")
        factors = [by_name.get(name, 1.0) for name in data.feature_names or [""] * columns]
    values = as_vector(factors, "penalty_factor")
    if len(values) != columns:
        raise ValueError(f"penalty_factor has {len(values)} entries, but X has {columns} columns")
    return values


def _has_names(series: Any, data: Data) -> bool:
    return data.feature_names is not None and any(isinstance(name, str) for name, _ in series.items())


def make_alphas(alphas: Any, ratio: Any) -> Alphas:
    """Check a count of alphas, or their values."""
    ratio = None if ratio is None else positive_number("alpha_min_ratio", ratio)
    if np.ndim(alphas) == 0:
        return Alphas(None, positive_integer("alphas", alphas), ratio)
    values = as_vector(alphas, "alphas")
    if not (len(values) and np.isfinite(values).all() and (values >= 0).all()):
        raise ValueError("alphas must hold at least one value, each finite and not negative")
    return Alphas(np.sort(values)[::-1].copy(), len(values), ratio)


def one_alpha(alpha: Any) -> Alphas:
    """Check a single alpha."""
    if not (is_number(alpha) and 0 <= alpha < math.inf):
        raise ValueError(f"alpha must be 'cv' or a finite number that is not negative; got {alpha!r}")
    return Alphas(np.array([alpha], dtype=np.float64))


class Problem:
    """Checked data in the core. Its methods take taus and alphas in multiples of `unit`, a scale of y."""

    def __init__(self, data: Data, options: Options, penalty: Penalty, tau_rule: str) -> None:
        self.data = data
        self.options = options
        self.penalty = penalty
        self.tau_rule = tau_rule
        self.core = core.PenalizedSession(data.X, data.y, data.weights, options, penalty)
        self.unit, self.n, self.mostly_tied, self.default_ratio = self.core.describe()

    def path(self, tau: float, alphas: Alphas, report: Callable[[int], None]) -> PathFit:
        """Fit all the rows. `alphas` are in the units of y."""
        mean_step = self.tau_rule in ("auto", "tuning-free")
        fields = self.core.path(tau, *alphas, mean_step, report)
        name = self.penalty.kind.name
        return PathFit(fields, self.tau_rule, name, self.penalty.l1_ratio, self.data.feature_names)

    def tau_without_folds(self, alphas: Alphas) -> float:
        """Return the rule's threshold for a fit down to the least of the alphas."""
        if self.tau_rule == "paper":
            return self.paper_levels()[0]
        tau: float = self.core.choose_tau(0.0 if alphas.values is None else alphas.values[-1] / self.unit)
        return tau

    def paper_levels(self) -> tuple[float, float]:
        """Return the paper's tau and alpha at c = 1, with n / log d effective rows and t = log n."""
        weights = None if self.data.weights is None else self.data.weights / self.data.weights.max()
        constant = self.data._replace(X=np.empty((len(self.data.y), 0)))
        options = make_options(0, weight_type=self.options.weight_type.name)
        y = without_absurd_values(fit_data, constant, options).y
        y = y if weights is None else np.where(weights > 0, y, 0.0)
        deviations = y - np.average(y, weights=weights)
        reach = float(np.abs(deviations).max()) or 1.0
        spread = reach / self.unit * math.sqrt(np.average((deviations / reach) ** 2, weights=weights)) or 1.0
        root = math.sqrt(self.n / max(math.log(self.data.X.shape[1]), 1.0) / max(math.log(self.n), 1.0))
        return spread * root, spread / root
