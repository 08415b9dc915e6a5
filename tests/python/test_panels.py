"""Absorbed effects, against explicit dummies, recomputed optimality and pyfixest."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import ahuber_cpp as ah

pytestmark = pytest.mark.filterwarnings("ignore::ahuber_cpp.MeanShiftWarning")

RULES = ["auto", "tuning-free", "classical", 1.0, 0.01, np.inf]


def crossed(rows, *levels, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.integers(0, count, rows) for count in levels])


def movers(workers, firms, reach):
    """Five years of each worker, who seldom moves, and then not far along a ring of firms."""
    rng = np.random.default_rng(0)
    moves = rng.integers(-reach, reach + 1, (workers, 5)) * (rng.random((workers, 5)) < 0.1)
    firm = (rng.integers(0, firms, (workers, 1)) + moves.cumsum(axis=1)) % firms
    return np.c_[np.repeat(np.arange(workers), 5), firm.ravel(), np.tile(np.arange(5), workers)]


def panel(labels, columns=3, seed=1):
    rng = np.random.default_rng(seed)
    effects = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in labels.T)
    X = rng.standard_normal((len(labels), columns)) + effects[:, None]
    return X, X.sum(axis=1) + 5 + 3 * effects + rng.standard_t(2, len(labels))


def with_dummies(X, labels):
    return np.column_stack([X, *(codes[:, None] == np.unique(codes) for codes in labels.T)])


def largest_cosine(fit, X, y, labels, weights=None):
    """Between the clipped residuals and a column, or the span of a factor's dummies."""
    w = np.ones(len(y)) if weights is None else weights
    effects = sum(
        pd.Series(each).loc[codes].to_numpy()
        for each, codes in zip(fit.huber_effects.values(), labels.T, strict=True)
    )
    scores = np.where(w > 0, np.clip(y - X @ fit.huber_coef - effects, -fit.tau, fit.tau), 0)
    spans = [
        np.sum(np.bincount(codes, w * scores) ** 2 / np.bincount(codes, w).clip(1e-9)) for codes in labels.T
    ]
    return np.sqrt(max(*spans, 0, *((X.T @ (w * scores)) ** 2 / (w @ X**2))) / (w @ scores**2))


