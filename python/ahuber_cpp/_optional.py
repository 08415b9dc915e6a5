"""Import optional dependencies on first use."""

from __future__ import annotations

from importlib import import_module
from typing import Any

_DISTRIBUTIONS = {"sklearn": "scikit-learn", "dask": '"dask[array,dataframe]"'}


def require(module: str) -> Any:
    """Import `module`, or raise a one-line ImportError that says what to install."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        distribution = _DISTRIBUTIONS.get(package, package)
        message = f"This part of ahuber_cpp needs {package}: pip install {distribution}"
        raise ModuleNotFoundError(message, name=package) from None
