"""Intervals after a penalised fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ahuber_cpp as ah


def confounded(seed, n=150, d=60):
    """Column 1 drives column 0, and acts on y too weakly for a lasso of y to keep it."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    X[:, 0] = 0.9 * X[:, 1] + 0.45 * X[:, 0]
    return X, 2 * X[:, 0] - 0.4 * X[:, 1] + 3 * X[:, 5] + rng.standard_t(3, n)


def test_intervals_cover_where_a_refit_on_the_selected_columns_does_not():
    covered = []
    for seed in range(60):
        X, y = confounded(seed)
        fit = ah.fit_penalized(X, y, alpha=0.25, n_jobs=1)
        bounds = np.r_[fit.inference([0, 30]).conf_int(), ah.fit(X[:, fit.selected], y).conf_int()[[1]]]
        covered.append((bounds[:, 0] < [2, 0, 2]) & (bounds[:, 1] > [2, 0, 2]))
    true, null, naive = np.mean(covered, axis=0)
    assert min(true, null) >= 0.88
    assert naive < 0.5


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({"cov_type": "HC1"}, {"cov_type": "HC1"}),
        ({}, {"cov_type": "HC3"}),
        ({"maxlags": 3}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
        (
            {"groups": np.arange(150) // 2},
            {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(150) // 2}},
        ),
    ],
)
def test_least_squares_equals_statsmodels_on_both_selections(options, theirs):
    X, y = confounded(0)
    fit = ah.fit_penalized(X, y, alpha=0.6, tau=np.inf)
    assert list(fit.selected) == [0, 5]
    ours = fit.inference([30, 0], **options)
    for row, columns in enumerate(([30, 0, 5], [0, 1, 5])):
        expected = sm.OLS(y, sm.add_constant(X[:, columns])).fit(**theirs)
        assert_allclose([ours.params[row], ours.bse[row]], [expected.params[1], expected.bse[1]], rtol=1e-7)


def test_picks_that_fit_only_noise_are_not_controls():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 60))
    y = 2 * X[:, 0] + 3 * X[:, 5] + rng.standard_normal(150)
    fit = ah.fit_penalized(X, y, alpha=0.12, tau=np.inf)
    assert len(fit.selected) > 5
    expected = sm.OLS(y, sm.add_constant(X[:, [0, 5]])).fit(cov_type="HC3")
    assert_allclose(fit.inference([0]).bse, expected.bse[1], rtol=1e-7)


def test_units_layout_names_and_weightless_rows_change_nothing():
    X, y = confounded(1)
    expected = ah.fit_penalized(X, y, alpha=0.25).inference([0, 7]).conf_int()
    units = np.logspace(-6, 6, 60)
    scaled = ah.fit_penalized(X * units + 3 * units, y, alpha=0.25).inference([0, 7])
    assert_allclose(scaled.conf_int() * units[[0, 7], None], expected, rtol=1e-5)
    padded = sparse.csr_array(np.r_[X, 50 * X[:9]]), np.r_[y, np.full(9, 1e6)]
    weighted = ah.fit_penalized(*padded, alpha=0.25, weights=np.arange(159) < 150)
    assert_allclose(weighted.inference([0, 7]).conf_int(), expected, rtol=1e-5)
    named = ah.fit_penalized(pd.DataFrame(X).add_prefix("g"), y, alpha=0.25).inference(["g0", "g7"])
    assert_allclose(named.conf_int()["g7"], expected[1], rtol=1e-5)


def test_a_formula_gives_its_terms_and_its_groups():
    X, y = confounded(2, d=8)
    data = pd.DataFrame(X, columns=list("abcdefgh")).assign(
        y=y, arm=list("xyz") * 50, site=np.arange(150) // 5
    )
    data.loc[3, "b"] = np.nan
    fit = ah.fit_formula("y ~ .", data, groups="site", alpha=0.2)
    assert fit.inference("arm").names == ["arm[T.y]", "arm[T.z]"]
    assert_array_equal(fit.inference("a").bse, fit.inference("a", groups=data.site).bse)
    assert fit.inference("a").bse != fit.inference("a", "HC3").bse


def test_columns_that_the_data_cannot_separate_get_nan_and_a_reason():
    X, y = confounded(3)
    X[:, 9], X[:, 10] = X[:, 5], 4.0
    result = ah.fit_penalized(X, y, alpha=0.25).inference([0, 5, 10])
    assert list(np.isnan(result.pvalues)) == [False, True, True]
    assert "No standard error for 'x5', 'x10'" in repr(result)


def test_a_dense_fit_leaves_rows_for_the_residuals():
    X, y = confounded(4, n=40, d=200)
    fit = ah.fit_penalized(X, y, alpha=0.01, l1_ratio=0.2)
    assert len(fit.selected) > 40
    assert np.isfinite(fit.inference([0, 99]).conf_int()).all()


def test_pickles_keep_what_was_asked_and_changed_rows_are_noticed():
    X, y = confounded(5)
    fit = ah.fit_penalized(X, y, alpha=0.25)
    expected = fit.inference().conf_int()
    loaded = pickle.loads(pickle.dumps(fit))
    assert_array_equal(loaded.inference(fit.selected).conf_int(), expected)
    with pytest.raises(ah.InferenceError, match="before pickling"):
        loaded.inference([40])
    with pytest.raises(ValueError, match="under 60"):
        fit.inference([60])
    y[0] += 1
    with pytest.raises(ValueError, match="changed since the fit"):
        fit.inference([40])
