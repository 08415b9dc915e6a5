"""Choose the fastest extension module that was built and that this CPU can run."""

from __future__ import annotations

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

# Fastest first, each with the x86-64 level that it needs.
_LEVELS = {"v4": 4, "v3": 3, "baseline": 1}


def available_levels() -> list[str]:
    """Return the SIMD levels that are built and that this CPU supports, fastest first."""
    if find_spec("._cpu", __package__) is None:
        raise ImportError(f"ahuber_cpp in {os.path.dirname(__file__)} is not compiled: run `pip install .`")
    supported = import_module("._cpu", __package__).level
    return [
        level
        for level, needed in _LEVELS.items()
        if needed <= supported and find_spec(f"._core_{level}", __package__) is not None
    ]


def _choose_level() -> str:
    levels = available_levels()
    if not levels:
        raise ImportError("ahuber_cpp was built for no SIMD level that this CPU supports: reinstall it")
    level = os.environ.get("AHUBER_SIMD") or levels[0]
    if level not in levels:
        raise ImportError(f"AHUBER_SIMD is {level!r}, but this build and CPU offer only: {', '.join(levels)}")
    return level


simd_level: str = _choose_level()
if TYPE_CHECKING:
    from . import _core as core
else:
    core = import_module(f"._core_{simd_level}", __package__)

__all__ = ["available_levels", "core", "simd_level"]
