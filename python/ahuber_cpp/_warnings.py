"""Tell the caller of a fit what its result does not show at a glance."""

from __future__ import annotations

import warnings
from typing import Any

from ._errors import ConvergenceWarning, MeanShiftWarning

# Log-normal noise with sigma = 2 moves the mean by about 6 scales of its bulk.
_NOTABLE_SHIFT = 15.0


def warn_unconverged(termination: str, optimality: float, stacklevel: int = 3) -> None:
    """Warn that a solver stopped short, with the reason and what to change."""
    advice = "raise max_iter" if termination == "iteration_limit" else "rounding allows no more; raise tol"
    message = f"the solver did not converge ({termination}, optimality {optimality:.2g}): {advice}"
    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)


def warn_about(fits: list[Any]) -> None:
    """Warn once for each kind of trouble, about the first response that has it."""
    for one in fits:
        if one.termination != "converged":
            warn_unconverged(one.termination, one.optimality, stacklevel=4)
            break
    for one in fits:
        shift = one.intercept - one.huber_intercept
        if abs(shift) > _NOTABLE_SHIFT * one._bulk_scale > 0:
            message = (
                f"a few one-sided values of y move the intercept by {shift:.3g}, which is "
                f"{abs(shift) / one._bulk_scale:.3g} scales of the other residuals. If they are errors "
                'and not part of the mean, use tau="classical".'
            )
            warnings.warn(message, MeanShiftWarning, stacklevel=3)
            break
