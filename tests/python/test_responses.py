"""Tests of many responses on one design."""

import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import ahuber_cpp as ah

RNG = np.random.default_rng(0)
N, K = 60, 40
X = pd.DataFrame({"age": RNG.standard_normal(N), "a": np.arange(N) % 3 == 1, "b": np.arange(N) % 3 == 2})
NOISE = np.c_[RNG.standard_t(3, (N, K // 2)), RNG.lognormal(0, 1, (N, K // 2))]
Y = pd.DataFrame(NOISE + np.outer(X.a, 3 * (np.arange(K) < 10))).add_prefix("gene ")
FIELDS = ("params", "bse", "tvalues", "pvalues", "cov")


@pytest.mark.parametrize(
    ("fitting", "asking"),
    [
        ({}, {}),
        ({"n_jobs": 1}, {"groups": np.arange(N) // 3}),
        ({"weights": RNG.uniform(0, 2, N), "truncate": 1.5}, {"cov_type": "HC1"}),
        ({"tau": "classical", "fit_intercept": False}, {"maxlags": 2}),
        ({"tau": "paper"}, {}),
        ({"tau": 2.0}, {"cov_type": "bootstrap", "n_boot": 10}),
    ],
)
@pytest.mark.parametrize("layout", [lambda frame: frame, lambda frame: sparse.csr_array(frame.astype(float))])
def test_each_response_is_tested_as_if_alone(fitting, asking, layout):
    together = ah.fit(layout(X), Y, **fitting).inference(**asking)
    contrast = np.arange(together.params.shape[1]) - 1.0
    for k in (0, 17, K - 1):
        alone = ah.fit(layout(X), Y.iloc[:, k], **fitting).inference(**asking)
        for name in FIELDS:
            assert_allclose(getattr(together, name)[k], getattr(alone, name), rtol=1e-7)
        assert_allclose(together.conf_int(0.9)[k], alone.conf_int(0.9), rtol=1e-7)
        assert_allclose(together[k].predict(layout(X)).bse, alone.predict(layout(X)).bse, rtol=1e-7)
        assert_allclose(together.contrast(contrast).pvalues[k], alone.contrast(contrast).pvalues, rtol=1e-7)
        last = np.eye(len(contrast))[-2:]
        assert_allclose(together.wald_test(last).pvalue[k], alone.wald_test(last).pvalue, rtol=1e-7)


def test_qvalues_are_benjamini_and_hochbergs():
    inference = ah.fit(X, Y).inference()
    assert_allclose(inference.qvalues, stats.false_discovery_control(inference.pvalues, axis=0))
    gap = inference.contrast({"a": 1, "b": -1})
    assert_allclose(gap.qvalues, stats.false_discovery_control(gap.pvalues, axis=0))
    joint = inference.wald_test(["a", "b"])
    assert_allclose(joint.qvalue, stats.false_discovery_control(joint.pvalue))


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_response_that_cannot_be_tested_aborts_nothing(missing):
    flawed = Y.assign(constant=7.0, exact=2 * X.age)
    if missing == "drop":
        flawed["sparse"] = Y["gene 0"].where(np.arange(N) < 3)
    extra = list(flawed.columns[K:])
    with pytest.warns(UserWarning, match=f"{len(extra)} of {K + len(extra)} responses"):
        inference = ah.fit(X, flawed, missing=missing).inference()
    for result in (inference, pickle.loads(pickle.dumps(inference))):
        assert (result.n_untestable, list(result.untestable)) == (len(extra), extra)
        assert_allclose(result.params["exact", "age"], 2)
        for values in (
            result.bse,
            result.qvalues,
            result.cov,
            result.conf_int(),
            result.contrast("a").pvalues,
        ):
            assert np.isnan(values[K:]).all()
        assert_allclose(result.qvalues[:K], ah.fit(X, Y).inference().qvalues)
        assert np.isnan(result.wald_test(["a", "b"]).qvalue).sum() == len(extra)
        assert list(result.table("a").labels[K:]) == extra
        with pytest.raises(ah.InferenceError, match="'constant'"):
            result["constant"]


def test_with_nothing_to_test_the_reason_is_raised():
    with pytest.raises(ah.InferenceError, match="cluster"):
        ah.fit(X, Y).inference(groups=np.zeros(N))


def test_the_table_ranks_the_responses():
    inference = ah.fit(X, Y).inference()
    table = inference.table("a", level=0.9).to_frame()
    assert table["p-value"].is_monotonic_increasing
    assert set(table.index[:10]) == set(Y.columns[:10])
    assert_array_equal(table.loc[Y.columns, "q-value"], inference.qvalues[:, "a"])
    assert_array_equal(
        table.loc["gene 3", ["lower 90%", "upper 90%"]], inference["gene 3"].conf_int(0.9)["a"]
    )
    # A contrast sums the same terms in another order, so with vector instructions the last bit may differ.
    contrast = inference.contrast("a").table(level=0.9).to_frame()
    pd.testing.assert_frame_equal(contrast, table, rtol=1e-13, atol=0)
    with pytest.raises(ValueError, match="one parameter"):
        inference.table()


def test_no_object_is_made_for_a_response_until_it_is_asked_for():
    def count():
        return sum(type(one) in (ah.Fit, ah.Inference) for one in gc.get_objects())

    gc.collect()
    before = count()
    fits = ah.fit(X, Y)
    inference = fits.inference()
    assert inference.contrast("a").qvalues.shape == (K, 1)
    assert fits.predict(X).shape == (N, K)
    assert count() <= before + 6
    assert fits[5] is fits["gene 5"] is fits.fits[5]


def test_changed_rows_are_noticed():
    values = np.array(Y, order="F")
    fits = ah.fit(X, values)
    values[3, 20] += 1
    for read in (fits.inference, lambda: fits.residuals):
        with pytest.raises(ValueError, match="changed since the fit"):
            read()
