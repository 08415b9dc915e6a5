"""A labelled table as text, HTML, Markdown, LaTeX or a DataFrame."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._optional import require

_TEXT_WIDTH = 88
# Inline markup, whatever would start a link, and whatever would start a list or a rule.
_MARKDOWN_SPECIAL = r"[\\`*_\[\]<>|&$~#@]|:(?=//)|(?<=www)\.|^[-+=](?![\d.])|(?<=\d)[.)](?= )"
_LATEX_SPECIAL = {
    **{letter: "\\" + letter for letter in "#$%&_{}"},
    # At the start of a row, these would be read as options of the \\ before them.
    **{letter: "{" + letter + "}" for letter in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
}


def column_labels(feature_names: Sequence[str] | None, count: int) -> list[str]:
    """Return the columns' names, or x0, x1, ... where they have none."""
    return [f"x{column}" for column in range(count)] if feature_names is None else list(feature_names)


def _cell(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, (float, np.floating)) else _one_line(value)


def _one_line(value: Any) -> str:
    """Spell out control characters, so that a name can neither break a row nor drive a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def _element(tag: str, text: str, attributes: str = "") -> str:
    from html import escape

    # MathJax would typeset whatever lies between two dollar signs; it does not match across elements.
    return f"<{tag}{attributes}>{escape(text).replace('$', '<span>$</span>')}</{tag}>"


def _markdown(text: str) -> str:
    return re.sub(_MARKDOWN_SPECIAL, r"\\\g<0>", _one_line(text).strip())


def _latex(text: str) -> str:
    escaped = _one_line(text).translate(str.maketrans(_LATEX_SPECIAL))
    # A number's sign is a minus, and two hyphens must not join into a dash.
    return re.sub(r"^-(?=\d)", "$-$", escaped).replace("--", "-{}-").replace("--", "-{}-")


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
    footer : int
        How many of the last rows describe the whole, and are ruled off.
    """

    title: str
    facts: Mapping[str, Any]
    labels: Sequence[str]
    columns: Mapping[str, Any]
    notes: Sequence[str] = ()
    formats: Mapping[str, str] = field(default_factory=dict)
    footer: int = 0

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame, indexed by the labels."""
        columns = {heading: np.asarray(values) for heading, values in self.columns.items()}
        return require("pandas").DataFrame(columns, index=list(self.labels))

    def to_markdown(self) -> str:
        """Return the title, facts, table and notes as GitHub's Markdown. Names are escaped."""
        parts = [f"**{_markdown(self.title)}**", "\n".join(f"- {_markdown(fact)}" for fact in self._facts())]
        if len(self.labels):
            headings, *rows = self._aligned(_markdown)
            rule = [":".ljust(len(headings[0]), "-"), *(":".rjust(len(text), "-") for text in headings[1:])]
            parts.append("\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows)))
        return "\n\n".join(filter(None, [*parts, *map(_markdown, self.notes)]))

    def to_latex(self, notes: bool = True) -> str:
        """Return a LaTeX ``tabular`` that needs no package. Names are escaped.

        With `notes`, the facts and notes follow it as a paragraph in small print.
        """
        rows = [" & ".join(row) + r" \\" for row in self._aligned(_latex)]
        lines = [rf"\begin{{tabular}}{{l{'r' * len(self.columns)}}}", r"\hline"]
        lines += [*self._ruled(rows, r"\hline"), r"\hline", r"\end{tabular}"]
        if notes and (sentences := [*(f"{fact}." for fact in self._facts()), *self.notes]):
            lines += ["", rf"{{\footnotesize {_latex(' '.join(sentences))}\par}}"]
        return "\n".join(lines)

    def _facts(self) -> list[str]:
        return [f"{name}: {_cell(value)}" for name, value in self.facts.items()]

    def _aligned(self, escape: Callable[[str], str] = str) -> list[list[str]]:
        """Return the rows as escaped cells, padded to their column's width."""
        rows = [list(map(escape, row)) for row in self._cells()]
        widths = [max(2, *map(len, column)) for column in zip(*rows, strict=True)]
        return [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]

    def _ruled(self, lines: list[str], rule: str) -> list[str]:
        """Put a rule under the headings, and another above the footer."""
        end = len(lines) - self.footer
        return [lines[0], rule, *lines[1:end], *[rule] * bool(self.footer), *lines[end:]]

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
            table = ["  ".join(row) for row in self._aligned()]
            lines += ["", *map(str.rstrip, self._ruled(table, "-" * len(table[0])))]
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
