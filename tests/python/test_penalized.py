"""Penalised fits and paths at given alphas, against other solvers and recomputed optimality."""

import cvxpy as cp
import numpy as np
import penalized_fuzz
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from penalized_oracle import penalty_slope, worst_violation
from scipy import sparse
from scipy.optimize import nnls
from simulate import design, linear
from sklearn.linear_model import ElasticNet

import ahuber_cpp as ah

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 10**6)


def sample(n=60, d=25, seed=0, noise="t2"):
    return linear(np.random.default_rng(seed), n, d, noise, correlation=0.5)[:2]


def convex_solution(X, y, tau, l1, l2=0.0, weights=None):
    share = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
    loss = share @ cp.huber(y - intercept - X @ coef, tau) / 2
    penalty = cp.sum(cp.multiply(l1, cp.abs(coef))) + cp.sum(cp.multiply(l2, coef**2)) / 2
    cp.Problem(cp.Minimize(loss + penalty)).solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    return coef.value, intercept.value


@pytest.mark.parametrize("solver", ["auto", "lamm"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4, 0.0])
def test_agrees_with_cvxpy(solver, l1_ratio):
    X, y = sample(40, 50)
    rng = np.random.default_rng(1)
    weights, factors = rng.random(40), rng.choice([0.0, 1.0, 2.0], 50, p=[0.1, 0.6, 0.3])
    options = {"weights": weights, "penalty_factor": factors, "l1_ratio": l1_ratio, "solver": solver}
    fit = ah.fit_penalized(X, y, alpha=0.1, tau=1.5, standardize=False, tol=1e-8, **options)
    level = 0.1 * factors
    coef, intercept = convex_solution(X, y, 1.5, level * l1_ratio, level * (1 - l1_ratio), weights)
    assert_allclose(np.r_[fit.intercept, fit.coef], np.r_[intercept, coef], atol=2e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_infinite_tau_is_the_elastic_net(l1_ratio, fit_intercept):
    X, y = sample()
    X = X * np.geomspace(0.1, 10, 25) + 1
    options = {"alpha": 0.2, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    fit = ah.fit_penalized(X, y, tau=np.inf, standardize=False, **options)
    other = ElasticNet(tol=1e-13, max_iter=100_000, **options).fit(X, y)
    assert_allclose(np.r_[fit.intercept, fit.coef], np.r_[other.intercept_, other.coef_], atol=1e-7)


@pytest.mark.parametrize("solver", ["auto", "lamm"])
@pytest.mark.parametrize("penalty", ["scad", "mcp"])
def test_concave_penalties_match_reweighted_lassos(penalty, solver):
    X, y = sample(80, 20)
    coef = np.zeros(20)
    for _ in range(15):
        coef, _ = convex_solution(X, y, 2.0, penalty_slope(np.abs(coef), np.full(20, 0.3), penalty, None))
    fit = ah.fit_penalized(X, y, alpha=0.3, tau=2.0, penalty=penalty, standardize=False, solver=solver)
    assert_allclose(fit.coef, coef, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": "mcp"},
        {"penalty": "scad", "gamma": 5.0},
        {"l1_ratio": 0.2},
        {"truncate": 1.5},
        {"weights": np.arange(101.0) % 4},
        {"tau": 0.01},
        {"tau": "auto", "standardize": False},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.parametrize("order", "CF")
def test_screened_wide_paths_are_optimal_at_every_point(options, order):
    X, y = sample(101, 3001)
    X[:, 10:20] = X[:, 10:20] > 2
    path = ah.fit_path(np.asarray(X, order=order), y, **{"tau": 2.0, **options})
    assert path.converged and path.coefs.shape == (100, 3001)
    assert worst_violation(X, y, path, **options) <= 1e-4


def test_sparse_path_with_thousands_of_active_columns_is_optimal():
    rng = np.random.default_rng(0)
    entries = rng.standard_normal(60_000), (rng.integers(8000, size=60_000), rng.integers(3000, size=60_000))
    X = sparse.csr_array(entries, shape=(8000, 3000))
    y = X @ rng.standard_normal(3000) + rng.standard_t(1.5, 8000)
    path = ah.fit_path(X, y, tau=2.0, alphas=12, alpha_min_ratio=0.01)
    assert np.count_nonzero(path.coefs[-1]) > 2000
    assert worst_violation(X, y, path) <= 1e-4


def test_random_degenerate_problems_are_solved():
    faults = {seed: penalized_fuzz.check(seed) for seed in range(600)}
    assert not {
        seed for seed, fault in faults.items() if fault not in (None, penalized_fuzz.BEYOND_PRECISION)
    }


@pytest.mark.parametrize("shape", [(300, 4000), (12_000, 150)])
def test_thread_count_changes_no_bit(shape):
    X, y = sample(*shape)
    for matrix in (X, np.asfortranarray(X, np.float32), sparse.csr_array(X * (X > 0.7))):
        one, three = (ah.fit_path(matrix, y, alphas=30, alpha_min_ratio=0.05, n_jobs=jobs) for jobs in (1, 3))
        assert_array_equal(one.coefs, three.coefs)
        assert_array_equal(one.intercepts, three.intercepts)


@seeded
@given(seeds, st.sampled_from([1.0, 0.1, 0.01]), st.sampled_from(["auto", "classical", "tuning-free"]))
def test_frequency_weights_equal_repeated_rows(seed, alpha, tau):
    rng = np.random.default_rng(seed)
    X, y, counts = rng.random((15, 30)), rng.integers(3, size=15), rng.integers(5, size=15)
    weighted = ah.fit_penalized(X, y, alpha=alpha, tau=tau, weights=counts, weight_type="frequency")
    repeated = ah.fit_penalized(X.repeat(counts, axis=0), y.repeat(counts), alpha=alpha, tau=tau)
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-7)


@seeded
@given(seeds, st.integers(-9, 9), st.sampled_from(["l1", "mcp"]))
def test_units_offsets_and_order_change_nothing(seed, power, penalty):
    X, y = sample(seed=seed)
    rng = np.random.default_rng(seed)
    rows, columns, unit = rng.permutation(60), rng.permutation(25), 10.0**power
    moved = ((X + rng.uniform(-100, 100, 25)) * 10.0 ** rng.uniform(-6, 6, 25))[:, columns]
    plain = ah.fit_penalized(X, y, alpha=0.4, penalty=penalty)
    other = ah.fit_penalized(moved[rows], unit * (y[rows] + 1e3), alpha=0.4 * unit, penalty=penalty)
    assert_allclose(other.predict(moved) / unit - 1e3, plain.predict(X), atol=1e-6)
    assert other.tau == pytest.approx(unit * plain.tau)


@seeded
@given(seeds, st.sampled_from([None, 2.0, (0.2, 1.0)]))
def test_every_layout_gives_the_same_path(seed, truncate):
    X, y = sample(seed=seed)
    X = (X * (np.linspace(-3, 2, 25) < X)).astype(np.float32)
    X[:, 3] += 1e4
    expected = ah.fit_path(X.astype(np.float64), y, alphas=8, truncate=truncate).predict(X)
    for held in (
        X,
        np.asfortranarray(X),
        X[::-1, ::-1].copy()[::-1, ::-1],
        sparse.csr_array(X),
        sparse.csc_matrix(X),
    ):
        assert_allclose(ah.fit_path(held, y, alphas=8, truncate=truncate).predict(held), expected, atol=1e-6)


def test_truncation_is_the_fit_of_the_clipped_matrix():
    X, y = sample()
    truncated = ah.fit_penalized(X, y, alpha=0.2, tau=2.0, truncate=(-1, 1))
    clipped = ah.fit_penalized(X.clip(-1, 1), y, alpha=0.2, tau=2.0)
    assert_allclose(truncated.predict(3 * X), clipped.predict((3 * X).clip(-1, 1)), atol=1e-9)


def test_path_points_are_the_single_fits():
    X, y = sample()
    path = ah.fit_path(X, y, tau=2.0, alphas=[0.01, 0.5, 0.1, 0.0])
    assert_array_equal(path.alphas, [0.5, 0.1, 0.01, 0.0])
    for alpha, coef in zip(path.alphas, path.coefs, strict=True):
        assert_allclose(ah.fit_penalized(X, y, alpha=alpha, tau=2.0).coef, coef, atol=1e-8)
    assert_allclose(path.coefs[-1], ah.fit(X, y, tau=2.0).coef, atol=1e-6)


def test_tau_neither_collapses_at_a_small_alpha_nor_silences_a_large_one():
    X, y = sample(60, 200, noise="normal")
    taus = [ah.fit_penalized(X, y, alpha=alpha).tau for alpha in (1e-2, 1e-4, 1e-6)]
    assert taus[0] == taus[1] == taus[2] and 1.5 < taus[0] < 8
    X = design(np.random.default_rng(0), 200, 10)
    assert ah.fit_penalized(X, 10 * X[:, 0] + 0.01 * X[::-1, 1], alpha=1.0).coef[0] > 8.5


def test_rules_that_target_the_mean_take_the_mean_step():
    X, y = sample(5000, 8, noise="lognormal")
    auto, classical = (ah.fit_penalized(X, y, alpha=0.01, tau=tau) for tau in ("auto", "classical"))
    assert abs(auto.intercept - 1) < 0.3 and auto.huber_intercept < 0
    assert classical.intercept == classical.huber_intercept < 0


def test_penalty_factors_match_columns_by_name():
    pandas = pytest.importorskip("pandas")
    X, y = sample(d=6)
    frame = pandas.DataFrame(X, columns=list("abcdef"))
    fit = ah.fit_penalized(frame, y, alpha=100.0, tau=2.0, penalty_factor={"c": 0})
    assert list(fit.summary().labels) == ["c"]
    assert ah.fit_penalized(frame, y, alpha=0.01, penalty_factor=pandas.Series({"a": np.inf})).coef[0] == 0
    with pytest.raises(ValueError, match="lacks: 'z'"):
        ah.fit_path(frame, y, penalty_factor={"z": 0})


def test_labelled_factors_and_flags_follow_their_labels_and_a_formulas_terms():
    pandas = pytest.importorskip("pandas")
    X, y = sample(d=6)
    frame = pandas.DataFrame(X, columns=[5, 4, 3, 2, 1, 0])
    factors = pandas.Series([0.0, 1, 1, 1, 1, 1])
    assert list(ah.fit_penalized(frame, y, alpha=100.0, tau=2.0, penalty_factor=factors).selected) == [5]
    table = pandas.DataFrame({"y": y, "a": X[:, 0], "b": X[:, 1], "g": np.arange(60) % 3})
    fit = ah.fit_formula(
        "y ~ a + C(g) + b", table, penalty="l1", alpha=100.0, tau=2.0, penalty_factor={"C(g)": 0}
    )
    assert [fit.feature_names[column] for column in fit.selected] == ["C(g)[T.1]", "C(g)[T.2]"]
    fit = ah.fit_formula("y ~ a + b", table, penalty="l1", alpha=0.01, positive={"b": True})
    assert fit.coef[0] > 0 == fit.coef[1]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_positive_at_infinite_tau_is_scikit_learns(l1_ratio, fit_intercept):
    X, y = sample()
    options = {"alpha": 0.05, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept, "positive": True}
    fit = ah.fit_penalized(X + 1, y, tau=np.inf, standardize=False, **options)
    other = ElasticNet(tol=1e-13, max_iter=100_000, **options).fit(X + 1, y)
    assert_allclose(np.r_[fit.intercept, fit.coef], np.r_[other.intercept_, other.coef_], atol=1e-7)


def test_positive_with_no_penalty_is_non_negative_least_squares():
    X, y = sample()
    fit = ah.fit_penalized(X, y, alpha=0.0, tau=np.inf, positive=True, fit_intercept=False)
    assert_allclose(fit.coef, nnls(X, y)[0], atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [{}, {"penalty": "mcp"}, {"l1_ratio": 0.0}, {"solver": "lamm"}, {"penalty_factor": np.arange(1500) > 3}],
    ids=lambda options: "-".join(options),
)
def test_positive_paths_meet_their_optimality_conditions(options):
    X, y = sample(80, 1500)
    options = {"positive": np.arange(1500) % 3 > 0, **options}
    path = ah.fit_path(X, y, tau=1.5, alphas=30, alpha_min_ratio=0.1, **options)
    assert worst_violation(X, y, path, **options) <= 1e-4
    assert (path.coefs[:, options["positive"]] >= 0).all() and (path.coefs < 0).any()


@pytest.mark.parametrize("penalty", ["scad", "mcp"])
def test_a_concave_path_is_the_single_fits_among_correlated_columns(penalty):
    rng = np.random.default_rng(0)
    X = design(rng, 100, 60, 0.95)
    y = X[:, [10, 13, 30, 33]] @ [3, 3, -3, -3] + rng.standard_t(3, 100)
    path = ah.fit_path(X, y, tau=3.0, penalty=penalty, alphas=30, alpha_min_ratio=0.03)
    for alpha, coef in zip(path.alphas, path.coefs, strict=True):
        assert_allclose(ah.fit_penalized(X, y, alpha=alpha, tau=3.0, penalty=penalty).coef, coef, atol=1e-5)


def test_the_default_grid_of_a_ridge_path_has_no_units():
    X, y = sample()
    plain, dollars = (ah.fit_path(X, unit * y, l1_ratio=0.0, tau=unit * 2.0) for unit in (1.0, 1e5))
    assert_allclose(dollars.coefs / 1e5, plain.coefs, atol=1e-4)
    assert ah.fit_path(X, 1e5 * y, l1_ratio=0.5).coefs[-1, 0] > 4e5
