"""Formulas and frames that other tools get silently wrong."""

import datetime
import pickle
import threading
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ahuber_cpp as ah

N = 240


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=N),
            "z": rng.uniform(0, 10, N),
            "g": np.tile(["a", "b", "c"], N // 3),
            "h": rng.choice(["u", "v"], N),
        },
        index=rng.permutation(N) + 1000,
    )
    return frame.assign(y=2 * frame.x + frame.z + 3 * (frame.g == "b") + rng.standard_t(3, N))


def least_squares(formula, data, **options):
    return ah.fit_formula(formula, data, tau=np.inf, **options)


def assert_fits(fit, y, *columns):
    """Compare with numpy's least squares on columns that were made by hand."""
    X = np.column_stack([np.ones(len(y)), *columns])
    sizes = np.abs(X).max(axis=0)
    assert_allclose(np.r_[fit.intercept, fit.coef], np.linalg.lstsq(X / sizes, y)[0] / sizes, rtol=1e-6)


@pytest.mark.parametrize("term", ["I(p**3)", "I(p * p * p)", "np.power(p, 3)", "I(p^3)"])
def test_whole_numbers_do_not_overflow(data, term):
    data["p"] = (data.z * 5e5).astype(np.int32)
    fit = least_squares(f"y ~ {term}", data)
    assert_fits(fit, data.y, data.p.astype(float) ** 3)
    assert_array_equal(fit.predict({"p": [3_000_000]}), fit.predict({"p": [3e6]}))


def test_truth_values_add_as_numbers_and_combine_as_logic(data):
    data = data.assign(a=data.x > 0, b=data.z > 5)
    a, b = 1.0 * data.a, 1.0 * data.b
    for term, column in {
        "I(a + b)": a + b,
        "I(a - b)": a - b,
        "I((x > 0) + (z > 5))": a + b,
        "I(a & ~b)": a * (1 - b),
        "np.log1p(a)": np.log1p(a),
        "np.where(a, z, 0)": a * data.z,
    }.items():
        assert_fits(least_squares(f"y ~ {term}", data), data.y, column)


def test_labels_stay_whole_numbers(data):
    ids = pd.array([None, *(2**60 + np.arange(N - 1) % 2)], dtype="Int64")
    data = data.assign(id=ids, year=2000 + np.arange(N) % 20)
    for table in (data, pl.from_pandas(data)):
        names = least_squares("y ~ C(id) + C(year // 10)", table).feature_names
        assert names == [f"C(id)[T.{2**60 + 1}]", "C(year // 10)[T.201]"]


@pytest.mark.parametrize(
    "term", ["I(z > 5)", "bs(z, df=2, degree=0)", "C(z > 5)", "center(z)", "I(z - z.mean())"]
)
def test_no_term_hides_a_missing_value(data, term):
    data.iloc[:20, data.columns.get_loc("z")] = np.nan
    fit, expected = least_squares(f"y ~ {term}", data), least_squares(f"y ~ {term}", data.dropna())
    assert fit.n_dropped == 20
    assert_array_equal(fit.kept_rows, np.arange(20, N))
    assert_allclose(fit.predict(data), np.r_[np.full(20, np.nan), expected.fitted])


def test_a_null_in_an_arrow_dictionary_drops_its_row(data):
    labels = pa.array([None, *data.g[1:]]).dictionary_encode()
    fit = least_squares("y ~ g", pa.table({"y": data.y, "g": labels}))
    assert fit.n_dropped == 1
    assert_allclose(fit.fitted, least_squares("y ~ g", data[1:]).fitted)


def test_a_category_with_one_level_is_named(data):
    with pytest.warns(ah.AliasedWarning, match="one level: 'g'"):
        assert least_squares("y ~ x + g", data[data.g == "a"]).feature_names == ["x"]


def test_a_removed_term_drops_no_rows(data):
    assert least_squares("y ~ . - z", data.assign(z=np.nan)).n_dropped == 0


@pytest.mark.parametrize(
    "term",
    ["I(z - z.mean())", "I(z / np.std(z))", "C(z > z.median())", "I(center(z) * center(z))", "I(z / len(z))"],
)
def test_summaries_of_a_column_are_those_of_the_training_rows(data, term):
    fit = least_squares(f"y ~ {term}", data)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data[5:8]), fit.fitted[5:8])


