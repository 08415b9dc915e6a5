"""`fit` against independent oracles."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    RULES,
    assert_optimal,
    assert_same_fit,
    huber_residuals,
    largest_cosine,
    least_squares,
    parameters,
    sample,
    with_ones,
)
from scipy.optimize import brentq

import ahuber_cpp as ah


@pytest.mark.parametrize("solver", ["auto", "irls"])
@pytest.mark.parametrize("tau", [0.05, 1.0, 5.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_fixed_tau_matches_a_convex_solver(solver, tau, fit_intercept):
    X, y = sample(80, 4)
    weights = np.random.default_rng(1).uniform(0.1, 3, 80)
    design = with_ones(X) if fit_intercept else X
    coefs = cp.Variable(design.shape[1])
    problem = cp.Problem(cp.Minimize(weights @ cp.huber(y - design @ coefs, tau)))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    fit = ah.fit(X, y, tau=tau, weights=weights, solver=solver, fit_intercept=fit_intercept)
    assert_allclose(parameters(fit)[0 if fit_intercept else 1 :], coefs.value, atol=1e-6)
    assert (fit.tau, fit.intercept) == (tau, fit.huber_intercept)


@pytest.mark.parametrize("solver", ["auto", "irls"])
@pytest.mark.parametrize(("n", "d"), [(50, 3), (20000, 40)])
def test_infinite_tau_is_least_squares(solver, n, d):
    X, y = sample(n, d)
    assert_allclose(parameters(ah.fit(X, y, tau=np.inf, solver=solver)), least_squares(X, y), atol=1e-8)


@pytest.mark.parametrize("tau", RULES)
@pytest.mark.parametrize(("n", "d"), [(30, 1), (700, 9), (3000, 70), (40000, 17), (1500, 300)])
def test_every_rule_returns_the_minimiser_at_its_tau(tau, n, d):
    X, y = sample(n, d, df=2)
    fit = ah.fit(X, y, tau=tau)
    assert_optimal(fit, X, y)
    assert largest_cosine(fit, X, y) <= 1.01 * fit.optimality + 1e-11
    assert fit.clipped_share == pytest.approx(np.mean(np.abs(huber_residuals(fit, X, y)) > fit.tau))


@pytest.mark.parametrize("tau", RULES)
def test_irls_reaches_the_same_optimum(tau):
    X, y = sample()
    assert_same_fit(ah.fit(X, y, tau=tau, solver="irls"), ah.fit(X, y, tau=tau))


def censored_tau(residuals, z):
    return brentq(lambda tau: np.minimum((residuals / tau) ** 2, 1).sum() - z, 1e-6, 1e9, xtol=1e-13)


@pytest.mark.parametrize("n", [100, 20000])
def test_tuning_free_solves_the_censored_equation_and_takes_the_mean_step(n):
    X, y = sample(n, df=1.5)
    fit = ah.fit(X, y, tau="tuning-free")
    assert fit.tau == pytest.approx(censored_tau(huber_residuals(fit, X, y), 5 + np.log(n)), rel=1e-6)
    residuals = y - fit.predict(X)
    tau = censored_tau(residuals, np.log(n))
    assert np.clip(residuals, -tau, tau).mean() == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("n", [101, 200, 30000])
def test_classical_matches_statsmodels(n):
    X, y = sample(n)
    y[::10] += 40
    reference = sm.RLM(y, with_ones(X)).fit(conv="coefs", tol=1e-12, maxiter=200)
    fit = ah.fit(X, y, tau="classical")
    assert_allclose(parameters(fit), reference.params, atol=1e-6)
    assert fit.tau == pytest.approx(1.345 * reference.scale, rel=1e-6)


@pytest.mark.parametrize("tau", RULES)
@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize("truncate", [None, 1.5, (0.2, 1.0)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_sparse_equals_dense(tau, layout, truncate, fit_intercept):
    X, y = sample(1200, 8)
    X[:, 2:] *= np.random.default_rng(1).random((1200, 6)) < [0.9, 0.6, 0.3, 0.1, 0.05, 0]
    X[:, 0] += 30
    options = {"tau": tau, "truncate": truncate, "fit_intercept": fit_intercept}
    sparse, dense = ah.fit(layout(X), y, **options), ah.fit(X, y, **options)
    assert_same_fit(sparse, dense)
    assert_allclose(sparse.predict(layout(X)), dense.predict(X), atol=1e-5)


@pytest.mark.parametrize("n", [200, 201, 5000, 70001])
def test_truncation_clips_to_robust_scales_and_leaves_dummies(n):
    X, y = sample(n)
    X[:, 1] = X[:, 1] > 0.5
    X[:, 2] = np.round(3 * X[:, 2])
    X[:, 3] = np.sort(np.exp(X[:, 3])) - 1e9
    median = np.median(X, axis=0)
    reach = 2 * np.median(np.abs(X - median), axis=0) / 0.6744897501960817
    reach[1] = np.inf
    fit = ah.fit(X, y, truncate=2)
    assert_allclose(fit.bounds, (median - reach, median + reach), rtol=1e-14)
    clipped = np.clip(X, *fit.bounds)
    assert_allclose(fit.coef, ah.fit(clipped, y).coef, atol=1e-6)
    assert_allclose(fit.predict(X), clipped @ fit.coef + fit.intercept, atol=1e-4)


def test_literal_bounds_may_differ_by_column():
    X, y = sample()
    upper = np.array([1, 2, np.inf, 0.5, 1])
    assert_same_fit(ah.fit(X, y, truncate=(-1, upper)), ah.fit(np.clip(X, -1, upper), y))


@pytest.mark.parametrize("tau", RULES)
@pytest.mark.parametrize("shape", [(20000, 21), (2000, 203)])
@pytest.mark.parametrize("truncate", [None, 3])
def test_threads_and_precision_change_no_bit_and_layout_only_rounding(tau, shape, truncate):
    X, y = sample(*shape)
    X = X.astype(np.float32)
    options = {"tau": tau, "truncate": truncate}
    strided = ah.fit(np.repeat(X, 2, axis=1)[:, ::2], y, **options)
    for order in "CF":
        expected = ah.fit(X.astype(float, order), y, n_jobs=1, **options)
        assert_same_fit(expected, strided, 1e-9)
        for dtype, n_jobs in [(np.float32, 2), (np.float64, 5)]:
            fit = ah.fit(X.astype(dtype, order), y, n_jobs=n_jobs, **options)
            assert_array_equal(np.r_[parameters(fit), fit.tau], np.r_[parameters(expected), expected.tau])


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize("tau", ["auto", 2.0])
def test_each_response_is_its_own_fit(count, tau):
    X, y = sample(300)
    Y = y[:, None] + np.random.default_rng(2).standard_t(2, (300, count)) * np.arange(1, count + 1)
    fits = ah.fit(X, Y, tau=tau)
    assert fits.coef.shape == (count, 5)
    for k in range(count):
        assert_same_fit(fits[k], ah.fit(X, Y[:, k], tau=tau), 1e-12)
    assert_allclose(fits.predict(X), X @ fits.coef.T + fits.intercept)


@pytest.mark.parametrize("truncate", [None, 2])
def test_missing_responses_are_dropped_per_column_on_request(truncate):
    X, y = sample(300)
    Y = np.column_stack([y, y[::-1], 2 * y, -y])
    Y[:20, 0] = Y[:20, 2] = Y[100:, 1] = np.nan
    with pytest.raises(ValueError, match="y has NaN at row 0, column 0"):
        ah.fit(X, Y)
    fits = ah.fit(X, Y, missing="drop", truncate=truncate)
    for k, rows in enumerate(~np.isnan(Y.T)):
        alone = ah.fit(X[rows], Y[rows, k], truncate=truncate)
        assert_same_fit(fits[k], alone)
        assert_allclose(fits.predict(X)[:, k], alone.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("tau", value) for value in (0, -1.0, np.nan, "huber", None, True)],
        *[("truncate", value) for value in (0, -2, "x", (1, -1), ([0, 0], 1), (np.nan, 1))],
        ("solver", "lamm"),
        ("solver", "newton"),
        ("weight_type", "analytic"),
        ("fit_intercept", "False"),
        ("tol", 0),
        ("tol", np.inf),
        ("max_iter", 0),
        ("max_iter", 2.5),
        ("n_jobs", 0),
        ("missing", "ignore"),
    ],
)
def test_bad_options_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        ah.fit(*sample(20), **{name: value})
