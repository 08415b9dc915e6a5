"""A labelled table that prints as text, shows as HTML in notebooks and converts to a DataFrame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._optional import require

_TEXT_WIDTH = 88


def column_labels(feature_names: Sequence[str] | None, count: int) -> list[str]:
    """Return the columns' names, or x0, x1, ... where they have none."""
    return [f"x{column}" for column in range(count)] if feature_names is None else list(feature_names)


def listed(names: Sequence[Any], most: int = 10) -> str:
    """Spell out the first few names, for a message."""
    return ", ".join(map(repr, names[:most])) + (
        f" and {len(names) - most} more" if len(names) > most else ""
    )


def _cell(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, (float, np.floating)) else _one_line(value)


def _one_line(value: Any) -> str:
    """Spell out control characters, so that a name can neither break a row nor drive a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def _element(tag: str, text: str, attributes: str = "") -> str:
    from html import escape

    # MathJax would typeset whatever lies between two dollar signs; it does not match across elements.
    return f"<{tag}{attributes}>{escape(text).replace('$', '<span>$</span>')}</{tag}>"


@dataclass(repr=False, eq=False)
class Summary:
    """A table with facts above it and notes below. Printing it gives text; notebooks show HTML.

    Attributes
    ----------
    title : str
    facts : mapping of str to str or number
        Shown one to a line above the table.
    labels : sequence of str
        One for each row.
    columns : mapping of str to sequence
        Each heading's values, at full precision.
    notes : sequence of str
    formats : mapping of str to str
        Format specifications by heading, for columns that should not show five significant digits.
    """

    title: str
    facts: Mapping[str, Any]
    labels: Sequence[str]
    columns: Mapping[str, Any]
    notes: Sequence[str] = ()
    formats: Mapping[str, str] = field(default_factory=dict)

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame, indexed by the labels."""
        columns = {heading: np.asarray(values) for heading, values in self.columns.items()}
        return require("pandas").DataFrame(columns, index=list(self.labels))

    def _cells(self) -> list[list[str]]:
        """Return the rows as text, headings first."""
        columns = [["", *map(_one_line, self.labels)]]
        for heading, values in self.columns.items():
            specification = self.formats.get(heading)
            cells = (format(value, specification) if specification else _cell(value) for value in values)
            columns.append([_one_line(heading), *cells])
        return [list(row) for row in zip(*columns, strict=True)]

    def __repr__(self) -> str:
        from textwrap import fill

        lines = [_one_line(self.title)]
        indent = max(map(len, self.facts), default=0) + 2
        lines += [f"{name + ':':<{indent}}{_cell(value)}" for name, value in self.facts.items()]
        if len(self.labels):
            rows = self._cells()
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            table = [
                "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
            ]
            lines += ["", table[0], "-" * len(table[0]), *table[1:]]
        if self.notes:
            lines += [
                "",
                *(fill(_one_line(note), _TEXT_WIDTH, break_on_hyphens=False) for note in self.notes),
            ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        left = ' style="text-align: left"'
        parts = ["<div>", f"<p>{_element('strong', _one_line(self.title))}</p>", "<table>"]
        for name, value in self.facts.items():
            parts.append(f"<tr>{_element('th', name, left)}{_element('td', _cell(value), left)}</tr>")
        parts.append("</table>")
        if len(self.labels):
            headings, *rows = self._cells()
            parts.append(
                f"<table><thead><tr>{''.join(_element('th', text) for text in headings)}</tr></thead>"
            )
            for label, *cells in rows:
                parts.append(
                    f"<tr>{_element('th', label, left)}{''.join(_element('td', text) for text in cells)}</tr>"
                )
            parts.append("</table>")
        parts += [_element("p", _one_line(note)) for note in self.notes]
        return "\n".join([*parts, "</div>"])
