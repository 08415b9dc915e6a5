import signal
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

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
    assert ah.huber_mean(x) == pytest.approx(censored_mean(x, np.log(n)), rel=1e-8)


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
    assert ah.huber_covariance(x)[0, 0] == pytest.approx(x.var(ddof=1), rel=0.03)


def test_tiny_and_constant_samples():
    assert ah.huber_mean([3.5]) == 3.5
    assert ah.huber_mean([1, 2]) == 1.5
    assert ah.huber_mean(np.full(50, 0.1)) == 0.1
    assert_allclose(ah.huber_covariance([[0, 1, 7], [2, 0, 7]]), np.cov([[0, 2], [1, 0], [7, 7]]))
    with pytest.raises(ValueError, match="no values"):
        ah.huber_mean([])
    with pytest.raises(ValueError, match="at least 2 rows"):
        ah.huber_covariance([[1.0, 2.0]])


@pytest.mark.parametrize("n", [21, 40])
def test_covariance_is_the_huber_mean_over_all_pairs(X, n):
    first, second = np.triu_indices(n, 1)
    gaps = X[first, :3] - X[second, :3]
    level = len(gaps) * (2 * np.log(3) + np.log(n)) / n
    expected = [[censored_mean(a * b / 2, level) for a in gaps.T] for b in gaps.T]
    assert_allclose(ah.huber_covariance(X[:n, :3]), expected, rtol=1e-8)


def test_covariance_of_many_sorted_rows_is_accurate_and_ignores_their_order():
    rng = np.random.default_rng(2)
    X = rng.standard_normal((20_000, 3)) @ rng.standard_normal((3, 3))
    X[:, 0] = X[:, 0].round()
    covariance = ah.huber_covariance(X[np.argsort(X[:, 1])])
    assert_array_equal(covariance, ah.huber_covariance(X))
    assert_allclose(covariance, np.cov(X.T), atol=0.01 * covariance.max())


def test_covariance_beats_the_sample_covariance_under_heavy_tails():
    X = np.random.default_rng(3).standard_t(3, (200, 50))
    truth = 3 * np.eye(50)
    assert np.linalg.norm(ah.huber_covariance(X) - truth) < 0.8 * np.linalg.norm(np.cov(X.T) - truth)


@pytest.mark.parametrize("psd", [False, True])
def test_covariance_follows_units(psd):
    X = np.random.default_rng(4).standard_t(2, (15, 30))
    X[:, 3] = 1
    units = np.logspace(-6, 6, 30)
    covariance = ah.huber_covariance(X, psd=psd)
    assert_allclose(ah.huber_covariance(X * units, psd=psd) / np.outer(units, units), covariance, atol=1e-9)
    assert_array_equal(covariance, covariance.T)
    assert (np.linalg.eigvalsh(covariance)[0] > -1e-10) == psd
    assert not covariance[3].any()


@pytest.mark.parametrize("estimate", [ah.huber_mean, ah.huber_covariance])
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


def test_ctrl_c_stops_a_long_covariance(X):
    wide = np.tile(X, 800)
    timer = threading.Timer(0.1, signal.raise_signal, (signal.SIGINT,))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        ah.huber_covariance(wide)
    timer.join()
