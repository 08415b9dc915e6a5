"""Ordinary inputs that break Huber solvers, and `fit`'s right answer to each."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import (
    RULES,
    assert_optimal,
    assert_same_fit,
    huber_objective,
    huber_residuals,
    largest_cosine,
    least_squares,
    parameters,
    sample,
    with_ones,
)
from scipy.optimize import linprog

import ahuber_cpp as ah
from ahuber_cpp._errors import substituting
from ahuber_cpp._native import core

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::ahuber_cpp.MeanShiftWarning", "ignore::ahuber_cpp.AliasedWarning"
)
every_rule = pytest.mark.parametrize("tau", RULES)
both_sizes = pytest.mark.parametrize("shape", [(500, 5), (6000, 20)])
TRUTH = np.arange(1.0, 6)


@every_rule
@both_sizes
@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e9, 1e200])
def test_units_of_y(tau, shape, unit):
    X, y = sample(*shape)
    fit = ah.fit(X, y * unit, tau=tau if isinstance(tau, str) else tau * unit)
    assert_allclose(parameters(fit) / unit, parameters(ah.fit(X, y, tau=tau)), atol=1e-6)


@every_rule
@both_sizes
@pytest.mark.parametrize("span", [6, 200])
def test_units_of_columns_and_offsets(tau, shape, span):
    X, y = sample(*shape)
    units = np.logspace(-span, span, shape[1])
    moved = X * units
    moved[:, 2], units[2] = 1.7e9 + 1e3 * X[:, 2], 1e3
    assert_allclose(ah.fit(moved, y + 1e9, tau=tau).coef * units, ah.fit(X, y, tau=tau).coef, atol=1e-6)


@pytest.mark.parametrize("size", [1e-200, 1e-30, 1e30, 1e200])
@both_sizes
def test_units_of_a_column_that_is_nearly_all_zero(size, shape):
    X, y = sample(*shape)
    X[:, 0] = np.arange(len(y)) < 7
    units = np.r_[size, np.ones(shape[1] - 1)]
    assert_allclose(ah.fit(X * units, y).coef * units, ah.fit(X, y).coef, atol=1e-5)


@every_rule
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("low", "high", "degree"), [(1990, 2020, 3), (0, 1, 8), (0, 1, 12)])
def test_polynomials_fit_as_in_an_orthogonal_basis(tau, layout, low, high, degree):
    rng = np.random.default_rng(0)
    x = rng.uniform(low, high, 500)
    orthogonal = np.polynomial.legendre.legvander(2 * (x - low) / (high - low) - 1, degree)[:, 1:]
    y = orthogonal.sum(axis=1) + rng.standard_t(3, 500)
    powers = x[:, None] ** np.arange(1, degree + 1)
    fit = ah.fit(layout(powers), y, tau=tau)
    assert fit.rank == degree + 1
    assert_allclose(fit.predict(powers), ah.fit(orthogonal, y, tau=tau).predict(orthogonal), atol=1e-5)


@pytest.mark.parametrize("tau", [np.inf, "auto"])
@pytest.mark.parametrize(("count", "width"), [(30, 0.02), (60, 0.02), (100, 0.002), (200, 0.1)])
def test_a_smooth_basis_with_no_clear_rank(tau, count, width):
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    X = np.exp(-((x[:, None] - np.linspace(0, 1, count)) ** 2) / width)
    y = np.sin(9 * x) + 0.1 * rng.standard_t(3, 3000)
    fit = ah.fit(X, y, tau=tau)
    assert largest_cosine(fit, X, y) < 1e-4
    assert np.mean((fit.predict(X) - np.sin(9 * x)) ** 2) < 2 * fit.rank * 0.03 / 3000


def test_longley():
    data = sm.datasets.longley.load_pandas()
    certified = [-3482258.63459582, 15.0618722713733, -0.0358191792925910, -2.02022980381683]
    assert_allclose(parameters(ah.fit(data.exog, data.endog, tau=np.inf))[:4], certified, rtol=1e-9)


@every_rule
@both_sizes
def test_signal_far_above_the_noise(tau, shape):
    X, y = sample(*shape)
    assert_allclose(
        ah.fit(X, y + 1e6 * X.sum(axis=1), tau=tau).coef - 1e6, ah.fit(X, y, tau=tau).coef, atol=1e-6
    )


@every_rule
@both_sizes
@pytest.mark.parametrize("layout", [np.asarray, sp.csc_array])
def test_dependent_columns_change_no_prediction(tau, shape, layout):
    X, y = sample(*shape)
    n, d = shape
    levels = np.eye(3)[np.arange(n) % 3]
    full = np.column_stack([X, levels[:, :2]])
    padded = np.column_stack(
        [full, levels[:, 2], X[:, 0], np.zeros(n), np.full(n, 0.1), X[:, 1] - 3 * X[:, 2]]
    )
    fit = ah.fit(layout(padded), y, tau=tau)
    assert_allclose(fit.predict(padded), ah.fit(full, y, tau=tau).predict(full), atol=1e-6)
    assert (fit.rank, fit.aliased) == (d + 3, list(range(d + 2, d + 7)))
    assert fit.coef[d + 4] == fit.coef[d + 5] == 0
    assert fit.coef[0] == pytest.approx(fit.coef[d + 3])


@every_rule
@pytest.mark.parametrize("d", [30, 600])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_wide_data_give_the_least_norm_interpolant(tau, d, layout):
    X, y = sample(20, d)
    X *= np.logspace(-2, 2, d)
    standardized = (X - X.mean(axis=0)) / X.std(axis=0)
    fit = ah.fit(layout(X), y, tau=tau)
    assert fit.rank == 20
    assert_allclose(fit.coef * X.std(axis=0), np.linalg.pinv(standardized, 1e-10) @ (y - y.mean()), atol=1e-6)
    assert_allclose(fit.predict(X), y, atol=1e-6)


@every_rule
@both_sizes
@pytest.mark.parametrize("ones", [1, 2, 3])
def test_rare_dummy_on_outliers(tau, shape, ones):
    X, y = sample(*shape)
    y[:ones] += [1000, 3000, 2000][:ones]
    X = np.column_stack([X, np.arange(len(y)) < ones])
    assert_optimal(ah.fit(X, y, tau=tau), X, y)


@both_sizes
@pytest.mark.parametrize("value", [1e9, 1e15, 1e300])
def test_a_dummy_absorbs_one_huge_value(shape, value):
    X, y = sample(*shape)
    y[0] = value
    fit = ah.fit(np.column_stack([X, np.arange(len(y)) == 0]), y, tau=1.5)
    assert_allclose(parameters(fit), np.r_[parameters(ah.fit(X[1:], y[1:], tau=1.5)), value], 1e-6, 1e-6)


@every_rule
@both_sizes
@pytest.mark.parametrize("slope", [0, 10])
def test_no_noise(tau, shape, slope):
    X, _ = sample(*shape)
    fit = ah.fit(X, 7 + slope * X[:, 0], tau=tau)
    assert_allclose(parameters(fit), np.r_[7, slope, np.zeros(shape[1] - 1)], atol=1e-11)
    assert 0 < fit.tau < np.inf
    assert fit.n_passes < 100


@pytest.mark.parametrize("tau", ["auto", "classical"])
@both_sizes
def test_most_rows_exactly_on_the_plane(tau, shape):
    X, y = sample(*shape)
    truth = np.arange(1.0, shape[1] + 1)
    y = np.where(np.arange(len(y)) % 5 < 3, 1 + X @ truth, y)
    assert_allclose(ah.fit(X, y, tau=tau).coef, truth, atol=1e-8)


@pytest.mark.parametrize("tau", ["auto", "tuning-free"])
@pytest.mark.parametrize(("n", "zeros"), [(500, 0.9), (500, 0.99), (20000, 0.95)])
def test_mostly_zero_revenue_stays_near_the_mean(tau, n, zeros):
    rng = np.random.default_rng(0)
    treated = np.arange(n)[:, None] % 2
    y = rng.lognormal(3, 1, n) * (rng.random(n) < (1 - zeros) * (0.6 + 0.8 * treated[:, 0]))
    fit = ah.fit(treated, y, tau=tau)
    standard_error = 2 * y.std() / np.sqrt(n)
    assert_allclose(parameters(fit), least_squares(treated, y), atol=0.75 * standard_error)
    assert fit.tau > np.median(y[y > 0])


def test_ratings_that_are_mostly_fives():
    X, _ = sample()
    rng = np.random.default_rng(1)
    y = np.where(rng.random(500) < 0.8 + 0.1 * np.sign(X[:, 0]), 5, rng.integers(1, 5, 500))
    assert_allclose(parameters(ah.fit(X, y)), least_squares(X, y), atol=1e-6)


@every_rule
@both_sizes
@pytest.mark.parametrize("value", [999999999, 1e15, 1e300])
def test_one_huge_value_acts_as_a_large_one(tau, shape, value):
    X, y = sample(*shape)
    rows = np.arange(len(y))
    for row in (0, len(y) // 2):
        huge, large = np.where(rows == row, value, y), np.where(rows == row, 1e3, y)
        assert_same_fit(ah.fit(X, huge, tau=tau), ah.fit(X, large, tau=tau))


@pytest.mark.parametrize("tau", ["paper", "lepski"])
def test_one_huge_value_does_not_set_the_papers_standard_deviation(tau):
    X, y = sample()
    fits = [ah.fit(X, np.r_[value, y[1:]], tau=tau) for value in (1e3, 999999999, 1e15, 1e300)]
    errors = [np.abs(parameters(fit) - np.r_[1, TRUTH]).max() for fit in fits]
    assert max(errors[1:]) < 2 * errors[0]
    assert_same_fit(fits[1], fits[3])


@pytest.mark.parametrize("every", [20, 5])
@pytest.mark.parametrize("size", [1e3, 1e9])
def test_many_outliers(every, size):
    X, y = sample()
    y[::every] += size * np.random.default_rng(1).uniform(0.5, 1.5, 500 // every)
    with pytest.warns(ah.MeanShiftWarning, match="classical"):
        assert_allclose(ah.fit(X, y).coef, TRUTH, atol=0.4)
    assert_allclose(parameters(ah.fit(X, y, tau="classical")), np.r_[1, TRUTH], atol=0.9)


def test_outliers_in_any_rows_cost_no_precision():
    X, y = sample(60, 1)
    rng = np.random.default_rng(0)
    for _ in range(1000):
        raised = y + 1e12 * (rng.permutation(60) < 24)
        assert_optimal(ah.fit(X[:, :0], raised, tau=0.01), X[:, :0], raised)


@every_rule
@both_sizes
@pytest.mark.parametrize(("factor", "on_plane"), [(1e4, True), (100, False), (1e4, False)])
def test_leverage(tau, shape, factor, on_plane):
    X, y = sample(*shape)
    y[:5] += on_plane * (factor - 1) * X[:5] @ np.arange(1.0, shape[1] + 1)
    X[:5] *= factor
    fit = ah.fit(X, y, tau=tau)
    assert_optimal(fit, X, y)
    residuals = huber_residuals(fit, X, y)
    inside = with_ones(X)[np.abs(residuals) <= fit.tau]
    newton_step = np.linalg.solve(inside.T @ inside, with_ones(X).T @ np.clip(residuals, -fit.tau, fit.tau))
    assert np.abs(newton_step).max() < 1e-5


@every_rule
@pytest.mark.parametrize("n", [1, 2, 3, 6, 7, 8])
def test_tiny_samples(tau, n):
    X, y = sample(n)
    fit = ah.fit(X, y, tau=tau)
    assert 0 < fit.tau < np.inf
    if n <= 6:
        assert_allclose(fit.predict(X), y, atol=1e-9)
    else:
        rival = y - with_ones(X) @ least_squares(X, y)
        assert huber_objective(huber_residuals(fit, X, y), fit.tau) <= huber_objective(rival, fit.tau) * (
            1 + 1e-9
        )


@pytest.mark.parametrize("shape", [(500, 5), (1000, 40)])
@pytest.mark.parametrize("tau", [1e-6, 1e-30])
def test_tiny_tau_is_least_absolute_deviations(shape, tau):
    X, y = sample(*shape)
    dual = linprog(-y, A_eq=with_ones(X).T, b_eq=np.zeros(shape[1] + 1), bounds=(-1, 1))
    assert_allclose(parameters(ah.fit(X, y, tau=tau)), -dual.eqlin.marginals, atol=1e-4)


def test_huge_tau_is_least_squares():
    X, y = sample()
    assert_allclose(parameters(ah.fit(X, y, tau=1e12)), least_squares(X, y), atol=1e-10)


@every_rule
@both_sizes
@pytest.mark.parametrize("truncate", [None, 2])
def test_weights_repeat_or_drop_rows(tau, shape, truncate):
    X, y = sample(*shape)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    X[counts == 0], y[counts == 0] = 1e6, -1e300
    options = {"tau": tau, "truncate": truncate}
    repeated = ah.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts), **options)
    assert_same_fit(ah.fit(X, y, weights=counts, weight_type="frequency", **options), repeated)
    kept = counts > 0
    relative = ah.fit(X[kept], y[kept], weights=counts[kept], **options)
    assert_same_fit(ah.fit(X, y, weights=counts / counts.sum(), **options), relative)


@pytest.mark.parametrize(
    ("weight", "message"),
    [(-1, "weights has a negative value at row 3"), (np.nan, "weights has NaN at row 3"), (0, "all zero")],
)
def test_bad_weights(weight, message):
    with pytest.raises(ValueError, match=message):
        ah.fit(*sample(), weights=np.where(np.arange(500) == 3, weight, abs(np.sign(weight)) != 0))


@pytest.mark.parametrize("shape", [(500, 5), (6000, 20), (10, 400)])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("truncate", [None, 2, (-1, 1)])
@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_values_that_are_not_finite_are_located(shape, value, truncate, layout):
    X, y = sample(*shape)
    kind = "NaN" if np.isnan(value) else "inf"
    fit = ah.fit(X, y, truncate=truncate)
    with pytest.raises(ValueError, match=f"y has {kind} at row 7"):
        ah.fit(layout(X), np.where(np.arange(len(y)) == 7, value, y), truncate=truncate)
    X[7, 3] = value
    with pytest.raises(ValueError, match=f"X has {kind} at row 7, column 3"):
        ah.fit(layout(X), y, truncate=truncate, weights=np.arange(len(y)) != 7)
    with pytest.raises(ValueError, match=f"X has {kind} at row 7, column 3"):
        fit.predict(layout(X))


@every_rule
@pytest.mark.parametrize("solver", ["auto", "irls"])
def test_iteration_cap_warns(tau, solver):
    X, y = sample(df=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = ah.fit(X, y, tau=tau, max_iter=2, solver=solver)
    assert (fit.converged, fit.termination) == (False, "iteration_limit")
    assert caught[0].category is ah.ConvergenceWarning
    assert caught[0].filename == __file__
    assert huber_objective(huber_residuals(fit, X, y), fit.tau) < huber_objective(y - np.median(y), fit.tau)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_data_names_the_columns_that_depend_on_earlier_ones(fit_intercept):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20, 300)), rng.standard_normal(20)
    X[:, 1], X[:, 4], X[:, 8:90] = 0, X[:, 2] - X[:, 3], X[:, [0]]
    design = np.c_[np.ones((20, int(fit_intercept))), X]
    ranks = [
        np.linalg.matrix_rank(design[:, :k]) if k else 0 for k in range(fit_intercept, 301 + fit_intercept)
    ]
    with substituting({ah.AliasedWarning: None}):
        fit = ah.fit(X, y, fit_intercept=fit_intercept)
    assert fit.aliased == list(np.flatnonzero(np.diff(ranks) == 0))


@pytest.mark.parametrize("shape", [(3000, 7), (20, 300)])
def test_the_fingerprint_is_that_of_the_raw_values(shape):
    rng = np.random.default_rng(0)
    X, y, w = rng.integers(-3, 4, shape) * 1.0, rng.standard_normal(shape[0]), rng.random(shape[0])
    with substituting({ah.AliasedWarning: None}):
        expected = ah.fit(X, y, weights=w, truncate=2)._fields["fingerprint"]
    assert (
        core.fingerprint(X, y, w, 1)
        == core.fingerprint(np.asfortranarray(X, np.float32), y, w, 2)
        == expected
    )
    nudged = X.copy()
    nudged[-1, -1] = np.nextafter(nudged[-1, -1], 9)
    changed = [(A, y, w) for A in (-X, 2 * X, X[::-1], X[:, ::-1], nudged)] + [
        (X, -y, w),
        (X, w, y),
        (X, y, None),
    ]
    assert expected not in {core.fingerprint(*rows, 1) for rows in changed}


@pytest.mark.parametrize("noise", [0, 1, 100, 10_000])
def test_least_squares_keeps_as_many_digits_as_qr(noise):
    # Wampler's construction: sixth differences are orthogonal to every quintic, so each coefficient is 1.
    design = np.vander(np.arange(21.0), 6, increasing=True)
    residuals = np.convolve(np.random.default_rng(0).integers(-99, 99, 15), [1, -6, 15, -20, 15, -6, 1])
    y = design.sum(axis=1) + noise * residuals
    q, r = np.linalg.qr(design)
    fit = ah.fit(design[:, 1:], y, tau=np.inf)
    assert (
        np.abs(np.r_[fit.intercept, fit.coef] - 1).max() <= 10 * np.abs(np.linalg.solve(r, q.T @ y) - 1).max()
    )
