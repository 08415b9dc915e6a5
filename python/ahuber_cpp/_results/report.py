"""What the summary of an unpenalised fit says."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import InferenceError, TooLargeError
from .inference import Inference, check_level, parameter_labels
from .summary import Summary

if TYPE_CHECKING:
    from .fit import Fit

_TITLE = "Adaptive Huber regression"
_FORMATS = {"p-value": ".3g"}
_RULES = {
    "auto": "auto: least estimated error of the slopes",
    "tuning-free": "tuning-free: the censored equation",
    "classical": "classical: 1.345 robust scales",
    "paper": "paper: cross-validated",
    "lepski": "lepski: Lepski's rule",
    "fixed": "given",
}
_TARGETS = {
    "mean": "Intervals and p-values are for the coefficients of the conditional mean. They come from a "
    "lightly clipped fit and allow for skew, so they need not be centred on the estimates.",
    "huber": "Intervals and p-values are for the Huber coefficients at this tau. These are the mean's if "
    "the noise is symmetric; the slopes also are if it is independent of X.",
}
# Huber's intervals are mentioned when they are this many times tighter.
_MUCH_TIGHTER = 2.0


def _rows(fit: Fit) -> str:
    dropped = f" ({fit.n_dropped:,} incomplete {'row' if fit.n_dropped == 1 else 'rows'} dropped)"
    return f"{fit.n_samples:,.12g}" + (dropped if fit.n_dropped else "")


def _facts(fit: Fit) -> dict[str, Any]:
    facts: dict[str, Any] = {"Formula": fit.formula} if fit.formula else {}
    facts["Rows"] = _rows(fit)
    facts["tau"] = f"{fit.tau:.4g} ({_RULES[fit.tau_rule]})"
    facts["Rows clipped"] = f"{100 * fit.clipped_share:.3g}%"
    shift = fit.intercept - fit.huber_intercept
    facts["Mean step"] = f"moved the intercept by {shift:+.4g}" if shift else "none"
    if fit.bounds is not None:
        facts["Truncated columns"] = f"{np.isfinite(fit.bounds).any(axis=0).sum()} of {len(fit.coef)}"
    if fit.aliased:
        facts["Rank"] = f"{fit.rank} of {len(fit.coef) + fit.fit_intercept}"
    if not fit.converged:
        facts["Converged"] = f"no ({fit.termination}, optimality {fit.optimality:.2g})"
    return facts


def _errors(inference: Inference) -> str:
    parts = [inference.cov_type]
    if inference.replicates is not None:
        parts.append(f"{len(inference.replicates):,} refits")
    if inference.n_clusters:
        parts.append(f"{inference.n_clusters:,} groups")
    if inference.cov_type == "HAC":
        parts.append(f"maxlags={inference.maxlags}")
    return ", ".join(parts)


def _tighter_note(fit: Fit, inference: Inference, options: dict[str, Any]) -> list[str]:
    if inference.target == "huber" or not fit.coef.size or fit.clipped_share == 0:
        return []
    # A sandwich is enough for a hint, and spares a second bootstrap.
    cov_type = None if inference.cov_type == "bootstrap" else options.get("cov_type")
    try:
        huber = fit.inference(**{**options, "cov_type": cov_type, "target": "huber"})
    except InferenceError:
        return []
    wide, tight = (np.diff(one.conf_int())[-fit.coef.size :] for one in (inference, huber))
    ratio = float(np.median(wide / tight))
    if ratio < _MUCH_TIGHTER:
        return []
    return [
        f'target="huber" gives slope intervals {ratio:.2g} times tighter, which assume that the noise is '
        "symmetric or independent of X."
    ]


def summarize(fit: Fit, level: float, options: dict[str, Any]) -> Summary:
    """Describe one fit. Where inference is impossible, the table has the estimates and a note says why."""
    level = check_level(level)
    facts, labels = _facts(fit), parameter_labels(fit)
    try:
        inference = fit.inference(**options)
    except (InferenceError, TooLargeError) as error:
        estimates = np.r_[[fit.intercept] * fit.fit_intercept, fit.coef]
        return Summary(_TITLE, facts, labels, {"coef": estimates}, [f"No intervals: {error}."])
    facts["Standard errors"] = _errors(inference)
    notes = [_TARGETS[inference.target], *_tighter_note(fit, inference, options)]
    if inference.target == "huber" and fit.intercept != fit.huber_intercept:
        notes.append("The intercept's interval is stretched to hold the mean step.")
    if count := inference._pinned_rows:
        notes.append(
            f"{count} {'row determines' if count == 1 else 'rows determine'} a coefficient alone. With no "
            "residual to go by, such a row is given the average noise of the others."
        )
    return Summary(_TITLE, facts, labels, inference._columns(level), notes, _FORMATS)
