"""Every class that a result is, returns or holds. Pickles name them here, or in `ahuber_cpp` itself."""

from ._data.encoder import Encoder
from ._results.estimates import Estimates
from ._results.fit import Fit, Ladder
from ._results.inference import Inference, WaldTest
from ._results.labeled import LabeledArray
from ._results.multi import MultiFit
from ._results.multi_inference import MultiEstimates, MultiInference, MultiWaldTest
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
    "MultiEstimates",
    "MultiFit",
    "MultiInference",
    "MultiWaldTest",
    "PathFit",
    "PenalizedFit",
    "Summary",
    "WaldTest",
]
