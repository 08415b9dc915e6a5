"""The paper's two rules for tau, and truncate="auto"."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

import ahuber_cpp as ah

COEF = np.array([5.0, -2.0, 0.0, 0.0, 3.0])
CHOICES = [{"tau": "paper"}, {"tau": "lepski"}, {"truncate": "auto"}, {"tau": "paper", "truncate": "auto"}]


def sample(seed=0, n=500):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 5))
    return X, 1 + X @ COEF + rng.standard_t(3, n)


def corrupted(seed=0):
    X, y = sample(seed)
    X[np.random.default_rng(seed).random(X.shape) < 0.02] = 30
    return X, y


def error(fit):
    return np.linalg.norm(fit.coef - COEF)


def test_the_papers_recipe_keeps_the_constant_of_least_held_out_error():
    X, y = sample(n=90)
    y[:2] += [400, -250]
    taus = np.array([0.5, 1, 1.5]) * y.std() * np.sqrt(90 / np.log(90))
    folds = np.argsort(np.argsort(y)) % 3
    scores = [
        sum(
            np.abs(y - ah.fit(X[folds != k], y[folds != k], tau=tau).predict(X))[folds == k].sum()
            for k in range(3)
        )
        for tau in taus
    ]
    fit = ah.fit(X, y, tau="paper")
    assert fit.tau == pytest.approx(taus[np.argmin(scores)])
    assert fit.tau_rule == "paper"
    assert_allclose(fit.predict(X), ah.fit(X, y, tau=fit.tau).predict(X))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("leverage", [1, 40])
def test_lepski_keeps_the_least_threshold_consistent_with_the_larger(leverage, layout, monkeypatch):
    n = 4000
    X, y = sample(n=n)
    X[0, 2], y[0] = leverage, 1e4
    Z = np.c_[np.ones(n), (X - X.mean(axis=0)) / X.std(axis=0)]
    sigmas = np.sqrt(np.linalg.lstsq(Z, y, rcond=None)[1][0] / (n - 6)) / 3 * 1.5 ** np.arange(7)
    taus = sigmas * np.sqrt(n / np.log(n))
    fitted = [ah.fit(X, y, tau=tau).predict(X) for tau in taus]
    bounds = np.abs(Z @ linalg.inv(linalg.sqrtm(Z.T @ Z / n))).max() * sigmas * np.sqrt(6 * np.log(n) / n)

    def least(constant):
        gaps = [[np.sqrt(np.mean((later - one) ** 2)) for later in fitted] for one in fitted]
        return next(j for j in range(7) if all(gaps[j][k] <= constant * bounds[k] for k in range(j, 7)))

    assert ah.fit(layout(X), y, tau="lepski").tau == pytest.approx(taus[least(8)])
    # The paper's constant is so generous that the first threshold passes, so smaller ones try the rest.
    constants = np.geomspace(0.2, 0.002, 12)
    for constant in constants:
        monkeypatch.setattr("ahuber_cpp._tuning.selection._LEPSKI_CONSTANT", constant)
        assert ah.fit(layout(X), y, tau="lepski").tau == pytest.approx(taus[least(constant)])
    assert len(set(map(least, constants))) >= 4


def test_truncation_recovers_corrupted_entries():
    X, y = corrupted()
    fit = ah.fit(X, y, truncate="auto")
    assert error(fit) < 0.25 * error(ah.fit(X, y))
    assert_allclose(fit.predict(X), fit.intercept + np.clip(X, *fit.bounds) @ fit.coef)


@pytest.mark.filterwarnings("ignore:a few one-sided")
def test_truncation_recovers_far_rows_off_the_plane_and_spares_those_on_it():
    X, y = sample()
    far = X * np.where(np.arange(500) < 5, 100, 1)[:, np.newaxis]
    assert error(ah.fit(far, y, truncate="auto")) < 0.5
    assert ah.fit(far, y + (far - X) @ COEF, truncate="auto").bounds is None


@pytest.mark.filterwarnings("ignore:a few one-sided")
@pytest.mark.parametrize("huge", [1e15, 1e300])
def test_one_huge_value_does_not_hide_the_gain_from_truncation(huge):
    X, y = corrupted()
    y[0] = huge
    assert error(ah.fit(X, y, truncate="auto")) < 1


def test_frequency_weights_choose_the_truncation_of_repeated_rows():
    X, y = corrupted()
    counts = np.arange(500) % 4
    weighted = ah.fit(X, y, weights=counts, weight_type="frequency", truncate="auto")
    assert_allclose(weighted.bounds, ah.fit(X.repeat(counts, 0), y.repeat(counts), truncate="auto").bounds)


def test_truncation_costs_little_on_clean_columns():
    errors = [[error(ah.fit(*sample(seed), truncate=t)) for t in (None, "auto")] for seed in range(20)]
    plain, auto = np.mean(errors, axis=0)
    assert auto < 1.1 * plain


@pytest.mark.parametrize("options", CHOICES)
def test_choices_ignore_units_order_layout_and_weightless_rows(options):
    X, y = corrupted()
    expected = ah.fit(X, y, **options).coef
    units = np.logspace(-6, 6, 5)
    assert_allclose(ah.fit(X * units, 1e9 * (y + 50), **options).coef * units / 1e9, expected, atol=1e-6)
    assert_allclose(ah.fit(sparse.csc_array(X[::-1]), y[::-1], **options).coef, expected, atol=1e-6)
    weights = np.r_[np.zeros(7), np.full(500, 0.01)]
    padded = ah.fit(np.r_[X[:7], X], np.r_[np.full(7, 1e6), y], weights=weights, **options)
    assert_allclose(padded.coef, expected, atol=1e-6)


@pytest.mark.parametrize("options", CHOICES)
def test_each_response_gets_its_own_choice(options):
    X, y = corrupted()
    Y = np.c_[y, X @ COEF + y - sample()[0] @ COEF]
    fits = ah.fit(X, Y, **options)
    for k in range(2):
        single = ah.fit(X, Y[:, k], **options)
        assert_array_equal(fits.coef[k], single.coef)
        assert_allclose(fits.predict(X)[:, k], single.predict(X))


@pytest.mark.parametrize("options", CHOICES)
@pytest.mark.parametrize("n", [1, 2, 3, 6, 7, 50])
def test_exact_data_are_fitted_exactly_at_any_size(options, n):
    X, _ = sample(n=n)
    for y in (np.full(n, 4.0), X @ COEF) if n > 5 else (np.full(n, 4.0),):
        assert_allclose(ah.fit(X, y, **options).predict(X), y, atol=1e-8)


@pytest.mark.parametrize("options", CHOICES)
def test_bad_data_are_named(options):
    X, y = sample()
    with pytest.raises(ValueError, match="weights"):
        ah.fit(X, y, weights=np.zeros(500), **options)
    y[3] = np.nan
    with pytest.raises(ValueError, match="y has NaN at row 3"):
        ah.fit(X, y, **options)
