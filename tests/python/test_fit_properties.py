"""Invariances of `fit` on random problems."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import assert_optimal
from scipy.stats import ortho_group

import ahuber_cpp as ah

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::ahuber_cpp.MeanShiftWarning", "ignore::ahuber_cpp.AliasedWarning"
)
seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)
rules = st.sampled_from(["auto", "tuning-free", "classical", 0.3, 2.0, np.inf])


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    d = draw(st.integers(2, 25))
    n = draw(st.integers(4 * d + 10, 3000))
    X = rng.standard_t(draw(st.sampled_from([3, 30])), (n, d))
    noise = draw(st.sampled_from([rng.standard_normal(n), rng.standard_t(1.2, n), rng.lognormal(0, 1.5, n)]))
    spread = np.exp(draw(st.sampled_from([0, 0.5])) * np.clip(X[:, 0], -3, 3))
    return X, X @ rng.standard_normal(d) + spread * noise, rng


def assert_same_predictions(actual, expected, y):
    assert_allclose(actual, expected, atol=2e-6 * (1 + np.mean(np.abs(y))), rtol=0)


@seeded
@given(problems(), rules, st.integers(-9, 9), st.floats(-1e4, 1e4))
def test_units_and_offsets(problem, tau, exponent, offset):
    X, y, rng = problem
    unit, moved = 10.0**exponent, (X + offset) * 10 ** rng.uniform(-6, 6, X.shape[1])
    fit = ah.fit(moved, (y + offset) * unit, tau=tau if isinstance(tau, str) else tau * unit)
    assert_same_predictions(fit.predict(moved) / unit - offset, ah.fit(X, y, tau=tau).predict(X), y)


@seeded
@given(problems(), rules)
def test_row_order_column_order_and_rotations(problem, tau):
    X, y, rng = problem
    rows, expected = rng.permutation(len(y)), ah.fit(X, y, tau=tau).predict(X)
    for moved in (rng.permutation(X, axis=1), X @ ortho_group.rvs(X.shape[1], random_state=rng)):
        assert_same_predictions(ah.fit(moved[rows], y[rows], tau=tau).predict(moved), expected, y)


@seeded
@given(problems(), rules)
def test_frequency_weights_equal_repeated_rows(problem, tau):
    X, y, rng = problem
    counts = rng.integers(0, 5, len(y))
    fit = ah.fit(X, y, tau=tau, weights=counts, weight_type="frequency")
    assert_optimal(fit, X, y, counts)
    repeated = ah.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts), tau=tau)
    assert_same_predictions(fit.predict(X), repeated.predict(X), y)


@seeded
@given(problems(), rules, st.sampled_from([None, 2.0]))
def test_storage_and_solver(problem, tau, truncate):
    X, y, rng = problem
    X = (X * (rng.random(X.shape) < 0.7)).astype(np.float32)
    fit = ah.fit(X.astype(float), y, tau=tau, truncate=truncate)
    assert_optimal(fit, X, y)
    for matrix, solver in [(X, "auto"), (sp.csc_array(X), "auto"), (X, "irls")]:
        other = ah.fit(matrix, y, tau=tau, truncate=truncate, solver=solver)
        assert_same_predictions(other.predict(matrix), fit.predict(X), y)
