"""Results survive pickling whole, name only public paths, and every stored sample still opens."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pickle_samples import MAKERS, SAMPLES, read, table
from sklearn.base import BaseEstimator, clone

import ahuber_cpp as ah
from ahuber_cpp._results.stored import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        library = module.partition(".")[0]
        assert library in ("ahuber_cpp", "numpy", "builtins"), (module, name)
        if library == "ahuber_cpp":
            assert "._" not in f"{module}.{name}"
        return super().find_class(module, name)


def assert_reads(kind, result, expected):
    found = read(kind, result)
    for name, value in expected.items():
        if np.asarray(value).dtype.kind == "f":
            assert_allclose(found[name], value, rtol=1e-9, atol=1e-300, err_msg=name)
        else:
            assert found[name] == value, name
    assert repr(result)
    if hasattr(result, "summary"):
        assert "coef" in str(result.summary())


@pytest.mark.parametrize("kind", MAKERS)
def test_a_round_trip_keeps_everything_and_names_only_public_paths(kind):
    result = MAKERS[kind](*table())
    expected = read(kind, result)
    assert_reads(kind, PublicUnpickler(io.BytesIO(pickle.dumps(result))).load(), expected)


@pytest.mark.parametrize("kind", MAKERS)
def test_a_pickle_holds_no_rows(kind):
    X, y = table(4000)
    result = MAKERS[kind](X, y)
    if isinstance(result, ah.Fit | ah.MultiFit):
        result.summary()
    assert len(pickle.dumps(result)) < y.nbytes / 2


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_samples_open_whole(version, kind):
    expected, stored = pickle.loads((SAMPLES / f"format_{version}_every_class.pickle").read_bytes())[kind]
    result = pickle.loads(stored)
    assert_reads(kind, result, expected)
    assert_reads(kind, PublicUnpickler(io.BytesIO(pickle.dumps(result))).load(), expected)
    fresh = MAKERS[kind](*table())
    public = [name for name in dir(fresh) if not name.startswith("_")]
    assert [name for name in public if name not in dir(result)] == []
    if isinstance(result, BaseEstimator):
        assert clone(result).get_params() == fresh.get_params()


def test_the_first_sample_opens():
    sample = pickle.loads((SAMPLES / "format_1.pickle").read_bytes())
    for kind, model in sample["models"].items():
        assert_allclose(model.predict(pd.DataFrame(sample["rows"])), sample["predictions"][kind], atol=1e-12)
    for kind, intervals in sample["intervals"].items():
        assert_allclose(sample["models"][kind].conf_int(), intervals, rtol=1e-9)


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
