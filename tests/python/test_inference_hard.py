"""Inference on awkward inputs: the right value, or an error that names the cause."""

import os
import signal
import threading

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import ahuber_cpp as ah

pytestmark = pytest.mark.filterwarnings(
    "ignore::ahuber_cpp.MeanShiftWarning", "ignore::ahuber_cpp.AliasedWarning"
)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 5))
    return X, 1 + X @ [5, -2, 0, 0, 3] + rng.standard_t(3, 500)


@pytest.mark.parametrize("target", ["mean", "huber"])
def test_units_and_order(data, target):
    X, y = data
    expected = ah.fit(X, y).conf_int(target=target)
    for factor in (1e-200, 1e-9, 1e9, 1e200):
        assert_allclose(ah.fit(X, y * factor).conf_int(target=target) / factor, expected, atol=1e-6)
    assert_allclose(-ah.fit(X[::-1], -y[::-1]).conf_int(target=target)[:, ::-1], expected, atol=1e-6)
    shifted = ah.fit(X, y + 1e9).conf_int(target=target)
    assert_allclose(shifted - np.eye(6, 1) * 1e9, expected, atol=1e-5)
    scales = np.array([1e-180, 1e-6, 1e6, 1e180, 1e7])
    moved = ah.fit(X * scales + [0, 0, 0, 0, 1.7e9], y).conf_int(target=target)
    assert_allclose(moved[1:] * scales[:, None], expected[1:], atol=1e-6)


@pytest.mark.parametrize(("low", "high", "degree"), [(1990, 2020, 3), (0, 1, 8)])
def test_polynomials_match_an_orthogonal_basis(low, high, degree):
    rng = np.random.default_rng(1)
    t = rng.uniform(low, high, 500)
    y = np.sin(3 * (t - low) / (high - low)) + rng.lognormal(0, 1, 500)
    raw = t[:, None] ** np.arange(1, degree + 1)
    orthogonal = np.polynomial.legendre.legvander(2 * (t - low) / (high - low) - 1, degree)[:, 1:]
    for options in ({}, {"groups": np.arange(500) // 5}, {"target": "huber"}):
        found, expected = (ah.fit(X, y).inference(**options) for X in (raw, orthogonal))
        ours, theirs = found.predict(raw), expected.predict(orthogonal)
        assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], atol=1e-5)
        # A combination's degrees of freedom follow from those of the parameters, and so from the basis.
        same = np.isclose(ours.dfs, theirs.dfs, rtol=1e-12)
        assert same.mean() > 0.5
        assert_allclose(ours.conf_int()[same], theirs.conf_int()[same], atol=1e-5)
        slopes = np.eye(degree + 1)[1:]
        assert_allclose(found.wald_test(slopes).statistic, expected.wald_test(slopes).statistic, rtol=1e-4)


def test_longley():
    longley = sm.datasets.longley.load_pandas()
    expected = sm.OLS(longley.endog, sm.add_constant(longley.exog - longley.exog.mean())).fit(cov_type="HC3")
    assert_allclose(
        ah.fit(longley.exog, longley.endog, tau=np.inf).inference().bse[1:], expected.bse[1:], rtol=1e-8
    )


def test_signal_far_above_the_noise(data):
    X, y = data
    strong = ah.fit(X, y + 1e6 * X[:, 0]).conf_int()
    assert_allclose(strong - 1e6 * np.eye(6)[:, [1]], ah.fit(X, y).conf_int(), atol=1e-6)


@pytest.mark.parametrize("huge", [999999999, 1e15, 1e300])
def test_one_huge_value_is_as_if_it_were_a_thousand(data, huge):
    X, y = data
    intervals = [ah.fit(X, np.r_[value, y[1:]]).conf_int() for value in (1e3, huge)]
    assert_allclose(intervals[1], intervals[0], atol=1e-5)


@pytest.mark.parametrize("huge", [1e9, 1e300])
def test_several_huge_values_count_towards_the_mean(data, huge):
    X, y = data
    y[:10] = huge
    expected = sm.OLS(y / huge, np.ones(500)).fit(cov_type="HC3")
    inference = ah.fit(X, y).inference()
    assert_allclose(
        [inference.params[0], inference.bse[0]], huge * np.r_[expected.params, expected.bse], rtol=0.02
    )
    assert np.all(inference.bse[1:] < 0.5)


def test_noise_in_one_light_row_gives_the_errors_of_least_squares(data):
    X, y, weights = data[0], np.eye(500)[0], np.r_[0.01, np.ones(499)]
    expected = sm.WLS(y, sm.add_constant(X), weights).fit(cov_type="HC3").bse
    assert_allclose(ah.fit(X, y, weights=weights).inference().bse, expected, rtol=1e-6)


