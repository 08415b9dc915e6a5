"""Checks the options that all fits share and encodes them for the C++ core."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._data.labels import by_label
from ._native import core

TAU_RULES = {
    "auto": core.TauRule.automatic,
    "tuning-free": core.TauRule.tuning_free,
    "classical": core.TauRule.classical,
}
WEIGHT_TYPES = {"sampling": core.WeightType.sampling, "frequency": core.WeightType.frequency}
SOLVERS = {"auto": core.Solver.automatic, "irls": core.Solver.irls, "lamm": core.Solver.lamm}

_Choice = TypeVar("_Choice")


class Options(NamedTuple):
    """The fields of ``ahuber::CommonOptions``, which the bindings read by name."""

    tau_rule: core.TauRule
    tau: float
    weight_type: core.WeightType
    truncate_scales: float
    bounds: tuple[NDArray[np.float64], NDArray[np.float64]] | None
    fit_intercept: bool
    solver: core.Solver
    tol: float | None
    max_iter: int | None
    threads: int
    absorb: Any = None
    """The `Labels` of the factors that an unpenalised fit absorbs."""


def choose(name: str, value: Any, choices: dict[str, _Choice]) -> _Choice:
    """Return what a named choice stands for."""
    if isinstance(value, str) and value in choices:
        return choices[value]
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def _scalar(value: Any) -> Any:
    """Unwrap an array of no dimensions."""
    return value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value


def positive_number(name: str, value: Any, expected: str = "a positive number") -> float:
    """Return a positive real number, which may be infinite, as a float."""
    value = _scalar(value)
    if isinstance(value, (float, numbers.Real)) and not isinstance(value, bool) and float(value) > 0:
        return float(value)
    raise ValueError(f"{name} must be {expected}; got {value!r}")


def positive_integer(name: str, value: Any) -> int:
    """Return a positive whole number as an int that fits in 64 bits."""
    value = _scalar(value)
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) > 0:
        return min(int(value), 2**62)
    raise ValueError(f"{name} must be a positive integer; got {value!r}")


def flag(name: str, value: Any) -> bool:
    """Return True or False, refusing values such as the text "False"."""
    value = _scalar(value)
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    raise ValueError(f"{name} must be True or False; got {value!r}")


def thread_count(n_jobs: Any) -> int:
    """Translate joblib's convention; 0 tells the core to use the CPUs available."""
    n_jobs = _scalar(n_jobs)
    if n_jobs is None:
        return 0
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}")
    count = int(n_jobs)
    return min(count, 1024) if count > 0 else max(1, int(core.available_threads()) + 1 + count)


def _bound(limit: Any, default: float, n_columns: int, names: Sequence[str] | None) -> NDArray[np.float64]:
    limit = by_label(limit, "truncate", n_columns if names is None else names, default)
    try:
        return np.full(n_columns, np.asarray(default if limit is None else limit, dtype=np.float64))
    except (TypeError, ValueError):
        raise ValueError(
            f"each bound in truncate must be a number or {n_columns} numbers, one per column"
        ) from None


def make_options(
    n_columns: int,
    tau: Any = "auto",
    weight_type: Any = "sampling",
    truncate: Any = None,
    fit_intercept: Any = True,
    solver: Any = "auto",
    tol: Any = None,
    max_iter: Any = None,
    n_jobs: Any = None,
    *,
    names: Sequence[str] | None = None,
) -> Options:
    """Check and encode options. Choices among fits, such as ``truncate="auto"``, must be resolved first.

    Labelled bounds in `truncate` are matched to the columns' `names`.
    """
    if isinstance(tau, str) and tau in TAU_RULES:
        tau_rule, tau = TAU_RULES[tau], 0.0
    else:
        expected = "a positive number, 'auto', 'tuning-free', 'classical', 'paper' or 'lepski'"
        tau_rule, tau = core.TauRule.fixed, positive_number("tau", tau, expected)

    scales, bounds = math.inf, None
    truncate = _scalar(truncate)
    if truncate is None:
        pass
    elif isinstance(truncate, (tuple, list, np.ndarray)) and len(truncate) == 2:
        bounds = (
            _bound(truncate[0], -math.inf, n_columns, names),
            _bound(truncate[1], math.inf, n_columns, names),
        )
    else:
        scales = positive_number("truncate", truncate, "None, a positive number, 'auto' or (lower, upper)")

    return Options(
        tau_rule,
        tau,
        choose("weight_type", weight_type, WEIGHT_TYPES),
        scales,
        bounds,
        flag("fit_intercept", fit_intercept),
        choose("solver", solver, SOLVERS),
        None if tol is None else positive_number("tol", tol),
        None if max_iter is None else positive_integer("max_iter", max_iter),
        thread_count(n_jobs),
    )
