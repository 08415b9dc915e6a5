"""Tell the caller of a fit what its result does not show at a glance."""

from __future__ import annotations

from typing import Any

from ._data.labels import listed
from ._errors import AliasedWarning, ConvergenceWarning, MeanShiftWarning, warn

# Log-normal noise with sigma = 2 moves the mean by about 6 scales of its bulk.
_NOTABLE_SHIFT = 15.0


def warn_unconverged(termination: str, optimality: float) -> None:
    """Warn that a solver stopped short, with the reason and what to change."""
    advice = "raise max_iter" if termination == "iteration_limit" else "rounding allows no more; raise tol"
    warn(
        f"the solver did not converge ({termination}, optimality {optimality:.2g}): {advice}",
        ConvergenceWarning,
    )


def warn_aliased(fits: list[Any]) -> None:
    """Name the aliased columns of the first response that has any."""
    if one := next((one for one in fits if one.aliased), None):
        names = [one.feature_names[j] if one.feature_names else f"x{j}" for j in one.aliased]
        if one._absorbed is not None:
            message = (
                f"X has columns that the absorbed effects or earlier columns determine: {listed(names)}. "
            )
            return warn(message + "They are dropped, and their coefficients are 0.", AliasedWarning)
        warn(
            f"X has aliased columns, which are constant or determined by the others: {listed(names)}. "
            "The data determine the predictions, but not these coefficients or those tied to them.",
            AliasedWarning,
        )


def one_sided_values(fit: Any) -> str | None:
    """Describe the values that stand far from the rest on one side, if the fit found any."""
    # Fits from format 1 have no count, and a path has no one shift.
    apart, bulk = getattr(fit, "_rows_apart", 0), getattr(fit, "_bulk_scale", 0)
    shift = bulk and getattr(fit, "_bulk_shift", fit.intercept - fit.huber_intercept)
    if abs(shift) > _NOTABLE_SHIFT * bulk > 0:
        found = (
            f"move the mean by {shift:.3g}, which is {abs(shift) / bulk:.3g} scales of the other residuals"
        )
    elif apart:
        found = f"stand far apart from the rest, in about {max(apart, 1):,.0f} of the rows"
    else:
        return None
    advice = 'If they are errors and not part of the mean, use tau="classical".'
    return f"a few one-sided values of y {found}. {advice}"


def warn_about(fits: list[Any]) -> None:
    """Warn once for each kind of trouble, about the first response that has it."""
    if one := next((one for one in fits if one.termination != "converged"), None):
        warn_unconverged(one.termination, one.optimality)
    warn_one_sided(fits)


def warn_one_sided(fits: list[Any]) -> None:
    """Warn about the first response that has values far from the rest on one side."""
    if message := next(filter(None, map(one_sided_values, fits)), None):
        warn(message, MeanShiftWarning)
