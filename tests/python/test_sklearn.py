"""The estimators follow scikit-learn's conventions and give what the functions give."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, ElasticNetCV, Lasso, LassoCV, LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import ahuber_cpp as ah
from ahuber_cpp.sklearn import AdaptiveHuberLasso, AdaptiveHuberLassoCV, AdaptiveHuberRegressor

CLASSES = [AdaptiveHuberRegressor, AdaptiveHuberLasso, AdaptiveHuberLassoCV]

RNG = np.random.default_rng(0)
X = RNG.standard_normal((120, 6))
Y = 1 + X[:, :3] @ [5, -2, 3] + RNG.standard_t(2, 120)
GROUPS = np.arange(120) // 10
WEIGHTS = RNG.integers(1, 4, 120).astype(float)


@parametrize_with_checks([cls() for cls in CLASSES])
def test_conventions(estimator, check, monkeypatch):
    # Without this, scikit-learn skips its array API check.
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


@pytest.mark.parametrize("cls", CLASSES)
def test_column_names_are_checked(cls):
    check_dataframe_column_names_consistency(cls.__name__, cls())


@pytest.mark.parametrize(
    ("cls", "function", "options"),
    [
        (AdaptiveHuberRegressor, ah.fit, {"tau": "tuning-free", "truncate": 2}),
        (AdaptiveHuberLasso, ah.fit_penalized, {"alpha": 0.1, "penalty": "mcp", "truncate": 2}),
        (AdaptiveHuberLassoCV, ah.fit_penalized, {"cv": 3, "rule": "1se", "random_state": 4}),
        (AdaptiveHuberLassoCV, ah.fit_penalized, {"penalty": "adaptive", "positive": True, "repeats": 2}),
        (AdaptiveHuberLasso, ah.fit_penalized, {"alpha": 0.1, "penalty": "adaptive", "positive": True}),
    ],
)
def test_estimators_equal_the_functions(cls, function, options):
    estimator = cls(**options).fit(X, Y, sample_weight=WEIGHTS)
    expected = function(X, Y, weights=WEIGHTS, weight_type="frequency", **options)
    assert_array_equal(estimator.coef_, expected.coef)
    assert_array_equal(estimator.predict(3 * X), expected.predict(3 * X))
    assert (estimator.intercept_, estimator.tau_) == (expected.intercept, expected.tau)


def test_an_infinite_threshold_gives_the_elastic_net():
    ours = AdaptiveHuberLasso(0.2, l1_ratio=0.6, tau=np.inf, standardize=False).fit(X, Y)
    assert_allclose(ours.coef_, ElasticNet(0.2, l1_ratio=0.6, tol=1e-12).fit(X, Y).coef_, atol=1e-4)


@pytest.mark.parametrize("cls", CLASSES)
def test_weights_that_total_one_count_as_the_rows_they_weigh(cls):
    assert_allclose(cls().fit(X, Y, np.full(120, 1 / 120)).coef_, cls().fit(X, Y).coef_, atol=1e-4)


@pytest.mark.parametrize(
    ("weights", "meaning"),
    [
        (WEIGHTS, "frequency"),
        (np.full(120, 10), "frequency"),
        (np.full(120, 11), "sampling"),
        (np.where(GROUPS < 3, 30, 0), "sampling"),
        (WEIGHTS + 0.5, "sampling"),
        (5000 * WEIGHTS, "sampling"),
    ],
)
def test_small_whole_weights_are_counts_and_others_are_relative(weights, meaning):
    other = "sampling" if meaning == "frequency" else "frequency"
    expected = {kind: ah.fit(X, Y, weights=weights, weight_type=kind).conf_int() for kind in (meaning, other)}
    assert not np.allclose(*expected.values())
    for given, kind in (("auto", meaning), (other, other)):
        estimator = AdaptiveHuberRegressor(weight_type=given).fit(X, Y, weights)
        assert_array_equal(estimator.result_.conf_int(), expected[kind])


@pytest.mark.parametrize("cls", CLASSES)
def test_a_scalar_weight_stands_for_every_row(cls):
    assert_array_equal(cls().fit(X, Y, 2).coef_, cls().fit(X, Y, np.full(120, 2)).coef_)
    with pytest.raises(ValueError, match="weight_type must be one of 'auto'"):
        cls(weight_type="counts").fit(X, Y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize(("cls", "peer"), [*zip(CLASSES, [LinearRegression, Lasso, LassoCV], strict=True)])
def test_one_column_of_y_gives_the_shapes_of_scikit_learns_counterpart(cls, peer):
    for y in (Y[:, None], pd.DataFrame(Y), Y[:, None].tolist()):
        ours, theirs = cls().fit(X, y), peer().fit(X, y)
        assert (ours.coef_.shape, ours.predict(X).shape) == (theirs.coef_.shape, theirs.predict(X).shape)
        assert_array_equal(ours.predict(X).ravel(), cls().fit(X, Y).predict(X))


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize("cls", CLASSES)
def test_each_target_is_fitted_as_if_alone(cls, table):
    targets = np.c_[Y, 100 * X[:, 4] - Y]
    both = cls().fit(X, table(targets))
    for k in range(2):
        alone = cls().fit(X, targets[:, k])
        assert_allclose(both.coef_[k], alone.coef_)
        assert_allclose(both.predict(X)[:, k], alone.predict(X))
        assert both.tau_[k] == pytest.approx(alone.tau_)


def test_no_cv_means_five_folds_and_a_generator_serves_every_target():
    assert AdaptiveHuberLassoCV(cv=None).fit(X, Y).alpha_ == AdaptiveHuberLassoCV(cv=5).fit(X, Y).alpha_
    for options in ({"cv": KFold(3).split(X)}, {"cv": KFold(3, shuffle=True)}, {"random_state": None}):
        assert_array_equal(*AdaptiveHuberLassoCV(**options).fit(X, np.c_[Y, Y]).coef_)


@pytest.mark.parametrize("shared", [0.0, 3.0])
def test_the_l1_ratio_is_chosen_as_scikit_learn_chooses_it(shared):
    rng = np.random.default_rng(1)
    wide = rng.standard_normal((60, 40)) + shared * rng.standard_normal((60, 1))
    y = (wide.mean(axis=1) if shared else 3 * wide[:, 0]) + 2 * rng.standard_normal(60)
    options = {"l1_ratio": [0.05, 1.0], "cv": KFold(4), "alphas": np.geomspace(30, 0.1, 30), "tol": 1e-7}
    ours = AdaptiveHuberLassoCV(tau=np.inf, standardize=False, **options).fit(wide, y)
    theirs = ElasticNetCV(max_iter=100_000, **options).fit(wide, y)
    assert ours.l1_ratio_ == theirs.l1_ratio_ == (0.05 if shared else 1.0)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    path = theirs.mse_path_[options["l1_ratio"].index(theirs.l1_ratio_)]
    assert_allclose(2 * ours.loss_path_, path, rtol=1e-3)


@pytest.mark.parametrize("category", [ConvergenceWarning, ah.ConvergenceWarning])
@pytest.mark.parametrize("cls", CLASSES)
def test_either_packages_filter_catches_a_failure_to_converge(cls, category):
    with pytest.warns(category) as caught:
        cls(tau=0.01, max_iter=1, **({"alpha": 1e-4} if cls is AdaptiveHuberLasso else {})).fit(X, Y)
    assert caught[0].filename == __file__


def test_aliased_columns_raise_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ah.AliasedWarning)
        pipeline = make_pipeline(OneHotEncoder(), AdaptiveHuberRegressor()).fit(GROUPS[:, None], Y)
    assert pipeline[-1].result_.aliased


def test_grid_search_over_a_pipeline_in_several_processes():
    pipeline = make_pipeline(StandardScaler(), AdaptiveHuberLasso())
    grid = {"adaptivehuberlasso__alpha": [30, 0.03]}
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2, error_score="raise").fit(X, Y)
    assert search.best_params_ == {"adaptivehuberlasso__alpha": 0.03}


def test_groups_and_weights_are_routed_to_the_inner_folds():
    with sklearn.config_context(enable_metadata_routing=True):
        lasso = AdaptiveHuberLassoCV(cv=GroupKFold(3)).set_fit_request(sample_weight=True)
        outer = cross_validate(
            make_pipeline(lasso.set_score_request(sample_weight=True)),
            *(X, Y),
            cv=GroupKFold(2),
            params={"groups": GROUPS, "sample_weight": WEIGHTS},
            return_estimator=True,
            return_indices=True,
            error_score="raise",
        )
    rows = outer["indices"]["train"][0]
    splits = list(GroupKFold(3).split(X[rows], groups=GROUPS[rows]))
    expected = AdaptiveHuberLassoCV(cv=splits).fit(X[rows], Y[rows], WEIGHTS[rows])
    assert_array_equal(outer["estimator"][0][-1].result_.cv.scores, expected.result_.cv.scores)


@pytest.mark.parametrize("cls", CLASSES)
def test_inputs_that_scikit_learn_would_let_through_are_refused(cls):
    with pytest.raises(ValueError, match="masked entry at row 2"):
        cls().fit(np.ma.masked_equal(X, X[2, 1]), Y)
    with pytest.raises(ValueError, match="different indexes"):
        cls().fit(pd.DataFrame(X), pd.Series(Y)[::-1])
    with pytest.raises(ValueError, match="different indexes"):
        cls().fit(pd.DataFrame(X), Y, pd.Series(WEIGHTS)[::-1])
    broken = sparse.coo_array(X)
    broken.row[0] = 2**30
    with pytest.raises(ValueError, match="out of range"):
        cls().fit(broken, Y)


def test_dask_input_is_never_gathered():
    with pytest.raises(ValueError, match="Dask"):
        AdaptiveHuberLassoCV().fit(da.from_array(X), da.from_array(Y))
