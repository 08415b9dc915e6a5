from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

from .._options import Options
from .._results.request import Request
from .fit import FitFields

class InferenceFields(TypedDict):
    forms: np.ndarray
    widths: list[int]
    weak_degrees: np.ndarray
    weak_visible: np.ndarray
    df: float
    intercept: bool
    bounds: tuple[np.ndarray, np.ndarray] | None
    held: list[int]
    tau: float
    n_clusters: int
    maxlags: int
    pinned_rows: int
    replicates: np.ndarray

class EstimateFields(TypedDict):
    estimate: np.ndarray
    standard_error: np.ndarray
    df: np.ndarray
    centre: np.ndarray
    below: np.ndarray
    above: np.ndarray
    aliased: np.ndarray

class WaldFields(TypedDict):
    statistic: float
    pvalue: float
    df_num: int
    df_denom: float

def infer(
    X: Any,
    y: np.ndarray,
    weights: np.ndarray | None,
    fit: FitFields,
    options: Options,
    request: Request,
    on_progress: Callable[[int], None],
    /,
) -> InferenceFields: ...
def infer_partitions(
    send: Callable[[bytes], bytes], fit: FitFields, options: Options, request: Request, /
) -> InferenceFields: ...
def parameter_estimates(inference: InferenceFields, /) -> EstimateFields: ...
def contrast_estimates(inference: InferenceFields, contrasts: np.ndarray, /) -> EstimateFields: ...
def estimates_at(inference: InferenceFields, X: Any, threads: int, /) -> EstimateFields: ...
def wald_test(inference: InferenceFields, restrictions: np.ndarray, values: np.ndarray, /) -> WaldFields: ...
def parameter_covariance(inference: InferenceFields, /) -> np.ndarray: ...
def statistics(estimates: EstimateFields, /) -> np.ndarray: ...
def pvalues(estimates: EstimateFields, /) -> np.ndarray: ...
def intervals(estimates: EstimateFields, level: float, /) -> np.ndarray: ...
