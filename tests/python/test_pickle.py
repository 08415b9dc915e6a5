"""Results survive pickling, and every stored sample still opens. Run this file to store a new sample."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ahuber_cpp as ah
from ahuber_cpp._results.stored import FORMAT_VERSION
from ahuber_cpp.sklearn import AdaptiveHuberLassoCV, AdaptiveHuberRegressor

SAMPLES = Path(__file__).parent / "samples"


def table(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((rows, 3)), columns=["a", "b", "c"])
    return frame, 1 + 2 * frame.a - frame.b + rng.standard_t(2, rows)


def with_intervals(fit):
    fit.conf_int()
    return fit


MAKERS = {
    "fit": lambda X, y: with_intervals(ah.fit(X, y, truncate=2)),
    "responses": lambda X, y: with_intervals(ah.fit(X, pd.DataFrame({"y": y, "z": -y}))),
    "formula": lambda X, y: with_intervals(
        ah.fit_formula("y ~ center(a) + C(b > 0) + bs(c, df=3)", X.assign(y=y), groups=np.arange(len(y)) % 20)
    ),
    "penalized": lambda X, y: ah.fit_penalized(X, y, alphas=5),
    "path": lambda X, y: ah.fit_path(X, y, alphas=5),
    "regressor": lambda X, y: AdaptiveHuberRegressor().fit(X, y),
    "lasso": lambda X, y: AdaptiveHuberLassoCV(alphas=5).fit(X, y),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_round_trip_predicts_the_same_and_holds_no_rows(kind):
    X, y = table(2000)
    model = MAKERS[kind](X, y)
    stored = pickle.dumps(model)
    assert_array_equal(pickle.loads(stored).predict(X), model.predict(X))
    assert len(stored) < y.nbytes / 2
    assert b"_core_" not in stored


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_samples_open(version):
    sample = pickle.loads((SAMPLES / f"format_{version}.pickle").read_bytes())
    for kind, model in sample["models"].items():
        assert_allclose(model.predict(pd.DataFrame(sample["rows"])), sample["predictions"][kind], atol=1e-12)
        assert type(model).__name__ in repr(model)
    for kind, intervals in sample["intervals"].items():
        assert_allclose(sample["models"][kind].conf_int(), intervals, rtol=1e-9)
    for kind in ("fit", "formula", "penalized"):
        assert "coef" in str(sample["models"][kind].summary())


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("ahuber_cpp._results.stored.FORMAT_VERSION", FORMAT_VERSION + 1)
        stored = pickle.dumps(ah.fit(*table(50)))
    with pytest.raises(ValueError, match="upgrade ahuber_cpp"):
        pickle.loads(stored)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_keep_the_training_rows(duplicate):
    fit = ah.fit(*table(50))
    assert_array_equal(duplicate(fit).conf_int(), fit.conf_int())


def store_sample():
    X, y = table(200)
    models = {kind: make(X, y) for kind, make in MAKERS.items()}
    sample = {
        "models": models,
        "rows": X.head(5).to_dict("list"),
        "predictions": {kind: model.predict(X.head(5)) for kind, model in models.items()},
        "intervals": {kind: models[kind].conf_int() for kind in ("fit", "responses", "formula")},
    }
    with (SAMPLES / f"format_{FORMAT_VERSION}.pickle").open("wb") as file:
        pickle.dump(sample, file, protocol=5)


if __name__ == "__main__":
    store_sample()
