"""Adaptive Huber regression: estimates of the mean that hold up under heavy tails."""

from ._moments import huber_covariance, huber_mean
from ._native import simd_level

__version__ = "0.1.0"

__all__ = [
    "huber_covariance",
    "huber_mean",
    "simd_level",
]
