"""Two-way clusters, HAC errors in panels, and parameters that few rows or clusters are behind."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import with_ones
from statsmodels.stats import sandwich_covariance

import ahuber_cpp as ah

pytestmark = pytest.mark.filterwarnings("ignore::ahuber_cpp.MeanShiftWarning")


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(60 * 25), 25)
    x, noise = (
        rng.standard_normal(60)[firm] + rng.standard_normal(25)[year] + rng.standard_normal(1500)
        for _ in "xe"
    )
    return pd.DataFrame({"y": 1 + x + noise, "x": x, "firm": firm, "year": year + 1990})


def test_two_way_clusters_equal_statsmodels(panel):
    plain = sm.OLS(panel.y.to_numpy(), with_ones(panel.x)).fit()
    expected = sandwich_covariance.cov_cluster_2groups(plain, panel.firm.to_numpy(), panel.year.to_numpy())[0]
    named = ah.fit_formula("y ~ x", panel, tau=np.inf, groups=["firm", "year"]).inference()
    given = ah.fit(panel.x, panel.y, tau=np.inf).inference(groups=panel[["year", "firm"]])
    for inference in (named, given):
        assert_allclose(inference.cov, expected, rtol=1e-9)
        assert (inference.n_clusters, inference.df) == (25, 24)


@pytest.mark.parametrize("n, d", [(60_000, 4), (20_011, 40)])
def test_many_clusters_give_the_same_errors_in_any_row_order(n, d):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    y = X[:, 0] + np.exp(X[:, 0] / 2) * rng.lognormal(size=n)
    firm, year = np.divmod(np.arange(n), 7)
    weights = rng.integers(0, 9, n) * (np.abs(np.arange(n) - n // 2) > 1000)

    def errors(rows, jobs):
        fit = ah.fit(X[rows], y[rows], weights=weights[rows], n_jobs=jobs)
        assert fit.route == "pooled"
        two_way = fit.inference(groups=np.c_[firm, year][rows])
        return np.r_[two_way.bse, fit.inference(groups=firm[rows], time=year[rows], maxlags=2).bse]

    in_order = errors(np.arange(n), 1)
    assert_array_equal(errors(np.arange(n), 3), in_order)
    assert_allclose(errors(rng.permutation(n), 3), in_order, rtol=1e-4)
    ols = sm.OLS(y, with_ones(X)).fit()
    expected = sandwich_covariance.cov_hac(ols, nlags=3, use_correction=False)
    assert_allclose(ah.fit(X, y, tau=np.inf).inference("HAC", maxlags=3).cov, expected, atol=1e-13)


def test_an_indefinite_two_way_covariance_is_mended(panel):
    fit = ah.fit_formula("y ~ x + C(year)", panel, tau=np.inf, groups=["firm", "year"])
    plain = sm.OLS(
        panel.y.to_numpy(), with_ones(np.c_[panel.x, pd.get_dummies(panel.year).iloc[:, 1:]])
    ).fit()
    raw = sandwich_covariance.cov_cluster_2groups(plain, panel.firm.to_numpy(), panel.year.to_numpy())[0]
    assert np.linalg.eigvalsh(raw)[0] < 0
    assert np.sqrt(raw[1, 1]) <= fit.inference().bse[1] < 1.5 * np.sqrt(raw[1, 1])


@pytest.mark.parametrize("tau", [np.inf, "auto"])
def test_a_mended_two_way_covariance_does_not_depend_on_the_coding(tau):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((400, 8)), rng.standard_normal(400)
    groups = rng.integers(4, size=(400, 2))
    mixed = 100 + X @ rng.standard_normal((8, 8))
    first, second = (ah.fit(Z, y, tau=tau).inference(groups=groups) for Z in (X, mixed))
    assert np.linalg.matrix_rank(first.cov) < 9
    assert_allclose(second.predict(mixed).bse, first.predict(X).bse, rtol=1e-5)


def test_hac_works_within_panels_and_by_time_in_any_row_order(panel):
    plain = sm.OLS(panel.y.to_numpy(), with_ones(panel.x)).fit()
    within = sandwich_covariance.cov_nw_panel(
        plain, 3, [(k, k + 25) for k in range(0, 1500, 25)], use_correction=False
    )
    across = sandwich_covariance.cov_nw_groupsum(plain, 3, panel.year.to_numpy() - 1990, use_correction=0)
    assert_allclose(
        ah.fit_formula("y ~ x", panel, tau=np.inf, groups="firm").inference(maxlags=3).cov, within
    )
    shuffled = ah.fit_formula("y ~ x", panel.sample(frac=1, random_state=0), tau=np.inf)
    assert_allclose(shuffled.inference(groups="firm", time="year", maxlags=3).cov, within)
    assert_allclose(shuffled.inference(time="year", maxlags=3).cov, across)


def test_gaps_in_a_panel_count_as_lags(panel):
    rows = panel.sample(700, random_state=0)
    design = with_ones(rows.x)
    scores = (
        design @ np.linalg.inv(design.T @ design) * sm.OLS(rows.y.to_numpy(), design).fit().resid[:, None]
    )
    firm, year = rows.firm.to_numpy(), rows.year.to_numpy()
    kernel = np.maximum(1 - np.abs(year - year[:, None]) / 5, 0) * (firm == firm[:, None])
    inference = ah.fit(rows.x, rows.y, tau=np.inf).inference(groups=firm, time=year, maxlags=4)
    assert_allclose(inference.cov, scores.T @ kernel @ scores)


def test_hac_follows_a_shuffled_index_of_dates(panel):
    dated = panel.set_axis(pd.date_range("2000", periods=1500))
    ordered, shuffled = (
        ah.fit(rows.x, rows.y).inference("HAC") for rows in (dated, dated.sample(frac=1, random_state=0))
    )
    assert_allclose(shuffled.bse, ordered.bse, rtol=1e-6)


@pytest.mark.parametrize("rows", [2, 3, 8])
def test_a_small_group_has_the_degrees_of_freedom_of_its_mean(rows):
    y = np.random.default_rng(rows).standard_normal(500)
    inference = ah.fit(np.eye(2)[(np.arange(500) < rows) * 1], y, tau=np.inf, fit_intercept=False).inference()
    assert_allclose(inference.dfs, [498, rows - 1])
    assert_allclose(inference.pvalues[1], 2 * scipy.stats.t.sf(abs(inference.tvalues[1]), rows - 1))


def rejections(runs, inference_of):
    rng = np.random.default_rng(0)
    return np.mean([inference_of(rng).pvalues[-1] < 0.05 for _ in range(runs)])


@pytest.mark.parametrize("tau", ["auto", "classical", np.inf])
@pytest.mark.parametrize("cov_type", ["HC1", "HC3"])
def test_a_dummy_on_two_rows_keeps_its_size(tau, cov_type):
    x = np.arange(200) < 2
    assert (
        rejections(600, lambda rng: ah.fit(x, rng.standard_normal(200), tau=tau).inference(cov_type)) < 0.08
    )


@pytest.mark.parametrize("treated", [2, 3, 6])
def test_a_few_treated_clusters_keep_their_size(treated):
    groups = np.repeat(np.arange(40), 10)

    def inference_of(rng):
        y = rng.standard_normal(40)[groups] + rng.standard_normal(400)
        return ah.fit(groups < treated, y, groups=groups).inference()

    assert (0.005 if treated > 2 else 0) <= rejections(600, inference_of) < 0.08


@pytest.mark.parametrize("treated", [3, 12, 19, 22, 30, 500])
def test_among_many_clusters_the_treated_ones_set_the_degrees_of_freedom(treated):
    groups = np.repeat(np.arange(3000), 4)
    y = np.random.default_rng(0).standard_normal(len(groups))
    dfs = ah.fit(groups < treated, y, tau=np.inf, groups=groups).inference().dfs
    assert_allclose(dfs, [2999, treated - 1 if treated <= 20 else 2999], rtol=0.02)


@pytest.mark.parametrize("tau", ["auto", np.inf])
@pytest.mark.parametrize("cov_type", ["cluster", "bootstrap"])
def test_what_one_cluster_determines_has_no_standard_error(panel, tau, cov_type):
    one = ah.fit_formula("y ~ x + I(firm == 3)", panel, tau=tau, groups="firm")
    inference = one.inference(cov_type, n_boot=30)
    assert np.isnan(inference.pvalues).tolist() == [False, False, True]
    assert "one row or cluster" in inference.reasons[2]
    assert "No standard error for" in str(one.summary())
    dummies = ah.fit_formula("y ~ x + C(firm)", panel, tau=tau, groups="firm").inference(cov_type, n_boot=30)
    assert np.flatnonzero(np.isfinite(dummies.bse)).tolist() == [1]
    assert np.isnan(dummies.wald_test(dummies.names[2:4]).pvalue)


def test_a_small_reference_group_does_not_weaken_a_contrast_of_two_others():
    groups = np.r_[0, 0, np.arange(400) % 2 + 1]
    inference = ah.fit(np.eye(3)[groups, 1:], np.random.default_rng(0).standard_normal(402)).inference()
    assert np.all(inference.dfs < 1.1)
    assert inference.contrast([0, 1, -1]).dfs > 300


def test_classical_on_tied_values_has_no_standard_errors():
    with pytest.raises(ah.InferenceError, match="exact"):
        ah.fit(np.arange(8) % 2, [5, 5, 5, 5, 5, 5, 1, 9], tau="classical").inference()
    with pytest.raises(ah.InferenceError, match="exact"):
        ah.fit(np.arange(8) % 2, [5, 6, 5, 6, 5, 6, 1, 9], tau="classical").inference()


def test_identified_parameters_keep_their_intervals(panel):
    dummies = np.eye(3)[panel.year % 3]
    full_rank = ah.fit(np.c_[panel.x, dummies[:, 1:]], panel.y).inference()
    with pytest.warns(ah.AliasedWarning, match="'x3'"):
        one_hot = ah.fit(np.c_[panel.x, dummies], panel.y).inference()
    assert np.isnan(one_hot.bse).tolist() == [True, False, True, True, True]
    assert "aliased" in one_hot.reasons[0]
    assert_allclose(one_hot.conf_int()[1], full_rank.conf_int()[1], atol=1e-6)
    assert_allclose(one_hot.contrast({"x2": 1, "x1": -1}).conf_int()[0], full_rank.conf_int()[2], atol=1e-6)
    with pytest.warns(ah.AliasedWarning, match="'x0'"):
        constant = ah.fit(with_ones(np.c_[panel.x, dummies[:, 1:]]), panel.y).inference()
    assert np.isnan(constant.bse[1])
    assert_allclose(np.delete(constant.conf_int(), 1, axis=0), full_rank.conf_int(), atol=1e-6)
