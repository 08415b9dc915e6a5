"""Bring a scipy sparse matrix into the canonical CSR or CSC form that C++ reads."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


def is_sparse(value: object) -> bool:
    """Tell whether `value` is a scipy sparse matrix or array, without importing scipy."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(value)


def as_dense(matrix: Any, dtype: type | None = None) -> np.ndarray:
    """Return a sparse or dense matrix as a plain array."""
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix, dtype=dtype)


def _check_indices(indices: np.ndarray, size: int, name: str, axis: str) -> None:
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise ValueError(
            f"{name} is a malformed sparse matrix: its {axis} indices are not a list of integers"
        )
    if indices.size:
        for index in (indices.min(), indices.max()):
            if not 0 <= index < size:
                raise ValueError(
                    f"{name} has the sparse {axis} index {index}, out of range for {size} {axis}s"
                )


def _check_compressed(X: Any, name: str) -> None:
    rows, columns = X.shape if X.ndim == 2 else (1, X.shape[0])
    if X.format == "bsr":
        rows, columns = rows // X.blocksize[0], columns // X.blocksize[1]
    outer, inner, axis = (columns, rows, "row") if X.format == "csc" else (rows, columns, "column")
    pointers = X.indptr
    if (
        pointers.shape != (outer + 1,)
        or pointers.dtype.kind not in "iu"
        or pointers[0] != 0
        or pointers[-1] > min(len(X.indices), len(X.data))
        or (pointers[1:] < pointers[:-1]).any()
    ):
        raise ValueError(f"{name} is a malformed sparse matrix: indptr does not match its shape and indices")
    _check_indices(X.indices[: pointers[-1]], inner, name, axis)


def _check_structure(X: Any, name: str) -> None:
    """Check the index arrays before any compiled routine of scipy runs, since those trust them."""
    if X.format in ("csr", "csc", "bsr"):
        _check_compressed(X, name)
    elif X.format == "coo":
        coordinates = (X.row, X.col) if X.ndim == 2 else (X.col,)
        for indices, size, axis in zip(coordinates, X.shape, ("row", "column"), strict=False):
            if indices.shape != X.data.shape:
                raise ValueError(
                    f"{name} is a malformed sparse matrix: its indices and values differ in length"
                )
            _check_indices(indices, size, name, axis)
    elif X.format == "lil":
        lengths = [len(row) for row in X.rows]
        if len(lengths) != X.shape[0] or lengths != [len(row) for row in X.data]:
            raise ValueError(f"{name} is a malformed sparse matrix: its indices and values differ in length")


def canonical_sparse(X: Any, name: str) -> Any:
    """Return CSR or CSC with float values and sorted, distinct indices, sharing X's arrays if it can."""
    from scipy import sparse

    if X.ndim > 2:
        raise ValueError(f"{name} must have 1 or 2 dimensions, not {X.ndim}")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {X.dtype}")
    _check_structure(X, name)
    if X.ndim == 1:
        X = X.tocoo().reshape((X.shape[0], 1))
    if X.format == "coo":
        # Duplicates are summed in the conversion, where small integers would overflow.
        X = sparse.coo_array((X.data.astype(np.float64), (X.row, X.col)), shape=X.shape).tocsc()
    elif X.format not in ("csr", "csc"):
        X = X.tocsr()
        _check_structure(X, name)

    count = X.indptr[-1]
    index_type = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
    arrays = (
        np.require(X.data[:count], np.float32 if X.dtype == np.float32 else np.float64, ["C", "A"]),
        np.require(X.indices[:count], index_type, ["C", "A"]),
        np.require(X.indptr, index_type, ["C", "A"]),
    )
    # A new wrapper, because the caller's caches `has_canonical_format` and may be out of date.
    X = (sparse.csr_array if X.format == "csr" else sparse.csc_array)(arrays, shape=X.shape)
    if not X.has_canonical_format:
        X = X.astype(np.float64, copy=True)
        X.sum_duplicates()
    return X
