"""Compares fits by their rows' losses."""

from __future__ import annotations

import math

import numpy as np

from .._data.inputs import Data

# Differences under this share are rounding, which must never decide a choice.
TIE = 1e-7


def row_shares(data: Data) -> np.ndarray:
    """Return each row's share of the weight."""
    weights = np.ones(len(data.y)) if data.weights is None else data.weights / data.weights.max()
    return np.asarray(weights / weights.sum())


def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Return the product of two vectors without BLAS, whose threads would spin on and slow the next fit."""
    return float(np.einsum("i,i->", left, right))


def huber_loss(residuals: np.ndarray, tau: float) -> np.ndarray:
    """Return the loss of each residual."""
    scores = np.minimum(np.maximum(residuals, -tau), tau)
    return scores * (residuals - 0.5 * scores)


def root_mean_square(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted root mean square, with no overflow in any units."""
    values = np.where(weights > 0, values, 0.0)
    unit = float(np.abs(values).max())
    return unit * math.sqrt(dot(weights, (values / unit) ** 2) / weights.sum()) if unit > 0 else 0.0


def advantage(losses: np.ndarray, rival: np.ndarray, shares: np.ndarray, n: float) -> float:
    """Return by how many standard errors `losses` lie below the rival's, on n rows whose shares total 1."""
    gains = rival - losses
    mean = dot(shares, gains)
    error = root_mean_square(gains - mean, shares) / math.sqrt(n)
    return mean / error if error > TIE * dot(shares, np.minimum(losses, rival)) > 0 else 0.0
