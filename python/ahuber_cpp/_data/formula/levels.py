"""Learn the levels of a formula's categories, and notice numbers that were read as text."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from ..._optional import require
from ..labels import as_list, factorize, known_codes, listed
from .factors import Category

# Up to this many distinct numbers among text may well be a scale, such as "1", "2", "3" and "4+".
_FEW_LEVELS = 10
# What currencies, percentages, separators of thousands, and dates add to digits.
_DECORATION = re.compile(r"[$€£¥%]|(?<=\d)[,/:](?=\d)|(?<=\d{4})-(?=\d\d-)|(?<=-\d\d)-(?=\d\d)")
_GAPS = ("", "-", "--", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none", "missing")


def learn_levels(factor: Category, weighted: np.ndarray, label: str) -> tuple[np.ndarray, list[Any]]:
    """Return the rows' codes and the levels that have weight; a row of another level gets -1."""
    values = factor.values
    if factor.levels is not None:
        levels = list(factor.levels)
        return known_codes(values, levels, label), levels
    if values.dtype == "category":
        codes, found = values.codes, np.asarray(values.categories)
    else:
        codes, found = factorize(values, label)
    has_weight = np.bincount(codes[weighted], minlength=len(found)) > 0
    return np.where(has_weight, np.cumsum(has_weight) - 1, -1)[codes], as_list(found[has_weight])


def refuse_numbers_as_text(levels: list[Any], rows: int, column: str) -> None:
    """Refuse a text column that looks like a measurement, which would get a dummy for each of its values."""
    plain = np.fromiter((_DECORATION.sub("", str(level)) for level in levels), object)
    numbers = require("pandas").to_numeric(plain, errors="coerce")
    is_number = ~np.isnan(numbers)
    stray = [level for level, number in zip(levels, is_number, strict=True) if not number]
    count = int(is_number.sum())
    if stray:
        only_gaps = count > 1 and all(str(level).strip().lower() in _GAPS for level in stray)
        suspect = only_gaps or count > max(_FEW_LEVELS, 4 * len(stray))
    else:
        suspect = count > _FEW_LEVELS and (2 * count > rows or bool((numbers != np.floor(numbers)).any()))
    if suspect:
        found = f"numbers and the text {listed(stray)}" if stray else "numbers stored as text, or dates"
        raise ValueError(
            f"{column!r} holds {found}: convert it, as with pandas.to_numeric(..., "
            f"errors='coerce'), or write C({column}) if these are categories"
        )
