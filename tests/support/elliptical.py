"""Rows with a known covariance."""

import numpy as np


def correlated_rows(rng, n, covariance, df=np.inf):
    """Draw normal rows, or multivariate t rows with `df` > 2 degrees of freedom."""
    X = rng.standard_normal((n, len(covariance))) @ np.linalg.cholesky(covariance).T
    return X if np.isinf(df) else X * np.sqrt((df - 2) / rng.chisquare(df, (n, 1)))
