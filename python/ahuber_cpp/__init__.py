"""Adaptive Huber regression: estimates of the mean that hold up under heavy tails."""

from ._errors import ConvergenceWarning, InferenceError, MeanShiftWarning, TooLargeError
from ._fit import fit
from ._inference import Inference
from ._moments import huber_covariance, huber_mean
from ._native import simd_level
from ._result import Fit, MultiFit

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "Inference",
    "InferenceError",
    "MeanShiftWarning",
    "MultiFit",
    "TooLargeError",
    "fit",
    "huber_covariance",
    "huber_mean",
    "simd_level",
]
