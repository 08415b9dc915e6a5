"""Adaptive Huber regression: estimates of the mean that hold up under heavy tails."""

import sys as _sys

from . import plot, results
from ._errors import (
    AliasedWarning,
    ConvergenceWarning,
    InferenceError,
    InferenceWarning,
    MeanShiftWarning,
    TooLargeError,
)
from ._fit import fit
from ._formula import fit_formula
from ._moments import huber_covariance, huber_mean
from ._native import simd_level
from ._penalized import fit_path, fit_penalized
from ._results import pickles as _pickles
from ._results.compare import compare
from .results import CrossValidation, Fit, Inference, MultiFit, PathFit, PenalizedFit

__version__ = "0.2.0"

__all__ = [
    "AliasedWarning",
    "ConvergenceWarning",
    "CrossValidation",
    "Fit",
    "Inference",
    "InferenceError",
    "InferenceWarning",
    "MeanShiftWarning",
    "MultiFit",
    "PathFit",
    "PenalizedFit",
    "TooLargeError",
    "compare",
    "fit",
    "fit_formula",
    "fit_path",
    "fit_penalized",
    "huber_covariance",
    "huber_mean",
    "plot",
    "results",
    "simd_level",
]

_pickles.publish(_sys.modules[__name__])
_pickles.publish(results)
_pickles.register_old_modules(results)