@pytest.mark.parametrize(
    "term",
    [
        "pd.qcut(z, 4)",
        "pd.cut(z, 3)",
        "z.rank()",
        "lag(z)",
        "z.cumsum()",
        "I(z.groupby(g).transform('mean'))",
    ],
)
def test_a_term_that_depends_on_other_rows_fits_but_does_not_predict(data, term):
    fit = least_squares(f"y ~ {term}", data, context={"pd": pd})
    with pytest.raises(ValueError, match="depends on other rows.*make it a column") as error:
        fit.predict(data[:30])
    assert term in str(error.value)


def test_a_lag_does_not_reach_across_a_dropped_row(data):
    data.iloc[50, data.columns.get_loc("y")] = np.nan
    rows = data.assign(before=data.z.shift()).dropna()
    assert_fits(least_squares("y ~ lag(z)", data), rows.y, rows.before)


@pytest.mark.parametrize(
    "names",
    [
        ("cost ($)", "cost (%)"),
        ("Intercept", "class"),
        ("scale", "C"),
        ("a.b", "a"),
        ("µ", "μ"),
        ("1", "it's"),
    ],
)
def test_any_names_act_as_plain_ones(data, names):
    first, second = names
    renamed = data.rename(columns={"x": first, "z": second})
    for template in ["y ~ {} + {}", "y ~ scale({}) + scale({})", "y ~ C(g):I({} * {})"]:
        fit = least_squares(template.format(f"`{first}`", f"`{second}`"), renamed)
        expected = least_squares(template.format("x", "z"), data)
        assert_allclose(fit.coef, expected.coef)
        assert_allclose(pickle.loads(pickle.dumps(fit)).predict(renamed[:3]), expected.fitted[:3])
    assert least_squares("y ~ .", renamed[["y", first, second]]).feature_names == [first, second]


def test_names_need_no_quotes_where_r_needs_none(data):
    renamed = data.rename(columns={"g": "class", "z": "Sepal.Width", "x": "df"}).replace({"a": "a (old"})
    fit = least_squares("y ~ C(class, Treatment('a (old')) + log(Sepal.Width) + bs(df, df=3)", renamed)
    assert list(fit.terms) == ["C(class, Treatment('a (old'))", "log(Sepal.Width)", "bs(df, df=3)"]
    assert_allclose(fit.coef, least_squares("y ~ g + log(z) + bs(x, df=3)", data).coef)


@pytest.mark.parametrize("response", ["scale(y)", "I(y - z)", "center(Q('y')) + z"])
def test_a_dot_leaves_out_what_the_left_side_uses(data, response):
    fit = least_squares(f"{response} ~ .", data[["y", "x", "z"]])
    assert fit.feature_names == (["x"] if "z" in response else ["x", "z"])


def test_powers(data):
    assert_fits(least_squares("y ~ I(2 * z^2 + 1) + exp10(x)", data), data.y, 2 * data.z**2 + 1, 10**data.x)
    assert list(least_squares("y ~ (x + z)^2", data).terms) == ["x", "z", "x:z"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y - z ~ x", r"write I\(a - b\)"),
        ("y / z ~ x", r"write I\(a / b\)"),
        ("y ~ x + offset(z)", r"offset\(z\).*I\(y - z\)"),
        ("y ~ factor(g)", r"write C\(g\)"),
        ("y ~ I(z^x)", r"write \*\*"),
        ("y ~ x + y", "also on the right"),
        ("y ~ x + (1 | g)", "Cannot evaluate the formula"),
        ("y ~ x +", "Cannot evaluate the formula"),
        ("y ~ `no such`", "no column named 'no such'"),
        ("y ~ x | g | h", "must have the form"),
        ("y ~ C(g, Treatment('q'))", r"C\(g, Treatment\('q'\)\).*not among"),
    ],
)
def test_what_cannot_be_meant_gets_a_plain_message(data, formula, message):
    with pytest.raises(ValueError, match=message) as error:
        ah.fit_formula(formula, data)
    assert "\x1b" not in str(error.value)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t,
        lambda t: t.as_unit("s"),
        lambda t: t.tz_localize("Asia/Tokyo"),
        lambda t: t.date,
        lambda t: t.to_period("D"),
        lambda t: t - t[0],
        lambda t: (t - t[0]).to_pytimedelta(),
    ],
)
def test_dates_have_one_slope_per_day(data, convert):
    days = np.arange(N) % 60
    data["t"] = convert(pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))
    slope = np.polyfit(days, data.y, 1)[0]
    tables = (
        [data] if isinstance(data.t.dtype, pd.PeriodDtype) else [data, pl.from_pandas(data), pa.table(data)]
    )
    for table in tables:
        for term in ("t", "center(t)"):
            fit = least_squares(f"y ~ {term}", table)
            assert_allclose(fit.coef, [slope])
            assert_allclose(fit.predict(data[:3]), fit.fitted[:3])


