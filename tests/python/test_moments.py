import signal
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from elliptical import correlated_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, sparse
from sklearn.covariance import ledoit_wolf

import ahuber_cpp as ah
from ahuber_cpp._errors import TooLargeError


def censored_mean(x, level):
    """Solve the two estimating equations by nested root finding."""
    span = np.ptp(x)

    def mean_at(tau):
        return optimize.brentq(lambda m: np.clip(x - m, -tau, tau).sum(), x.min(), x.max(), xtol=1e-14 * span)

    def excess(tau):
        return np.minimum((x - mean_at(tau)) ** 2 / tau**2, 1).sum() - level

    return mean_at(optimize.brentq(excess, 1e-9 * span, 10 * span * np.sqrt(len(x)), xtol=1e-14 * span))


@pytest.fixture
def X():
    return np.random.default_rng(0).standard_t(3, (500, 5))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), n=st.integers(2, 400), sigma=st.floats(0.1, 3))
def test_mean_solves_its_equations(seed, n, sigma):
    x = np.random.default_rng(seed).lognormal(0, sigma, n)
    assert ah.huber_mean(x) == pytest.approx(censored_mean(x, min(np.log(n), (n - 1) / 2)), rel=1e-8)


@pytest.mark.parametrize("n", [2, 3, 6, 7, 40, 400, 5000])
@pytest.mark.parametrize("tied", [0, 0.3, 0.5, 0.8, 0.99])
@pytest.mark.parametrize("sign", [1, -1])
def test_mean_is_the_fit_with_no_columns(n, tied, sign):
    x = sign * np.random.default_rng(n).lognormal(0, 2, n)
    x[n - int(tied * n) :] = 0
    fit = ah.fit(np.empty((n, 0)), x, tau="tuning-free")
    assert ah.huber_mean(x) == pytest.approx(fit.intercept, rel=1e-6)


def test_mean_along_any_axis():
    x = np.random.default_rng(1).standard_t(2, (7, 30, 19))
    for axis in (0, 1, 2, -1):
        assert_allclose(ah.huber_mean(x, axis), np.apply_along_axis(ah.huber_mean, axis, x), rtol=1e-12)
    assert_array_equal(ah.huber_mean(x[0], axis=1), ah.huber_mean(x[0].T))
    assert ah.huber_mean(x, axis=None) == ah.huber_mean(x.ravel())
    assert ah.huber_mean(x[0], axis=None) == ah.huber_mean(x[0].ravel())
    assert_array_equal(ah.huber_mean(x.tolist()), ah.huber_mean(x))
    with pytest.raises(ValueError, match="axis"):
        ah.huber_mean(x[0], axis=2)


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e9, 1e200])
def test_mean_follows_units(X, unit):
    assert_allclose(ah.huber_mean(X * unit) / unit, ah.huber_mean(X), rtol=1e-10)


def test_offsets_change_only_the_mean(X):
    assert_allclose(ah.huber_mean(X + 1e9) - 1e9, ah.huber_mean(X), atol=1e-6)
    assert_allclose(ah.huber_covariance(X + 1e9), ah.huber_covariance(X), atol=1e-6)


@pytest.mark.parametrize("huge", [999999999, 1e15, 1e300])
def test_one_huge_value_counts_as_a_large_one(X, huge):
    large = X.copy()
    large[0, 1], X[0, 1] = 1e7, huge
    assert_allclose(ah.huber_mean(X), ah.huber_mean(large), rtol=1e-10)
    assert_allclose(ah.huber_covariance(X), ah.huber_covariance(large), rtol=1e-9)


@pytest.mark.parametrize("count", [1, 3, 8, 100])
def test_rare_events_keep_their_mean_and_variance(count):
    x = np.zeros(2000)
    x[:count] = 1
    assert ah.huber_mean(x) == pytest.approx(x.mean())
    assert ah.huber_mean(5 - x) == pytest.approx(5 - x.mean())
    assert ah.huber_covariance(x)[0, 0] == pytest.approx(x.var(ddof=1))


def test_tiny_and_constant_samples():
    assert ah.huber_mean([3.5]) == 3.5
    assert ah.huber_mean([1, 2]) == 1.5
    assert ah.huber_mean(np.full(50, 0.1)) == 0.1
    assert_allclose(ah.huber_covariance([[0, 1, 7], [2, 0, 7]]), np.cov([[0, 2], [1, 0], [7, 7]]))
    with pytest.raises(ValueError, match="no values"):
        ah.huber_mean([])
    with pytest.raises(ValueError, match="at least 2 rows"):
        ah.huber_covariance([[1.0, 2.0]])


