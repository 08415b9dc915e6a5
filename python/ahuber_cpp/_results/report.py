"""What the summary of an unpenalised fit says."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import InferenceError, TooLargeError
from .._warnings import one_sided_values
from .estimates import FORMATS, check_level
from .inference import Inference, parameter_labels
from .summary import Summary

if TYPE_CHECKING:
    from .fit import Fit

_TITLE = "Adaptive Huber regression"
_RULES = {
    "auto": "auto",
    "tuning-free": "tuning-free: the censored equation",
    "classical": "classical: 1.345 robust scales",
    "paper": "paper: cross-validated",
    "lepski": "lepski: Lepski's rule",
    "fixed": "given",
}
_TARGETS = {
    "mean": "The table is for the coefficients of the conditional mean. An interval may be longer on "
    "the side of a long tail.",
    "huber": "The table is for the Huber coefficients at this tau, which under skew are not the mean's.",
}


def _rows(fit: Fit) -> str:
    dropped = f" ({fit.n_dropped:,} incomplete {'row' if fit.n_dropped == 1 else 'rows'} dropped)"
    return f"{fit.n_samples:,.12g}" + (dropped if fit.n_dropped else "")


def _facts(fit: Fit) -> dict[str, Any]:
    facts: dict[str, Any] = {"Formula": fit.formula} if fit.formula else {}
    facts["Rows"] = _rows(fit)
    if absorbed := fit._absorbed:
        counts = (
            f"{name} ({len(levels):,})" for name, levels in zip(absorbed.names, absorbed.levels, strict=True)
        )
        facts["Absorbed"] = ", ".join(counts)
        if fit.n_singletons:
            facts["Singletons dropped"] = f"{fit.n_singletons:,}"
    facts["tau"] = f"{fit.tau:.4g} ({_RULES[fit.tau_rule]})"
    if fit.route:
        facts["Route"] = f"{fit.route}, since {fit._route_reason}"
    facts["Rows clipped"] = f"{100 * fit.clipped_share:.3g}%"
    facts["Mean step"] = f"moved the mean by {fit._mean_step:+.4g}" if fit._mean_step else "none"
    if not np.isnan(r_squared := fit._known_r_squared()):
        facts["R-squared"] = f"{round(r_squared, 3) + 0.0:.3f}"
    if fit.bounds is not None:
        facts["Truncated columns"] = f"{np.isfinite(fit.bounds).any(axis=0).sum()} of {len(fit.coef)}"
    if fit.aliased and not absorbed:
        facts["Rank"] = f"{fit.rank} of {len(fit.coef) + fit.fit_intercept}"
    if not fit.converged:
        facts["Converged"] = f"no ({fit.termination}, optimality {fit.optimality:.2g})"
    return facts


def describe_errors(inference: Inference) -> str:
    parts = [inference.cov_type]
    if inference.replicates is not None:
        parts.append(f"{len(inference.replicates):,} refits")
    if inference.n_clusters:
        parts.append(f"{inference.n_clusters:,} groups" + " in the lesser of two ways" * inference._two_way)
    if inference.cov_type == "HAC":
        parts.append(f"maxlags={inference.maxlags}")
    return ", ".join(parts)


def fit_statistics(fit: Fit) -> dict[str, str]:
    """Return what a table of several fits shows under each."""
    facts = _facts(fit)
    shown = {"Rows": f"{fit.n_samples:,.12g}", "tau": f"{fit.tau:.4g}"}
    return {name: facts[name] for name in ("Absorbed", "R-squared") if name in facts} | shown


def summarize(fit: Fit, level: float, options: dict[str, Any]) -> Summary:
    """Describe one fit. Where inference is impossible, the table has the estimates and a note says why."""
    level = check_level(level)
    facts, labels = _facts(fit), parameter_labels(fit)
    try:
        inference = fit.inference(**options)
    except (InferenceError, TooLargeError) as error:
        estimates = np.r_[[fit.intercept] * fit.fit_intercept, fit.coef]
        return Summary(_TITLE, facts, labels, {"coef": estimates}, [f"No intervals: {error}."])
    facts["Standard errors"] = describe_errors(inference)
    notes = [_TARGETS[inference.target], *inference._notes()]
    if one_sided := one_sided_values(fit):
        notes.append(one_sided[0].upper() + one_sided[1:])
    if count := inference._pinned_rows:
        notes.append(
            f"{count} {'row determines' if count == 1 else 'rows determine'} a coefficient alone. With no "
            "residual to go by, such a row is given the average noise of the others."
        )
    return Summary(_TITLE, facts, labels, inference._columns(level), notes, FORMATS)
