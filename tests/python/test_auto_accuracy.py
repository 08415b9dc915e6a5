"""The default threshold against the fixed rules, on seeded simulations."""

import numpy as np
import pytest

import ahuber_cpp as ah

pytestmark = pytest.mark.filterwarnings("ignore:a few one-sided")
# Skewed noise is clipped hard only beside a clear effect, which shows that it does not grow with the mean.
EFFECT = 5


def skewed(rng, X):
    return rng.lognormal(0, 1.5, len(X)) - np.exp(1.125)


def gross(rng, X, share=0.05, size=1000):
    return rng.standard_normal(len(X)) + size * (rng.random(len(X)) < share)


def varying(noise):
    return lambda rng, X: noise(rng, X) * np.exp(X[:, 0] / 2)


def slope_errors(noise, n, d, runs, taus):
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(runs):
        X = rng.standard_normal((n, d))
        y = EFFECT * X[:, -1] + noise(rng, X)
        errors.append([np.linalg.norm(ah.fit(X, y, tau=tau).coef - EFFECT * np.eye(d)[-1]) for tau in taus])
    return np.transpose(errors)


@pytest.mark.parametrize(("n", "d"), [(100, 5), (500, 1), (2000, 10)])
@pytest.mark.parametrize(
    ("noise", "most"),
    [
        pytest.param(lambda rng, X: rng.standard_normal(len(X)), 1.03, id="normal"),
        pytest.param(lambda rng, X: rng.standard_t(1.5, len(X)), 1.05, id="t"),
        pytest.param(skewed, 1.25, id="skewed"),
        pytest.param(varying(skewed), 1.3, id="skewed-varying"),
        pytest.param(varying(lambda rng, X: rng.standard_t(1.5, len(X))), 1.05, id="t-varying"),
    ],
)
def test_auto_is_near_the_best_rule(noise, most, n, d):
    auto, *others = slope_errors(noise, n, d, 150, ["auto", np.inf, "tuning-free", "classical"]).mean(axis=1)
    assert auto < most * min(others)


@pytest.mark.parametrize("d", [1, 5])
@pytest.mark.parametrize(("share", "size"), [(0.05, 1000), (0.2, 1e9), (0.1, 1e200)])
def test_gross_errors_seldom_raise_a_false_alarm(d, share, size):
    auto, classical = slope_errors(
        lambda rng, X: gross(rng, X, share, size), 500, d, 200, ["auto", "classical"]
    )
    assert np.mean(auto > 10 * classical.mean()) <= 0.01


def test_an_error_on_a_rare_dummy_raises_no_false_alarm():
    rng = np.random.default_rng(1)
    X = np.c_[rng.standard_normal(20_000), np.arange(20_000) < 4]
    y = EFFECT * X[:, 0] + gross(rng, X, share=0.002)
    y[0] = 1000
    assert np.abs(ah.fit(X, y).coef - [EFFECT, 0]).max() < 3


def test_bias_in_the_tails_alone_is_found():
    def noise(rng, X):
        tail = varying(lambda rng, X: rng.exponential(10, len(X)) * (rng.random(len(X)) < 0.1) - 1)
        return rng.standard_normal(len(X)) + tail(rng, X)

    auto, classical = slope_errors(noise, 30_000, 2, 8, ["auto", "classical"]).mean(axis=1)
    assert auto < 0.3 * classical


def test_error_falls_with_n_under_skew_of_varying_spread():
    errors = [slope_errors(varying(skewed), n, 2, 12, ["auto"]).mean() for n in (1000, 10_000, 100_000)]
    assert errors[2] < 0.6 * errors[1] < 0.36 * errors[0]


def test_many_ties_in_the_middle_do_not_collapse_the_slopes():
    rng = np.random.default_rng(2)
    x = rng.random(5000)
    y = (rng.random(5000) < 0.55) * (rng.standard_normal(5000) + x)
    assert ah.fit(x, y).coef[0] == pytest.approx(0.55, abs=0.15)


def test_the_choice_ignores_rotations_units_and_row_order():
    rng = np.random.default_rng(3)
    for _ in range(50):
        X = rng.standard_normal((400, 3))
        y, mixing = varying(skewed)(rng, X), rng.standard_normal((3, 3))
        moved = ah.fit((X @ mixing + 7)[::-1], (5 - 1e6 * y)[::-1])
        assert moved.tau == pytest.approx(1e6 * ah.fit(X, y).tau, rel=1e-5)


def test_gross_errors_are_kept_out_with_two_rows_to_a_slope():
    auto, classical = slope_errors(lambda rng, X: gross(rng, X, 0.08), 200, 100, 5, ["auto", "classical"])
    assert auto.mean() < 1.3 * classical.mean()


def test_repeated_rows_seldom_raise_a_false_alarm_given_their_groups():
    rng = np.random.default_rng(4)
    errors = []
    for _ in range(200):
        X = rng.standard_normal((1000, 3))
        y, counts = EFFECT * X[:, 0] + gross(rng, X), rng.integers(0, 5, 1000)
        fit = ah.fit(X, y, weights=counts, weight_type="frequency", groups=np.arange(1000))
        errors.append(np.abs(fit.coef - [EFFECT, 0, 0]).max())
    assert np.mean(np.array(errors) > 0.5) <= 0.01
