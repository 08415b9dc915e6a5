"""Penalised adaptive Huber regression: one fit, cross-validated or not, and paths."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ._data.inputs import Data, prepare
from ._data.labels import encode_labels
from ._native import core
from ._options import choose, make_options
from ._progress import progress_bar
from ._results.penalized import CrossValidation, PathFit, PenalizedFit, PenalizedTraining
from ._tuning import search
from ._tuning.folds import make_splits
from ._tuning.penalized_problem import RULES, Alphas, Penalty, Problem, make_alphas, make_penalty, one_alpha
from ._warnings import warn_about, warn_one_sided, warn_unconverged

# A search draws about this many curves; the bar counts them.
_SEARCH_STEPS = 6
_FOLDS = 5
# A bulk this small beside y's scale fits exactly, so there is no scale to measure the mean step in.
_EXACT_FIT = 1e-6


def fit_penalized(
    X: Any,
    y: Any,
    *,
    alpha: float | str = "cv",
    tau: float | str = "auto",
    penalty: str = "l1",
    l1_ratio: float = 1.0,
    penalty_factor: Any = None,
    gamma: float | None = None,
    standardize: bool = True,
    positive: Any = False,
    alphas: Any = 100,
    alpha_min_ratio: float | None = None,
    cv: Any = _FOLDS,
    repeats: int = 1,
    groups: Any = None,
    absorb: None = None,
    rule: str | None = None,
    random_state: Any = 0,
    weights: Any = None,
    weight_type: str = "sampling",
    truncate: Any = None,
    fit_intercept: bool = True,
    solver: str = "auto",
    tol: float = 1e-4,
    max_iter: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> PenalizedFit:
    """Fit a sparse regression of the mean of heavy-tailed `y` on `X`.

    Minimises the weighted mean Huber loss plus `alpha` times the penalty. With ``tau=inf`` and
    ``standardize=False`` that is scikit-learn's ``Lasso`` or ``ElasticNet``.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame of shape (n, d)
        Float32 and float64 arrays are read in place, and sparse matrices stay sparse.
    y : array_like of shape (n,)
    alpha : "cv" or float, default "cv"
        The strength of the penalty.
    tau : {"auto", "tuning-free", "classical", "paper", "lepski"} or float, default "auto"
        The Huber threshold. "auto" is cross-validated with alpha; when alpha is given, it comes from a
        pilot fit and uses no folds. Use "classical" when large values are errors rather than part of the
        mean. A number, in the units of `y`, gives the exact minimiser, with no mean step.
    penalty : {"l1", "adaptive", "scad", "mcp"}, default "l1"
        The adaptive lasso divides each column's factor by its size in a cross-validated lasso, and picks far
        fewer false columns. SCAD and MCP leave large coefficients unshrunk.
    l1_ratio : float, default 1
        Below 1, the rest of the penalty is ridge: the elastic net. On its own grid, cross-validation
        divides the ridge term by y's spread, so that units do not matter; the result's `alpha` and
        `l1_ratio` are then the pair that gives the same fit.
    penalty_factor : array_like of shape (d,), or dict by column or term, optional
        Multiplies alpha for each column. 0 leaves a column unpenalised, and ``inf`` leaves it out.
    gamma : float, optional
        SCAD and MCP stop shrinking at ``gamma * alpha``: by default 3.7 and 3.
    standardize : bool, default True
        Penalise the coefficients of unit-variance columns. They come back in the input's units either way.
    positive : bool, array_like of shape (d,), or dict by column or term, default False
        Keep all the coefficients, or the flagged ones, from being negative.
    alphas : int or array_like, default 100
        The candidates when ``alpha="cv"``. A count gives each tau a geometric grid, which stops once it
        is clearly past the least held-out loss unless `alpha_min_ratio` is given.
    alpha_min_ratio : float, optional
        The grid's last alpha over its first: by default 0.001 if n > d, else 0.01.
    cv : int, scikit-learn splitter or iterable of (train, test), default 5
        Each fold truncates and standardises for itself.
    repeats : int, default 1
        How many times counted folds are drawn, so that one shuffle does not decide the model.
    groups : array_like of shape (n,) or (n, 2), optional
        Clusters for the folds, which keep the first column's groups whole, and for `PenalizedFit.inference`.
    absorb : None
        Only `fit` can absorb effects.
    rule : {"min", "1se"}, optional
        The alpha of least held-out loss, or the largest within one standard error of it. For SCAD and
        MCP, whose curves have a flat floor, "min" is the middle of that floor. By default "1se" for the
        adaptive lasso, which takes the error of the folds' differences, and else "min".
    random_state : int, numpy generator or None, default 0
        Shuffles counted folds.
    weights : array_like of shape (n,), optional
    weight_type : {"sampling", "frequency"}, default "sampling"
        Sampling weights are relative; frequency weights equal repeated rows.
    truncate : float, "auto" or (lower, upper), optional
        Clip each column to this many robust scales about its median, to a cross-validated number of
        them, or to bounds in the units of `X`.
    fit_intercept : bool, default True
    solver : {"auto", "lamm"}, default "auto"
        Newton steps on the active columns, or the paper's LAMM. Both reach the same optimum.
    tol : float, default 1e-4
        The largest violation of the optimality conditions, as a fraction of alpha.
    max_iter : int, optional
        The most steps at one alpha: by default 20,000 + 20 min(n, d), or 2,000,000 for LAMM.
    n_jobs : int, optional
        Threads; by default the CPUs available. The count changes no bit of the result.
    progress : bool, optional
        Show a progress bar. By default only long jobs in a terminal or notebook do.

    Returns
    -------
    PenalizedFit

    Raises
    ------
    ValueError
        For NaN, inf, wrong shapes, bad options, or fewer rows than folds.

    Warns
    -----
    ConvergenceWarning
        If the solver stopped short of `tol`.
    MeanShiftWarning
        If one-sided values stand far apart from the rest.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 500))
    >>> y = 5 * X[:, 0] - 3 * X[:, 7] + rng.standard_t(1.5, 200)
    >>> fit_penalized(X, y, penalty="mcp", rule="1se").selected
    array([0, 7])
    """
    if absorb is not None:
        raise ValueError(
            "A penalised fit cannot absorb effects: give them dummies with a penalty_factor of 0"
        )
    data = prepare(X, y, weights)
    if groups is not None:
        groups = encode_labels(groups, "groups", len(data.y), data.index, most=2)
    chooses_alpha = _is(alpha, "cv")
    grid = make_alphas(alphas, alpha_min_ratio) if chooses_alpha else one_alpha(alpha)
    alpha_rule = None if rule is None else choose("rule", rule, RULES)
    shape = make_penalty(data, penalty, l1_ratio, penalty_factor, gamma, standardize, positive)
    solving = weight_type, fit_intercept, solver, tol, max_iter, n_jobs
    searches = chooses_alpha or _is(truncate, "auto") or _is(tau, "paper") or penalty == "adaptive"
    steps, title = (_SEARCH_STEPS, "cross-validation") if searches else (1, "fit")
    with _counting(steps, title, progress) as report:
        problem = _problem(data, shape, grid, report, tau, truncate, *solving)
        if searches:
            if _is(tau, "paper") and grid.values is None:
                search.use_paper_alphas(problem)
            problem.session.set_splits(make_splits(cv, data, groups, random_state, repeats), alpha_rule, True)
            result = _searched_fit(problem, chooses_alpha, _is(truncate, "auto"), rule)
        else:
            result = PenalizedFit(_path(problem, problem.session.path(search.tau_without_folds(problem))))
    if result._bulk_scale < _EXACT_FIT * problem.session.unit:
        result._bulk_scale = 0.0
    fingerprint = core.fingerprint(data.X, data.y, data.weights, problem.options.threads)
    result._training = PenalizedTraining(data, problem.options, shape.factors, groups, fingerprint)
    warn_about([result])
    return result


def fit_path(
    X: Any,
    y: Any,
    *,
    alphas: Any = 100,
    alpha_min_ratio: float | None = None,
    tau: float | str = "auto",
    penalty: str = "l1",
    l1_ratio: float = 1.0,
    penalty_factor: Any = None,
    gamma: float | None = None,
    standardize: bool = True,
    positive: Any = False,
    weights: Any = None,
    weight_type: str = "sampling",
    truncate: Any = None,
    fit_intercept: bool = True,
    solver: str = "auto",
    tol: float = 1e-4,
    max_iter: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> PathFit:
    """Fit penalised Huber regressions along falling alphas, each warm-started and optimal to `tol`.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame of shape (n, d)
    y : array_like of shape (n,)
    alphas : int or array_like, default 100
        A count gives a geometric grid from the least alpha that selects nothing. Values are sorted to fall.
    alpha_min_ratio : float, optional
        The grid's last alpha over its first: by default 0.001 if n > d, else 0.01.
    tau : {"auto", "tuning-free", "classical", "paper", "lepski"} or float, default "auto"
        One threshold for the whole path. A rule is applied to a pilot fit, and uses no folds.
    penalty, l1_ratio, penalty_factor, gamma, standardize, positive
        As in `fit_penalized`.
    weights, weight_type, truncate, fit_intercept, solver, tol, max_iter, n_jobs, progress
        As in `fit_penalized`. ``truncate="auto"`` and ``penalty="adaptive"`` use its default folds.

    Returns
    -------
    PathFit

    Raises
    ------
    ValueError
        For NaN, inf, wrong shapes or bad options.
    TooLargeError
        If the path would hold more than 500 million coefficients.

    Warns
    -----
    ConvergenceWarning
        If the solver stopped short of `tol` at any alpha.
    MeanShiftWarning
        If one-sided values stand far apart from the rest.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 300))
    >>> fit_path(X, 5 * X[:, 0] + rng.standard_t(2, 100), tau=2.0).coefs.shape
    (100, 300)
    """
    data = prepare(X, y, weights)
    grid = make_alphas(alphas, alpha_min_ratio)
    shape = make_penalty(data, penalty, l1_ratio, penalty_factor, gamma, standardize, positive)
    solving = weight_type, fit_intercept, solver, tol, max_iter, n_jobs
    with _counting(grid.size, "path", progress) as report:
        problem = _problem(data, shape, grid, report, tau, truncate, *solving)
        if _is(truncate, "auto") or penalty == "adaptive":
            problem.session.set_splits(make_splits(_FOLDS, data), None, False)
        if _is(truncate, "auto"):
            search.choose_truncation(problem)
        path = _path(problem, problem.session.path(search.tau_without_folds(problem)))
    if not path.converged:
        warn_unconverged(path.termination, float(path.optimality.max()))
    warn_one_sided([path])
    return path


def _is(value: Any, name: str) -> bool:
    return isinstance(value, str) and value == name


@contextmanager
def _counting(total: int, title: str, progress: bool | None) -> Iterator[Callable[[int], None]]:
    """Show a bar for a job of about `total` steps, whose last step waits for the end."""
    left = total

    def report(steps: int) -> None:
        nonlocal left
        steps = min(steps, left - 1)
        left -= steps
        bar.update(steps)

    with progress_bar(total, title, progress) as bar:
        yield report
        bar.update(left)


def _problem(
    data: Data,
    penalty: Penalty,
    grid: Alphas,
    report: Callable[[int], None],
    tau: Any,
    truncate: Any,
    weight_type: Any,
    *solving: Any,
) -> Problem:
    """Check the remaining options and the data. Rules that Python applies start from the classical one."""
    core_tau = "classical" if _is(tau, "paper") or _is(tau, "lepski") else tau
    truncate = None if _is(truncate, "auto") else truncate
    options = make_options(
        data.X.shape[1], core_tau, weight_type, truncate, *solving, names=data.feature_names
    )
    session = core.PenalizedSession(data.X, data.y, data.weights, options, penalty, grid, report)
    return Problem(data, options, penalty, tau if isinstance(tau, str) else "fixed", session)


def _path(problem: Problem, fields: core.PathFields) -> PathFit:
    penalty = problem.penalty
    path = PathFit(fields, problem.tau_rule, penalty.kind.name, penalty.positive, problem.data.feature_names)
    path._threads = problem.options.threads
    return path


def _searched_fit(problem: Problem, chooses_alpha: bool, truncates: bool, rule: str | None) -> PenalizedFit:
    truncations = search.choose_truncation(problem) if truncates else None
    is_adaptive = problem.penalty.kind == core.PenaltyKind.adaptive
    tau: float | None
    point: int | None = None
    if problem.tau_rule == "paper":
        tau, least = search.follow_paper(problem)
        point = None if rule == "1se" or is_adaptive else least
    else:
        tau = search.tau_without_folds(problem)
    if tau is None and not (chooses_alpha or is_adaptive):
        tau = problem.session.tau_without_folds()
    fields = problem.session.cross_validate(tau, point)
    record = CrossValidation(fields, "min" if fields["rule"] == RULES["min"] else "1se", truncations)
    return PenalizedFit(
        _path(problem, fields["path"]), record, fields["selection_frequency"], fields["bulk_scale"]
    )
