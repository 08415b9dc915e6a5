"""Estimates with their intervals, each on its own. They store plain arrays; the core does the arithmetic."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeVar, cast

import numpy as np

from .._data.labels import listed
from .._native import core
from .._options import positive_number
from .labeled import labeled
from .stored import FORMAT_VERSION, Stored
from .summary import Summary

FORMATS = {"p-value": ".3g"}
_MOST_SHOWN = 20
_NO_VALUE = "the row has no prediction"
_ALIASED = "aliased with other columns, so the data do not determine it"
_UNSEEN = "it rests on one row or cluster inside tau, whose noise the fit absorbs"

_Method = TypeVar("_Method", bound=Callable[..., Any])


def check_level(level: Any) -> float:
    """Return a confidence level as a float."""
    expected = "between 0 and 1, such as 0.95"
    if positive_number("level", level, expected) >= 1:
        raise ValueError(f"level must be {expected}; got {level!r}")
    return float(level)


def guard_level(method: _Method) -> _Method:
    """Refuse `alpha`, or a positional level under a half, by which statsmodels means its complement."""

    @functools.wraps(method)
    def guarded(self: Any, *arguments: Any, **options: Any) -> Any:
        first = arguments[0] if arguments else options.get("alpha")
        if isinstance(first, numbers.Real) and 0 < (level := float(first)) < 0.5:
            raise ValueError(
                f"{method.__name__} takes the confidence level, not alpha: pass {1 - level:g}, or "
                f"level={level:g} if you do want {100 * level:g}% intervals"
            )
        return method(self, *arguments, **options)

    return cast(_Method, guarded)


class Estimates(Stored):
    """Several estimates with their uncertainty, each on its own.

    Attributes
    ----------
    df : float
        The fit's degrees of freedom: rows less parameters, or clusters less one.
    """

    _format = FORMAT_VERSION
    _labels: Any = None

    def __init__(self, estimates: core.EstimateFields, df: float) -> None:
        self._estimates = estimates
        self.df = df

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        from . import format_1

        state = super()._upgrade(state, version)
        return {
            "_estimates": format_1.estimate_fields(state.pop("_margins"), state["df"]),
            "_format": 1,
            **state,
        }

    @property
    def _core(self) -> Any:
        """The module that does the arithmetic."""
        return import_module(".format_1", __package__) if self._format == 1 else core

    def _others(self, estimates: core.EstimateFields, labels: Any = None) -> Estimates:
        others = Estimates(estimates, self.df)
        others._format, others._labels = self._format, labels
        return others

    def _take(self, rows: Any) -> Estimates:
        fields: Any = {name: values[rows].copy() for name, values in cast(dict, self._estimates).items()}
        return self._others(fields, None if self._labels is None else self._labels[rows])

    def _label(self, values: Any, *more: Any) -> np.ndarray:
        return np.array(values) if self._labels is None else labeled(np.array(values), self._labels, *more)

    @property
    def names(self) -> list[str]:
        """What each estimate is of, or else its position."""
        return list(map(str, range(len(self.params)) if self._labels is None else self._labels))

    @property
    def params(self) -> np.ndarray:
        """The estimates."""
        return self._label(self._estimates["estimate"])

    @property
    def bse(self) -> np.ndarray:
        """Each estimate's own standard error; NaN where `reasons` gives one."""
        return self._label(self._estimates["standard_error"])

    @property
    def dfs(self) -> np.ndarray:
        """Each estimate's degrees of freedom: fewer than `df` where few rows or clusters are behind it."""
        return self._label(self._estimates["df"])

    @property
    def reasons(self) -> list[str | None]:
        """Why each estimate has no standard error, or None where it has one."""
        fields = self._estimates
        reasons = np.where(
            np.isnan(fields["estimate"]), _NO_VALUE, np.where(fields["aliased"], _ALIASED, _UNSEEN)
        )
        lacking = np.isnan(fields["standard_error"])
        return [str(reason) if lacks else None for reason, lacks in zip(reasons, lacking, strict=True)]

    @property
    def tvalues(self) -> np.ndarray:
        """``params / bse``."""
        return self._label(self._core.statistics(self._estimates))

    @property
    def pvalues(self) -> np.ndarray:
        """Two-sided p-values against zero. Each is under ``1 - level`` just when its interval excludes 0."""
        return self._label(self._core.pvalues(self._estimates))

    @guard_level
    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Return confidence intervals: the Wald ones, or longer on the side of a long tail.

        Parameters
        ----------
        level : float, default 0.95
            One under a half must be passed by keyword.

        Returns
        -------
        ndarray of shape (m, 2)
            Lower and upper bounds.
        """
        return self._label(self._core.intervals(self._estimates, check_level(level)), ("lower", "upper"))

    def _columns(self, level: float) -> dict[str, np.ndarray]:
        lower, upper = np.asarray(self.conf_int(level=level)).T
        columns = {"coef": self.params, "std err": self.bse, "p-value": self.pvalues}
        columns |= {f"lower {100 * level:.6g}%": lower, f"upper {100 * level:.6g}%": upper}
        return {heading: np.asarray(values) for heading, values in columns.items()}

    def _notes(self) -> list[str]:
        """Say which estimates have no standard error, and why."""
        lacking: dict[str, list[str]] = {}
        for name, reason in zip(self.names, self.reasons, strict=True):
            if reason:
                lacking.setdefault(reason, []).append(name)
        return [f"No standard error for {listed(names)}: {reason}." for reason, names in lacking.items()]

    def _title(self) -> str:
        return "Estimates"

    @guard_level
    def summary(self, level: float = 0.95) -> Summary:
        """Return the estimates, errors, p-values and intervals as a table."""
        return Summary(self._title(), {}, self.names, self._columns(level), self._notes(), FORMATS)

    def __repr__(self) -> str:
        if (count := len(self.params)) <= _MOST_SHOWN:
            return repr(self.summary())
        table = self._take(slice(_MOST_SHOWN)).summary()
        table.title = f"Estimates ({_MOST_SHOWN} of {count})"
        return repr(table)


def stacked(parts: Sequence[Estimates], names: list[str] | None = None) -> Estimates:
    """Put several estimates end to end. The result's `df` is their least."""
    tables: Any = [part._estimates for part in parts]
    fields: Any = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return min(parts, key=lambda part: part.df)._others(fields, names)
