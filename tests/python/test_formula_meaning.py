"""Spellings and tables whose meaning is easy to mistake get the right answer, or a message."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import ahuber_cpp as ah

N = 240


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    columns = {"x": rng.standard_normal(N), "z": rng.uniform(1, 10, N), "k": rng.integers(2, 6, N)}
    columns |= {"g": rng.choice(list("abc"), N), "h": rng.choice(list("uv"), N), "firm": np.arange(N) // 12}
    frame = pd.DataFrame(columns).assign(t=pd.date_range("2020-01-01", periods=N, freq="5h", tz="Asia/Tokyo"))
    return frame.assign(y=2 * frame.x + frame.z + 3 * (frame.g == "b") + rng.standard_normal(N))


def within(z, g):
    return z.groupby(g).apply(lambda part: part - part.mean()).droplevel(0)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("(y - x) ~ z", "not arithmetic"),
        ("(y / z) ~ x", "not arithmetic"),
        ("y ~ within(z, g)", "another order"),
    ],
)
def test_what_would_be_misread_is_refused(data, formula, message):
    with pytest.raises(ValueError, match=message):
        ah.fit_formula(formula, data)


@pytest.mark.parametrize(
    ("term", "values"),
    [("log(z, k)", lambda d: np.log(d.z) / np.log(d.k)), ("z.where(b, 0)", lambda d: d.z * (d.x > 0))],
)
def test_terms_equal_the_columns_that_they_spell(data, term, values):
    data = data.assign(b=data.x > 0, spelt=values)
    assert_allclose(ah.fit_formula(f"y ~ {term}", data).coef, ah.fit_formula("y ~ spelt", data).coef)


@pytest.mark.parametrize("write", ["${:.2f}".format, "{:,.0f}".format, "{:.1f}%".format])
def test_decorated_numbers_do_not_become_dummies(data, write):
    with pytest.raises(ValueError, match="stored as text"):
        ah.fit_formula("y ~ price", data.assign(price=(1e6 * data.z).map(write)))


def test_dates_as_text_do_not_become_dummies(data):
    days = pd.date_range("2020-01-01", periods=N).strftime("%Y-%m-%d")
    with pytest.raises(ValueError, match="stored as text"):
        ah.fit_formula("y ~ day", data.assign(day=days))


def test_rows_of_no_weight_teach_no_mean(data):
    weights = np.arange(N) >= 20
    spoiled = data.assign(z=data.z.where(weights, 1e6))
    found = ah.fit_formula("y ~ I(z - z.mean())", spoiled, weights=1.0 * weights)
    assert found.intercept == pytest.approx(ah.fit_formula("y ~ I(z - z.mean())", data[weights]).intercept)


def test_splits_count_the_rows_of_the_data(data):
    gaps = data.assign(z=data.z.where(np.arange(N) >= 20))
    found = ah.fit_formula("y ~ x + z", gaps, alpha="cv", cv=[(np.arange(100), np.arange(100, N))])
    expected = ah.fit_formula("y ~ x + z", data[20:], alpha="cv", cv=[(np.arange(80), np.arange(80, N - 20))])
    assert_allclose(found.cv.scores, expected.cv.scores)


def test_new_rows_are_read_in_the_time_zone_and_by_the_names_of_the_fit(data):
    fit = ah.fit_formula("y ~ t.dt.hour", data)
    assert_allclose(fit.predict(data.assign(t=data.t.dt.tz_convert("UTC"))), fit.fitted)
    fit = ah.fit(data[["x"]], data.y)
    assert_allclose(fit.predict(data.x), fit.fitted)
    with pytest.raises(ValueError, match="lacks columns"):
        fit.predict(data.z)


def test_an_empty_cell_has_no_prediction_beside_absorbed_effects(data):
    empty = (data.g == "c") & (data.h == "v")
    with pytest.warns(ah.AliasedWarning):
        assert np.array_equal(np.isnan(ah.fit_formula("y ~ g * h | firm", data[~empty]).predict(data)), empty)


@pytest.mark.parametrize("absorbed", ["g", "C(g)", "g:h"])
def test_an_absorbed_column_has_no_average_effect(data, absorbed):
    with pytest.raises(ah.InferenceError, match="absorbed"):
        ah.fit_formula(f"y ~ x + x:g | {absorbed}", data).average_effect("g")


def test_hac_errors_follow_time_however_it_is_held(data):
    data = data.assign(y=data.y + np.sin(np.arange(N) / 5), x=data.x + np.sin(np.arange(N) / 5))
    expected = ah.fit(data[["x"]], data.y).inference(maxlags=6).bse
    names = [f"period {row}" for row in range(N)]
    mixed = data.assign(name=names).sample(frac=1, random_state=0)
    indexed = mixed.set_index(["g", "t"])
    assert_allclose(ah.fit(indexed[["x"]], indexed.y).inference(maxlags=6).bse, expected, rtol=1e-6)
    fit = ah.fit(mixed[["x"]], mixed.y)
    for time in (pd.Categorical(mixed.name, names, True), pl.Series(list(mixed.name), dtype=pl.Enum(names))):
        assert_allclose(fit.inference(maxlags=6, time=time).bse, expected, rtol=1e-6)
    with pytest.raises(ValueError, match="time holds text"):
        ah.fit(mixed[["x"]], mixed.y).inference(time=mixed.name)


def test_a_multi_index_gives_a_factor_for_each_level(data):
    labels = data[["firm", "g"]]
    found = ah.fit(data.x, data.y, absorb=pd.MultiIndex.from_frame(labels))
    assert_allclose(found.coef, ah.fit(data.x, data.y, absorb=labels).coef)


def test_a_polars_name_is_no_pattern(data):
    counts = [None, *data.k[1:].tolist()]
    fit = ah.fit_formula("y ~ `^k$`", pl.DataFrame({"y": data.y.to_numpy(), "^k$": counts}))
    assert_allclose(fit.coef, ah.fit_formula("y ~ k", data[1:]).coef)