LAYOUTS = {
    "one factor": crossed(500, 120),
    "two, the smaller first": crossed(500, 7, 120),
    "three": crossed(500, 80, 30, 4),
    "one large group": np.c_[np.arange(1500) // 1200, np.zeros(1500, int)],
    "nested": np.c_[np.arange(400) // 5, np.arange(400) // 40, np.arange(400) % 5],
    "disconnected": movers(100, 30, 2)[:, :2],
}


@pytest.mark.filterwarnings("ignore::ahuber_cpp.AliasedWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_fit_equals_that_with_explicit_dummies(layout, weighted):
    labels = LAYOUTS[layout]
    X, y = panel(labels)
    weights = np.random.default_rng(2).uniform(0.2, 3, len(y)) if weighted else None
    for tau in (1.0, np.inf):
        fit = ah.fit(X, y, absorb=labels, tau=tau, weights=weights)
        explicit = ah.fit(with_dummies(X, labels), y, tau=tau, weights=weights)
        np.testing.assert_allclose(fit.coef, explicit.coef[:3], atol=1e-6)
        # A level with no row inside tau can lie anywhere in an interval, so the scores are what is unique.
        np.testing.assert_allclose(
            fit.residuals.clip(-tau, tau), explicit.residuals.clip(-tau, tau), atol=1e-5
        )
        np.testing.assert_allclose(fit.predict(X, absorb=labels), fit.fitted)
        assert fit.n_samples - fit.rank == explicit.n_samples - explicit.rank


@pytest.mark.parametrize("tau", RULES)
@pytest.mark.parametrize(
    "labels",
    [LAYOUTS["three"], crossed(12_000, 1500, 1200), movers(5000, 1500, 3)[:, :2], movers(5000, 1500, 700)],
    ids=["factored", "well connected", "a ring", "few movers and years"],
)
def test_every_rule_ends_at_the_minimiser(labels, tau):
    X, y = panel(labels)
    fit = ah.fit(X, y, absorb=labels, tau=tau)
    assert fit.converged
    assert largest_cosine(fit, X, y, labels) < 2e-8


def test_the_rules_solve_their_equations_without_counting_effects():
    labels = np.c_[np.arange(900) // 9, np.arange(900) % 9]
    X, y = panel(labels)
    free = ah.fit(X, y, absorb=labels, tau="tuning-free")
    residuals = y - ah.fit(X, y, absorb=labels, tau=free.tau).fitted
    assert np.minimum((residuals / free.tau) ** 2, 1).sum() == pytest.approx(3 + np.log(900))
    irls = ah.fit(X, y, absorb=labels, tau=1.0, solver="irls")
    np.testing.assert_allclose(irls.coef, ah.fit(X, y, absorb=labels, tau=1.0).coef, atol=1e-6)


@pytest.mark.parametrize("tau", RULES)
def test_weights_order_labels_units_and_storage_change_nothing(tau):
    labels = crossed(400, 60, 6)
    X, y = panel(labels)
    X = np.round(X * 64) / 64
    expected = ah.fit(X, y, absorb=labels, tau=tau).coef
    order = np.random.default_rng(0).permutation(400)
    text = pd.DataFrame({"b": [f"t{code}" for code in labels[:, 1]], "a": labels[:, 0] * -1e15})
    same = [
        ah.fit(X[order], y[order], absorb=labels[order], tau=tau),
        ah.fit(np.asfortranarray(X, np.float32), y, absorb=text, tau=tau, fit_intercept=False),
        ah.fit(sp.csc_array(X), y + 1e6 * labels[:, 0] + 100 * labels[:, 1], absorb=labels, tau=tau),
        ah.fit(X + 1e6, y, absorb=labels, tau=tau, weights=np.full(400, 1e-5)),
        ah.fit(
            np.r_[X, X],
            np.r_[y, y + 1e9],
            absorb=np.r_[labels, labels],
            tau=tau,
            weights=np.repeat([1, 0], 400),
        ),
    ]
    for fit in same:
        np.testing.assert_allclose(fit.coef, expected, atol=1e-5)
    tiny = ah.fit(X * 1e-150, y * 1e100, absorb=labels, tau=tau if isinstance(tau, str) else tau * 1e100)
    np.testing.assert_allclose(tiny.coef * 1e-250, expected, atol=1e-5)

    counts = np.arange(400) % 3
    weighted = ah.fit(X, y, absorb=labels, tau=tau, weights=counts, weight_type="frequency")
    rows = np.repeat(np.arange(400), counts)
    repeated = ah.fit(X[rows], y[rows], absorb=labels[rows], tau=tau)
    np.testing.assert_allclose(weighted.coef, repeated.coef, atol=1e-5)
    assert weighted.n_singletons == repeated.n_singletons


@pytest.mark.parametrize("huge", [999999999, 1e15, 1e300])
@pytest.mark.parametrize("tau", [1.0, "classical", "tuning-free"])
def test_one_huge_value_acts_as_a_large_one(huge, tau):
    labels = np.c_[np.arange(600) // 6, np.arange(600) % 6]
    X, y = panel(labels)
    large, absurd = (ah.fit(X, np.r_[value, y[1:]], absorb=labels, tau=tau) for value in (1e4, huge))
    assert absurd.converged
    np.testing.assert_allclose(absurd.coef, large.coef, atol=1e-6)


def test_singletons_are_dropped_until_none_is_left_and_keep_an_exact_effect():
    core = np.c_[np.arange(60) // 6, np.arange(60) % 6]
    # Each of the first three is left alone by the one before, and the last is alone twice over.
    labels = np.r_[core, [[10, 6], [11, 6], [11, 0], [12, 7]]]
    X, y = panel(labels)
    fit = ah.fit(X, y, absorb=labels)
    assert (fit.n_singletons, fit.n_samples) == (4, 60)
    np.testing.assert_allclose(fit.coef, ah.fit(X[:60], y[:60], absorb=core).coef)
    np.testing.assert_allclose(fit.predict(X, absorb=labels)[60:], y[60:])
    with pytest.warns(ah.AliasedWarning, match="connect"):
        assert np.isnan(fit.predict(X[:1], absorb=[[12, 0]])).all()
    with pytest.raises(ValueError, match="absorb leaves no rows"):
        ah.fit(X, y, absorb=np.arange(64))


@pytest.mark.parametrize(
    "labels", [crossed(400, 50, 8), movers(5000, 1500, 3)[:, :2]], ids=["factored", "iterative"]
)
def test_absorbed_columns_are_named_and_dropped(labels):
    X, y = panel(labels, 2)
    born, year = np.sqrt(labels[:, 0]) * 10 + 1900, labels[:, 1] / 7 + 2000
    table = pd.DataFrame({"born": born, "a": X[:, 0], "age": year - born, "b": X[:, 1], "c": X[:, 0] + year})
    expected = ah.fit(X, y, absorb=labels)
    with pytest.warns(ah.AliasedWarning, match="'born', 'age', 'c'"):
        fit = ah.fit(table, y, absorb=labels)
    assert fit.aliased == [0, 2, 4]
    np.testing.assert_allclose(fit.coef, [0, expected.coef[0], 0, expected.coef[1], 0], atol=1e-6)
    assert np.median(np.abs(fit.fitted - expected.fitted)) < 1e-6


def test_a_polynomial_in_calendar_years_is_resolved():
    labels = crossed(600, 40)
    year = np.random.default_rng(0).integers(1990, 2020, 600) * 1.0
    y = panel(labels)[1]
    raw, centred = (ah.fit(np.vander(t, 5)[:, :4], y, absorb=labels, tau=3.0) for t in (year, year - 2005))
    np.testing.assert_allclose(raw.fitted, centred.fitted, atol=1e-4)


def test_effects_are_read_back_and_predict():
    labels = np.c_[np.arange(120) // 4, np.arange(120) % 4]
    X, y = panel(labels, 1)
    table = pd.DataFrame(
        {"y": y, "x": X[:, 0], "firm": [f"f{code}" for code in labels[:, 0]], "year": labels[:, 1] + 2000}
    )
    fit = pickle.loads(pickle.dumps(ah.fit_formula("y ~ x | firm + year", table)))
    assert list(fit.effects) == ["firm", "year"]
    assert sum(fit.effects["year"].values()) == pytest.approx(0, abs=1e-12)
    expected = (
        table.x * fit.coef[0] + table.firm.map(fit.effects["firm"]) + table.year.map(fit.effects["year"])
    )
    np.testing.assert_allclose(fit.predict(table), expected)
    with pytest.raises(ValueError, match="firm has a level that is unseen by the fit: 'new'"):
        fit.predict(table.assign(firm="new"))
    means = ah.fit_formula("y ~ 1 | firm", table, tau=np.inf).effects["firm"]
    assert means == pytest.approx(table.groupby("firm").y.mean().to_dict())


def test_several_responses_truncation_and_threads():
    labels = crossed(30_000, 3000, 20)
    X, y = panel(labels)
    Y = np.c_[y, panel(labels, seed=2)[1]]
    both = ah.fit(X, Y, absorb=labels, truncate=(-2, 3), n_jobs=3)
    for k in range(2):
        alone = ah.fit(X.clip(-2, 3), Y[:, k], absorb=labels, n_jobs=1)
        np.testing.assert_array_equal(both.coef[k], alone.coef)
        np.testing.assert_allclose(both[k].predict(X, absorb=labels), alone.fitted)


def test_what_cannot_absorb_says_so():
    labels = crossed(100, 10)
    X, y = panel(labels)
    for options in ({"tau": "paper"}, {"tau": "lepski"}, {"truncate": "auto"}):
        with pytest.raises(ValueError, match="absorb"):
            ah.fit(X, y, absorb=labels, **options)
    with pytest.raises(ValueError, match="one label for each of 100 rows"):
        ah.fit(X, y, absorb=labels[1:])
    with pytest.raises(ValueError, match="X has NaN at row 7, column 1"):
        ah.fit(np.where(X[7, 1] == X, np.nan, X), y, absorb=labels)
    da = pytest.importorskip("dask.array")
    with pytest.raises(ValueError, match=r"absorb .* in memory"):
        ah.fit(da.from_array(X), da.from_array(y), absorb=labels)
