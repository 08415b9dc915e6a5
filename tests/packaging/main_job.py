"""The main job, for an environment that holds only numpy, scipy and ahuber_cpp."""

import importlib
import importlib.metadata
import pickle

import numpy as np
from scipy import sparse

import ahuber_cpp as ah

assert ah.__version__ == importlib.metadata.version("ahuber_cpp")

rng = np.random.default_rng(0)
X = rng.standard_normal((500, 4))
truth = np.array([5.0, -2, 0, 3])
y = 1 + X @ truth + rng.standard_t(2, 500)

fit = ah.fit(X, y)
np.testing.assert_allclose(fit.coef, truth, atol=0.3)
np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict(X), fit.intercept + X @ fit.coef)
np.testing.assert_allclose(ah.fit_penalized(sparse.csr_array(X), y).coef, truth, atol=0.4)
assert fit.conf_int().shape == (5, 2) and str(fit.summary())

for extra, use in {
    "scikit-learn": lambda: importlib.import_module("ahuber_cpp.sklearn"),
    "formulaic": lambda: ah.fit_formula("y ~ x", {"y": y, "x": X[:, 0]}),
    "matplotlib": lambda: ah.plot.residuals(fit),
}.items():
    try:
        use()
    except ImportError as error:
        assert str(error).endswith(f"pip install {extra}"), error
    else:
        raise AssertionError(f"{extra} is installed, so the environment is not clean")

print("the core works at SIMD level", ah.simd_level)
