"""A formula with what it learnt from the training rows, and the matrices that it makes of any rows."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._errors import AliasedWarning, warn
from .._results.stored import Stored
from .formula import format_1
from .formula.captured import check_storable
from .formula.design import Block, Design, blocks_of
from .formula.factors import Category, Factor, Numbers
from .formula.levels import learn_levels, refuse_numbers_as_text
from .formula.reading import blank_memory, learn_factors, read_factors, sources, take
from .formula.syntax import INTERCEPT, Formula, factors_of, parse
from .formula.table import Table, plain
from .frames import NamedMatrix
from .labels import as_list, known_codes, listed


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

    _transient = ("table", "kept")
    # The levels of each absorbed factor, and their part in `relation`.
    relation_effects: Any = None

    def __init__(self, formula: str, table: Table, reserved: list[str]) -> None:
        self.formula = formula
        self.parts: tuple[Any, ...] = tuple(parse(formula, table.names, reserved))
        self.memory = blank_memory()
        self.levels: dict[str, list[Any]] = {}
        self.blocks: list[list[Block]] | None = None
        self.terms: dict[str, list[int]] | None = None
        # After aliased columns were dropped: those that remain, what the others read, and v, c and a slack
        # such that a row x has a prediction only if |x'v + c| <= slack.
        self.selected: np.ndarray | None = None
        self.dropped_variables: list[str] = []
        self.relation: tuple[np.ndarray, float, float] | None = None
        self.n_dropped = 0
        self.table, self.kept = table, np.arange(len(table))

    @property
    def parsed(self) -> Formula:
        """The formula's terms."""
        return Formula(*self.parts)

    def learn(
        self, complete: np.ndarray, weighted: np.ndarray, scope: Mapping[str, Any]
    ) -> tuple[NamedMatrix, NamedMatrix, dict[str, Any]]:
        """Return X, y and the absorbed labels for those `complete` rows that the formula can be read at."""
        responses, terms, _, _, labels = formula = self.parsed
        factors, rows = learn_factors(formula, self.memory, self.table, complete, weighted, scope)

        # Only rows of no weight can have a level that is not learnt.
        known = np.ones(len(rows), dtype=bool)
        for code in factors_of([*responses, *terms]):
            if isinstance(factor := factors[code], Category):
                codes, self.levels[code] = learn_levels(factor, weighted[rows], labels[code])
                factors[code] = factor._replace(values=codes, levels=self.levels[code])
                known &= codes >= 0
                if not code.startswith(("C(", "hashed(")) and factor.values.dtype != "category":
                    refuse_numbers_as_text(self.levels[code], len(rows), labels[code])
                if code in factors_of(responses):
                    raise ValueError(f"The response {labels[code]} must hold numbers, not text or categories")
        self.kept, factors = rows[known], take(factors, known)
        self.n_dropped = len(self.table) - len(self.kept)
        index = self.table.index[self.kept] if self.n_dropped else self.table.index

        X = self._design(factors, index)
        y = Design(blocks_of(responses, {}), factors, labels, len(index))
        names, self.terms = X.names(), {}
        for position, (term, _) in enumerate(names):
            self.terms.setdefault(formula.name(terms[term]), []).append(position)
        return (
            NamedMatrix(X.matrix(), [name for _, name in names], index, self.terms),
            NamedMatrix(y.matrix(), [name for _, name in y.names()], index),
            self._absorbed(factors),
        )

    def _design(self, factors: Mapping[str, Factor], index: Any) -> Design:
        _, terms, absorbed, _, labels = self.parsed
        for code, factor in factors.items():
            if isinstance(factor, Numbers):
                refuse_rows(np.isinf(factor.values).any(axis=1), index, f"{labels[code]} is infinite")
        if self.blocks is None:
            # Absorbed effects span an intercept, whether or not the formula has one.
            implied = [INTERCEPT] * (bool(absorbed) and INTERCEPT not in terms)
            self.blocks = blocks_of([*implied, *terms], factors)[len(implied) :]
        return Design(self.blocks, factors, labels, len(index))

    def _absorbed(self, factors: Mapping[str, Factor]) -> dict[str, Any]:
        """Return the labels of each absorbed term. Those of an interaction are tuples."""
        absorbed = {}
        for term in self.parsed.absorbed:
            columns = [factors[code].values for code in term]
            if len(columns) > 1:
                cells = zip(*(as_list(np.asarray(column)) for column in columns), strict=True)
                columns = [np.fromiter(cells, object, len(columns[0]))]
            absorbed[self.parsed.name(term)] = columns[0]
        return absorbed

    def encode(self, data: Any) -> Rows:
        """Encode the new rows that are complete, and whose prediction the training rows determine."""
        table = Table(data, "X")
        columns = {
            name: table[column]
            for name, column in sources(self.parsed, self.parsed.predictors, self.memory).items()
            # Format 1 has no kinds, and a word that the table lacks may mean something else.
            if name in self.memory["kinds"] or column in table.names
        }
        return self._encode(columns, table.index)

    def _encode(self, columns: dict[str, Any], index: Any) -> Rows:
        factors, rows = read_factors(self.parsed, self.memory, columns, len(index), self.levels)
        if not len(rows):
            return Rows(None, rows, len(index), {})
        for code in factors_of(self.parsed.terms):
            if isinstance(factor := factors[code], Category):
                levels = self.levels.get(code) or list(factor.levels or ())
                codes = known_codes(factor.values, levels, self.parsed.labels[code])
                factors[code] = factor._replace(values=codes, levels=levels)
        matrix = self._design(factors, index[rows]).matrix()
        if self.relation is not None:
            multipliers, constant, slack = self.relation
            if self.relation_effects is not None:
                absorbed = self._absorbed(factors).items()
                for (name, labels), levels, values in zip(absorbed, *self.relation_effects, strict=True):
                    constant = constant - values[known_codes(labels, levels, name)]
            if (broken := np.abs(matrix @ multipliers + constant) > slack).any():
                warn(
                    f"The prediction is NaN at the rows labelled {listed(index[rows[broken]].tolist())}: it "
                    "needs columns that were dropped as aliased, as at a cell that the fit never saw",
                    AliasedWarning,
                )
                matrix, rows, factors = matrix[~broken], rows[~broken], take(factors, ~broken)
        matrix = matrix if self.selected is None else matrix[:, self.selected]
        return Rows(matrix, rows, len(index), self._absorbed(factors))

    def drop_columns(self, X: NamedMatrix, dropped: list[int]) -> NamedMatrix:
        """Leave columns out of X, and of every later matrix."""
        before = self.terms or {}
        self.selected = np.delete(np.arange(len(X.columns)), dropped)
        place = {int(old): new for new, old in enumerate(self.selected)}
        after = {term: [place[j] for j in own if j in place] for term, own in before.items()}
        self.terms = {term: own for term, own in after.items() if own}
        shortened = {term for term in before if len(after[term]) < len(before[term])}
        codes = factors_of([term for term in self.parsed.terms if self.parsed.name(term) in shortened])
        self.dropped_variables = list(sources(self.parsed, codes, self.memory).values())
        return NamedMatrix(X.values[:, self.selected], [X.columns[j] for j in place], X.index, self.terms)

    def term_columns(self, names: list[str]) -> dict[str, list[int]] | None:
        """Return the positions of each term among the fit's columns, which have these names."""
        if self.terms is None:
            return format_1.terms_from_names(names, set(map(self.parsed.name, self.parsed.terms)))
        return copy.deepcopy(self.terms)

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
        used = sources(self.parsed, self.parsed.predictors, self.memory)
        if column not in used.values():
            raise ValueError(f"The terms of the formula {self.formula!r} use no column named {column!r}")
        changed = plain(values if np.ndim(values) else plain([values]).repeat(len(self.kept)))
        columns = {
            name: changed if own == column else self.training_column(own) for name, own in used.items()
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
        check_storable(self.memory["constants"], self.formula)
        return super().__getstate__()

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return format_1.upgrade(super()._upgrade(state, version))


def refuse_rows(flawed: np.ndarray, index: Any, what: str) -> None:
    """Give the row's label: the solver's own message would count only the rows that were kept."""
    if flawed.any():
        raise ValueError(f"{what} at the row of data labelled {index[flawed][0]}")
