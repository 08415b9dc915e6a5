"""Turn a table's columns into a formula's factors: first learning from the training rows, then by memory."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np

from ..._optional import require
from ..labels import as_list, known_codes, listed
from .captured import capture, restore, usable
from .factors import Evaluation, Factor, Numbers
from .rewriter import names_in
from .syntax import Formula
from .table import Table, as_kind, kind_of, plain

# A column alone, or as a category.
_NO_ARITHMETIC = re.compile(r"\w+|C?\(\w+\)")


class Memory(TypedDict):
    """What new rows need from the training rows."""

    kinds: dict[str, str]
    categories: dict[str, tuple[list[Any], bool]]
    """The categories, and whether they are ordered, of columns that an expression may read as such."""
    zones: dict[str, str]
    """The time zones of dated columns, which set what ``t.dt.hour`` means."""
    modules: dict[str, str]
    constants: dict[str, Any]
    states: dict[str, Any]
    summaries: dict[str, Any]
    refusal: str | None
    """Why new rows cannot be read, if they cannot."""


def blank_memory() -> Memory:
    """Return the memory of a formula that has seen no rows."""
    return Memory(
        kinds={}, categories={}, zones={}, modules={}, constants={}, states={}, summaries={}, refusal=None
    )


def sources(formula: Formula, codes: list[str], memory: Memory) -> dict[str, str]:
    """Return the columns that factors read, by their safe names."""
    names = names_in(codes, memory["summaries"])
    return {name: column for name, column in formula.columns.items() if name in names}


def learn_factors(
    formula: Formula, memory: Memory, table: Table, complete: np.ndarray, weighted: np.ndarray, scope: Any
) -> tuple[dict[str, Factor], np.ndarray]:
    """Fill in `memory`; return the factors, and those of the `complete` rows where each has a value."""
    codes = list(formula.labels)
    whole = {name: table[column] for name, column in sources(formula, codes, memory).items()}
    columns, rows = _complete_rows(whole, complete)
    if not weighted[rows].any():
        empty = [formula.columns[name] for name, column in whole.items() if len(table) and not column.count()]
        cause = f": {listed(empty)} has no values" if empty else " with a positive weight" * bool(len(rows))
        raise ValueError(f"data has no complete rows{cause}")
    scope = usable(names_in(codes).difference(columns), scope, len(table))
    learning = Evaluation(
        formula, columns, len(rows), scope, memory["states"], memory["summaries"], weighted[rows]
    )

    factors, present = {}, np.ones(len(rows), dtype=bool)
    for code in codes:
        if not weighted[rows].all() and not _NO_ARITHMETIC.fullmatch(code):
            _learn_summaries(learning, code, weighted[rows])
        factor, missing = learning.factor(code)
        if not _NO_ARITHMETIC.fullmatch(code) and not _is_row_wise(learning, code, factor, missing):
            if code in formula.predictors:
                memory["refusal"] = (
                    f"{formula.labels[code]} depends on other rows, so new rows cannot be predicted: make it "
                    "a column of data and fit again. The training rows' predictions are in `fitted`."
                )
            if len(rows) < len(table):
                # A lag must not reach across a dropped row.
                factor, missing = Evaluation(formula, whole, len(table), scope, {}, {}, weighted).factor(code)
                factor, missing = factor._replace(values=factor.values[rows]), missing[rows]
        factors[code] = factor
        present &= ~missing
        if not (present & weighted[rows]).any():
            raise ValueError(f"data has no complete rows at which {formula.labels[code]} has a value")

    predictors = formula.predictors
    memory["kinds"] = {name: kind_of(columns[name]) for name in sources(formula, predictors, memory)}
    for name in sources(formula, [code for code in predictors if not _NO_ARITHMETIC.fullmatch(code)], memory):
        if (dtype := columns[name].dtype) == "category":
            memory["categories"][name] = as_list(np.asarray(dtype.categories)), dtype.ordered
        elif zone := getattr(dtype, "tz", None):
            memory["zones"][name] = str(zone)
    needed = names_in(predictors, memory["summaries"])
    memory["modules"], memory["constants"] = capture({name: scope[name] for name in scope if name in needed})
    return take(factors, present), rows[present]


def _learn_summaries(learning: Evaluation, code: str, weighted: np.ndarray) -> None:
    """Have parts such as ``z.mean()`` remember their values on the rows that have weight."""
    columns = _rows_of(learning.columns, np.flatnonzero(weighted))
    count = int(weighted.sum())
    Evaluation(
        learning.formula, columns, count, learning.scope, {}, learning.summaries, np.ones(count, bool)
    ).factor(code)


def _is_row_wise(learning: Evaluation, code: str, factor: Factor, missing: np.ndarray) -> bool:
    """Tell whether a factor has the same value at a row when no other row is beside it."""
    values, rows = factor.values, np.flatnonzero(~missing)
    if not len(rows):
        return True
    # Whatever a lone row always gets, such as rank 1 or the lowest bin, one of the unlike rows has not.
    if isinstance(factor, Numbers):
        unlike = [values[rows, 0].argmin(), values[rows, 0].argmax()]
    else:
        unlike = [np.argmax(np.asarray(values[rows] != values[rows[:1].repeat(len(rows))]))]
    columns = {name: learning.columns[name] for name in names_in([code]) if name in learning.columns}
    for row in set(rows[[0, -1, *unlike]].tolist()):
        # Twice over, since some functions treat a single value as a scalar.
        twice = _rows_of(columns, [row, row])
        lone = Evaluation(learning.formula, twice, 2, learning.scope, learning.states, learning.summaries)
        try:
            with np.errstate(all="ignore"):
                found, absent = lone.factor(code)
        except ValueError:
            return False
        if absent.any() or type(found) is not type(factor) or found.values.shape[1:] != values.shape[1:]:
            return False
        own, expected = found.values[0], values[row]
        if not (np.allclose(own, expected, 1e-9, 1e-12) if isinstance(factor, Numbers) else own == expected):
            return False
    return True


def read_factors(
    formula: Formula, memory: Memory, columns: dict[str, Any], count: int, labelled: Mapping[str, Any]
) -> tuple[dict[str, Factor], np.ndarray]:
    """Return the predictors' factors at new rows, and the rows where each has a value.

    The `labelled` factors are categories, whatever their type now is.
    """
    if memory["refusal"] is not None:
        raise ValueError(memory["refusal"])
    columns, rows = _complete_rows(columns, np.ones(count, dtype=bool))
    if not len(rows):
        return {}, rows
    for name, column in columns.items():
        columns[name] = as_kind(column, memory["kinds"].get(name), formula.columns[name])
        if name in memory["zones"] and columns[name].dt.tz is not None:
            columns[name] = columns[name].dt.tz_convert(memory["zones"][name])
        if name in memory["categories"]:
            categories, ordered = memory["categories"][name]
            codes = known_codes(columns[name], categories, formula.columns[name])
            columns[name] = plain(require("pandas").Categorical.from_codes(codes, categories, ordered))
    scope = restore(memory["modules"], memory["constants"])
    evaluation = Evaluation(formula, columns, len(rows), scope, memory["states"], memory["summaries"])

    factors, present = {}, np.ones(len(rows), dtype=bool)
    for code in formula.predictors:
        factors[code], missing = evaluation.factor(code, as_labels=code in labelled)
        present &= ~missing
    return take(factors, present), rows[present]


def _complete_rows(columns: dict[str, Any], complete: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """Drop rows by the columns, before a term such as ``z > 5`` can hide a missing value."""
    for column in columns.values():
        complete = complete & ~np.asarray(column.array.isna())
    rows = np.flatnonzero(complete)
    return dict(columns) if complete.all() else _rows_of(columns, rows), rows


def _rows_of(columns: Mapping[str, Any], rows: Any) -> dict[str, Any]:
    return {name: plain(column.iloc[rows]) for name, column in columns.items()}


def take(factors: dict[str, Factor], mask: np.ndarray) -> dict[str, Factor]:
    """Return the factors at some of their rows."""
    if mask.all():
        return factors
    return {code: factor._replace(values=factor.values[mask]) for code, factor in factors.items()}
