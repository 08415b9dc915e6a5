"""Options in the forms that other libraries hand them over in."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from oracles import sample

import ahuber_cpp as ah

FITS = [ah.fit, lambda X, y, **options: ah.fit_penalized(X, y, alpha=0.1, **options)]


@pytest.mark.parametrize("fit", FITS)
def test_arrays_of_no_dimensions_count_as_numbers(fit):
    X, y = sample()
    options = {"truncate": 2.0, "tau": 1.5, "tol": 1e-7, "max_iter": 500, "n_jobs": 1, "fit_intercept": False}
    wrapped = {name: np.array(value) for name, value in options.items()}
    assert_array_equal(fit(X, y, **wrapped).coef, fit(X, y, **options).coef)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("names", [["a", "b", "c"], [2, 0, 1]])
def test_labelled_bounds_are_matched_by_label(fit, names):
    X, y = sample(d=3)
    frame = pd.DataFrame(X, columns=names)
    lower, upper = pd.Series([-0.5, -1, -2], names).iloc[::-1], {names[1]: 0.3}
    expected = fit(frame, y, truncate=([-0.5, -1, -2], [np.inf, 0.3, np.inf])).coef
    assert_array_equal(fit(frame, y, truncate=(lower, upper)).coef, expected)
    with pytest.raises(ValueError, match="truncate.*'z'"):
        fit(frame, y, truncate=(None, {"z": 1}))
