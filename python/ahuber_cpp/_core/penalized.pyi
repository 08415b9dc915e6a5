from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypedDict

import numpy as np

from .._options import Options
from .._tuning.folds import Split
from .._tuning.penalized_problem import Alphas, Penalty

class PenaltyKind(Enum):
    l1 = ...
    scad = ...
    mcp = ...
    adaptive = ...

class AlphaRule(Enum):
    least_loss = ...
    one_standard_error = ...

class PathFields(TypedDict):
    alphas: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    huber_intercepts: np.ndarray
    rows_apart: float
    tau: float
    l1_ratio: float
    penalty_factor: np.ndarray | None
    termination: str
    n_iter: np.ndarray
    optimality: np.ndarray
    bounds: tuple[np.ndarray, np.ndarray] | None

class CrossValidationFields(TypedDict):
    path: PathFields
    scores: np.ndarray
    standard_errors: np.ndarray
    fold_scores: np.ndarray
    best: int
    rule: AlphaRule
    selection_frequency: np.ndarray
    taus: np.ndarray
    tau_scores: np.ndarray
    bulk_scale: float

class PilotFields(TypedDict):
    tau: float
    columns: np.ndarray
    bounds: tuple[np.ndarray, np.ndarray] | None

class ComparisonFields(TypedDict):
    scores: np.ndarray
    best: int
    advantage: float

def check_repeats(repeats: int, rows: int, /) -> None: ...

class Curve: ...

class PenalizedSession:
    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray | None,
        options: Options,
        penalty: Penalty,
        alphas: Alphas,
        report: Callable[[int], None],
        /,
    ) -> None: ...
    @property
    def unit(self) -> float: ...
    @property
    def n(self) -> float: ...
    def tau_without_folds(self) -> float: ...
    def pilot(self) -> PilotFields: ...
    def set_alphas(self, alphas: np.ndarray, /) -> None: ...
    def set_splits(self, splits: list[Split], rule: AlphaRule | None, report_curves: bool, /) -> None: ...
    def truncate(self, scales: float, /) -> None: ...
    def trial(self, tau: float, /) -> Curve: ...
    def compare(self, curves: Sequence[Curve], /) -> ComparisonFields: ...
    def absolute_errors(self, tau: float, /) -> np.ndarray: ...
    def path(self, tau: float | None, /) -> PathFields: ...
    def cross_validate(self, tau: float | None, point: int | None, /) -> CrossValidationFields: ...
