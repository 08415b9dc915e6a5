"""Data as users hold it comes out as its float64 copy, or is refused by name."""

import decimal
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from ahuber_cpp._data.inputs import as_matrix, as_vector, is_dask, prepare

X = np.array([[1.0, 0, 3], [0, 5, 6], [7, 0, 0], [2, 1, 0]])
Y = np.array([1.0, 2, 3, 4])
NAMES = ["a", "b", "c"]


def unaligned(array):
    view = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), offset=1)
    view[...] = array
    return view


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


FORMS = {
    **{dtype: X.astype(dtype) for dtype in ["i1", "u8", "f2", "f4", ">f8", ">f4", ">i4", "g", "O"]},
    "list": X.tolist(),
    "unaligned": unaligned(X),
    "unmasked": np.ma.array(X, mask=False),
    "decimal": [[decimal.Decimal(int(value)) for value in row] for row in X],
    "pandas": pd.DataFrame(X, columns=NAMES),
    "pandas mixed": pd.DataFrame(X, columns=NAMES).astype({"a": "Int64", "b": "f4", "c": object}),
    "pandas arrow": pd.DataFrame(X, columns=NAMES).astype("double[pyarrow]"),
    "pandas sparse": pd.DataFrame(X, columns=NAMES).astype(pd.SparseDtype(float, 0.0)),
    "pandas sparse, fill 1": pd.DataFrame(X, columns=NAMES).astype(pd.SparseDtype(float, 1.0)),
    "polars": pl.DataFrame(X, schema=NAMES),
    "polars mixed": pl.DataFrame(X, schema=NAMES).cast({"a": pl.Int8, "b": pl.Decimal(9, 2)}),
    "arrow batch": pa.record_batch(dict(zip(NAMES, X.T, strict=True))),
    "arrow": pa.table(dict(zip(NAMES, X.T, strict=True))),
    **{
        form: sparse.coo_array(X).asformat(form) for form in ["coo", "csr", "csc", "lil", "dok", "dia", "bsr"]
    },
    "csr_matrix of int": sparse.csr_matrix(X.astype(int)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_numbers(form):
    data = prepare(FORMS[form], Y)
    assert_array_equal(dense(data.X), X)
    assert data.X.dtype in (np.float32, np.float64)
    assert data.X.format in ("csr", "csc") if sparse.issparse(data.X) else data.X.flags.aligned
    assert data.feature_names == (NAMES if form.startswith(("pandas", "polars", "arrow")) else None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_usable_arrays_are_not_copied(dtype, tmp_path):
    base = X.astype(dtype)
    np.save(tmp_path / "X.npy", base)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for view in [base, base.T, base[::-1, ::2], base[:, 0], mapped, pickle.loads(pickle.dumps(base))]:
        assert np.shares_memory(as_matrix(view), view)
    assert np.shares_memory(as_matrix(pd.DataFrame(base, copy=False)), base)
    compressed = sparse.csr_array(base)
    assert np.shares_memory(as_matrix(compressed).data, compressed.data)
    assert np.shares_memory(as_matrix(compressed).indices, compressed.indices)


@pytest.mark.parametrize(
    "y",
    [
        Y[:, None],
        Y.tolist(),
        Y.astype("f4"),
        Y[::-1].copy()[::-1],
        unaligned(Y),
        pd.DataFrame(Y),
        pl.Series(Y),
    ],
)
def test_a_response_becomes_a_contiguous_vector(y):
    result = prepare(X, y).y
    assert_array_equal(result, Y, strict=True)
    assert result.flags.c_contiguous and result.flags.aligned


@pytest.mark.parametrize(("dtype", "order"), [("i4", "C"), (">f8", "F"), ("u1", "F")])
def test_a_memmap_that_needs_converting_stays_out_of_memory(dtype, order, tmp_path):
    mapped = np.memmap(tmp_path / "X", dtype, "w+", shape=(500_000, 10), order=order)
    mapped[:] = np.random.default_rng(0).integers(0, 200, mapped.shape)
    tracemalloc.start()
    result = as_matrix(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.nbytes / 4
    assert np.array_equal(result, mapped)


def test_a_vector_is_one_column():
    data = prepare(pd.Series(Y, name="dose"), pl.Series("cost", Y))
    assert (data.X.shape, data.feature_names, data.response_names) == ((4, 1), ["dose"], ["cost"])
    assert_array_equal(as_matrix(sparse.coo_array(Y)).toarray(), Y[:, None])


@pytest.mark.parametrize(
    "values",
    [
        [1, None],
        [1, pd.NA],
        pd.Series([1, pd.NA], dtype="Int64"),
        pd.Series([True, pd.NA], dtype="boolean"),
        pd.Series([1, pd.NA], dtype=object),
        pd.Series([1, pd.NA], dtype="Int64").values,
        pd.array([True, pd.NA], dtype="boolean"),
        pa.array([1, None]),
        pa.chunked_array([pa.array([1, None]).dictionary_encode()]),
        pl.Series([1, None]),
        pl.Series([True, None]),
    ],
)
def test_missing_entries_become_nan_for_the_core_to_report(values):
    assert_array_equal(as_vector(values, "y"), [1, np.nan])


def test_masked_responses_become_nan_only_among_several():
    assert np.isnan(prepare(X, np.ma.masked_equal(X, 7), allow_2d_y=True).y[2, 0])
    with pytest.raises(ValueError, match="y has a masked entry at row 2"):
        prepare(X, np.ma.masked_equal(Y, 3), allow_2d_y=True)


FRAME = pd.DataFrame(X, columns=NAMES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ma.masked_equal(X, 5), Y), "X has a masked entry at row 1, column 1"),
        ((X + 0j, Y), "X must hold real numbers, not complex"),
        ((X.astype(str), Y), "X must hold real numbers, not text"),
        ((X, [1, 2, "3", 4]), "y must hold real numbers, not text .'3' at row 2"),
        ((FRAME.assign(b=list("1234")), Y), "X column 'b' must hold real numbers"),
        ((FRAME.assign(b=1j), Y), "X column 'b' must hold real numbers"),
        ((FRAME.astype({"c": "category"}), Y), "X column 'c' .* not category"),
        ((FRAME.assign(a=pd.date_range("2020", periods=4)), Y), "X column 'a' .* not datetime"),
        ((pl.DataFrame({"a": Y, "b": list("1234")}), Y), "X column 'b' .* not String"),
        ((pl.DataFrame({"a": Y}).lazy(), Y), "collect"),
        (([[1, 2], [3]], [1, 2]), "X is not a rectangular array"),
        ((X[None], Y), "X must have 1 or 2 dimensions"),
        ((X, 3.0), "y must have 1 or 2 dimensions"),
        ((X, None), "y must be an array"),
        ((X[:0], Y[:0]), "X has no rows"),
        ((X, Y[:3]), "y has 3 rows, but X has 4"),
        ((X, Y, Y[:3]), "weights has 3 rows, but X has 4"),
        ((X, X), "y must be a vector or one column"),
        ((FRAME, pd.Series(Y)[::-1]), "X and y have different indexes"),
        ((X, pd.Series(Y), pd.Series(Y)[::-1]), "y and weights have different indexes"),
        ((sparse.csr_array(X + 1j), Y), "X must hold real numbers"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        prepare(*arguments)


def test_dask_input_is_refused_without_being_computed():
    def explode(block):
        raise AssertionError("computed")

    lazy = da.from_array(X).map_blocks(explode, meta=X[:0])
    assert is_dask(lazy) and not is_dask(X) and not is_dask(FRAME)
    with pytest.raises(ValueError, match="X is a Dask collection"):
        prepare(lazy, Y)
    with pytest.raises(ValueError, match="y is a Dask collection"):
        prepare(X, lazy[:, 0])


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_unsorted_and_duplicate_indices_are_summed_in_a_copy(index_type):
    indices, pointers = np.array([2, 0, 2, 1], index_type), np.array([0, 3, 4], index_type)
    matrix = sparse.csr_array((np.array([100, 2, 100, 4], np.int8), indices, pointers), shape=(2, 3))
    matrix.has_canonical_format = True
    result = as_matrix(matrix)
    assert (result.indices.tolist(), result.data.tolist()) == ([0, 2, 1], [2, 200, 4])
    assert matrix.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize("index", [-1, 4, 2**30])
@pytest.mark.parametrize(
    ("form", "array"),
    [("csr", "indices"), ("csc", "indices"), ("bsr", "indices"), ("coo", "row"), ("coo", "col")],
)
def test_sparse_indices_out_of_range_are_refused(form, array, index):
    matrix = sparse.coo_array(X).asformat(form)
    getattr(matrix, array)[-1] = index
    with pytest.raises(ValueError, match=f"X has the sparse .* index {index}, out of range"):
        as_matrix(matrix)


@pytest.mark.parametrize(("position", "value"), [(0, 1), (1, 2**30), (2, -5), (-1, 99)])
def test_a_broken_index_pointer_is_refused(position, value):
    matrix = sparse.csr_array(X)
    matrix.indptr[position] = value
    with pytest.raises(ValueError, match="X is a malformed sparse matrix"):
        as_matrix(matrix)


def test_sparse_pandas_columns_of_mixed_types_stay_sparse():
    frame = pd.get_dummies(list("abba"), sparse=True).assign(x=pd.arrays.SparseArray(X[:, 0], fill_value=0.0))
    matrix = as_matrix(frame)
    assert sparse.issparse(matrix)
    assert_array_equal(matrix.toarray(), np.c_[[1, 0, 0, 1], [0, 1, 1, 0], X[:, 0]])


def test_a_null_in_an_arrow_dictionary_is_missing():
    table = pa.table({"x": pa.array([5.0, None, 7.0]).dictionary_encode(), "z": [1, 2, 3]})
    assert_array_equal(as_matrix(table)[:, 0], [5, np.nan, 7])
