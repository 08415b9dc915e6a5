"""Read an `Encoder` that was pickled in format 1."""

from __future__ import annotations

import keyword
import re
from typing import Any

import numpy as np

from ..._optional import require
from ..labels import as_list
from .reading import blank_memory
from .syntax import NAMESPACES, TOKEN, parse
from .table import plain


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """Return today's attributes. The blocks and terms were not stored, and are worked out when needed."""
    text, available = state["formula"], state["available"]
    # The dot keeps the columns that formulaic gave it.
    terms = require("formulaic").Formula.from_spec(
        text, context={"__formulaic_variables_available__": available}
    )
    in_dot = set(available).intersection(factor.expr for term in terms.rhs for factor in term.factors)
    # No list of the columns used was kept, so any word may be one.
    right = text[next(token.end() for token in TOKEN.finditer(text) if token[0] == "~") :]
    words = {
        token["q"][1:-1] if token["q"] else token["quoted"] or (token["word"] or "").partition(".")[0]
        for token in TOKEN.finditer(right)
    }.difference([""], keyword.kwlist, NAMESPACES, state["modules"], state["constants"], available)
    columns = [*available, *words]
    formula = parse(f"__response__ ~ {right.replace('^', '**')}", columns, set(columns) - in_dot)

    memory = blank_memory()
    memory["kinds"] = {name: "bool" for name, column in formula.columns.items() if column in state["flags"]}
    memory["modules"], memory["constants"] = state["modules"], state["constants"]
    memory["states"] = state["transform_state"]
    if any(re.search(r"\^|\bexp10\(", factor.expr) for term in terms.rhs for factor in term.factors):
        memory["refusal"] = "This fit read ^ as an exclusive or, and exp10(x) as x ** 10: fit again"
    levels = {label: as_list(np.asarray(plain(own))) for label, own in state["levels"].items()}
    return {
        **dict.fromkeys(("blocks", "terms", "selected", "relation")),
        "formula": text,
        "parts": tuple(formula),
        "memory": memory,
        "levels": {code: levels[label] for code, label in formula.labels.items() if label in levels},
        "dropped_variables": [],
        "n_dropped": state["n_dropped"],
    }


def terms_from_names(names: list[str], known: set[str]) -> dict[str, list[int]] | None:
    """Group columns into the `known` terms by their names, if those tell."""
    terms: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        terms.setdefault(re.sub(r"\[[^]]*\](?=:|$)", "", name), []).append(position)
    return terms if terms.keys() <= known else None
