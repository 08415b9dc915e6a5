"""A formula with what it learnt from the training rows, and the matrices that it makes of any rows."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._errors import AliasedWarning, warn
from .._optional import require
from .._results.stored import Stored
from .captured import capture, check_storable, restore, usable
from .design import Block, Design, blocks_of
from .factors import Category, Evaluation, Factor, Numbers, names_in
from .frames import NamedMatrix
from .labels import as_list, known_codes, listed
from .levels import learn_levels, refuse_numbers_as_text
from .syntax import INTERCEPT, Formula, factors_of, parse, words_of
from .table import Table, as_kind, kind_of, plain


class Rows(NamedTuple):
    """The rows of a table that could be encoded."""

    matrix: Any
    positions: np.ndarray
    total: int
    """All the table's rows."""
    absorbed: dict[str, Any]


class Encoder(Stored):
    """A formula with its levels, centres, knots and constants.

    The stored state is plain, so that a pickle holds no table and none of formulaic's classes.
    """

    _transient = ("table", "kept", "groups")

    def __init__(self, formula: str, table: Table, reserved: list[str]) -> None:
        self.formula = formula
        self.parts: tuple[Any, ...] = tuple(parse(formula, table.names, reserved))
        self.kinds: dict[str, str] = {}
        # Of columns whose codes or order an expression may read.
        self.categories: dict[str, tuple[list[Any], bool]] = {}
        self.modules: dict[str, str] = {}
        self.constants: dict[str, Any] = {}
        self.transform_state: dict[str, Any] = {}
        self.summaries: dict[str, Any] = {}
        self.levels: dict[str, list[Any]] = {}
        self.blocks: list[list[Block]] | None = None
        self.terms: dict[str, list[int]] | None = None
        # Why new rows cannot be encoded, if they cannot.
        self.refusal: str | None = None
        # After aliased columns were dropped: those that remain, and the test of `_identified`.
        self.selected: np.ndarray | None = None
        self.relation: tuple[np.ndarray, float, float] | None = None
        self.dropped_variables: list[str] = []
        self.n_dropped = 0
        self.table, self.kept = table, np.arange(len(table))
        self.groups: Any = None

    @property
    def parsed(self) -> Formula:
        """The formula's terms."""
        return Formula(*self.parts)

    @property
    def _predictors(self) -> list[str]:
        return factors_of([*self.parsed.terms, *self.parsed.absorbed])

    def _sources(self, codes: list[str]) -> list[str]:
        """Return the safe names of the columns that factors read."""
        names = set().union(*(names_in(code, self.summaries) for code in codes))
        return [name for name in self.parsed.columns if name in names]

    def learn(
        self, complete: np.ndarray, weighted: np.ndarray, scope: Mapping[str, Any]
    ) -> tuple[NamedMatrix, NamedMatrix, dict[str, Any]]:
        """Return X, y and the absorbed labels for the `complete` rows that lack no column used."""
        responses, terms, _, columns, labels = self.parsed
        factors = self._learn_factors(complete, weighted, scope)
        coded = {code: factors[code] for code in factors_of([*responses, *terms])}
        known = np.ones(len(self.kept), dtype=bool)
        for code, factor in coded.items():
            if isinstance(factor, Category):
                codes, self.levels[code] = learn_levels(factor, weighted[self.kept], labels[code])
                coded[code] = factor._replace(values=codes, levels=self.levels[code])
                known &= codes >= 0
                if code in columns and factor.values.dtype != "category":
                    refuse_numbers_as_text(self.levels[code], len(codes), labels[code])
                if code in factors_of(responses):
                    raise ValueError(f"The response {labels[code]} must hold numbers, not text or categories")
        # Only rows of no weight can have a level that was not learnt.
        self.kept, coded, factors = self.kept[known], _take(coded, known), _take(factors, known)
        self.n_dropped = len(self.table) - len(self.kept)
        index = self.table.index[self.kept] if self.n_dropped else self.table.index
        self._refuse_infinite(coded, index)

        self.blocks = self._blocks(coded)
        y, X = (Design(blocks, coded, labels, len(index)) for blocks in (blocks_of(responses, {}), self.blocks))
        names, self.terms = X.names(), {}
        for position, (term, _) in enumerate(names):
            self.terms.setdefault(self.parsed.name(terms[term]), []).append(position)
        return (
            NamedMatrix(X.matrix(), [name for _, name in names], index, self.terms),
            NamedMatrix(y.matrix(), [name for _, name in y.names()], index),
            self._absorbed(factors),
        )

    def _learn_factors(
        self, complete: np.ndarray, weighted: np.ndarray, scope: Mapping[str, Any]
    ) -> dict[str, Factor]:
        """Evaluate every factor on the complete rows, and keep those rows where all have a value."""
        labels, predictors = self.parsed.labels, self._predictors
        whole = {name: self.table[self.parsed.columns[name]] for name in self._sources(list(labels))}
        for column in whole.values():
            complete = complete & column.notna().to_numpy()
        rows = self._some(np.flatnonzero(complete), weighted)
        columns = whole if complete.all() else _rows_of(whole, rows)
        scope = usable(set().union(*map(names_in, labels)).difference(columns), scope, len(self.table))
        learning = Evaluation(columns, len(rows), scope, self.transform_state, self.summaries, weighted[rows])

        factors, present = {}, np.ones(len(rows), dtype=bool)
        for code, label in labels.items():
            factor, missing = self._evaluate(learning, code)
            if code.strip("()") not in columns and not self._is_row_wise(learning, code, factor, missing):
                if code in predictors:
                    self.refusal = (
                        f"{label} depends on other rows, so new rows cannot be predicted: make it a "
                        "column of data and fit again. The training rows' predictions are in `fitted`."
                    )
                if not complete.all():
                    # A lag must not reach across a dropped row.
                    on_all = Evaluation(whole, len(complete), scope, {}, {}, complete & weighted)
                    factor, missing = self._evaluate(on_all, code)
                    factor, missing = factor._replace(values=factor.values[rows]), missing[rows]
            factors[code] = factor
            present &= ~missing
        self.kept = self._some(rows[present], weighted)

        self.kinds = {name: kind_of(columns[name]) for name in self._sources(predictors)}
        for name in self._sources([code for code in predictors if not re.fullmatch(r"\w+|C?\(\w+\)", code)]):
            if (dtype := columns[name].dtype) == "category":
                self.categories[name] = as_list(np.asarray(dtype.categories)), dtype.ordered
        needed = set().union(*(names_in(code, self.summaries) for code in predictors))
        self.modules, self.constants = capture({name: scope[name] for name in scope if name in needed})
        return _take(factors, present)

    def _some(self, rows: np.ndarray, weighted: np.ndarray) -> np.ndarray:
        if not weighted[rows].any():
            which = " with a positive weight" if len(rows) else ""
            raise ValueError(f"data has no complete rows{which} for the formula {self.formula!r}")
        return rows

    def _evaluate(self, evaluation: Evaluation, code: str) -> tuple[Factor, np.ndarray]:
        as_labels = code in self.levels or code in factors_of(self.parsed.absorbed)
        return evaluation.factor(code, self.parsed.labels[code], as_labels=as_labels)

    def _is_row_wise(self, learning: Evaluation, code: str, factor: Factor, missing: np.ndarray) -> bool:
        """Tell whether a factor has the same value at a row, with no other row beside it."""
        values, rows = factor.values, np.flatnonzero(~missing)
        if not len(rows):
            return True
        if isinstance(factor, Numbers):
            first = values[rows, 0]
            extremes = [first.argmin(), first.argmax()]
        else:
            extremes = [np.argmax(np.asarray(values[rows] != values[rows[:1].repeat(len(rows))]))]
        sources = {name: learning.columns[name] for name in self._sources([code])}
        for row in set(rows[[0, -1, *extremes]].tolist()):
            # Twice over, since some functions treat a single value as a scalar.
            twice = Evaluation(
                _rows_of(sources, [row, row]), 2, learning.scope, self.transform_state, self.summaries
            )
            try:
                with np.errstate(all="ignore"):
                    alone, absent = self._evaluate(twice, code)
            except ValueError:
                return False
            found, expected = alone.values, values[[row, row]]
            if absent.any() or type(alone) is not type(factor) or found.shape != expected.shape:
                return False
            if not (
                np.allclose(found, expected, 1e-9, 1e-12)
                if isinstance(factor, Numbers)
                else found[0] == expected[0]
            ):
                return False
        return True

    def _blocks(self, factors: Mapping[str, Factor]) -> list[list[Block]]:
        terms = self.parsed.terms
        if self.parsed.absorbed and INTERCEPT not in terms:
            # The effects span an intercept.
            return blocks_of([INTERCEPT, *terms], factors)[1:]
        return blocks_of(terms, factors)

    def _absorbed(self, factors: Mapping[str, Factor]) -> dict[str, Any]:
        """Return the labels of each absorbed term. Those of an interaction are tuples."""
        absorbed = {}
        for term in self.parsed.absorbed:
            columns = [factors[code].values for code in factors_of([term])]
            if len(columns) > 1:
                cells = zip(*(as_list(np.asarray(column)) for column in columns), strict=True)
                columns = [np.fromiter(cells, object, len(columns[0]))]
            absorbed[self.parsed.name(term)] = columns[0]
        return absorbed

    def _refuse_infinite(self, factors: Mapping[str, Factor], index: Any) -> None:
        for code, factor in factors.items():
            if isinstance(factor, Numbers):
                refuse_rows(
                    np.isinf(factor.values).any(axis=1), index, f"{self.parsed.labels[code]} is infinite"
                )

    def encode(self, data: Any) -> Rows:
        """Encode the new rows that are complete, and whose prediction the training rows determine."""
        table = Table(data, "X")
        sources = {name: self.parsed.columns[name] for name in self._sources(self._predictors)}
        # Format 1 kept no list of its columns, so a name that the table lacks may mean something else.
        columns = {
            name: table[own] for name, own in sources.items() if name in self.kinds or own in table.names
        }
        return self._encode(columns, table.index)

    def _encode(self, columns: dict[str, Any], index: Any) -> Rows:
        if self.refusal is not None:
            raise ValueError(self.refusal)
        complete = np.ones(len(index), dtype=bool)
        for column in columns.values():
            complete &= column.notna().to_numpy()
        rows = np.flatnonzero(complete)
        if not len(rows):
            return Rows(None, rows, len(index), {})
        columns = columns if complete.all() else _rows_of(columns, rows)
        columns = {name: self._as_trained(name, column) for name, column in columns.items()}
        scope = restore(self.modules, self.constants)
        evaluation = Evaluation(columns, len(rows), scope, self.transform_state, self.summaries)

        factors, present = {}, np.ones(len(rows), dtype=bool)
        for code in self._predictors:
            factors[code], missing = self._evaluate(evaluation, code)
            present &= ~missing
        rows, factors = rows[present], _take(factors, present)
        coded = {code: factors[code] for code in factors_of(self.parsed.terms)}
        for code, factor in coded.items():
            if isinstance(factor, Category):
                levels = self.levels.get(code, [])
                codes = known_codes(factor.values, levels, self.parsed.labels[code])
                coded[code] = factor._replace(values=codes, levels=levels)
        self._refuse_infinite(coded, index[rows])
        matrix = Design(self.blocks or self._blocks(coded), coded, self.parsed.labels, len(rows)).matrix()
        if self.relation is not None and not (identified := self._identified(matrix, index[rows])).all():
            matrix, rows, factors = matrix[identified], rows[identified], _take(factors, identified)
        matrix = matrix if self.selected is None else matrix[:, self.selected]
        return Rows(matrix, rows, len(index), self._absorbed(factors))

    def _as_trained(self, name: str, column: Any) -> Any:
        title = self.parsed.columns[name]
        column = as_kind(column, self.kinds.get(name), title)
        if name not in self.categories:
            return column
        categories, ordered = self.categories[name]
        codes = known_codes(column, categories, title)
        return plain(require("pandas").Categorical.from_codes(codes, categories, ordered))

    def _identified(self, matrix: Any, index: Any) -> np.ndarray:
        """Mark the rows that keep the linear relation which made columns aliased."""
        assert self.relation is not None
        multipliers, constant, slack = self.relation
        identified = np.asarray(np.abs(matrix @ multipliers + constant) <= slack)
        if not identified.all():
            warn(
                f"The prediction is NaN at the rows labelled {listed(index[~identified].tolist())}: it needs "
                "columns that were dropped as aliased, as for a combination of levels that the fit never saw",
                AliasedWarning,
            )
        return identified

    def drop_columns(self, X: NamedMatrix, dropped: list[int]) -> NamedMatrix:
        """Leave columns out of X, and of every later matrix."""
        short = {name for name, own in (self.terms or {}).items() if not set(dropped).isdisjoint(own)}
        codes = factors_of([term for term in self.parsed.terms if self.parsed.name(term) in short])
        self.dropped_variables = [self.parsed.columns[name] for name in self._sources(codes)]
        self.selected = np.delete(np.arange(len(X.columns)), dropped)
        place = {int(old): new for new, old in enumerate(self.selected)}
        terms = {term: [place[j] for j in own if j in place] for term, own in (self.terms or {}).items()}
        self.terms = {term: own for term, own in terms.items() if own}
        return NamedMatrix(X.values[:, self.selected], [X.columns[j] for j in place], X.index, self.terms)

    def term_columns(self, names: list[str]) -> dict[str, list[int]] | None:
        """Return the positions of each term among the columns, whose names must tell them for format 1."""
        if self.terms is not None:
            return copy.deepcopy(self.terms)
        terms: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            terms.setdefault(re.sub(r"\[[^]]*\](?=:|$)", "", name), []).append(position)
        return terms if terms.keys() <= set(map(self.parsed.name, self.parsed.terms)) else None

    def levels_of(self, column: str) -> list[Any] | None:
        """Return a column's levels, if the formula has it as a category."""
        for name, own in self.parsed.columns.items():
            for code, levels in self.levels.items():
                if own == column and re.fullmatch(rf"(C\()?(Q\()?{name}\)?(\)|, .*\))?", code):
                    return levels
        return None

    def training_column(self, column: str) -> Any:
        """Return a column of the table at the rows that were fitted."""
        return plain(self.table[column].iloc[self.kept])

    def matrix_with(self, column: str, values: Any) -> Any:
        """Return X for the rows that were fitted, with one column set to a value, or to one for each row."""
        sources = {name: self.parsed.columns[name] for name in self._sources(self._predictors)}
        if column not in sources.values():
            raise ValueError(
                f"The terms of the formula {self.formula!r} do not use a column named {column!r}"
            )
        changed = plain(values if np.ndim(values) else plain([values]).repeat(len(self.kept)))
        columns = {
            name: changed if own == column else self.training_column(own) for name, own in sources.items()
        }
        rows = self._encode(columns, self.table.index[self.kept])
        if len(rows.positions) < rows.total:
            raise ValueError(f"Some rows have no prediction once {column!r} is changed")
        return rows.matrix

    def row_labels(self, labels: Any, name: str) -> Any:
        """Return labels for the rows fitted, given those, or columns' names, or labels for all rows."""
        if self.table is None:
            return labels
        columns = self.table.columns_for(labels, name, len(self.kept))
        columns = [column if len(column) == len(self.kept) else column.iloc[self.kept] for column in columns]
        return columns[0] if len(columns) == 1 else columns

    def __getstate__(self) -> dict[str, Any]:
        check_storable(self.constants, self.formula)
        return super().__getstate__()

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        formula = state["formula"]
        others = words_of(formula).difference(state["available"], state["modules"], state["constants"])
        parsed = parse(formula, [*state["available"], *others], others)
        code_of = {label: code for code, label in parsed.labels.items()}
        changed = re.search(r"\([^()]*\^|\bexp10\(", formula)
        return {
            **dict.fromkeys(("blocks", "terms", "selected", "relation")),
            **{
                name: state[name]
                for name in ("formula", "modules", "constants", "transform_state", "n_dropped")
            },
            "parts": tuple(parsed),
            "kinds": {name: "bool" for name, column in parsed.columns.items() if column in state["flags"]},
            "categories": {},
            "summaries": {},
            "dropped_variables": [],
            "levels": {
                code_of[label]: as_list(np.asarray(plain(each))) for label, each in state["levels"].items()
            },
            "refusal": changed and "This fit read ^ as an exclusive or, and exp10(x) as x ** 10: fit again",
        }


def _rows_of(columns: Mapping[str, Any], rows: Any) -> dict[str, Any]:
    return {name: plain(column.iloc[rows]) for name, column in columns.items()}


def _take(factors: dict[str, Factor], rows: np.ndarray) -> dict[str, Factor]:
    return (
        factors
        if rows.all()
        else {code: one._replace(values=one.values[rows]) for code, one in factors.items()}
    )


def refuse_rows(flawed: np.ndarray, index: Any, what: str) -> None:
    """Give the row's label: the solver's own message would count only the rows that were kept."""
    if flawed.any():
        raise ValueError(f"{what} at the row of data labelled {index[flawed][0]}")
