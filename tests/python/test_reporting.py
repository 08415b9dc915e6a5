"""Labels, tests of terms, measures of fit, average effects and fits side by side."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.metrics import r2_score

import ahuber_cpp as ah

RNG = np.random.default_rng(0)
N = 400
DATA = pd.DataFrame(
    {
        "age": RNG.uniform(20, 70, N),
        "kids": RNG.integers(0, 4, N),
        "treated": RNG.integers(0, 2, N),
        "region": RNG.choice(["east", "north", "west"], N),
        "w": RNG.uniform(0.2, 3, N),
    },
    index=[f"person {k}" for k in range(N)],
)
DATA["y"] = np.sin(DATA.age / 15) * (2 + DATA.treated) + (DATA.region == "west") + RNG.standard_t(3, N)
X = DATA[["age", "kids", "treated"]]


@pytest.mark.parametrize("frame", [lambda table: table, lambda table: pl.DataFrame(table.to_dict("list"))])
def test_results_of_frames_are_read_by_name(frame):
    fit, plain = ah.fit(frame(X), DATA.y.to_numpy()), ah.fit(X.to_numpy(), DATA.y.to_numpy())
    inference = fit.inference()
    assert type(plain.coef) is type(plain.conf_int()) is np.ndarray
    assert fit.coef["kids"] == inference.params["kids"] == pytest.approx(plain.coef[1])
    assert fit.conf_int()["kids", "upper"] == pytest.approx(plain.conf_int()[2, 1])
    assert inference.cov["age", "Intercept"] == pytest.approx(plain.inference().cov[1, 0])
    assert_array_equal(inference.pvalues[["treated", "age"]], np.asarray(inference.pvalues)[[3, 1]])
    assert list(fit.conf_int().to_pandas().index) == list(inference.bse.to_dict()) == inference.names
    assert "treated" in repr(fit.coef.round(2))
    assert pickle.loads(pickle.dumps(inference.tvalues))["age"] == inference.tvalues[1]
    with pytest.raises(KeyError, match="'height'"):
        fit.coef["height"]


@pytest.mark.parametrize(
    "use",
    [
        lambda a: a[0],
        lambda a: a[-1, 1],
        lambda a: a[::-1],
        lambda a: a[[2, 0]],
        lambda a: a[a > 0],
        lambda a: a[:, None],
        lambda a: a @ np.ones(2),
        lambda a: np.ones(4) @ a,
        lambda a: a - a[::-1],
        lambda a: a.sum(),
        lambda a: a.max(axis=0),
        lambda a: np.diff(a),
        lambda a: np.concatenate([a, a]),
        lambda a: next(iter(a)),
        np.asarray,
        np.linalg.norm,
        str,
        lambda a: repr(a.T),
    ],
)
def test_labelled_results_behave_as_arrays(use):
    labelled = ah.fit(X.set_axis([2, 0, 1], axis=1), DATA.y).conf_int()
    found, expected = use(labelled), use(np.array(labelled))
    assert_array_equal(found, expected)
    assert np.isscalar(found) == np.isscalar(expected)
    assert not getattr(found, "labels", ())


@pytest.mark.parametrize("index", [DATA.index, np.arange(N) // 3])
def test_results_for_rows_go_back_into_the_table(index):
    data = DATA.assign(age=DATA.age.mask(DATA.kids == 3)).set_axis(index)
    fit = ah.fit_formula("y ~ age + region", data)
    complete = (data.kids < 3).to_numpy()
    both = data.assign(**fit.per_row())
    assert_allclose(both.residuals[complete], data.y[complete] - fit.predict(data[complete]))
    assert both.fitted[~complete].isna().all()
    assert not both.clipped[~complete].any()
    assert fit.residuals.to_pandas().index.equals(data.index[complete])
    table = pl.DataFrame(data.to_dict("list"))
    assert_allclose(table.with_columns(**ah.fit_formula(fit.formula, table).per_row())["fitted"], both.fitted)


def test_residuals_need_no_new_fit_and_notice_changed_rows(monkeypatch):
    rows = X.to_numpy(copy=True)
    fit = ah.fit(rows, DATA.y.to_numpy())
    monkeypatch.delattr(ah._native.core, "fit")
    assert_allclose(fit.residuals, DATA.y - fit.predict(rows))
    rows[7, 1] += 1
    with pytest.raises(ValueError, match="changed since the fit"):
        _ = fit.residuals


def test_terms_are_tested_as_statsmodels_tests_them():
    formula = "y ~ C(region) * treated + bs(age, df=4)"
    ours = ah.fit_formula(formula, DATA, tau=np.inf).inference("HC1")
    theirs = smf.ols(formula, DATA).fit(cov_type="HC1", use_t=True).wald_test_terms(scalar=True).table
    table = ours.term_tests().to_frame()
    assert set(table.index) == set(theirs.index) - {"Intercept"}
    for term, row in table.iterrows():
        test = ours.wald_test(term.replace(" ", ""))
        assert (test.statistic, test.df_num) == (row["F"], theirs.df_constraint[term])
        assert test.statistic == pytest.approx(theirs.statistic[term])
        assert test.pvalue == pytest.approx(theirs.pvalue[term])
    assert ours.wald_test(["C(region)", "C(region):treated"]).df_num == 4
    with pytest.raises(ValueError, match=r"'height'.*term"):
        ours.wald_test("height")


def test_contrasts_are_matched_by_label():
    inference = ah.fit(X, DATA.y).inference()
    expected = inference.contrast([0, 2, 0, -1]).conf_int()
    labelled = pd.Series({"treated": -1, "Intercept": 0, "kids": 0, "age": 2})
    for given in (labelled, [labelled], labelled[["treated", "age"]], labelled.to_frame().T, dict(labelled)):
        assert_array_equal(inference.contrast(given).conf_int(), expected)
    assert inference.contrast(labelled.to_frame("gap").T).names == ["gap"]
    values = pd.Series({"kids": 0.1, "age": 0.0})
    assert inference.wald_test(["age", "kids"], values) == inference.wald_test(["age", "kids"], [0.0, 0.1])


def test_a_positional_level_under_a_half_is_taken_for_statsmodels_alpha():
    fit, many = ah.fit(X, DATA.y), ah.fit(X, DATA[["y", "w"]])
    estimates = fit.inference().contrast("age")
    for result in (fit, many, fit.inference(), many.inference(), estimates):
        with pytest.raises(ValueError, match=r"0\.95.*level=0\.05"):
            result.conf_int(0.05)
        assert (np.diff(result.conf_int(level=0.05)) < np.diff(result.conf_int(0.5))).all()
    with pytest.raises(ValueError, match=r"0\.95"):
        fit.summary(0.05)


def test_measures_of_fit():
    fit = ah.fit(X, DATA.y, weights=DATA.w)
    assert fit.r_squared == pytest.approx(r2_score(DATA.y, fit.predict(X), sample_weight=DATA.w))
    assert ah.fit(X, 1e200 * DATA.y, weights=DATA.w).r_squared == pytest.approx(fit.r_squared)
    constant = optimize.minimize_scalar(lambda level: DATA.w @ special.huber(fit.tau, DATA.y - level)).fun
    loss = DATA.w @ special.huber(fit.tau, DATA.y - fit.huber_intercept - X @ fit.huber_coef)
    assert fit.huber_r_squared == pytest.approx(1 - loss / constant)
    spellings = [ah.fit_formula(formula, DATA).r_squared for formula in ("y ~ region", "y ~ 0 + region")]
    assert spellings[0] == pytest.approx(spellings[1])


def test_a_pickle_with_intervals_prints_the_same_summary():
    fit = ah.fit(X, DATA.y)
    fit.conf_int()
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"truncate": 1.0}])
def test_an_average_effect_is_the_mean_change_in_predictions(options):
    fit = ah.fit_formula("y ~ bs(age, df=5) * treated + region * kids + I(kids**2)", DATA, **options)

    def mean(**changes):
        return np.average(
            fit.predict(DATA.assign(**changes)), weights=DATA.w if "weights" in options else None
        )

    assert fit.average_effect("treated").params[0] == pytest.approx(mean(treated=1) - mean(treated=0))
    assert fit.average_effect("age", [30, 60]).params[0] == pytest.approx(mean(age=60) - mean(age=30))
    assert fit.average_effect("kids", by=2).params[0] == pytest.approx(mean(kids=DATA.kids + 2) - mean())
    regions = fit.average_effect("region")
    assert regions.names == ["region: north vs east", "region: west vs east"]
    assert regions.params[1] == pytest.approx(mean(region="west") - mean(region="east"))
    inner = DATA.age.clip(DATA.age.min() + 1e-3, DATA.age.max() - 1e-3)
    slope = (mean(age=inner + 1e-4) - mean(age=inner - 1e-4)) / 2e-4
    assert fit.average_effect("age").params[0] == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_an_average_slope_has_the_interval_of_its_contrast(unit):
    data = DATA.assign(age=unit * DATA.age)
    fit = ah.fit_formula("y ~ age * treated + np.log(age)", data, groups=np.arange(N) // 8)
    contrast = {"age": 1, "age:treated": data.treated.mean(), "np.log(age)": (1 / data.age).mean()}
    assert_allclose(
        fit.average_effect("age").conf_int(), fit.inference().contrast(contrast).conf_int(), rtol=1e-6
    )


def test_without_a_formula_an_effect_is_the_columns_slope():
    fit = ah.fit(X, DATA.y)
    assert_allclose(
        fit.average_effect("age", cov_type="HC1").conf_int()[0], fit.conf_int(cov_type="HC1")["age"]
    )
    assert fit.average_effect(1, by=3).params[0] == pytest.approx(3 * fit.coef["kids"])


@pytest.mark.filterwarnings("ignore::ahuber_cpp.AliasedWarning")
@pytest.mark.parametrize(
    ("formula", "column", "message"),
    [
        ("y ~ age + I(age > 50)", "age", "jumps"),
        ("y ~ kids + I(kids >= 2)", "kids", "jumps"),
        ("y ~ age", "kids", "kids"),
        ("y ~ age", "y", "'y'"),
        ("y ~ I(2 * age + kids) + age + kids + kids:treated", "kids", "dropped"),
    ],
)
def test_effects_that_are_not_defined_are_refused(formula, column, message):
    with pytest.raises(ValueError, match=message):
        ah.fit_formula(formula, DATA).average_effect(column)


def test_fits_are_lined_up_by_name():
    short, long = ah.fit_formula("y ~ treated", DATA), ah.fit_formula("y ~ age + region + treated", DATA)
    clustered = long.inference(groups="kids")
    table = ah.compare({"short": short, "long": long, "by kids": clustered}, digits=6).to_frame()
    for heading, inference in {"long": long.inference(), "by kids": clustered}.items():
        for position, name in enumerate(inference.names):
            row = list(table.index).index(name)
            above, below = table[heading].iloc[row : row + 2]
            assert float(above.rstrip("*")) == pytest.approx(inference.params[position], rel=1e-5)
            assert above.count("*") == sum(inference.pvalues[position] < cut for cut in (0.05, 0.01, 0.001))
            assert float(below.strip("()")) == pytest.approx(inference.bse[position], rel=1e-5)
    assert table.loc["age", "short"] == ""
    assert list(table.loc["Standard errors"]) == ["HC3", "HC3", "cluster, 4 groups"]
    assert table.loc["R-squared", "by kids"] == table.loc["R-squared", "long"] != ""

    chosen = ah.compare([short, long], parameters={"region": "", "treated": "In 50% arm"}, level=0.9)
    assert list(chosen.labels[:6:2]) == ["region[T.north]", "region[T.west]", "In 50% arm"]
    assert r"In 50\% arm" in chosen.to_latex()
    with pytest.raises(ValueError, match="'height'"):
        ah.compare([short], parameters=["height"])
