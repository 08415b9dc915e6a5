from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np

from .._options import Options
from .responses import FitBatch

class LadderFields(TypedDict):
    taus: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    chosen: int

class EffectsFields(TypedDict):
    values: list[np.ndarray]
    huber_values: list[np.ndarray]
    components: list[np.ndarray]
    singletons: int

class FitFields(TypedDict):
    coef: np.ndarray
    intercept: float
    tau: float
    termination: str
    n_iter: int
    optimality: float
    huber_intercept: float
    clipped_share: float
    bulk_scale: float
    ladder: LadderFields | None
    bounds: tuple[np.ndarray, np.ndarray] | None
    rank: int
    aliased: list[int]
    n_samples: float
    n_passes: int
    huber_coef: np.ndarray
    mean_step: float
    route: str
    route_reason: str
    bulk_shift: float
    rows_apart: float
    native: object
    fingerprint: int
    effects: EffectsFields | None

def fit(
    X: Any,
    responses: np.ndarray,
    count: int,
    weights: np.ndarray | None,
    options: Options,
    groups: np.ndarray | None = None,
) -> FitBatch: ...
def fit_partitions(send: Callable[[bytes], bytes], columns: int, options: Options, /) -> FitFields: ...
def answer(
    request: bytes, X: Any, y: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None, /
) -> bytes: ...
def combine(request: bytes, answers: Sequence[bytes], /) -> bytes: ...