def test_dates_keep_their_parts(data):
    data["t"] = [datetime.date(2024, 1 + row % 3, 1) for row in range(N)]
    for term in ("C(t.dt.month)", "C(t)"):
        fit = least_squares(f"y ~ {term}", data)
        assert_allclose(fit.predict(pl.from_pandas(data)), data.groupby("g").y.transform("mean"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*np.arange(N - 1) / 7, "n/a"], "numbers and the text 'n/a'"),
        ([*map(str, np.arange(N - 1) % 50), "about 7"], "numbers and the text 'about 7'"),
        ([*np.arange(N - 1) % 3, "?"], r"numbers and the text '\?'"),
        (list(map(str, np.arange(N) % 50 / 4)), "numbers stored as text"),
    ],
)
def test_numbers_read_as_text_are_refused(data, values, message):
    data["v"] = pd.Series(values, index=data.index, dtype=object)
    with pytest.raises(ValueError, match=f"'v' holds {message}.*to_numeric.*C\\(v\\)"):
        ah.fit_formula("y ~ v", data)
    assert len(least_squares("y ~ C(v)", data).coef) == len(set(values)) - 1


def test_a_scale_written_as_text_is_a_category(data):
    assert len(least_squares("y ~ v", data.assign(v=["1", "2", "3", "4+"] * (N // 4))).coef) == 3


def test_captured_objects_are_copied_and_no_table_is_stored(data):
    scores, other = {"a": 1, "b": 5, "c": 2}, pd.DataFrame({"z": np.arange(50_000.0)})
    fit = ah.fit_formula("y ~ g.map(scores) + I(z - other.z.mean())", data)
    before = fit.predict(data)
    scores["b"], other["z"] = 0, 0.0
    stored = pickle.dumps(fit)
    assert len(stored) < 10_000
    assert_array_equal(pickle.loads(stored).predict(data), before)


@pytest.mark.parametrize("term", ["g.map(held)", "g.map(nested['held'])", "local(z)"])
def test_what_a_pickle_cannot_hold_is_named(data, term):
    held = pd.Series({"a": 1, "b": 5, "c": 2})
    fit = ah.fit_formula(
        f"y ~ {term}", data, context={"held": held, "nested": {"held": held}, "local": lambda z: z**2}
    )
    assert_allclose(fit.predict(data[:3]), fit.fitted[:3])
    with pytest.raises(pickle.PicklingError, match="uses '(held|nested|local)'.*column of data"):
        pickle.dumps(fit)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}])
def test_rows_of_no_weight_teach_nothing(data, options):
    data["w"] = 1.0 * (data.g != "a")
    data.iloc[1, [data.columns.get_loc("w"), data.columns.get_loc("z")]] = 0, 1e6
    formula = "y ~ g + bs(z, df=4) + center(x)"
    fit = ah.fit_formula(formula, data, weights="w", **options)
    expected = ah.fit_formula(formula, data[data.w > 0], **options)
    assert fit.feature_names == expected.feature_names
    assert_allclose(fit.coef, expected.coef, rtol=1e-5)
    with pytest.raises(ValueError, match="unseen by the fit: 'a'"):
        fit.predict(data[:1])


@pytest.mark.parametrize("formula", ["y ~ g * h", "y ~ C(g, Sum) * C(h, Helmert)", "y ~ 0 + g:h"])
@pytest.mark.parametrize("empty", ["au", "cv"])
def test_an_empty_cell_has_no_prediction(data, formula, empty):
    seen = data.g + data.h != empty
    with pytest.warns(ah.AliasedWarning, match="Dropped as aliased"):
        fit = least_squares(formula, data[seen])
    with pytest.warns(ah.AliasedWarning, match="prediction is NaN"):
        predictions = pickle.loads(pickle.dumps(fit)).predict(data)
    assert_allclose(predictions, data.groupby(["g", "h"]).y.transform("mean").where(seen))


def test_later_aliased_terms_are_dropped_by_name(data):
    data["months"] = 12 * data.z
    with pytest.warns(ah.AliasedWarning, match=r"earlier columns \('z'\): 'months'") as caught:
        fit = ah.fit_formula("y ~ z + months + g", data)
    assert [warning.filename for warning in caught] == [__file__]
    expected = ah.fit_formula("y ~ z + g", data)
    assert fit.terms == {"z": [0], "g": [1, 2]}
    assert_allclose(fit.conf_int(), expected.conf_int())
    assert_allclose(fit.predict(data.assign(z=500, months=6000)), expected.predict(data.assign(z=500)))


def test_new_rows_in_any_shape(data):
    fit = ah.fit_formula("y ~ log(z) + g", data)
    for row in (data.iloc[0], data.iloc[0].to_dict()):
        assert_allclose(fit.predict(row), fit.fitted[:1])
    assert np.isnan(fit.predict({"z": [None, 1.0], "g": ["a", None]})).all()
    assert fit.predict(data[:0]).shape == (0,)
    with pytest.raises(ValueError, match="'z' held numbers in the fit, but now holds text, such as '1.5'"):
        fit.predict({"z": "1.5", "g": "a"})
    single = ah.fit_formula("y ~ x", data)
    assert_allclose(single.predict(data.x), single.fitted)
    plain = ah.fit(data[["x", "z"]], data.y)
    assert_allclose(plain.predict(data.iloc[0]), plain.fitted[:1])


def test_ordered_categories_keep_their_order_in_new_rows(data):
    fit = ah.fit_formula("y ~ I(g > 'c')", data.astype({"g": pd.CategoricalDtype(list("bca"), ordered=True)}))
    assert_allclose(fit.predict(data), fit.fitted)


def test_threads_always_see_an_unseen_level(data):
    fit, filters, outcomes = ah.fit_formula("y ~ g", data), list(warnings.filters), set()

    def predict(level):
        for _ in range(40):
            try:
                outcomes.add((level, len(fit.predict({"g": [level]}))))
            except ValueError:
                outcomes.add((level, "error"))

    threads = [threading.Thread(target=predict, args=(level,)) for level in ("a", "new")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert outcomes == {("a", 1), ("new", "error")}
    assert warnings.filters == filters


def test_each_response_predicts_with_its_own_truncation(data):
    data.iloc[:4, data.columns.get_loc("x")] = 80
    data["other"] = 3 * data.x + data.z
    fit = ah.fit_formula("y + other ~ x + C(g)", data, truncate="auto")
    assert not np.array_equal(fit[0].bounds or (), fit[1].bounds or ())
    assert_allclose(fit.predict(data), fit.fitted)


@pytest.mark.parametrize("options", [{"tau": 2.0}, {"tau": 2.0, "truncate": 2}, {"tau": 2.0, "alpha": 0.01}])
def test_many_levels_give_a_sparse_matrix_and_the_same_fit(options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"firm": np.arange(1200) % 60, "x": rng.normal(size=1200), "y": rng.standard_t(3, 1200)}
    )
    fit = ah.fit_formula("y ~ C(firm) * x", data, **options)
    dummies = 1.0 * (data.firm.to_numpy()[:, None] == np.arange(1, 60))
    X = np.column_stack([dummies, data.x, dummies * data.x.to_numpy()[:, None]])
    expected = (ah.fit_penalized if "alpha" in options else ah.fit)(X, data.y.to_numpy(), **options)
    assert sparse.issparse(fit._matrix(data))
    assert_allclose(fit.predict(data), expected.predict(X), atol=1e-4)


def test_too_many_columns_are_refused_before_they_are_made():
    rows = np.arange(3000)
    with pytest.raises(MemoryError, match="9,000,000 columns.*absorb"):
        ah.fit_formula("y ~ 0 + C(a):C(b)", {"y": rows, "a": rows, "b": rows})