def test_many_outliers_leave_classical_intervals_tight(data):
    X, y = data
    y[:50] += 1e9
    lower, upper = ah.fit(X, y, tau="classical").conf_int(0.99)[1:].T
    assert np.all((lower < [5, -2, 0, 0, 3]) & (upper > [5, -2, 0, 0, 3]) & (upper - lower < 0.6))


def test_rows_of_high_leverage(data):
    X, y = data
    y[:5] += 999 * X[:5] @ [5, -2, 0, 0, 3]
    X[:5] *= 1e3
    expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC3").bse
    assert_allclose(ah.fit(X, y, tau=np.inf).inference().bse, expected, rtol=1e-6)


def test_extreme_thresholds(data):
    assert_allclose(ah.fit(*data, tau=1e12).conf_int(), ah.fit(*data, tau=np.inf).conf_int(), atol=1e-9)
    nearly_absolute = ah.fit(*data, tau=1e-6)
    with pytest.raises(ah.InferenceError, match="too few rows lie inside tau: 6 of 500"):
        nearly_absolute.inference()
    # The asymptotic error of a median under t(3) noise is 1 / (2 f(0) sqrt(n)) = 0.061.
    assert_allclose(nearly_absolute.inference("bootstrap", n_boot=100).bse, 0.061, rtol=0.45)


def test_a_fit_cut_short_is_finished_for_its_errors(data):
    with pytest.warns(ah.ConvergenceWarning):
        short = ah.fit(*data, tau=0.5, max_iter=2)
    assert_allclose(short.inference().bse, ah.fit(*data, tau=0.5).inference().bse, rtol=1e-6)


def test_a_dummy_on_one_row_gets_the_pooled_noise_and_spoils_nothing(data):
    X, y = data
    y[0] += 1000
    fit = ah.fit(np.c_[X, np.eye(500, 1)], y, tau=np.inf)
    without = sm.OLS(y[1:], sm.add_constant(X[1:])).fit(cov_type="HC3")
    assert_allclose(fit.inference().bse[:6], without.bse, rtol=1e-7)
    assert_allclose(fit.inference().bse[6], np.sqrt(without.scale), rtol=0.02)
    assert "1 row determines a coefficient alone" in str(fit.summary())


def test_a_dummy_with_no_row_inside_tau_gets_a_wide_interval_and_spoils_nothing(data):
    X, y = data
    y[:4] += [1000, 1001, -1000, -1001]
    fit = ah.fit(np.c_[X, np.arange(500) < 4], y, tau=1.0)
    assert fit.clipped[:4].all()
    lower, upper = fit.conf_int()[-1]
    assert lower < -1000 < 1000 < upper
    assert_allclose(fit.inference().bse[:-1], ah.fit(X[4:], y[4:], tau=1.0).inference().bse, rtol=0.05)


@pytest.mark.parametrize("extra", [lambda X: X[0] - X[3], lambda X: 0.0, lambda X: 7.0])
def test_aliased_columns_are_named(data, extra):
    X, y = data
    with pytest.warns(ah.AliasedWarning, match="'extra'"):
        fit = ah.fit(pd.DataFrame(X).assign(extra=extra), y)
    assert np.isnan(fit.conf_int()[-1]).all()
    assert_allclose(fit.conf_int()[[0, 2, 3, 5]], ah.fit(X, y).conf_int()[[0, 2, 3, 5]], atol=1e-6)
    assert "'extra': aliased with other columns" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize(("n", "d"), [(1, 5), (2, 5), (6, 5), (20, 300)])
def test_too_few_rows(n, d):
    rng = np.random.default_rng(n)
    with pytest.raises(ah.InferenceError, match=f"{n} rows for {d + 1} parameters"):
        ah.fit(rng.standard_normal((n, d)), rng.standard_normal(n)).inference()


def test_too_many_columns_are_refused():
    rng = np.random.default_rng(0)
    fit = ah.fit(rng.standard_normal((3, 10001)), rng.standard_normal(3))
    with pytest.raises(ah.TooLargeError, match="at most 10000"):
        fit.inference()
    assert "at most 10000" in fit.summary().notes[0]


def test_one_spare_row_gives_the_errors_of_least_squares(data):
    X, y = data[0][:7], data[1][:7]
    expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC3").bse
    assert_allclose(ah.fit(X, y).inference().bse, expected, rtol=1e-6)


