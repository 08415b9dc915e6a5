"""Options of a penalised fit that are chosen among whole fits: the truncation, and the paper's rules for tau.

Taus are in the session's unit, a scale of y. The core cross-validates alpha, and applies the other rules.
"""

from __future__ import annotations

import math

import numpy as np

from .._errors import AliasedWarning, substituting
from .._fit import fit, fit_data
from .._options import make_options
from .losses import dot, root_mean_square
from .penalized_problem import Problem
from .selection import without_absurd_values

# In robust scales, from no truncation down.
_TRUNCATIONS = (math.inf, 4.0, 2.5, 1.75)
# Standard errors by which a truncation must beat none.
_CLEAR = 1.5
_PAPER_CONSTANTS = np.array([1.5, 1.0, 0.5])
# In the session's unit. Smaller differences are rounding, which must never decide a choice.
_TIE = 1e-10


def choose_truncation(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Truncate the problem as far as the held-out loss gains; return the scales tried and their losses."""
    session, curves = problem.session, []
    for scales in _TRUNCATIONS:
        session.truncate(scales)
        curves.append(session.trial(tau_without_folds(problem) or session.tau_without_folds()))
        found = session.compare(curves)
        if len(curves) > 2 and found["best"] < len(curves) - 1:
            break
    best = found["best"] if found["advantage"] >= _CLEAR else 0
    if best != len(curves) - 1:
        session.truncate(_TRUNCATIONS[best])
    return np.array(_TRUNCATIONS[: len(curves)]), found["scores"] * session.unit * session.unit


def tau_without_folds(problem: Problem) -> float | None:
    """Return the threshold of one of the paper's rules, or None for a rule that the core applies."""
    if problem.tau_rule == "paper":
        return _paper_levels(problem)[0]
    return _lepski_tau(problem) if problem.tau_rule == "lepski" else None


def use_paper_alphas(problem: Problem) -> None:
    """Make the candidates the paper's multiples of its alpha."""
    problem.session.set_alphas(_PAPER_CONSTANTS * _paper_levels(problem)[1] * problem.session.unit)


def follow_paper(problem: Problem) -> tuple[float, int]:
    """Return the paper's tau, and the position of its alpha, of least absolute held-out error."""
    taus = _PAPER_CONSTANTS * _paper_levels(problem)[0]
    errors = np.array([problem.session.absolute_errors(tau) for tau in taus])
    multiple, point = np.argwhere(errors <= errors.min() + _TIE)[0]
    return float(taus[multiple]), int(point)


def _paper_levels(problem: Problem) -> tuple[float, float]:
    """Return the paper's tau and alpha at c = 1, with n / log d effective rows and t = log n."""
    data, n = problem.data, problem.session.n
    constant = data._replace(X=np.empty((len(data.y), 0)))
    options = make_options(0, weight_type=problem.options.weight_type.name)
    y = without_absurd_values(fit_data, constant, options).y
    weights = np.ones(len(y)) if data.weights is None else data.weights
    spread = root_mean_square(y - dot(weights / weights.sum(), y), weights) / problem.session.unit or 1.0
    root = math.sqrt(n / max(math.log(data.X.shape[1]), 1.0) / max(math.log(n), 1.0))
    return spread * root, spread / root


def _lepski_tau(problem: Problem) -> float:
    """Apply Lepski's rule, which is for few columns, to those that a lasso at the noise level selects."""
    data, options, pilot = problem.data, problem.options, problem.session.pilot()
    columns, bounds = pilot["columns"][: int(problem.session.n) // 2], pilot["bounds"]
    if not len(columns):
        return pilot["tau"]
    with substituting({AliasedWarning: None}):
        chosen = fit(
            data.X[:, columns],
            data.y,
            tau="lepski",
            weights=data.weights,
            weight_type=options.weight_type.name,
            truncate=bounds and (bounds[0][columns], bounds[1][columns]),
            fit_intercept=options.fit_intercept,
            n_jobs=options.threads or None,
        )
    return float(chosen.tau / problem.session.unit)
