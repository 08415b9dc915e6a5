"""Multiply a formula's factors out into a matrix, which is sparse if categories leave it mostly zero."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._errors import TooLargeError
from ..._optional import require
from ..labels import listed
from .factors import Category, Factor
from .syntax import Term, factors_of, is_literal

# An indexed entry costs the solvers about as much as ten dense ones, and narrow matrices gain nothing.
_SPARSE_SHARE = 0.1
_SPARSE_WIDTH = 50
_MOST_COLUMNS = 2_000_000

Block = tuple[float, tuple[tuple[str, bool], ...]]
"""A multiplier, and factors with whether each leaves out a column that other terms span."""


class _Part(NamedTuple):
    """A factor's columns: the rows of `values`, or those of them that `codes` picks."""

    values: Any
    codes: np.ndarray | None
    names: Sequence[str]

    @property
    def entries_per_row(self) -> float:
        return len(self.names) if self.codes is None else self.values.nnz / self.values.shape[0]

    def matrix(self, as_sparse: bool) -> Any:
        if as_sparse:
            return (
                require("scipy.sparse").csr_array(self.values)
                if self.codes is None
                else self.values[self.codes]
            )
        return self.values if self.codes is None else self.values.T.toarray().take(self.codes, axis=1).T


def blocks_of(terms: Sequence[Term], factors: Mapping[str, Factor]) -> list[list[Block]]:
    """Return each term's blocks of columns, chosen so that no term repeats what earlier ones span."""
    spanning = {
        code
        for code, factor in factors.items()
        if (factor.spans_intercept if isinstance(factor, Category) else factor.redundant is not None)
    }
    # Terms overlap only if they have the same other factors.
    others = [frozenset(factors_of([term])) - spanning for term in terms]
    shared = {key for key, term in zip(others, terms, strict=True) if spanning.intersection(term)}
    blocks = _full_rank_blocks(
        [term for key, term in zip(others, terms, strict=True) if key in shared], spanning
    )
    return [
        blocks[term]
        if term in blocks
        else [(_scale(term), tuple((code, False) for code in factors_of([term])))]
        for term in terms
    ]


def _scale(term: Term) -> float:
    return math.prod(float(code) for code in term if is_literal(code))


def _full_rank_blocks(terms: list[Term], spanning: Collection[str]) -> dict[Term, list[Block]]:
    """Ask formulaic, on two rows of stand-ins, since only the kinds of the factors matter."""
    if not terms:
        return {}
    codes = {f"f{position}": code for position, code in enumerate(factors_of(terms))}
    name_of = {code: name for name, code in codes.items()}
    rows = {name: ["a", "b"] if code in spanning else [0.0, 1.0] for name, code in codes.items()}
    stand_ins = [":".join(map(name_of.__getitem__, factors_of([term]))) or "1" for term in terms]
    formula = require("formulaic").Formula(stand_ins, _ordering="none")
    structure = formula.get_model_matrix(
        require("pandas").DataFrame(rows), output="numpy"
    ).model_spec.structure
    return {
        term: [
            (_scale(term), tuple((codes[one.factor.expr], one.reduced) for one in block.factors))
            for block in found.scoped_terms
        ]
        for term, found in zip(terms, structure, strict=True)
    }


class Design:
    """The columns of some terms on one set of rows. A category's `values` must be codes into its `levels`."""

    def __init__(
        self,
        blocks: Sequence[Sequence[Block]],
        factors: Mapping[str, Factor],
        labels: Mapping[str, str],
        rows: int,
    ) -> None:
        part = functools.cache(lambda code, reduced: _part(factors[code], reduced, labels[code]))
        self._rows = rows
        self._blocks = [
            (term, scale, [part(code, reduced) for code, reduced in members])
            for term, own in enumerate(blocks)
            for scale, members in own
            if members
        ]
        self._widths = [math.prod(len(one.names) for one in parts) for *_, parts in self._blocks]
        if sum(self._widths) > _MOST_COLUMNS:
            raise TooLargeError(
                f"The formula makes {sum(self._widths):,} columns; the limit is {_MOST_COLUMNS:,}: absorb "
                "categories with many levels, as in 'y ~ x | firm'"
            )

    def names(self) -> list[tuple[int, str]]:
        """Return each column's term and name. Within a block the first factor varies fastest."""
        names = []
        for term, _, parts in self._blocks:
            cells = itertools.product(*(part.names for part in reversed(parts)))
            names += [(term, ":".join(reversed(cell))) for cell in cells]
        return names

    def matrix(self) -> Any:
        """Return the columns: an array in column order, or a CSR matrix."""
        width = sum(self._widths)
        entries = sum(math.prod(one.entries_per_row for one in parts) for *_, parts in self._blocks)
        as_sparse = width >= _SPARSE_WIDTH and entries <= _SPARSE_SHARE * width
        multiply = _sparse_product if as_sparse else _dense_product
        products = (
            (scale, functools.reduce(multiply, (part.matrix(as_sparse) for part in parts)))
            for _, scale, parts in self._blocks
        )
        if as_sparse:
            return require("scipy.sparse").hstack([scale * block for scale, block in products], format="csr")
        matrix = np.empty((self._rows, width), order="F")
        for end, (scale, block) in zip(itertools.accumulate(self._widths), products, strict=True):
            np.multiply(block, scale, out=matrix[:, end - block.shape[1] : end])
        return matrix


def _part(factor: Factor, reduced: bool, label: str) -> _Part:
    if not isinstance(factor, Category):
        kept = [j for j, suffix in enumerate(factor.suffixes) if not reduced or suffix != factor.redundant]
        values = factor.values[:, kept] if reduced else factor.values
        return _Part(values, None, [label + factor.suffixes[j] for j in kept])
    levels = require("pandas").Series(factor.levels, dtype=object)
    try:
        coding = require("formulaic.transforms").encode_contrasts(
            levels, factor.contrasts, levels=factor.levels, reduced_rank=reduced, output="sparse"
        )
    except (ValueError, TypeError, IndexError) as error:
        raise ValueError(f"Cannot code {label}, whose levels are {listed(factor.levels)}: {error}") from error
    metadata = coding.__formulaic_metadata__
    names = [metadata.format.format(name=label, field=field) for field in metadata.column_names]
    return _Part(
        require("scipy.sparse").csr_array(coding.__wrapped__, dtype=np.float64), factor.values, names
    )


def _dense_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return each column of `left` times each of `right`."""
    return (right.T[:, np.newaxis] * left.T).reshape(left.shape[1] * right.shape[1], len(left)).T


def _sparse_product(left: Any, right: Any) -> Any:
    """The same for CSR: each entry of `right` scales and shifts a copy of its row of `left`."""
    rows, width = left.shape
    copies = left[np.repeat(np.arange(rows), np.diff(right.indptr))]
    sizes = np.diff(copies.indptr)
    values = copies.data * np.repeat(right.data, sizes)
    columns = copies.indices + width * np.repeat(right.indices, sizes)
    return type(left)((values, columns, copies.indptr[right.indptr]), shape=(rows, width * right.shape[1]))
