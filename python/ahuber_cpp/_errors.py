"""The package's warnings and exceptions."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before its optimality measure met the tolerance."""


class MeanShiftWarning(UserWarning):
    """The mean of the noise lies far from its bulk, as it does under one-sided gross errors."""


class AliasedWarning(UserWarning):
    """Columns are constant or depend on others, so that the data do not determine their coefficients."""


class InferenceError(ValueError):
    """The data cannot support standard errors, or are no longer at hand. The message says why."""


class TooLargeError(MemoryError, ValueError):
    """A request is past a stated size limit, and was refused before anything was allocated."""
