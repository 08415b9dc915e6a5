"""Effects after a bar equal dummies, in the fit and at new rows."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import ahuber_cpp as ah

N = 400


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    firm = np.arange(N) // 10
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=N) + firm / 20,
            "g": rng.choice(["a", "b", "c"], N),
            "firm": [f"firm {number}" for number in firm],
            "sector": firm % 2,
            "year": 2000 + np.arange(N) % 10,
        }
    )
    frame["y"] = 2 * frame.x + firm + rng.standard_t(3, N)
    return frame.assign(firm=frame.firm.mask(frame.index == 3))


@pytest.mark.filterwarnings("ignore::ahuber_cpp.AliasedWarning")
@pytest.mark.parametrize(
    ("formula", "dummies"),
    [
        ("y ~ x + g | firm + year", "y ~ x + g + firm + C(year)"),
        ("y ~ 0 + x + g | firm", "y ~ x + g + firm"),
        ("y ~ x | firm + sector:year", "y ~ x + firm + C(sector):C(year)"),
        ("y ~ x | firm + sector^year", "y ~ x + firm + C(sector):C(year)"),
        ("y ~ x:year | C(firm) + year", "y ~ x:year + firm + C(year)"),
        ("y ~ . - sector | firm + I(year // 5)", "y ~ x + g + firm + C(year // 5)"),
    ],
)
def test_absorbed_effects_equal_dummies(data, formula, dummies):
    fit, expected = ah.fit_formula(formula, data, tau=1.5), ah.fit_formula(dummies, data, tau=1.5)
    assert fit.n_dropped == 1
    assert_allclose(fit.coef, expected.coef[fit.feature_names], atol=1e-5)
    new = pl.from_pandas(data[::-1].assign(x=1.0))
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(new), expected.predict(new), atol=1e-4)


def test_a_column_that_the_effects_absorb_is_named_and_dropped(data):
    with pytest.warns(ah.AliasedWarning, match="absorbed effects.*: 'sector'") as caught:
        fit = ah.fit_formula("y ~ sector + x | firm", data)
    assert len(caught) == 1
    assert_allclose(fit.conf_int(), ah.fit_formula("y ~ x | firm", data).conf_int())


def test_an_unseen_level_is_an_error(data):
    with pytest.raises(ValueError, match="year has a level that is unseen by the fit: 1999"):
        ah.fit_formula("y ~ x | firm + year", data).predict(data.assign(year=1999))


def test_levels_that_no_rows_connect_have_no_prediction(data):
    data["year"] += 100 * data.sector
    fit = ah.fit_formula("y ~ x | firm + year", data)
    with pytest.warns(ah.AliasedWarning, match="NaN at 1 rows"):
        predictions = fit.predict({"x": 0.0, "firm": "firm 0", "year": [2001, 2101]})
    assert np.isnan(predictions).tolist() == [False, True]


def test_labels_are_given_again_after_a_fit_without_a_formula(data):
    rows = data.dropna()
    fit = ah.fit(rows[["x"]], rows.y, absorb=rows[["firm", "year"]])
    expected = ah.fit_formula("y ~ x | firm + year", data).predict(rows)
    assert_allclose(fit.predict(rows), expected)
    assert_allclose(fit.predict(rows[["x"]], absorb=rows[["year", "firm"]]), expected)
    assert_allclose(fit.predict(rows[["x"]].to_numpy(), absorb=rows[["firm", "year"]].to_numpy()), expected)
    with pytest.raises(ValueError, match=r"predict\(X, absorb="):
        fit.predict(rows[["x"]])


def test_several_responses_have_effects_of_their_own(data):
    both = ah.fit_formula("y + x ~ g | firm", data)
    assert_allclose(both.predict(data)[:, 1], ah.fit_formula("x ~ g | firm", data).predict(data), atol=1e-6)


def test_two_way_groups_may_be_named(data):
    rows = data.dropna()
    fit = ah.fit_formula("y ~ x", data, groups=["firm", "year"])
    assert_allclose(fit.conf_int(), ah.fit(rows.x, rows.y, groups=rows[["firm", "year"]]).conf_int())


def test_a_penalised_fit_refuses_them(data):
    with pytest.raises(ValueError, match="cannot absorb"):
        ah.fit_formula("y ~ x | firm", data, alpha=0.1)
