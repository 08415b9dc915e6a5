"""Ordinary inputs that break Huber lasso solvers."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import sample
from penalized_oracle import violations, worst_violation
from scipy import sparse

import ahuber_cpp as ah

pytestmark = pytest.mark.filterwarnings("error::ahuber_cpp.ConvergenceWarning", "error::RuntimeWarning")
SLOPES = np.arange(1.0, 6)
X, y = sample()


@pytest.mark.parametrize(("unit", "offset"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_units_of_y_and_x(unit, offset):
    moved = X * [1e-6, 1e6, 1, 1e5, 1] + [0, 0, 0, 1.7e9, 0]
    for matrix in (moved, sparse.csr_array(moved)):
        predictions = (ah.fit_penalized(matrix, unit * y + offset).predict(moved) - offset) / unit
        assert_allclose(predictions, ah.fit_penalized(X, y).predict(X), atol=1e-5)


def test_ill_conditioned_columns():
    years = np.linspace(1990, 2025, 500)
    for powers in (years[:, None] ** [1, 2, 3], ((years - 1990) / 35)[:, None] ** np.arange(1, 9)):
        response = np.sin(years / 6) + 0.1 * (y - X @ SLOPES)
        path, means = ah.fit_path(powers, response, tau=0.2), powers.mean(axis=0)
        # Against uncentred years, the intercept's last bit alone would count as a violation.
        intercepts = path.intercepts + path.coefs @ means
        assert violations(powers - means, response, path.coefs, intercepts, path.alphas, 0.2).max() <= 1e-4
        basis = np.linalg.qr(powers - powers.mean(axis=0))[0]
        unpenalized = ah.fit_penalized(powers, response, alpha=0.0, tau=0.2).predict(powers)
        assert_allclose(unpenalized, ah.fit(basis, response, tau=0.2).predict(basis), atol=1e-4)


@pytest.mark.parametrize("tau", ["auto", np.inf])
def test_signal_a_million_times_the_noise(tau):
    assert_allclose(
        ah.fit_penalized(X, y + 1e6 * X[:, 0], tau=tau).coef - [1e6, 0, 0, 0, 0], SLOPES, atol=0.25
    )


def test_duplicate_zero_and_constant_columns():
    wider = np.column_stack([X, X[:, 0], np.zeros(500), np.full(500, 0.1)])
    fit = ah.fit_penalized(wider, y, alpha=0.01, tau=2.0)
    assert_array_equal(fit.coef[6:], 0)
    assert_allclose(fit.predict(wider), ah.fit_penalized(X, y, alpha=0.01, tau=2.0).predict(X), atol=1e-7)


def test_rare_dummy_on_an_outlier_and_leverage_rows():
    wider, raised = np.column_stack([X, np.arange(500) < 2]), y + 1e3 * (np.arange(500) == 0)
    assert worst_violation(wider, raised, ah.fit_path(wider, raised, tau=1.0)) <= 1e-4
    levered = X * np.where(np.arange(500) < 5, 1e4, 1)[:, None]
    response = y + (levered - X) @ SLOPES
    assert worst_violation(levered, response, ah.fit_path(levered, response, tau=1.0)) <= 1e-4
    off_plane = X * np.where(np.arange(500) < 5, 100, 1)[:, None]
    assert_allclose(ah.fit_penalized(off_plane, y, truncate="auto").coef, SLOPES, atol=0.25)


def test_no_noise():
    assert_allclose(ah.fit_penalized(X, 10 * X[:, 0]).coef, [10, 0, 0, 0, 0], atol=1e-6)
    constant = ah.fit_penalized(X, np.full(500, 7.0))
    assert constant.intercept == 7 and not constant.coef.any() and constant.tau > 0
    mostly_exact = np.where(np.arange(500) < 300, 1 + X @ SLOPES, y)
    assert_allclose(ah.fit_penalized(X, mostly_exact).coef, SLOPES, atol=1e-5)


def test_tied_y_with_no_noise_keeps_its_effect_at_a_given_alpha():
    dummy = 1.0 * (X[:, 0] > 0.5)
    fit = ah.fit_penalized(np.column_stack([dummy, X[:, 1:]]), dummy, alpha=0.1)
    assert fit.coef[0] == pytest.approx(1 - 0.1 / dummy.std(), abs=0.02)


@pytest.mark.parametrize("alpha", ["cv", 0.01])
def test_mostly_zero_revenue_keeps_its_effect(alpha):
    rng = np.random.default_rng(0)
    columns = np.column_stack([rng.random(8000) < 0.5, rng.standard_normal((8000, 4))])
    revenue = (rng.random(8000) < 0.04 + 0.04 * columns[:, 0]) * rng.lognormal(3, 0.8, 8000)
    fit = ah.fit_penalized(columns, revenue, alpha=alpha)
    difference = revenue[columns[:, 0] == 1].mean() - revenue[columns[:, 0] == 0].mean()
    assert fit.coef[0] == pytest.approx(difference, rel=0.3)
    assert fit.predict(columns).mean() == pytest.approx(revenue.mean(), rel=0.1)


@pytest.mark.parametrize("huge", [999999999, 1e15, 1e300])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.05}, {"rule": "1se"}])
def test_one_huge_value_is_like_a_large_one(huge, options):
    large, other = (ah.fit_penalized(X, np.r_[value, y[1:]], **options) for value in (1e3, huge))
    assert_allclose(other.predict(X), large.predict(X), atol=1e-5)


def test_one_huge_value_does_not_set_the_papers_levels():
    fits = [ah.fit_penalized(X, np.r_[value, y[1:]], tau="paper") for value in (1e15, 1e300)]
    assert fits[0].tau == pytest.approx(fits[1].tau) and fits[0].tau < 1e4


@pytest.mark.parametrize("raise_by", [1e3, 1e9])
@pytest.mark.parametrize("alpha", ["cv", 0.01])
def test_many_outliers(raise_by, alpha):
    raised = y + raise_by * (np.arange(500) < 100)
    with pytest.warns(ah.MeanShiftWarning, match="classical"):
        assert_allclose(ah.fit_penalized(X, raised, alpha=alpha).coef, SLOPES, atol=0.35)
    assert abs(ah.fit_penalized(X, raised, alpha=alpha, tau="classical").intercept - 1) < 1


@pytest.mark.parametrize("n", [1, 2, 3, 6, 7])
def test_tiny_samples(n):
    assert np.isfinite(ah.fit_penalized(X[:n], y[:n], alpha=0.1).predict(X)).all()
    assert ah.fit_path(X[:n], y[:n]).tau > 0
    if n < 5:
        with pytest.raises(ValueError, match=f"cv=5 needs at least 5 rows .* n_samples={n}"):
            ah.fit_penalized(X[:n], y[:n])
    else:
        assert ah.fit_penalized(X[:n], y[:n]).converged


@pytest.mark.parametrize("tau", [1e-6, 1e12, np.inf])
def test_extreme_tau(tau):
    path = ah.fit_path(X, y, tau=tau)
    assert worst_violation(X, y, path) <= 1e-4
    assert_allclose(path.coefs[-1], SLOPES, atol=0.25)


def test_hard_lassos():
    twins = X[:, :1] + 0.01 * X
    assert worst_violation(twins, y, ah.fit_penalized(twins, y, alpha=1e-6, tau=1.5)) <= 1e-4
    wide, response = sample(60, 200)
    assert worst_violation(wide, response, ah.fit_penalized(wide, response, alpha=1e-3, tau=1.5)) <= 1e-4


@pytest.mark.parametrize("options", [{}, {"standardize": False}, {"l1_ratio": 0.3}, {"penalty": "mcp"}])
def test_path_starts_where_the_first_column_enters(options):
    options = {"weights": np.arange(500) % 3, "penalty_factor": [0, 1, 2, 1, 0.5], **options}
    path = ah.fit_path(X * [1, 10, 0.1, 3, 1], np.exp(y / 5), **options)
    assert path.coefs[0, 0] != 0 and not path.coefs[0, 1:].any() and path.coefs[1, 1:].any()


def test_zero_weights_drop_rows_and_the_scale_of_weights_is_free():
    weights = np.r_[np.zeros(50), 1 + np.arange(450) % 3]
    spoilt = np.where(weights[:, None] > 0, np.c_[y, X], 1e6)
    fit = ah.fit_penalized(spoilt[:, 1:], spoilt[:, 0], weights=weights / weights.sum(), truncate=2.5)
    dropped = ah.fit_penalized(X[50:], y[50:], weights=weights[50:], truncate=2.5)
    assert_allclose(fit.predict(X), dropped.predict(X), atol=1e-7)


def spoil(array, position, value):
    array = array.copy()
    array[position] = value
    return array


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": spoil(X, (3, 2), np.nan)}, "X has NaN at row 3, column 2"),
        ({"X": spoil(X, (3, 2), np.inf), "truncate": (-1, 1)}, "X has inf at row 3, column 2"),
        ({"X": sparse.csc_array(spoil(X, (3, 2), np.nan))}, "X has NaN at row 3, column 2"),
        ({"X": X * 1e200}, "overflow"),
        ({"X": X[:, :0]}, "no columns"),
        ({"y": spoil(y, 4, np.inf)}, "y has inf at row 4"),
        ({"y": y[1:]}, "y has 499 rows"),
        ({"weights": np.zeros(500)}, "all zero"),
        ({"weights": spoil(np.ones(500), 2, -1)}, "negative"),
        ({"alpha": -1}, "alpha"),
        ({"alpha": "best"}, "alpha"),
        ({"alphas": [np.nan]}, "alphas"),
        ({"alphas": 0}, "alphas"),
        ({"alpha_min_ratio": 2}, "alpha_min_ratio"),
        ({"penalty": "l0"}, "penalty"),
        ({"l1_ratio": 1.5}, "l1_ratio"),
        ({"gamma": 3}, "gamma"),
        ({"penalty": "scad", "gamma": 2}, "gamma"),
        ({"penalty_factor": [1, 1]}, "penalty_factor"),
        ({"penalty_factor": [1, 1, 1, 1, -1]}, "penalty_factor"),
        ({"solver": "irls"}, "solver"),
        ({"rule": "2se"}, "rule"),
        ({"positive": "yes"}, "positive"),
        ({"positive": [True, False]}, "positive has 2 entries"),
        ({"positive": [0, 1, 2, 0, 0]}, "positive"),
        ({"repeats": 0}, "repeats"),
        ({"repeats": 2, "cv": [([0, 1], [2])]}, "repeats"),
        ({"cv": 1}, "cv"),
        ({"cv": 2.5}, "cv"),
        ({"cv": [([0, 1], [500])]}, "cv has a row number"),
        ({"cv": [([], [1])]}, "no weight on its training rows"),
        ({"groups": np.arange(500) % 3}, "5 groups"),
        ({"groups": [1, 2]}, "groups"),
        ({"random_state": "x"}, "random_state"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ah.fit_penalized(**{"X": X, "y": y, **options})


def test_a_path_too_large_to_hold_is_refused():
    with pytest.raises(ah.TooLargeError, match="fewer alphas"):
        ah.fit_path(X, y, alphas=10**9)
    with pytest.raises(ah.TooLargeError, match="fewer repeats"):
        ah.fit_penalized(X, y, repeats=10**9)


@pytest.mark.parametrize("options", [{"solver": "lamm"}, {}, {"penalty": "mcp"}])
def test_iteration_cap_warns(options):
    wide, response = sample(60, 200)
    with pytest.warns(ah.ConvergenceWarning, match="max_iter"):
        fit = ah.fit_penalized(wide, response, alpha=0.01, tau=1.0, max_iter=2, **options)
    assert not fit.converged and fit.optimality > 1e-4 and fit.n_iter == 2


@pytest.mark.parametrize("entry", [ah.fit_path, ah.fit_penalized])
def test_ctrl_c_stops_a_long_fit(entry):
    wide, response = sample(400, 1000)
    timer = threading.Timer(0.1, signal.raise_signal, (signal.SIGINT,))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        entry(wide, response, tau=0.01, solver="lamm", tol=1e-9, alpha_min_ratio=1e-4)
    timer.join()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("options", [{"alpha": 5e-3, "truncate": 3.0}, {"alphas": 12}])
def test_a_large_matrix_is_not_copied(options):
    # VmHWM starts afresh in a new program, whereas ru_maxrss is inherited. The copy shows that it can fail.
    script = f"""
