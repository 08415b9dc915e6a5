"""Has pickles name only public paths, and keeps those that named others opening."""

from __future__ import annotations

import sys
from types import ModuleType

# Format 1 named the private modules that its classes then lived in.
_FORMAT_1_MODULES = ("_encoder", "_inference", "_penalized_result", "_result", "_summary")


def publish(module: ModuleType) -> None:
    """Make a public module the home of the classes that it exports, so that private ones may move."""
    for name in module.__all__:
        exported = getattr(module, name)
        if isinstance(exported, type) and "._" in exported.__module__:
            exported.__module__ = module.__name__


def register_old_modules(results: ModuleType) -> None:
    """Let `pickle` find the classes of `results` in the modules that older formats name."""
    sys.modules.update({f"ahuber_cpp.{name}": results for name in _FORMAT_1_MODULES})