def clipped_at_level(offsets, level):
    def excess(log_threshold):
        return np.minimum((offsets / np.exp(log_threshold)) ** 4, 1).sum() - level

    threshold = np.exp(optimize.brentq(excess, -20, 20, xtol=1e-14))
    return np.clip(offsets, -threshold, threshold), threshold


@pytest.mark.parametrize("n", [21, 500])
def test_covariance_follows_its_definition(X, n):
    X = X[:n] + X[:n, :1] ** 2
    X[:2, 4] = 1e5, -1e6
    deviations, columns = [], []
    for x in X.T:
        offsets = x - censored_mean(x, np.log(n) + 2)
        top = np.sort(offsets**2)[::-1][: int(np.log(n)) + 1]
        sentinels = max(np.flatnonzero(top[:-1] > 20 * top[1:]) + 1, default=0)
        light, threshold = clipped_at_level(offsets, 2 + sentinels)
        threshold = max(threshold, 4 * np.sqrt(np.mean(light**2)))
        deviations.append(np.clip(offsets, -threshold, threshold).std(ddof=1))
        columns.append(clipped_at_level(offsets, np.log(n) + sentinels)[0])
    assert_allclose(
        ah.huber_covariance(X), np.corrcoef(columns) * np.outer(deviations, deviations), rtol=1e-8
    )


@pytest.mark.parametrize("n", [20, 60, 1000])
def test_variances_of_normal_data_are_the_samples(n):
    X = np.random.default_rng(n).standard_normal((n, 200))
    assert_allclose(np.diag(ah.huber_covariance(X)), X.var(axis=0, ddof=1), rtol=0.05)


def test_variances_of_five_normal_rows_are_right_on_average():
    X = np.random.default_rng(5).standard_normal((5, 2000))
    assert np.diag(ah.huber_covariance(X)).mean() == pytest.approx(X.var(axis=0, ddof=1).mean(), rel=0.05)


@pytest.mark.parametrize("sentinel", [999999, 1e300])
def test_log_n_sentinels_leave_a_covariance_near_the_clean_one(sentinel):
    X = correlated_rows(np.random.default_rng(8), 1100, np.array([[1, 0.8], [0.8, 1]]))
    clean = np.cov(X.T)
    X[:7, 0] = sentinel
    assert_allclose(ah.huber_covariance(X), clean, atol=0.3)


def test_more_huge_values_than_sentinels_count_in_full():
    x = np.random.default_rng(9).standard_normal(1100)
    x[:8] = 1e120
    assert ah.huber_covariance(x)[0, 0] == pytest.approx(x.var(ddof=1))


def test_an_entry_depends_on_its_two_columns_alone(X):
    assert_allclose(
        ah.huber_covariance(X[:, [3, 1]]), ah.huber_covariance(X)[np.ix_([3, 1], [3, 1])], rtol=1e-12
    )


@pytest.mark.parametrize("shrink", [None, "auto"])
def test_covariance_of_many_sorted_rows_is_accurate_and_ignores_their_order(shrink):
    rng = np.random.default_rng(2)
    X = rng.standard_normal((20_000, 3)) @ rng.standard_normal((3, 3))
    X[:, 0] = X[:, 0].round()
    covariance = ah.huber_covariance(X[np.argsort(X[:, 1])], shrink=shrink)
    assert_allclose(covariance, ah.huber_covariance(X, shrink=shrink), rtol=1e-12)
    assert_allclose(covariance, np.cov(X.T), atol=0.01 * covariance.max())


@pytest.mark.parametrize("shrink", [None, "auto"])
def test_rows_that_are_mostly_zero_keep_their_correlations(shrink):
    rng = np.random.default_rng(6)
    X = np.zeros((3000, 100))
    X[:300] = 1 + rng.standard_normal((300, 100))
    assert ah.huber_covariance(X, shrink=shrink).mean() == pytest.approx(np.cov(X.T).mean(), rel=0.05)


def test_covariance_beats_the_sample_covariance_under_heavy_tails():
    X = np.random.default_rng(3).standard_t(3, (200, 50))
    truth = 3 * np.eye(50)
    assert np.linalg.norm(ah.huber_covariance(X) - truth) < 0.8 * np.linalg.norm(np.cov(X.T) - truth)


