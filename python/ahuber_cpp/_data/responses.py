"""Split a 2-D y into responses, and leave out the rows where one is missing."""

from __future__ import annotations

import numpy as np

from .inputs import Data


def without_missing(data: Data) -> Data:
    """Give no weight to the rows where y is NaN, so that X need not be copied."""
    absent = np.isnan(data.y)
    if not absent.any():
        return data
    weights = np.where(absent, 0.0, 1.0 if data.weights is None else data.weights)
    return data._replace(y=np.where(absent, 0.0, data.y), weights=weights)


def check_responses(data: Data, drop: bool) -> None:
    """Refuse values in the columns of y that cannot be fitted."""
    names = data.response_names
    flawed = np.isinf(data.y) if drop else ~np.isfinite(data.y)
    if flawed.any():
        row, column = np.argwhere(flawed)[0]
        kind, hint = (
            ("NaN", '; pass missing="drop" to skip such rows')
            if np.isnan(data.y[row, column])
            else ("inf", "")
        )
        raise ValueError(
            f"y has {kind} at row {row}, column {repr(names[column]) if names else column}{hint}"
        )


def one_response(data: Data, column: int) -> Data:
    """Return the data with one column of y."""
    names = data.response_names
    return data._replace(y=data.y[:, column], response_names=names and [names[column]])