@pytest.mark.parametrize("tau", ["auto", "classical", 1.0, np.inf])
@pytest.mark.parametrize(
    "response", [lambda x: 10 * x, lambda x: 0 * x, lambda x: 0 * x + 3.3, lambda x: 1e9 + x]
)
def test_an_exact_fit_is_refused(data, tau, response):
    X, _ = data
    with pytest.raises(ah.InferenceError, match="the fit is exact"):
        ah.fit(X, response(X[:, 0]), tau=tau).inference()


@pytest.mark.parametrize("buyers", [1, 2, 5, 50])
def test_mostly_tied_responses_stay_near_the_difference_in_means(buyers):
    rng = np.random.default_rng(buyers)
    arm, revenue = np.arange(500) % 2, np.zeros(500)
    revenue[rng.choice(500, buyers, replace=False)] = rng.lognormal(3, 0.5, buyers)
    expected = sm.OLS(revenue, sm.add_constant(arm)).fit(cov_type="HC3")
    inference = ah.fit(arm, revenue).inference()
    assert_allclose(inference.bse[1], expected.bse[1], rtol=0.02)
    assert inference.pvalues[1] > 0.5 * expected.pvalues[1]
    assert inference.pvalues[0] > 0.5 * expected.pvalues[0] or expected.bse[0] < 1e-9


def test_labels_of_any_type_give_the_same_clusters(data):
    codes = np.arange(500) % 23
    expected = ah.fit(*data).inference(groups=codes).bse
    names = [f"g{code}" for code in codes]
    dates = np.datetime64("2020-01-01") + codes
    for labels in (
        names,
        np.array(names),
        pd.Series(names, dtype="category"),
        codes / 2,
        dates,
        codes[:, None],
    ):
        assert_allclose(ah.fit(*data).inference(groups=labels).bse, expected, rtol=1e-12)
    assert_allclose(ah.fit(*data).inference(groups=codes.astype(">u8") << 58).bse, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC9"}, "cov_type must be one of"),
        ({"target": "median"}, "target must be one of"),
        ({"cov_type": "cluster"}, "needs groups"),
        ({"cov_type": "HC3", "groups": np.arange(500)}, "groups is only for"),
        ({"cov_type": "HC3", "maxlags": 2}, "maxlags is only for"),
        ({"maxlags": -1}, "maxlags must be"),
        ({"maxlags": 500}, "maxlags must be less"),
        ({"groups": np.zeros(500)}, "only one cluster"),
        ({"groups": np.zeros(500), "cov_type": "bootstrap"}, "only one cluster"),
        ({"groups": np.arange(499)}, "each of 500 rows"),
        ({"groups": "family"}, "only after fit_formula"),
        ({"groups": [1.0, np.nan] * 250}, "missing label at row 1"),
        ({"groups": ["a", "b", np.nan, None] * 125}, "missing label at row 2"),
        ({"groups": pd.array(["a", pd.NA] * 250)}, "missing label at row 1"),
        ({"groups": np.ma.masked_equal(np.arange(500), 3)}, "missing label at row 3"),
        ({"groups": pd.Series(np.arange(500))[::-1]}, "different indexes"),
        ({"cov_type": "bootstrap", "n_boot": 1}, "at least 2"),
        ({"cov_type": "bootstrap", "n_boot": 10**12}, "under 2"),
        ({"cov_type": "bootstrap", "random_state": 0.5}, "random_state"),
        ({"level": 95}, "level must be"),
        ({"level": np.nan}, "level must be"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(ValueError, match=message):
        ah.fit(pd.DataFrame(data[0]), data[1]).conf_int(**options)


def test_bad_restrictions_and_new_rows(data):
    X, y = data
    fit = ah.fit(X, y)
    inference = fit.inference()
    for call, message in [
        (lambda: inference.wald_test(np.ones(5)), "needs 6 finite numbers"),
        (lambda: inference.wald_test(["x1", "x2", {"x1": 1, "x2": -3}]), "restriction 2 is zero or follows"),
        (lambda: inference.wald_test("age"), "'age'"),
        (lambda: inference.wald_test(["x1", "x2"], [0, 0, 0]), "one finite value for each"),
        (lambda: fit.inference(groups=np.arange(500) % 3).wald_test(["x0", "x1", "x2"]), "too few clusters"),
        (lambda: inference.predict(X[:, :4]), "4 columns"),
        (lambda: inference.predict([[0, 0, np.nan, 0, 0]]), "NaN at row 0, column 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert inference.predict(X[:0]).conf_int().shape == (0, 2)


def test_ctrl_c_stops_the_bootstrap(data):
    fit = ah.fit(*data)
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        fit.inference("bootstrap", n_boot=10**7)
    timer.join()
    assert fit.inference("bootstrap", n_boot=5).replicates.shape == (5, 6)
