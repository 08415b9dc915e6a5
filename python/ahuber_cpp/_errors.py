"""The package's warnings and exceptions."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType


class ConvergenceWarning(UserWarning):
    """A solver stopped before its optimality measure met the tolerance."""


class MeanShiftWarning(UserWarning):
    """The mean of the noise lies far from its bulk, as it does under one-sided gross errors."""


class AliasedWarning(UserWarning):
    """Columns are constant or depend on others, so that the data do not determine their coefficients."""


class InferenceWarning(UserWarning):
    """Some of several responses cannot support standard errors, and got NaN."""


class InferenceError(ValueError):
    """The data cannot support standard errors, or are no longer at hand. The message says why."""


class TooLargeError(MemoryError, ValueError):
    """A request is past a stated size limit, and was refused before anything was allocated."""


Substitutes = Mapping[type[Warning], type[Warning] | None]

_PACKAGE = os.path.dirname(__file__) + os.sep
_substitutes: ContextVar[Substitutes] = ContextVar("substitutes")


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line outside this package that led here."""
    substitute = _substitutes.get({}).get(category, category)
    if substitute is None:
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, substitute, stacklevel=level)


@contextmanager
def substituting(substitutes: Substitutes) -> Iterator[None]:
    """Have `warn` use other categories, or with None keep quiet. Unlike filters, this is thread-safe."""
    token = _substitutes.set({**_substitutes.get({}), **substitutes})
    try:
        yield
    finally:
        _substitutes.reset(token)
