"""Parse a formula into terms. Each factor of a term is Python code, in which every column has a safe name."""

from __future__ import annotations

import ast
import keyword
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ..._optional import require

Term = tuple[str, ...]
"""The code of each factor; the intercept is ``("1",)``."""

INTERCEPT: Term = ("1",)

TOKEN = re.compile(
    r"""\bQ\(\s*(?P<q>'[^']*'|"[^"]*")\s*\)
    | (?P<text>(?:\b[rR])?(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"))
    | `(?P<quoted>[^`]*)`
    | %in%
    | (?P<word>[\w.]+)(?P<call>(?=\())?
    | (?P<power>\^(?=\s*[-(\d.]))
    | [-*/^|~()\[\]{}]""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"[\d.]+(?:[eE]\d*)?")
NAMESPACES = ("np", "contr")


class Formula(NamedTuple):
    """The parts of ``responses ~ terms | absorbed``."""

    responses: list[Term]
    terms: list[Term]
    absorbed: list[Term]
    columns: dict[str, str]
    """The column that each safe name stands for."""
    labels: dict[str, str]
    """Each factor as the user spelt it, by its code."""

    @property
    def predictors(self) -> list[str]:
        """The factors on the right of the formula."""
        return factors_of([*self.terms, *self.absorbed])

    def name(self, term: Term) -> str:
        """Return a term as the user spelt it."""
        return ":".join(self.labels[code] for code in factors_of([term]))


def is_literal(code: str) -> bool:
    """Tell whether a factor is a number, as in the intercept or in ``2:x``."""
    return _NUMBER.fullmatch(code) is not None


def factors_of(terms: Sequence[Term]) -> list[str]:
    """Return the distinct factors that hold data."""
    return list(dict.fromkeys(code for term in terms for code in term if not is_literal(code)))


class _Renamer:
    """Rewrites a formula token by token, with safe names for columns and Python's spelling of R's ``^``."""

    def __init__(self, formula: str, columns: Collection[str]) -> None:
        self.columns = columns
        self.safe: dict[str, str] = {}
        self.spelling: dict[str, str] = {}
        self.not_predictors: set[str] = set()
        self._functions = {*re.findall(r"(\w+)\(", formula), *NAMESPACES}
        self._taken = {*re.findall(r"\w+", formula), *columns}
        self._is_code: list[bool] = []
        self._side = "responses"
        self.text = TOKEN.sub(self._rewrite, formula)

    def safe_name(self, column: str) -> str:
        """Return an identifier that means this column and nothing else."""
        if column not in self.safe:
            name = column
            as_python_reads_it = unicodedata.normalize("NFKC", name)
            if not name.isidentifier() or name != as_python_reads_it or not re.fullmatch(r"\w+", name):
                name = re.sub(r"\W|^(?=\d|$)", "_", name, flags=re.ASCII)
            while (
                keyword.iskeyword(name) or name in self._functions or (name != column and name in self._taken)
            ):
                name += "_"
            self._taken.add(name)
            self.safe[column] = name
        return self.safe[column]

    def _column(self, column: str, spelling: str) -> str:
        if column not in self.columns:
            raise ValueError(f"data has no column named {column!r}")
        if self._side != "terms":
            self.not_predictors.add(column)
        self.spelling[self.safe_name(column)] = spelling
        return self.safe_name(column)

    def _rewrite(self, token: re.Match[str]) -> str:
        text = token[0]
        if token["q"]:
            column = token["q"][1:-1]
            return f"Q({self._column(column, f'`{column}`')})"
        if token["quoted"] is not None:
            return self._column(token["quoted"], text)
        if token["word"]:
            return self._word(text, token["call"] is not None)
        if token["text"]:
            # formulaic counts brackets even inside strings.
            escaped = re.sub(r"[][(){}`]", lambda bracket: f"\\x{ord(bracket[0]):x}", text)
            return text if text[0] in "rR" else escaped
        if text in "([{":
            # Plain brackets only group terms; a call's hold Python.
            self._is_code.append(
                text != "(" or bool(re.search(r"[\w\])]\s*$", token.string[: token.start()]))
            )
        elif text in ")]}":
            del self._is_code[-1:]
        return self._sign(text, token["power"] is not None)

    def _word(self, word: str, is_called: bool) -> str:
        """Rename the longest start that is a column: ``Sepal.Width``, or the t of ``t.dt.year``."""
        parts = word.split(".")
        for count in range(len(parts) - is_called, 0, -1):
            start = ".".join(parts[:count])
            if start in self.columns and not is_literal(word) and (start == word or start not in NAMESPACES):
                return self._column(start, start) + word[len(start) :] if start else word
        return word

    def _sign(self, sign: str, is_power: bool) -> str:
        if not any(self._is_code):
            if self._side == "responses" and sign in "-*/^":
                raise ValueError(
                    f"'{sign}' is not arithmetic on the left of a formula: write I(a {sign} b) ~ x for that, "
                    "or a + b ~ x for several responses"
                )
            self._side = {"~": "terms", "|": "absorbed"}.get(sign, self._side)
            if self._side == "absorbed" and sign == "^":
                return ":"
        return "**" if is_power else sign

    def label(self, code: str, column_of: dict[str, str]) -> str:
        """Undo the renaming."""

        def spelt(match: re.Match[str]) -> str:
            if match["q"] in column_of:
                return f"Q({column_of[match['q']]!r})"
            return self.spelling.get(match[0], match[0])

        names = r"""\bQ\((?P<q>\w+)\)|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w.])\w+"""
        return column_of.get(code) or re.sub(names, spelt, code)


def _check_code(code: str, label: str) -> None:
    try:
        nodes = (
            []
            if code.isidentifier() and not keyword.iskeyword(code)
            else ast.walk(ast.parse(code, mode="eval"))
        )
    except SyntaxError:
        raise ValueError(f"data has no column named {label!r}") from None
    if any(isinstance(node, ast.BitXor) for node in nodes):
        raise ValueError(f"Cannot evaluate {label}: write ** for a power, or != for an exclusive or")


def parse(formula: str, columns: Sequence[str], reserved: Collection[str] = ()) -> Formula:
    """Parse a formula. A dot stands for the columns that are not `reserved`, responses or absorbed."""
    formulaic = require("formulaic")
    renamer = _Renamer(formula, set(columns))
    others = [name for name in columns if name not in renamer.not_predictors and name not in reserved]
    dot = list(map(renamer.safe_name, others)) if "." in formula else []
    try:
        parsed = formulaic.Formula.from_spec(renamer.text, context={"__formulaic_variables_available__": dot})
    except Exception as error:
        # Some slips raise Python's own errors. Later lines repeat the formula, with colour codes.
        reason = str(error).partition("\n")[0]
        cure = (
            "; code beyond one call goes inside I(...)"
            if isinstance(error, SyntaxError) and ")." in formula
            else ""
        )
        raise ValueError(f"Cannot evaluate the formula {formula!r}: {reason}{cure}") from None

    right = getattr(parsed, "rhs", None)
    sides: list[Any] = [getattr(parsed, "lhs", None), *(right if isinstance(right, tuple) else [right])]
    if len(sides) > 3 or not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
        raise ValueError(
            f"formula must have the form 'response ~ terms' or 'response ~ terms | effects'; got {formula!r}"
        )
    responses, terms, *absorbed = (
        [tuple(factor.expr for factor in term.factors) for term in side] for side in sides
    )
    effects = [tuple(factors_of([term])) for side in absorbed for term in side if factors_of([term])]
    if not responses or INTERCEPT in responses:
        raise ValueError(f"The formula {formula!r} needs a response on the left of '~'")

    column_of = {name: column for column, name in renamer.safe.items()}
    labels = {code: renamer.label(code, column_of) for code in factors_of([*responses, *terms])}
    # An absorbed year is a category, even where a term has it as a number. The brackets set its code apart.
    labels |= {f"({code})": renamer.label(code, column_of) for code in factors_of(effects)}
    effects = [tuple(f"({code})" for code in term) for term in effects]
    for code, label in labels.items():
        _check_code(code, label)
    if twice := [term for term in responses if term in terms]:
        raise ValueError(
            f"The response {labels[twice[0][-1]]} is also on the right of the formula: remove it"
        )
    used = set(re.findall(r"\w+", " ".join(labels)))
    return Formula(
        responses, terms, effects, {name: column_of[name] for name in column_of if name in used}, labels
    )
