from typing import Any, TypedDict

import numpy as np

from .._options import Options
from .._results.request import Request
from .fit import FitFields
from .inference import EstimateFields, InferenceFields

class FitColumns(TypedDict):
    coef: np.ndarray
    intercept: np.ndarray
    huber_coef: np.ndarray
    huber_intercept: np.ndarray
    tau: np.ndarray
    converged: np.ndarray
    n_iter: np.ndarray
    optimality: np.ndarray
    bulk_shift: np.ndarray
    bulk_scale: np.ndarray
    rows_apart: np.ndarray

class InferenceBatch:
    def fields(self, response: int, /) -> InferenceFields | None: ...
    def refusals(self) -> dict[int, str]: ...
    def estimates(self, contrasts: np.ndarray | None, threads: int, /) -> EstimateFields: ...

class FitBatch:
    def __getitem__(self, response: int, /) -> FitFields: ...
    def columns(self) -> FitColumns: ...
    def infer(
        self, X: Any, responses: np.ndarray, weights: np.ndarray | None, options: Options, request: Request, /
    ) -> InferenceBatch: ...
