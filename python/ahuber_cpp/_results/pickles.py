"""Keeps pickles of every format opening."""

from __future__ import annotations

import sys
from types import ModuleType

from .._data import encoder
from . import fit, inference, multi, penalized, summary

# Format 1 named the private modules that its classes then lived in.
_FORMAT_1_MODULES = {
    "_encoder": [encoder.Encoder],
    "_inference": [inference.Estimates, inference.Inference, inference.WaldTest, multi.MultiInference],
    "_penalized_result": [penalized.CrossValidation, penalized.PathFit, penalized.PenalizedFit],
    "_result": [fit.Fit, fit.Ladder, multi.MultiFit],
    "_summary": [summary.Summary],
}


def register_old_modules() -> None:
    """Let `pickle` import the modules that older formats name."""
    for name, classes in _FORMAT_1_MODULES.items():
        module = sys.modules[f"ahuber_cpp.{name}"] = ModuleType(f"ahuber_cpp.{name}")
        vars(module).update({one.__name__: one for one in classes})
