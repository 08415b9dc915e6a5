"""Penalised adaptive Huber regression: one fit, cross-validated or not, and paths."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._data.inputs import Data, prepare
from ._fit import fit
from ._options import choose, make_options
from ._progress import progress_bar
from ._results.penalized import PathFit, PenalizedFit
from ._tuning.folds import make_splits
from ._tuning.penalized_problem import Alphas, Penalty, Problem, make_alphas, make_penalty, one_alpha
from ._tuning.search import RULES, Rung, Search
from ._warnings import warn_about, warn_unconverged

# A search tries about this many taus; the bar counts them.
_SEARCH_STEPS = 6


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
    alphas: Any = 100,
    alpha_min_ratio: float | None = None,
    cv: Any = 5,
    groups: Any = None,
    rule: str = "min",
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
    penalty : {"l1", "scad", "mcp"}, default "l1"
        SCAD and MCP leave large coefficients unshrunk.
    l1_ratio : float, default 1
        Below 1, the rest of the penalty is ridge: the elastic net.
    penalty_factor : array_like of shape (d,), or dict by column name, optional
        Multiplies alpha for each column. 0 leaves a column unpenalised, and ``inf`` leaves it out.
    gamma : float, optional
        SCAD and MCP stop shrinking at ``gamma * alpha``: by default 3.7 and 3.
    standardize : bool, default True
        Penalise the coefficients of unit-variance columns. They come back in the input's units either way.
    alphas : int or array_like, default 100
        The candidates when ``alpha="cv"``. A count gives each tau a geometric grid, which stops once it
        is clearly past the least held-out loss unless `alpha_min_ratio` is given.
    alpha_min_ratio : float, optional
        The grid's last alpha over its first: by default 0.001 if n > d, else 0.01.
    cv : int, scikit-learn splitter or iterable of (train, test), default 5
        Each fold truncates and standardises for itself.
    groups : array_like of shape (n,), optional
        Labels for the splitter. Counted folds keep each group whole.
    rule : {"min", "1se"}, default "min"
        The alpha of least held-out loss, or the largest within one standard error of it. For SCAD and
        MCP, whose curves have a flat floor, "min" is the middle of that floor.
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
        If a few one-sided values move the mean far from the bulk of the data.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 500))
    >>> y = 5 * X[:, 0] - 3 * X[:, 7] + rng.standard_t(1.5, 200)
    >>> fit_penalized(X, y, penalty="mcp", rule="1se").selected
    array([0, 7])
    """
    data = prepare(X, y, weights)
    cross_validated = _is(alpha, "cv")
    grid = make_alphas(alphas, alpha_min_ratio) if cross_validated else one_alpha(alpha)
    choose("rule", rule, RULES)
    shape = make_penalty(data, penalty, l1_ratio, penalty_factor, gamma, standardize)
    problem = _problem(
        data, shape, grid, tau, truncate, weight_type, fit_intercept, solver, tol, max_iter, n_jobs
    )
    if not (cross_validated or _is(truncate, "auto") or _is(tau, "paper")):
        with progress_bar(1, "fit", progress) as bar:
            result: Any = PenalizedFit(problem.path(_tau_for(problem, grid), grid, bar.update))
    else:
        with progress_bar(_SEARCH_STEPS, "cross-validation", progress) as bar:
            steps = _Steps(bar.update)
            search = Search(problem, make_splits(cv, data, groups, random_state), grid, rule, steps.advance)
            result = _searched_fit(search, cross_validated, _is(truncate, "auto"))
            steps.finish()
    if result._bulk_scale < 1e-6 * problem.unit:
        # Most rows fit exactly, so there is no scale to measure the mean step in.
        result._bulk_scale = 0.0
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
    penalty, l1_ratio, penalty_factor, gamma, standardize
        As in `fit_penalized`.
    weights, weight_type, truncate, fit_intercept, solver, tol, max_iter, n_jobs, progress
        As in `fit_penalized`. ``truncate="auto"`` uses its default folds.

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

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 300))
    >>> fit_path(X, 5 * X[:, 0] + rng.standard_t(2, 100), tau=2.0).coefs.shape
    (100, 300)
    """
    data = prepare(X, y, weights)
    grid = make_alphas(alphas, alpha_min_ratio)
    shape = make_penalty(data, penalty, l1_ratio, penalty_factor, gamma, standardize)
    problem = _problem(
        data, shape, grid, tau, truncate, weight_type, fit_intercept, solver, tol, max_iter, n_jobs
    )
    with progress_bar(grid.size, "path", progress) as bar:
        if _is(truncate, "auto"):
            search = Search(problem, make_splits(5, data), grid, "min", lambda _: None)
            search.coarsen()
            search.choose_truncation()
        path = problem.path(_tau_for(problem, grid), grid, bar.update)
    if not path.converged:
        warn_unconverged(path.termination, float(path.optimality.max()))
    return path


def _is(value: Any, name: str) -> bool:
    return isinstance(value, str) and value == name


def _problem(
    data: Data, penalty: Penalty, grid: Alphas, tau: Any, truncate: Any, weight_type: Any, *solving: Any
) -> Problem:
    """Check the remaining options and the data. Rules that Python applies start from the classical one."""
    core_tau = "classical" if _is(tau, "paper") or _is(tau, "lepski") else tau
    options = make_options(
        data.X.shape[1], core_tau, weight_type, None if _is(truncate, "auto") else truncate, *solving
    )
    problem = Problem(data, options, penalty, tau if isinstance(tau, str) else "fixed")
    problem.core.check_alphas(*grid)
    return problem


def _tau_for(problem: Problem, grid: Alphas) -> float:
    return _lepski_tau(problem) if problem.tau_rule == "lepski" else problem.tau_without_folds(grid)


def _lepski_tau(problem: Problem) -> float:
    """Apply Lepski's rule, which is for few columns, to those that a lasso at the noise level selects."""
    data, options = problem.data, problem.options
    columns, bounds = problem.core.pilot_columns()
    columns = columns[: int(problem.n) // 2]
    if not len(columns):
        return float(problem.core.choose_tau(0.0))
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
    return float(chosen.tau / problem.unit)


def _search_tau(search: Search, cross_validated: bool) -> Rung:
    rule = search.problem.tau_rule
    if rule == "paper":
        return search.follow_paper()
    if rule == "lepski":
        search.rungs.clear()
        return search.rung(_lepski_tau(search.problem))
    if rule == "fixed" or not cross_validated:
        return search.first_rung()
    return search.choose_tau() if rule == "auto" else search.follow_rule(rule == "tuning-free")


def _searched_fit(search: Search, cross_validated: bool, choose_truncation: bool) -> PenalizedFit:
    problem = search.problem
    if problem.tau_rule == "auto":
        search.coarsen()
    if choose_truncation:
        search.choose_truncation()
    rung = search.refine(_search_tau(search, cross_validated))
    record = search.describe(rung)
    path = problem.path(rung.tau, Alphas(record.alphas, len(record.alphas)), lambda _: None)
    return PenalizedFit(path, rung.chosen, record, rung.selection_frequency, rung.classical * problem.unit)


class _Steps:
    """Fits a search of unknown length to a bar of `_SEARCH_STEPS`."""

    def __init__(self, update: Callable[[int], None]) -> None:
        self._update = update
        self._left = _SEARCH_STEPS

    def advance(self, steps: int) -> None:
        steps = min(steps, self._left - 1)
        self._left -= steps
        self._update(steps)

    def finish(self) -> None:
        self._update(self._left)