def test_covariance_follows_units_and_is_positive_semi_definite():
    X = np.random.default_rng(4).standard_t(2, (15, 30))
    X[:, 3] = 1
    units = np.logspace(-100, 100, 30)
    covariance = ah.huber_covariance(X)
    assert_allclose(ah.huber_covariance(X * units) / np.outer(units, units), covariance, atol=1e-9)
    assert_array_equal(covariance, covariance.T)
    assert_array_equal(covariance, ah.huber_covariance(X, psd=True))
    assert np.linalg.eigvalsh(covariance)[0] > -1e-10
    assert not covariance[3].any()


@pytest.mark.parametrize("n", [2, 3, 15])
def test_a_shrunk_covariance_is_positive_definite_with_more_columns_than_rows(n):
    X = np.random.default_rng(n).standard_t(2, (n, 30))
    covariance = ah.huber_covariance(np.column_stack([X, X[:, 0], np.ones(n)]), shrink="auto")
    deviations = np.sqrt(np.diag(covariance)[:-1])
    assert np.linalg.eigvalsh(covariance[:-1, :-1] / np.outer(deviations, deviations))[0] > 0.99 / n
    assert not covariance[-1].any()


def test_shrinking_leaves_columns_in_different_units_their_variances(X):
    X *= np.logspace(-6, 6, 5)
    shrunk = ah.huber_covariance(X, shrink="auto")
    assert_allclose(np.diag(shrunk), np.diag(ah.huber_covariance(X)), rtol=0.01)
    assert_allclose(ah.huber_covariance(X * 1e9, shrink="auto"), 1e18 * shrunk, rtol=1e-9)


@pytest.mark.parametrize("df,most", [(np.inf, 1.05), (4, 0.9)])
def test_shrinking_matches_or_beats_ledoit_and_wolf(df, most):
    rng = np.random.default_rng(7)
    truth = linalg.toeplitz(0.8 ** np.arange(100))
    errors = []
    for _ in range(20):
        X = correlated_rows(rng, 60, truth, df)
        estimates = ah.huber_covariance(X, shrink="auto"), ledoit_wolf(X)[0]
        errors.append([np.linalg.norm(estimate - truth) for estimate in estimates])
    ours, theirs = np.mean(errors, axis=0)
    assert ours < most * theirs


@pytest.mark.parametrize(
    "estimate", [ah.huber_mean, ah.huber_covariance, partial(ah.huber_covariance, shrink="auto")]
)
def test_types_layouts_and_threads_change_nothing(estimate):
    rng = np.random.default_rng(5)
    X = (rng.lognormal(3, 1, (6000, 20)) * (rng.random((6000, 20)) < np.linspace(0, 1, 20))).round()
    expected = estimate(X, n_jobs=1)
    assert_array_equal(estimate(X, n_jobs=3), expected)
    dense = (np.asfortranarray(X), X.astype(np.float32), X.astype(int), X.astype(">f8"), X[::-1])
    for held in (*dense, sparse.csr_array(X), sparse.csc_array(X)):
        assert_allclose(estimate(held), expected, rtol=1e-11)


def test_frames_keep_their_labels(X):
    frame = pd.DataFrame(X, columns=list("abcde"))
    assert ah.huber_mean(frame)["c"] == pytest.approx(ah.huber_mean(frame["c"]))
    assert ah.huber_mean(frame, axis=1).index.equals(frame.index)
    assert ah.huber_covariance(frame).loc["b", "d"] == ah.huber_covariance(X)[1, 3]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 499])
def test_missing_values_are_located(X, bad, row):
    X[row, 2] = bad
    for call in (ah.huber_mean, ah.huber_covariance, lambda x: ah.huber_mean(x, axis=1)):
        with pytest.raises(ValueError, match=f"at row {row}, column 2"):
            call(X)


def test_impossible_covariances_are_refused(X):
    with pytest.raises(TooLargeError, match="20000"):
        ah.huber_covariance(np.zeros((2, 200_000)))
    with pytest.raises(ValueError, match="overflows"):
        ah.huber_covariance(X * 1e200)
    with pytest.raises(ValueError, match="shrink must be None or 'auto'"):
        ah.huber_covariance(X, shrink=0.5)


def test_ctrl_c_stops_a_long_covariance(X):
    wide = np.tile(X.astype(np.float32), (8, 1200))
    timer = threading.Timer(0.1, signal.raise_signal, (signal.SIGINT,))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        ah.huber_covariance(wide)
    timer.join()
