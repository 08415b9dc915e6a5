"""Summaries, diagnostics, caching and pickles of unpenalised fits."""

import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ahuber_cpp as ah


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 2))
    return X, X @ [1, -2] + rng.lognormal(0, 1.5, 2000)


def test_summary_states_the_fit_and_its_intervals(data):
    X, y = data
    fit = ah.fit(pd.DataFrame(X, columns=["age", "<b>"]), y)
    summary = fit.summary(0.9)
    text = " ".join(str(summary).split())
    assert f"tau: {fit.tau:.4g} (auto" in text
    assert f"Rows clipped: {100 * fit.clipped.mean():.3g}%" in text
    assert f"moved the mean by {fit.intercept - fit.huber_intercept:+.4g}" in text
    assert "conditional mean" in text
    assert "huber" not in text
    assert "<b>" not in summary._repr_html_()
    frame = summary.to_frame()
    assert list(frame.index) == ["Intercept", "age", "<b>"]
    assert_array_equal(frame[["lower 90%", "upper 90%"]], fit.conf_int(0.9))
    assert_array_equal(frame["p-value"], fit.inference().pvalues)
    assert "40 groups" in str(fit.summary(groups=np.arange(2000) % 40))
    assert "Huber coefficients" in str(fit.summary(target="huber"))


def test_diagnostics(data):
    X, y = data
    fit = ah.fit(X, y)
    assert_allclose(fit.residuals, y - fit.intercept - X @ fit.coef, atol=1e-12)
    assert_array_equal(fit.fitted, fit.predict(X))
    assert_array_equal(fit.clipped, fit.huber_weights < 1)
    roots = np.sqrt(fit.huber_weights)
    reweighted = np.linalg.lstsq(np.c_[roots, X * roots[:, None]], y * roots, rcond=None)[0]
    assert_allclose(reweighted, np.r_[fit.huber_intercept, fit.coef], atol=1e-6)
    ladder = fit.ladder
    assert_array_equal(ladder.coefs[ladder.chosen], fit.coef)
    assert_allclose(ladder.coefs, [ah.fit(X, y, tau=tau).coef for tau in ladder.taus], atol=0.01)
    assert_array_equal(ah.fit(X, y, tau=3.0).ladder.coefs, ladder.coefs)


def test_rows_left_out_have_no_residual(data):
    X, y = data
    y[3] = np.nan
    fit = ah.fit(X, y, missing="drop")
    assert_array_equal(np.flatnonzero(np.isnan(fit.residuals)), [3])
    assert (fit.huber_weights[3], fit.clipped[3]) == (0, False)


@pytest.mark.parametrize("changed", ["X", "y", "weights"])
def test_changed_arrays_raise(data, changed):
    arrays = {"X": data[0], "y": data[1], "weights": np.ones(2000)}
    fit = ah.fit(**arrays)
    before = fit.inference("HC1")
    arrays[changed][777] *= 1.001
    for call in (fit.conf_int, fit.summary, lambda: fit.residuals, lambda: fit.clipped):
        with pytest.raises(ValueError, match="changed since the fit"):
            call()
    assert fit.inference("HC1") is before


def test_changed_groups_are_not_served_from_the_cache(data):
    fit, groups = ah.fit(*data), np.arange(2000) % 40
    assert fit.inference(groups=groups) is fit.inference("cluster", groups.copy())
    groups %= 20
    assert fit.inference(groups=groups).n_clusters == 20


def test_a_pickle_keeps_results_but_no_rows(data):
    X, y = data
    fit, groups = ah.fit(X, y), np.arange(2000) % 40
    bare = pickle.loads(pickle.dumps(fit))
    assert "compute them before pickling" in " ".join(str(bare.summary()).split())
    for call in (bare.conf_int, lambda: bare.residuals):
        with pytest.raises(ah.InferenceError, match="pickl"):
            call()
    text, clustered = str(fit.summary()), fit.conf_int(groups=groups)
    stored = pickle.dumps(fit)
    assert len(stored) < y.nbytes / 2
    loaded = pickle.loads(stored)
    assert str(loaded.summary()) == text
    assert_array_equal(loaded.conf_int(groups=groups), clustered)
    assert_array_equal(loaded.inference().predict(X).conf_int(0.8), fit.inference().predict(X).conf_int(0.8))


def test_an_inference_does_not_keep_the_rows_alive(data):
    X = data[0].copy()
    inference, reference = ah.fit(X, data[1]).inference(), weakref.ref(X)
    del X
    assert reference() is None
    assert inference.predict([[0, 0]]).params == inference.params[0]


def test_each_of_several_responses_gets_its_own_inference(data):
    X, y = data
    Y = pd.DataFrame({"spend": y, "visits": np.sqrt(np.abs(y))})
    Y.loc[:99, "visits"] = np.nan
    many = ah.fit(X, Y, missing="drop")
    singles = [ah.fit(X, y), ah.fit(X[100:], Y["visits"].to_numpy()[100:])]
    assert_allclose(many.conf_int(), [fit.conf_int() for fit in singles], atol=1e-6)
    assert_allclose(many.inference("HC1").bse, [fit.inference("HC1").bse for fit in singles], rtol=1e-6)
    assert_array_equal(many.clipped[100:, 1], singles[1].clipped)
    assert many.summary().to_frame().loc["visits: x1", "std err"] == many["visits"].inference().bse[2]


def test_one_exact_response_is_named_and_the_others_still_print(data):
    X, y = data
    many = ah.fit(X, np.c_[y, X[:, 0]])
    with pytest.warns(ah.InferenceWarning, match="1 of 2 .* 'y1': the fit is exact"):
        assert np.isnan(many.conf_int()).all(axis=(1, 2)).tolist() == [False, True]
    assert "the fit is exact" in " ".join(str(many.summary()).split())
    assert many.summary().to_frame().loc["y0: x0", "std err"] == many[0].inference().bse[1]


def test_bootstrap_progress_bar(data, capsys):
    ah.fit(*data).inference("bootstrap", n_boot=30, progress=True)
    assert "30/30" in capsys.readouterr().err


def test_a_formula_clusters_by_its_groups_even_after_pickling(data):
    X, y = data
    frame = pd.DataFrame(
        {"y": y, "age": X[:, 0], "family": np.arange(2000) // 4, "town": np.arange(2000) % 9}
    )
    frame.loc[:2, "age"] = np.nan
    fit, plain = ah.fit_formula("y ~ age", frame, groups="family"), ah.fit(X[3:, 0], y[3:])
    assert_allclose(fit.conf_int(cov_type="HC3"), plain.conf_int())
    with pytest.raises(ah.InferenceError, match="pickl"):
        pickle.loads(pickle.dumps(fit)).conf_int()
    assert_allclose(fit.conf_int(), plain.conf_int(groups=frame["family"][3:]))
    assert_allclose(fit.conf_int(groups="town"), plain.conf_int(groups=frame["town"][3:]))
    text = str(fit.summary())
    assert "1,997 (3 incomplete rows dropped)" in text
    assert "y ~ age" in text
    assert "cluster, 500 groups" in text
    loaded = pickle.loads(pickle.dumps(fit))
    assert str(loaded.summary()) == text
    assert loaded.inference(groups="town").n_clusters == 9
    assert_allclose(loaded.inference().predict(frame[3:9]).params, plain.predict(X[3:9, 0]))
