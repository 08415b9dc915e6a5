"""Adaptive Huber regression: estimates of the mean that hold up under heavy tails."""

from . import plot
from ._errors import AliasedWarning, ConvergenceWarning, InferenceError, MeanShiftWarning, TooLargeError
from ._fit import fit
from ._formula import fit_formula
from ._moments import huber_covariance, huber_mean
from ._native import simd_level
from ._penalized import fit_path, fit_penalized
from ._results.fit import Fit
from ._results.inference import Inference
from ._results.multi import MultiFit
from ._results.penalized import CrossValidation, PathFit, PenalizedFit
from ._results.pickles import register_old_modules as _register_old_modules

_register_old_modules()

__version__ = "0.1.0"

__all__ = [
    "AliasedWarning",
    "ConvergenceWarning",
    "CrossValidation",
    "Fit",
    "Inference",
    "InferenceError",
    "MeanShiftWarning",
    "MultiFit",
    "PathFit",
    "PenalizedFit",
    "TooLargeError",
    "fit",
    "fit_formula",
    "fit_path",
    "fit_penalized",
    "huber_covariance",
    "huber_mean",
    "plot",
    "simd_level",
]
