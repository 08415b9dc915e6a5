"""Labels of any type get the same codes, and labelled arguments go to the columns that they name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from ahuber_cpp._data.labels import by_label, encode_labels, known_codes

CODES = [2, 0, 1, 0, 2]
TEXT = ["c", "a", "b", "a", "c"]


@pytest.mark.parametrize(
    "labels",
    [
        TEXT,
        np.array(TEXT),
        np.array(TEXT)[:, None],
        pd.Series(TEXT, index=[4, 3, 2, 1, 0]),
        pd.Categorical(TEXT, categories=["z", "c", "b", "a"]),
        pl.Series(TEXT, dtype=pl.Categorical),
        pa.array(TEXT).dictionary_encode(),
        pa.table({"g": TEXT}),
        [7, 3, 5, 3, 7],
        np.array([7, -3, 5, -3, 7], dtype=np.int8),
        np.array([2, 0, 1, 0, 2], dtype=np.uint64) + np.uint64(2**63),
        pd.array(CODES, dtype="Int64"),
        np.array(CODES) / 2,
        np.array(CODES).astype("datetime64[D]"),
    ],
)
def test_codes_follow_the_order_of_the_labels(labels):
    assert_array_equal(encode_labels(labels, "groups", 5).codes.T, [CODES])


@pytest.mark.parametrize(
    "labels",
    [
        [TEXT, CODES],
        list(zip(TEXT, CODES, strict=True)),
        [np.array(TEXT), pd.Series(CODES)],
        np.column_stack([CODES, CODES]),
        {"a": TEXT, "b": CODES},
        pd.DataFrame({"a": TEXT, "b": CODES}),
        pl.DataFrame({"a": TEXT, "b": CODES}),
    ],
)
def test_several_factors(labels):
    assert_array_equal(encode_labels(labels, "absorb", 5).codes.T, [CODES, CODES])
    with pytest.raises(ValueError, match="must have one column"):
        encode_labels(labels, "groups", 5, most=1)


def test_many_text_labels_are_coded_as_numpy_codes_them():
    labels = np.random.default_rng(0).integers(0, 10**6, 100_000).astype(str)
    levels, codes = np.unique(labels, return_inverse=True)
    found = encode_labels(labels, "groups")
    assert_array_equal(found.codes[:, 0], codes)
    assert_array_equal(found.levels[0], levels)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", np.nan, "b"],
        [1, None, 2],
        [1.0, np.nan, 2.0],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        np.array([1, "NaT", 2], dtype="datetime64[D]"),
        pd.array([1, None, 2], dtype="Int64"),
        pd.Series(["a", None, "b"], dtype="string"),
        pd.Categorical(["a", None, "b"]),
        pl.Series(["a", None, "b"], dtype=pl.Categorical),
        pa.chunked_array([pa.array(["a", None, "b"]).dictionary_encode()]),
        pa.chunked_array([pa.array([1, None, 2]).dictionary_encode()]),
    ],
)
def test_a_missing_label_is_refused(labels):
    with pytest.raises(ValueError, match="groups has a missing label at row 1"):
        encode_labels(labels, "groups", 3)


def test_new_labels_are_found_among_the_levels():
    levels = encode_labels([30, 10, 20], "firm").levels[0]
    assert_array_equal(known_codes([20.0, np.nan, 30.0], levels, "firm"), [1, -1, 2])
    with pytest.raises(ValueError, match="firm has a level that is unseen by the fit: 40"):
        known_codes([10, 40], levels, "firm")


def test_labelled_arguments_are_matched_by_label():
    names, terms = ["x", "g[T.b]", "g[T.c]"], {"g": [1, 2]}
    assert_array_equal(by_label({"g[T.c]": 5, "g": 0}, "factor", names, 1, terms), [1, 0, 5])
    assert_array_equal(by_label(pd.Series([7, 8, 9]), "factor", ["2", "0", "1"], 1), [9, 7, 8])
    assert_array_equal(by_label(pd.Series([7, 8], index=[2, 0]), "factor", 3, 1), [8, 1, 7])
    assert_array_equal(by_label(pd.Series([7, 8, 9]), "factor", names, 1), [7, 8, 9])
    assert_array_equal(by_label(pl.DataFrame({"g[T.b]": [1, 2]}), "rows", names, 0), [[0, 1, 0], [0, 2, 0]])
    with pytest.raises(ValueError, match="lacks: 'z'"):
        by_label({"z": 1}, "factor", names, 1)
    with pytest.raises(ValueError, match="repeat: 'x'"):
        by_label({"x": 1}, "factor", ["x", "x"], 1)
