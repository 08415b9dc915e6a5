"""Standard errors and tests against statsmodels, scipy and sandwiches recomputed in numpy."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.stats
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import ahuber_cpp as ah

pytestmark = pytest.mark.filterwarnings("ignore::ahuber_cpp.MeanShiftWarning")


def problem(n=300, d=4, seed=0, skewed=False):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) + 0.5
    noise = rng.lognormal(0, 1.5, n) - np.exp(1.125) if skewed else rng.standard_t(3, n)
    return X, 1 + X @ np.linspace(0, 1, d) + noise * np.exp(X[:, 0] / 2), rng


def sandwiches(rng, n):
    groups = rng.integers(40, size=n) * 1000 - 7
    return [("HC1", {}), ("HC3", {}), ("cluster", {"groups": groups}), ("HAC", {"maxlags": 7})]


@pytest.mark.parametrize(("n", "d"), [(12, 4), (300, 4), (9000, 40)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_least_squares_equals_statsmodels(n, d, weighted, intercept):
    X, y, rng = problem(n, d)
    weights = rng.uniform(0.1, 9, n) if weighted else None
    fit = ah.fit(X, y, tau=np.inf, weights=weights, fit_intercept=intercept)
    design = sm.add_constant(X) if intercept else X
    least_squares = sm.WLS(y, design, weights=weights if weighted else 1.0).fit()
    restrictions = rng.standard_normal((3, design.shape[1]))
    for cov_type, options in sandwiches(rng, n):
        ours = fit.inference(cov_type, **options)
        theirs = least_squares.get_robustcov_results(cov_type, use_t=True, **options)
        assert_allclose(ours.bse, theirs.bse, rtol=1e-8)
        assert_allclose(ours.cov, theirs.cov_params(), atol=1e-8 * theirs.bse.min() ** 2)
        # Where few rows or clusters are behind a parameter, its interval is longer.
        usual = ours.dfs == ours.df
        assert usual.all() or n == 12 or cov_type == "cluster"
        assert np.all(np.diff(ours.conf_int(0.9)) >= np.diff(theirs.conf_int(0.1)) * (1 - 1e-5))
        assert_allclose(ours.conf_int(0.9)[usual], theirs.conf_int(0.1)[usual], atol=1e-5 * theirs.bse.min())
        assert_allclose(ours.pvalues[usual], theirs.pvalues[usual], rtol=1e-4, atol=1e-300)
        test = theirs.f_test((restrictions, [0.1, 0.2, 0.3]))
        found = ours.wald_test(restrictions, [0.1, 0.2, 0.3])
        if usual.all():
            assert_allclose(
                found, [test.fvalue, test.pvalue, test.df_num, test.df_denom], rtol=1e-4, atol=1e-300
            )
        assert_allclose(ours.predict(X[:9]).bse, theirs.get_prediction(design[:9]).se_mean, rtol=1e-8)
        assert_allclose(ours.contrast(restrictions).bse, theirs.t_test(restrictions).sd, rtol=1e-8)


@pytest.mark.parametrize("n", [4, 8, 40, 3000])
def test_quantiles_and_tails_equal_scipy(n):
    _, y, _ = problem(n, 1)
    inference = ah.fit(np.arange(n) % 2 - 0.5, y, tau=np.inf).inference("HC1")
    for level in (1e-3, 0.5, 0.95, 0.999999):
        half = np.diff(inference.conf_int(level=level))[:, 0] / 2
        assert_allclose(half / inference.bse, scipy.stats.t.isf((1 - level) / 2, n - 2), rtol=1e-7)
    for distance in (1e-3, 1, 2, 30):
        test = inference.wald_test([0, 1], inference.params[1] + distance * inference.bse[1])
        assert_allclose(test.pvalue, 2 * scipy.stats.t.sf(distance, n - 2), rtol=1e-6)


def huber_sandwich(design, residuals, tau):
    inside = np.abs(residuals) <= tau
    bread = np.linalg.inv(design[inside].T @ design[inside])
    leverages = inside * np.einsum("ij,jk,ik->i", design, bread, design)
    influence = design @ bread * (np.clip(residuals, -tau, tau) / (1 - leverages))[:, None]
    return influence.T @ influence


@pytest.mark.parametrize("tau", [1.0, "classical", "auto"])
@pytest.mark.parametrize("truncate", [None, 1.5])
def test_huber_target_is_the_sandwich_at_the_fitted_tau(tau, truncate):
    X, y, _ = problem(skewed=True)
    fit = ah.fit(X, y, tau=tau, truncate=truncate)
    design = sm.add_constant(np.clip(X, *fit.bounds) if truncate else X)
    expected = huber_sandwich(design, y - design @ np.r_[fit.huber_intercept, fit.huber_coef], fit.tau)
    inference = fit.inference(target="huber")
    assert_allclose(inference.cov, expected, atol=1e-7)
    assert_allclose(inference.predict(X).bse ** 2, np.sum(design @ expected * design, axis=1), rtol=1e-6)
    assert_allclose(
        inference.predict(X).params, design @ np.r_[fit.huber_intercept, fit.huber_coef], atol=1e-12
    )
    assert fit.inference().target == ("mean" if tau == "auto" else "huber")


def test_a_published_rule_keeps_the_wald_bound_on_one_side_and_reaches_the_light_fit_on_the_other():
    X, y, _ = problem(skewed=True)
    y[5] += 1e3
    design = sm.add_constant(X)

    def residuals(tau):
        return y - ah.fit(X, y, tau=tau).predict(X)

    tau = scipy.optimize.brentq(lambda tau: np.minimum((residuals(tau) / tau) ** 2, 1).sum() - 2, 1, 1e4)
    light, fit = ah.fit(X, y, tau=tau), ah.fit(X, y, tau=3.0)
    inference, quantile = fit.inference(target="mean"), scipy.stats.t.isf(0.025, 295)
    assert_allclose(inference.cov, huber_sandwich(design, residuals(3.0), 3.0), atol=1e-7)
    gaps = np.r_[light.intercept, light.coef] - inference.params
    reaches = np.abs(inference.conf_int() - inference.params[:, None])
    near, far = np.where(gaps > 0, reaches.T, reaches.T[::-1])
    errors = np.sqrt(np.diag(huber_sandwich(design, residuals(tau), tau)))
    assert_allclose(near, quantile * inference.bse)
    assert np.all(
        (0.999 * errors < (far - np.abs(gaps)) / quantile)
        & ((far - np.abs(gaps)) / quantile < 1.741 * errors)
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.integers(15, 200),
    st.sampled_from(["mean", "huber"]),
    st.booleans(),
    st.sampled_from(["auto", "tuning-free"]),
)
def test_pvalues_invert_intervals_that_hold_the_estimate(seed, n, target, skewed, tau):
    X, y, _ = problem(n + 25, 3, seed, skewed)
    fit = ah.fit(X, y, tau=tau)
    inference = fit.inference(target=target)
    estimates = (
        np.r_[fit.intercept, fit.coef] if target == "mean" else np.r_[fit.huber_intercept, fit.huber_coef]
    )
    assert_allclose(inference.tvalues, estimates / inference.bse)
    assert_array_equal(inference.params, estimates)
    for level in (0.1, 0.6, 0.95, 0.999):
        lower, upper = inference.conf_int(level=level).T
        assert np.all((lower < estimates) & (estimates < upper))
        quantile = scipy.stats.t.isf((1 - level) / 2, inference.dfs)
        assert np.all(np.minimum(upper - estimates, estimates - lower) > 0.99999 * quantile * inference.bse)
        assert_array_equal(inference.pvalues < 1 - level, (lower > 0) | (upper < 0))
        for bound in (lower[1], upper[1]):
            assert_allclose(inference.wald_test("x0", bound).pvalue, 1 - level, rtol=1e-6)
    assert_allclose(inference.predict(np.zeros((1, 3))).conf_int()[0], inference.conf_int()[0], atol=1e-10)
    assert_allclose(
        inference.contrast({"x1": -2}).conf_int()[0], -2 * inference.conf_int()[2, ::-1], atol=1e-10
    )


@pytest.mark.parametrize("tau", ["auto", 2.0])
def test_frequency_weights_equal_repeated_rows(tau):
    X, y, rng = problem(skewed=True)
    counts = rng.integers(0, 4, len(y)) + 12 * (rng.random(len(y)) < 0.05)
    y[counts == 0] = 1e6
    rows = np.repeat(np.arange(len(y)), counts)
    weighted = ah.fit(X, y, tau=tau, weights=counts, weight_type="frequency")
    repeated = ah.fit(X[rows], y[rows], tau=tau)
    for cov_type, options in sandwiches(rng, len(y)):
        expanded = {name: value[rows] if name == "groups" else value for name, value in options.items()}
        expected = repeated.conf_int(cov_type=cov_type, **expanded)
        assert_allclose(weighted.conf_int(cov_type=cov_type, **options), expected, atol=1e-6)
    draws = {"cov_type": "bootstrap", "n_boot": 1500}
    assert_allclose(weighted.inference(**draws).bse, repeated.inference(**draws).bse, rtol=0.1)


def test_sampling_weights_are_relative_and_zeros_drop_rows():
    X, y, rng = problem(skewed=True)
    weights = rng.uniform(0.2, 3, len(y)) * (rng.random(len(y)) < 0.8)
    kept = weights > 0
    y[~kept] = 1e6
    full = ah.fit(X, y, weights=weights / weights.sum())
    short = ah.fit(X[kept], y[kept], weights=1e5 * weights[kept])
    for cov_type, options in [*sandwiches(rng, len(y)), ("bootstrap", {"n_boot": 20})]:
        subset = {name: value[kept] if name == "groups" else value for name, value in options.items()}
        expected = short.conf_int(cov_type=cov_type, **subset)
        assert_allclose(full.conf_int(cov_type=cov_type, **options), expected, atol=1e-4)


@pytest.mark.parametrize(
    "convert", [scipy.sparse.csr_array, scipy.sparse.csc_array, np.float32, np.asfortranarray]
)
@pytest.mark.parametrize("truncate", [None, (0.25, 1.5)])
def test_every_kind_of_matrix_gives_the_same_intervals(convert, truncate):
    X, y, rng = problem(skewed=True)
    X = (X * (rng.random(X.shape) < 0.4)).astype(np.float32).astype(np.float64)
    plain, other = ah.fit(X, y, truncate=truncate), ah.fit(convert(X), y, truncate=truncate)
    for cov_type, options in [*sandwiches(rng, len(y)), ("bootstrap", {"n_boot": 20})]:
        expected, found = plain.inference(cov_type, **options), other.inference(cov_type, **options)
        assert_allclose(found.conf_int(), expected.conf_int(), atol=1e-4)
        assert_allclose(found.predict(convert(X)).conf_int(), expected.predict(X).conf_int(), atol=1e-4)


def test_threads_change_no_bit():
    X, y, rng = problem(20000, 12, skewed=True)
    groups = rng.integers(900, size=len(y))
    for cov_type, options in [*sandwiches(rng, len(y)), ("bootstrap", {"n_boot": 10, "groups": groups})]:
        one, many = (ah.fit(X, y, n_jobs=jobs).conf_int(cov_type=cov_type, **options) for jobs in (1, 3))
        assert_array_equal(one, many)


def test_clusters_that_need_several_passes():
    X, y, _ = problem(70000, 63)
    fit = ah.fit(X, y, tau=np.inf)
    # With one row in each cluster, the two small-sample factors are equal.
    assert_allclose(fit.inference(groups=np.arange(len(y))).bse, fit.inference("HC1").bse, rtol=1e-10)


def test_default_lags_are_those_of_statsmodels():
    X, y, _ = problem(1000)
    expected = sm.stats.sandwich_covariance.cov_hac(sm.OLS(y, sm.add_constant(X)).fit(), use_correction=False)
    assert_allclose(ah.fit(X, y, tau=np.inf).inference("hac").cov, expected, atol=1e-12)


def test_bootstrap_is_seeded_and_near_the_sandwich():
    X, y, rng = problem(1000)
    groups = np.repeat(np.arange(100), 10)
    y += 3 * rng.standard_normal(100)[groups]
    fit = ah.fit(X, y, tau="classical")
    rows, clusters = (fit.inference("bootstrap", labels, n_boot=1000) for labels in (None, groups))
    assert_allclose(rows.bse, fit.inference().bse, rtol=0.12)
    assert_allclose(clusters.bse, fit.inference(groups=groups).bse, rtol=0.12)
    assert clusters.bse[0] > 1.5 * rows.bse[0]
    assert_allclose(rows.cov, np.cov(rows.replicates.T), atol=1e-12)
    again = ah.fit(X, y, tau="classical").inference("bootstrap", n_boot=10)
    assert_array_equal(again.replicates, rows.replicates[:10])
    assert not np.any(fit.inference("bootstrap", n_boot=10, random_state=1).replicates == again.replicates)


def test_skewed_noise_is_covered_as_by_least_squares_with_shorter_intervals():
    rng = np.random.default_rng(1)
    covered, widths = np.zeros((2, 2)), np.zeros(2)
    for _ in range(1000):
        x = rng.standard_normal((100, 1))
        y = (rng.lognormal(0, 1.5, 100) - np.exp(1.125)) * np.exp(x[:, 0] / 2)
        for method, tau in enumerate(("auto", np.inf)):
            lower, upper = ah.fit(x, y, tau=tau).conf_int().T
            covered[method] += (lower <= 0) & (upper >= 0)
            widths[method] += np.sum(upper - lower)
    assert np.all(covered[0] > covered[1] - 15)
    assert widths[0] < widths[1]


def test_ab_test_on_mostly_zero_revenue():
    rng = np.random.default_rng(2)
    arm = np.arange(20000) % 2
    rejections = 0
    for _ in range(400):
        revenue = np.zeros(20000)
        revenue[rng.choice(20000, 1000, replace=False)] = rng.lognormal(3, 1, 1000)
        inference = ah.fit(arm, revenue).inference()
        rejections += inference.pvalues[1] < 0.05
    assert 10 <= rejections <= 32
    revenue *= 1 + 0.3 * arm
    welch = scipy.stats.ttest_ind(revenue[1::2], revenue[::2], equal_var=False).confidence_interval()
    assert_allclose(ah.fit(arm, revenue).conf_int()[1], welch, atol=0.12 * (welch.high - welch.low))