import re, numpy as np, ahuber_cpp as ah
peak = lambda: 1024 * int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
rng = np.random.default_rng(0)
X = rng.random((125_000, 200))
y = X[:, :50] @ rng.random(50) + rng.standard_t(2, len(X))
before = peak()
assert ah.fit_penalized(X, y, n_jobs=2, **{options}).converged
assert peak() - before < 0.25 * X.nbytes, peak() - before
X.copy()
assert peak() - before > 0.9 * X.nbytes
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("options", [{}, {"alpha": 1e-4}, {"alpha": 0.0, "standardize": False}])
def test_a_column_that_is_constant_up_to_rounding_gets_zero(options):
    parts = np.random.default_rng(0).random((500, 7))
    sums = (parts / parts.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(sums) > 0
    for layout in (np.asarray, sparse.csr_array):
        fit = ah.fit_penalized(layout(np.c_[X, sums]), y, **options)
        assert fit.coef[5] == 0
        assert_allclose(fit.coef[:5], SLOPES, atol=0.25)


@pytest.mark.parametrize("rows", [500, 3000])
@pytest.mark.parametrize("share", [0.02, 0.1, 0.3])
def test_a_huge_effect_of_a_dummy_leaves_tau_with_the_noise(rows, share):
    columns, response = sample(rows)
    dummy = np.arange(rows) < share * rows
    fit = ah.fit_penalized(np.c_[columns, dummy], response + 1e8 * dummy)
    assert_allclose(fit.coef - [0, 0, 0, 0, 0, 1e8], [*SLOPES, 0], atol=1.2 if share < 0.1 else 0.5)
    assert fit.cv.taus[np.isfinite(fit.cv.taus)].min() < 10


@pytest.mark.parametrize("rows", [500, 3000])
@pytest.mark.parametrize("huge", [1e150, 1e200, 1e308])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.05}, {"truncate": 3.0}, {"tau": np.inf}])
def test_a_row_of_no_weight_may_hold_anything(rows, huge, options):
    columns, response = sample(rows)
    expected = ah.fit_penalized(columns[1:], response[1:], **options)
    columns[0], response[0] = huge * np.array([1, -1, 1, 0, 1]), -huge
    for layout in (np.asarray, np.asfortranarray, sparse.csr_array):
        fit = ah.fit_penalized(layout(columns), response, weights=np.arange(rows) > 0, **options)
        assert_allclose(fit.predict(10 * X), expected.predict(10 * X), atol=1e-6)
