"""Formulas give the fit of the design built by hand, on the complete rows."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import ahuber_cpp as ah

N = 300


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 100, N),
            "income": rng.lognormal(size=N),
            "plan": rng.choice(["basic", "free", "gold"], N),
            "site": rng.integers(1, 4, N),
            "family": np.arange(N) // 5,
            "w": rng.uniform(0.5, 2, N),
        },
        index=rng.integers(0, 50, N),
    )
    return frame.assign(spend=0.1 * frame.age + 3 * (frame.plan == "free") + rng.standard_t(2, N))


@pytest.fixture
def holes(data):
    frame = data.astype({"family": "Int64"})
    for row, column in [(0, "spend"), (7, "income"), (8, "plan"), (20, "w"), (299, "family")]:
        frame.iloc[row, frame.columns.get_loc(column)] = None
    return frame


@pytest.mark.parametrize(
    "formula",
    [
        "spend ~ age + plan",
        "spend ~ np.log(income) * C(plan) + C(site) + I(age ** 2)",
        "spend ~ 0 + plan + center(age):income",
        "spend ~ C(plan, Treatment('gold')) + C(site, Sum) + standardize(age)",
        "np.arcsinh(spend) ~ bs(age, df=4)",
        "spend ~ 1",
    ],
)
def test_least_squares_agrees_with_statsmodels_on_new_rows(data, formula):
    fit = ah.fit_formula(formula, data, tau=np.inf)
    new = data[data.plan == "free"].head(4).drop(columns="spend")
    expected = smf.ols(formula, data.reset_index(drop=True)).fit().predict(new.reset_index(drop=True))
    assert_allclose(fit.predict(new), expected, rtol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(new), expected, rtol=1e-6)


def test_incomplete_rows_are_dropped_with_their_weights_and_groups(holes):
    fit = ah.fit_formula("spend ~ income + plan", holes, weights="w", groups="family")
    rows = holes.dropna()
    design = np.column_stack([rows.income, rows.plan == "free", rows.plan == "gold"])
    expected = ah.fit(design, rows.spend.to_numpy(), weights=rows.w.to_numpy())
    assert (fit.n_dropped, fit.feature_names) == (5, ["income", "plan[T.free]", "plan[T.gold]"])
    assert "5 incomplete rows" in str(fit.summary())
    assert_allclose(fit.coef, expected.coef, rtol=1e-6)
    errors = expected.inference(cov_type="cluster", groups=rows.family.to_numpy()).bse
    assert_allclose(fit.inference().bse, errors, rtol=1e-5)
    for groups in ["family", holes.family, rows.family]:
        assert_allclose(fit.inference(cov_type="cluster", groups=groups).bse, errors, rtol=1e-5)


def test_groups_named_later_follow_the_rows_as_they_were_fitted(data):
    expected = ah.fit_formula("spend ~ age", data, groups="family").conf_int()
    fit = ah.fit_formula("spend ~ age", data)
    data["family"] = np.arange(N) % 7
    assert_allclose(fit.conf_int(groups="family"), expected)


@pytest.mark.parametrize("term", ["center(income)", "scale(income)", "poly(income, 2)", "bs(income, df=4)"])
def test_one_missing_value_costs_a_transform_one_row(holes, term):
    assert ah.fit_formula(f"spend ~ {term}", holes).n_dropped == 2


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: pl.DataFrame(frame.to_dict("list")),
        lambda frame: pl.DataFrame(frame.to_dict("list")).cast(
            {"plan": pl.Enum(["basic", "free", "gold", "x"])}
        ),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype(
            {"age": np.int8, "plan": pd.CategoricalDtype(["none", "basic", "free", "gold"])}
        ),
    ],
)
def test_any_table_gives_the_same_fit(data, convert):
    formula = "spend ~ I(age ** 2) + plan + C(site) + income"
    fit, expected = ah.fit_formula(formula, convert(data)), ah.fit_formula(formula, data)
    assert fit.feature_names == expected.feature_names
    assert_allclose(fit.predict(convert(data)), expected.predict(data), rtol=1e-9)


@pytest.mark.parametrize("trained", [bool, int, "boolean"])
@pytest.mark.parametrize("given", [bool, int, float])
def test_a_flag_may_be_spelt_differently_at_prediction(trained, given):
    table = pd.DataFrame({"y": [1, 2] * 3, "flag": pd.Series([0, 1] * 3, dtype=trained)})
    fit = ah.fit_formula("y ~ C(flag)", table)
    assert_allclose(fit.predict({"flag": np.array([0, 1], dtype=given)}), [1, 2])


def test_a_dot_leaves_out_weights_and_groups(data):
    table = data[["spend", "age", "income", "w", "family"]].rename(columns={"income": "net income"})
    fit = ah.fit_formula("spend ~ .", table, weights="w", groups="family")
    assert fit.feature_names == ["age", "net income"]
    assert_allclose(fit.predict(table), fit.intercept + table[["age", "net income"]].to_numpy() @ fit.coef)


def test_the_callers_constants_are_fixed_at_the_fit(data):
    knot, C, df = 50, 3, data.head()  # noqa: F841
    fit = ah.fit_formula("spend ~ np.maximum(age - knot, 0) + C(site) + bs(income, df=3)", data)
    before = fit.predict(data)
    knot = 0  # noqa: F841
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data), before)


def test_a_pickle_holds_no_rows_and_no_foreign_classes(data):
    def stored(frame):
        return pickle.dumps(ah.fit_formula("spend ~ center(age) + plan", frame, weights="w", groups="family"))

    small, large = stored(data), stored(pd.concat([data] * 20))
    assert len(large) < len(small) + 1000
    assert b"formulaic" not in small and b"pandas" not in small


def test_formulas_stored_in_format_1_predict_as_they_did():
    sample = pickle.loads((Path(__file__).parent / "samples" / "format_1_formulas.pickle").read_bytes())
    for stored, predictions in sample["fits"]:
        fit = pickle.loads(stored)
        if "^" in fit.formula:
            with pytest.raises(ValueError, match="exclusive or.*fit again"):
                fit.predict(sample["rows"])
        else:
            assert_allclose(fit.predict(sample["rows"]), predictions, err_msg=fit.formula)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.1}])
def test_prediction_uses_the_threads_that_it_was_given(data, options, monkeypatch):
    fit, counts = ah.fit_formula("spend ~ age", data, n_jobs=1, **options), []
    predict = ah._native.core.predict
    monkeypatch.setattr(
        ah._native.core, "predict", lambda *given: counts.append(given[-1]) or predict(*given)
    )
    fit.predict(data)
    fit.predict(data, n_jobs=3)
    assert counts == [1, 3]


def test_penalties_and_several_responses(data):
    sparse = ah.fit_formula("spend ~ age + plan + income", data, alpha="cv", groups="family")
    assert sparse.alpha > 0 and sparse.predict(data).shape == (N,)
    both = ah.fit_formula("spend + income ~ age + plan", data)
    assert_allclose(
        both.predict(data)[:, 1], ah.fit_formula("income ~ age + plan", data).predict(data), rtol=1e-5
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(plan="silver"), "unseen.*silver"),
        (lambda frame: frame.assign(site=9), "unseen.*9"),
        (lambda frame: frame.assign(age="old"), "age"),
        (lambda frame: frame.assign(plan=1.5), "plan"),
        (lambda frame: frame.drop(columns="age"), "age"),
        (lambda frame: frame.to_numpy(), "must be a data frame"),
    ],
)
def test_prediction_refuses_what_it_cannot_encode(data, change, message):
    with pytest.raises(ValueError, match=message):
        ah.fit_formula("spend ~ age + plan + C(site)", data).predict(change(data.head(3)))


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("age + plan", {}, "response ~ terms"),
        ("spend ~ agee", {}, "agee"),
        ("spend ~ (age", {}, "Cannot evaluate"),
        ("plan ~ age", {}, "must hold numbers"),
        ("spend ~ log(site - 1)", {}, r"log\(site - 1\) is infinite"),
        ("spend ~ I(age * np.nan)", {}, "no complete rows"),
        ("spend ~ age", {"weights": "ww"}, "weights is 'ww', which is not a column"),
        ("spend ~ age", {"weights": [1, 2]}, "300 entries"),
        ("spend ~ age", {"weights": pd.Series(np.ones(N))}, "different indexes"),
        (
            "spend ~ age",
            {"weights": -np.ones(N)},
            "weights is negative or infinite at the row of data labelled",
        ),
        ("spend ~ age", {"fit_intercept": False}, "set by the formula"),
    ],
)
def test_bad_formulas_are_named(data, formula, options, message):
    with pytest.raises(ValueError, match=message):
        ah.fit_formula(formula, data, **options)
