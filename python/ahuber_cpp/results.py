"""Every class that a result is, returns or holds. Pickles name them here, or in `ahuber_cpp` itself."""

from ._data.encoder import Encoder
from ._results.fit import Fit, Ladder
from ._results.inference import Estimates, Inference, WaldTest
from ._results.labeled import LabeledArray
from ._results.multi import MultiFit, MultiInference
from ._results.penalized import CrossValidation, PathFit, PenalizedFit
from ._results.summary import Summary

__all__ = [
    "CrossValidation",
    "Encoder",
    "Estimates",
    "Fit",
    "Inference",
    "LabeledArray",
    "Ladder",
    "MultiFit",
    "MultiInference",
    "PathFit",
    "PenalizedFit",
    "Summary",
    "WaldTest",
]
