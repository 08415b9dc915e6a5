"""Several fits side by side, as a paper prints them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._data.labels import listed
from .._errors import InferenceError
from .._options import flag, positive_integer
from .estimates import check_level
from .fit import Fit
from .inference import Inference
from .multi import MultiFit
from .report import describe_errors, fit_statistics
from .summary import Summary

_STARS = (0.05, 0.01, 0.001)


def compare(
    fits: Mapping[str, Fit | Inference] | Iterable[Fit | Inference],
    *,
    parameters: Sequence[str] | Mapping[str, str] | None = None,
    level: float | None = None,
    stars: bool = True,
    digits: int = 4,
    **options: Any,
) -> Summary:
    """Put several fits side by side, with each standard error under its coefficient.

    Parameters
    ----------
    fits : list or dict of Fit or Inference, or a MultiFit
        A dict's keys head the columns. Pass ``fit.inference(...)`` to give one column errors of its own.
    parameters : list of str, or dict, optional
        The parameters or terms to show, in order. A dict's values rename parameters.
    level : float, optional
        Show intervals at this level in place of standard errors.
    stars : bool, default True
        Mark p-values under 0.05, 0.01 and 0.001.
    digits : int, default 4
        Significant digits.
    **options
        Passed to each fit's `inference`.

    Returns
    -------
    Summary
        Its cells are text. It has ``to_markdown()``, ``to_latex()`` and ``to_frame()``.
    """
    level = None if level is None else check_level(level)
    digits, stars = positive_integer("digits", digits), flag("stars", stars)
    cells, statistics, notes = {}, {}, []
    terms: dict[str, list[str]] = {}
    for heading, given in _by_heading(fits).items():
        try:
            inference = given if isinstance(given, Inference) else given.inference(**options)
        except InferenceError as error:
            raise InferenceError(f"fit {heading!r}: {error}") from None
        model = given if isinstance(given, Fit) else (given._fit and given._fit()) or given._model
        cells[heading] = _cells(inference, level, stars, digits)
        statistics[heading] = fit_statistics(model) | {"Standard errors": describe_errors(inference)}
        for term, rows in inference._terms().items():
            terms.setdefault(term, []).extend(inference.names[row] for row in rows)
        notes += [f"{heading}: {note}" for note in inference._notes()]

    shown = _shown(list(dict.fromkeys(name for one in cells.values() for name in one)), terms, parameters)
    footer = list(dict.fromkeys(name for one in statistics.values() for name in one))
    columns = {
        heading: [text for name in shown for text in cells[heading].get(name, ("", ""))]
        + [statistics[heading].get(name, "") for name in footer]
        for heading in cells
    }
    labels = [text for label in shown.values() for text in (label, "")] + footer
    key = "Standard errors in parentheses." if level is None else f"{100 * level:g}% intervals in brackets."
    if stars:
        key += " " + ", ".join(f"{'*' * count} p < {cut}" for count, cut in enumerate(_STARS, 1)) + "."
    return Summary("Adaptive Huber regressions", {}, labels, columns, [key, *notes], footer=len(footer))


def _by_heading(fits: Any) -> dict[str, Any]:
    if isinstance(fits, MultiFit):
        fits = dict(zip(fits._names(), fits, strict=True))
    elif not isinstance(fits, Mapping):
        fits = {f"({k})": one for k, one in enumerate(fits if isinstance(fits, Iterable) else [fits], 1)}
    if not fits or not all(isinstance(one, (Fit, Inference)) for one in fits.values()):
        raise ValueError("fits must hold one or more unpenalised fits of one response, or their inferences")
    return {str(heading): one for heading, one in fits.items()}


def _number(value: float, digits: int) -> str:
    """Keep trailing zeros, and every digit before the point up to a billion."""
    whole = 10 ** (digits - 1) - 0.05 <= abs(value) < 1e9
    return f"{value:,.0f}" if whole else f"{value:#.{digits}g}"


def _cells(inference: Inference, level: float | None, stars: bool, digits: int) -> dict[str, tuple[str, str]]:
    """Return each parameter's estimate, and what goes under it."""
    if repeated := [name for name, uses in Counter(inference.names).items() if uses > 1]:
        raise ValueError(f"Fits are lined up by name, but these repeat: {listed(repeated)}")
    counts = (inference.pvalues[:, np.newaxis] < _STARS).sum(axis=1) * stars
    above = [_number(one, digits) + "*" * count for one, count in zip(inference.params, counts, strict=True)]
    if level is None:
        below = [f"({_number(error, digits)})" for error in inference.bse]
    else:
        bounds = inference.conf_int(level=level)
        below = [f"[{_number(lower, digits)}; {_number(upper, digits)}]" for lower, upper in bounds]
    return dict(zip(inference.names, zip(above, below, strict=True), strict=True))


def _shown(names: list[str], terms: dict[str, list[str]], parameters: Any) -> dict[str, str]:
    """Return the label of each parameter to show."""
    wanted = names if parameters is None else [parameters] if isinstance(parameters, str) else parameters
    members = terms | {name: [name] for name in names}
    if unknown := [name for name in wanted if name not in members]:
        raise ValueError(f"parameters names {listed(unknown)}, which no fit has")
    renamed = parameters if isinstance(parameters, Mapping) else {}
    return {member: renamed.get(member, member) for name in wanted for member in members[name]}
