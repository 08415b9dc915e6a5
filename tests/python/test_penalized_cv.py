"""Cross-validation of penalised fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from penalized_oracle import worst_violation
from scipy import sparse
from simulate import design, linear, raised
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, RepeatedKFold, TimeSeriesSplit

import ahuber_cpp as ah
from ahuber_cpp._data.inputs import prepare
from ahuber_cpp._tuning.folds import make_splits


def sample(n=100, d=200, noise="t1.5", seed=0, **options):
    return linear(np.random.default_rng(seed), n, d, noise, **options)[:3]


@pytest.mark.parametrize("rows", [100, 1500])
def test_infinite_tau_is_scikit_learns_cross_validation(rows):
    X, y, _ = sample(rows, 30, "normal")
    alphas = np.geomspace(3, 0.02, 20)
    fit = ah.fit_penalized(X, y, tau=np.inf, alphas=alphas, cv=KFold(5), standardize=False)
    other = LassoCV(alphas=alphas, cv=KFold(5), tol=1e-12).fit(X, y)
    assert fit.alpha == other.alpha_
    assert_allclose(fit.coef, other.coef_, atol=1e-8)
    assert_allclose(2 * fit.cv.fold_scores, other.mse_path_, rtol=1e-7)
    assert_allclose(2 * fit.cv.scores, other.mse_path_.mean(axis=1), rtol=1e-7)
    assert_allclose(2 * fit.cv.standard_errors, other.mse_path_.std(axis=1, ddof=1) / np.sqrt(5), rtol=1e-6)


@pytest.mark.parametrize("splitter", [KFold(4), TimeSeriesSplit(3)])
def test_each_fold_is_a_fit_of_its_own_rows(splitter):
    X, y, _ = sample(80, 40)
    options = {"tau": 1.5, "alphas": [0.8, 0.4, 0.2, 0.1], "truncate": 1.5}
    fit = ah.fit_penalized(X, y, cv=splitter, **options)
    losses, selected = [], []
    for train, test in splitter.split(X):
        path = ah.fit_path(X[train], y[train], **options)
        size = np.abs(y[test, None] - path.predict(X[test]))
        losses.append(np.where(size < 1.5, size**2 / 2, 1.5 * size - 1.125).mean(axis=0))
        selected.append(path.coefs[fit.cv.best] != 0)
    assert_allclose(np.diff(fit.cv.scores), np.diff(np.mean(losses, axis=0)), atol=1e-7)
    assert_array_equal(fit.selection_frequency, np.mean(selected, axis=0))


@pytest.mark.parametrize("tau", ["auto", "tuning-free", "classical", "paper", "lepski", 2.0])
@pytest.mark.parametrize("alpha", ["cv", 0.3])
def test_every_rule_gives_an_optimum_that_finds_the_signal(tau, alpha):
    X, y, _ = sample(noise="t3")
    fit = ah.fit_penalized(X, y, tau=tau, alpha=alpha)
    assert fit.converged and worst_violation(X, y, fit) <= 1e-4
    assert {0, 4} <= set(fit.selected) and 0 < fit.tau < np.inf
    assert ah.fit_path(X, y, tau=tau, alphas=3).converged


def test_result_holds_the_curve_and_the_path():
    X, y, _ = sample()
    fit, sparser = ah.fit_penalized(X, y), ah.fit_penalized(X, y, rule="1se")
    cv = fit.cv
    assert fit.alpha == cv.alphas[cv.scores.argmin()] and fit.tau in cv.taus and len(cv.taus) >= 3
    assert_array_equal(fit.path.alphas, cv.alphas)
    assert_array_equal(fit.path.coefs[cv.best], fit.coef)
    assert sparser.alpha == cv.alphas[cv.scores <= cv.scores[cv.best] + cv.standard_errors[cv.best]].max()
    assert sparser.alpha > fit.alpha and (fit.selection_frequency[[0, 1, 4]] == 1).all()
    assert len(ah.fit_penalized(X, y, alphas=50, alpha_min_ratio=0.01).cv.alphas) == 50
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())


def test_defaults_beat_the_plain_lasso_and_mcp_beats_them():
    errors = []
    for seed in range(6):
        X, y, truth = sample(seed=seed)
        variants = {"tau": np.inf}, {}, {"penalty": "mcp"}, {"penalty": "scad"}
        errors.append(
            [np.linalg.norm(ah.fit_penalized(X, y, **options).coef - truth) for options in variants]
        )
    plain, default, mcp, scad = np.mean(errors, axis=0)
    assert default < 0.6 * plain and max(mcp, scad) < 0.55 * default


@pytest.mark.parametrize("alpha", ["cv", 0.005])
def test_skewed_noise_of_varying_spread_gives_the_means_slopes(alpha):
    X, y, truth = sample(30_000, 6, "lognormal", varying=True)
    errors = [
        abs(ah.fit_penalized(X, y, alpha=alpha, tau=tau, alphas=20).coef - truth)[0]
        for tau in ("auto", "classical")
    ]
    assert errors[0] < 0.4 * errors[1]


def test_truncation_is_chosen_only_where_it_helps():
    X, y, truth = sample(200, 100, "t3")
    assert ah.fit_penalized(X, y, truncate="auto").bounds is None
    X[np.random.default_rng(1).random(X.shape) < 0.02] = 30
    plain, auto = (ah.fit_penalized(X, y, truncate=truncate) for truncate in (None, "auto"))
    assert np.linalg.norm(auto.coef - truth) < 0.25 * np.linalg.norm(plain.coef - truth)
    assert ah.fit_penalized(X, y, alpha=0.2, truncate="auto").bounds is not None
    assert ah.fit_path(X, y, alphas=10, truncate="auto").bounds is not None


@pytest.mark.parametrize("seed", range(10))
def test_frequency_weights_equal_repeated_rows_in_the_same_groups(seed):
    rng = np.random.default_rng(seed)
    X, y, counts, groups = (
        rng.random((45, 30)),
        rng.integers(3, size=45),
        rng.integers(5, size=45),
        np.arange(45) % 3,
    )
    weighted = ah.fit_penalized(
        X, y, weights=counts, weight_type="frequency", cv=GroupKFold(3), groups=groups
    )
    repeated = ah.fit_penalized(
        sparse.csr_array(X.repeat(counts, axis=0)),
        y.repeat(counts),
        cv=GroupKFold(3),
        groups=groups.repeat(counts),
    )
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-7)


def test_threads_change_no_bit_and_the_seed_changes_the_folds():
    X, y, _ = sample()
    one, three = (ah.fit_penalized(X, y, truncate="auto", n_jobs=jobs) for jobs in (1, 3))
    assert_array_equal(one.cv.scores, three.cv.scores)
    assert_array_equal(one.coef, three.coef)
    assert ah.fit_penalized(X, y, random_state=1).cv.scores.min() != one.cv.scores.min()


def test_counted_folds_keep_groups_whole_and_even():
    groups = np.repeat(list("abcdefghijklmnopqrst"), np.arange(1, 21))
    splits = make_splits(5, prepare(np.zeros((210, 1)), np.zeros(210)), groups)
    assert [len(split.test) for split in splits] == [42] * 5
    assert sum(len(set(groups[split.test])) for split in splits) == 20


def test_leave_one_out_and_a_single_split():
    X, y, _ = sample(30, 10, "t3")
    for cv in (LeaveOneOut(), [(np.arange(30) < 20, np.arange(20, 30))]):
        fit = ah.fit_penalized(X, y, cv=cv, rule="1se")
        assert 0 in fit.selected and np.isfinite(fit.cv.standard_errors).all()


def test_progress_reaches_its_total(capsys):
    X, y, _ = sample()
    ah.fit_path(X, y, alphas=17, progress=True)
    assert "17/17" in capsys.readouterr().err
    ah.fit_penalized(X, y, progress=True)
    assert "100%" in capsys.readouterr().err
    ah.fit_penalized(X, y)
    assert not capsys.readouterr().err


def multiplicative(seed, n, d=20):
    """Draw a response whose large values are signal, and its mean."""
    rng = np.random.default_rng(seed)
    X = design(rng, n, d)
    mean = np.exp(0.8 * X[:, 0] + 0.5 * X[:, 1])
    return X, mean * rng.exponential(size=n), mean


@pytest.mark.parametrize("alpha", ["cv", 0.15])
def test_the_default_predicts_the_mean_of_a_skewed_response_as_least_squares_does(alpha):
    errors = []
    for seed in range(12):
        X, y, mean = multiplicative(seed, 2200)
        fits = (ah.fit_penalized(X[:200], y[:200], alpha=alpha, tau=tau) for tau in ("auto", np.inf))
        errors.append([np.mean((fit.predict(X[200:]) - mean[200:]) ** 2) for fit in fits])
    default, plain = np.mean(errors, axis=0)
    assert default < 1.1 * plain


def test_least_squares_competes():
    X, y, _ = multiplicative(0, 300)
    assert np.inf in ah.fit_penalized(X, y).cv.taus


@pytest.mark.parametrize("rows", [300, 2000])
def test_gross_errors_leave_clear_slopes_alone(rows):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y, truth, _ = raised(rng, linear(rng, rows, 10, "t3"))
        with pytest.warns(ah.MeanShiftWarning):
            assert np.abs(ah.fit_penalized(X, y).coef - truth).max() < 0.7


@pytest.mark.parametrize("shape", [(100, 30), (60, 150), (1500, 10)])
@pytest.mark.parametrize("l1_ratio", [0.5, 0.0])
def test_the_elastic_net_and_ridge_do_not_depend_on_the_units_of_y(l1_ratio, shape):
    X, y, _ = sample(*shape, noise="t3")
    plain = ah.fit_penalized(X, y, l1_ratio=l1_ratio)
    assert plain.coef[0] > 1
    for unit in (1e-6, 1e5):
        fit = ah.fit_penalized(X, unit * y, l1_ratio=l1_ratio)
        assert_allclose(fit.coef / unit, plain.coef, atol=1e-4)
        assert worst_violation(X, unit * y, fit, l1_ratio=fit.l1_ratio) <= 1e-4


def test_the_adaptive_lasso_is_a_weighted_lasso_with_few_false_picks():
    false = np.zeros(2)
    for seed in range(6):
        X, y, truth = sample(noise="t3", seed=seed, correlation=0.5)
        lasso, fit = ah.fit_penalized(X, y), ah.fit_penalized(X, y, penalty="adaptive")
        sizes = np.abs(lasso.coef) * X.std(axis=0)
        assert_allclose(1 / fit.penalty_factor, sizes / sizes.max(), atol=1e-4)
        assert fit.cv.rule == "1se" and {0, 1, 4} <= set(fit.selected)
        assert worst_violation(X, y, fit.path, penalty_factor=fit.penalty_factor) <= 1e-4
        false += [np.count_nonzero(one.coef[truth == 0]) for one in (lasso, fit)]
    assert false[1] < 0.1 * false[0]
    single = ah.fit_penalized(X, y, penalty="adaptive", alpha=fit.alpha)
    assert_allclose(single.coef, fit.coef, atol=1e-4)
    assert_allclose(ah.fit_path(X, y, penalty="adaptive", alphas=[fit.alpha]).coefs[0], fit.coef, atol=1e-4)


def test_the_adaptive_lasso_keeps_given_factors_and_may_select_nothing():
    X, y, _ = sample(noise="t3")
    fit = ah.fit_penalized(
        X, y, penalty="adaptive", penalty_factor=np.r_[np.inf, np.ones(198), 0], rule="min"
    )
    assert fit.coef[0] == 0 != fit.coef[-1] and fit.cv.rule == "min"
    assert not ah.fit_penalized(X, np.ones(100), penalty="adaptive").coef.any()


def test_repeats_steady_alpha_and_leave_its_standard_error():
    X, y, _ = sample(60, 40, "t3")
    once, repeated = (
        [ah.fit_penalized(X, y, tau=2.0, repeats=repeats, random_state=seed) for seed in range(8)]
        for repeats in (1, 10)
    )
    spreads = [np.log([fit.alpha for fit in fits]).std() for fits in (once, repeated)]
    assert spreads[1] < 0.6 * spreads[0] and repeated[0].cv.n_splits == 50
    errors = [np.mean([fit.cv.standard_errors[30] for fit in fits]) for fits in (once, repeated)]
    assert errors[1] == pytest.approx(errors[0], rel=0.3)


def tall(seed=0):
    X, y, _ = sample(2400, 24, "lognormal", seed, varying=True, correlation=0.5)
    X[:, 5], X[:, 6], X[:, 7], X[:, 8] = X[:, 0] + X[:, 1], 3.0, np.arange(2400) == 5, X[:, 8] > 2
    return X * np.geomspace(0.1, 10, 24) + 1, y


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tau": 1.0},
        {"tau": 1e-3},
        {"l1_ratio": 0.3},
        {"positive": True},
        {"repeats": 3},
        {"penalty": "mcp"},
        {"standardize": False, "fit_intercept": False},
        {"weights": np.arange(2400) % 4, "truncate": (-1, 3)},
        {"penalty": "adaptive", "penalty_factor": np.arange(24) % 3},
    ],
    ids=lambda options: "-".join(options),
)
def test_on_tall_data_the_path_is_optimal_in_every_layout_and_on_any_threads(options):
    X, y = tall()
    fit = ah.fit_penalized(X, y, n_jobs=1, **options)
    used = options | {"l1_ratio": fit.l1_ratio, "penalty_factor": fit.penalty_factor}
    assert fit.converged and worst_violation(X, y, fit.path, **used) <= 1e-4
    assert_array_equal(ah.fit_penalized(X, y, n_jobs=3, **options).path.coefs, fit.path.coefs)
    for layout in (np.asfortranarray, sparse.csr_array):
        assert_allclose(ah.fit_penalized(layout(X), y, **options).predict(X), fit.predict(X), atol=1e-4)


@pytest.mark.parametrize("tau", [1.0, 10.0])
@pytest.mark.parametrize("cv", [KFold(5), RepeatedKFold(n_splits=4, n_repeats=2, random_state=0)])
def test_on_tall_data_the_folds_score_nearly_as_fits_of_their_own_rows(tau, cv):
    X, y = tall()
    fit = ah.fit_penalized(X, y, tau=tau, cv=cv)
    scores = 0
    for train, test in cv.split(X):
        size = np.abs(
            y[test, None] - ah.fit_path(X[train], y[train], tau=tau, alphas=fit.cv.alphas).predict(X[test])
        )
        scores += np.where(size < tau, size**2 / 2, tau * size - tau**2 / 2).mean(axis=0) / cv.get_n_splits()
    best = fit.cv.best
    assert_allclose(
        fit.cv.scores - fit.cv.scores[best],
        scores - scores[best],
        rtol=0.02,
        atol=0.05 * fit.cv.standard_errors[best],
    )
    assert scores[best] - scores.min() < 0.02 * fit.cv.standard_errors[best]


def test_repeats_on_tall_data_take_the_same_mean_step():
    X, y = tall()
    once, thrice = (ah.fit_penalized(X, np.exp(y / y.std()), tau="tuning-free", repeats=k) for k in (1, 3))
    steps = [fit.intercept - fit.huber_intercept for fit in (once, thrice)]
    assert steps[0] > 0 and steps[1] == pytest.approx(steps[0], rel=0.1)


@pytest.mark.parametrize(("n", "d", "penalty"), [(150, 400, "mcp"), (150, 400, "scad"), (3000, 1200, "l1")])
def test_a_search_that_stops_early_has_the_whole_grids_minimum(n, d, penalty):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    y = X[:, :8] @ np.linspace(0.3, 2, 8) + rng.standard_t(3, n)
    short = ah.fit_penalized(X, y, tau=2.0, penalty=penalty)
    alphas = short.cv.alphas[0] * (short.cv.alphas[1] / short.cv.alphas[0]) ** np.arange(
        len(short.cv.alphas) + 12
    )
    longer = ah.fit_penalized(X, y, tau=2.0, penalty=penalty, alphas=alphas)
    assert longer.cv.scores.argmin() == short.cv.scores.argmin()


@pytest.mark.parametrize("shift", [30, 1000])
def test_every_penalised_default_warns_of_gross_errors(shift):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 30))
    y = 5 * X[:, 0] + rng.standard_normal(200) + shift * (np.arange(200) < 10)
    for call in (ah.fit_penalized, ah.fit_path, lambda X, y: ah.fit_penalized(X, y, alpha=0.1)):
        with pytest.warns(ah.MeanShiftWarning):
            call(X, y)


@pytest.mark.parametrize("effect", [1e4, 1e6, 1e8])
def test_one_huge_effect_hides_no_other_from_the_adaptive_lasso(effect):
    rng = np.random.default_rng(0)
    X, coef = rng.standard_normal((500, 5)), np.array([effect, -2, 0, 0, 1])
    fit = ah.fit_penalized(X, X @ coef + rng.standard_t(3, 500), penalty="adaptive")
    np.testing.assert_allclose(fit.coef, coef, atol=0.4)


def test_groups_are_checked_at_a_given_alpha_and_may_have_two_ways():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((120, 4)))
    y, groups = (
        X[0] + rng.standard_normal(120),
        pd.DataFrame({"a": np.arange(120) // 6, "b": np.arange(120) % 6}),
    )
    with pytest.raises(ValueError, match="index"):
        ah.fit_penalized(X, y, alpha=0.1, groups=groups.a[::-1])
    assert ah.fit_penalized(X, y, groups=groups).alpha == ah.fit_penalized(X, y, groups=groups.a).alpha
    with pytest.raises(ValueError, match="cannot absorb"):
        ah.fit_penalized(X, y, absorb=groups)
