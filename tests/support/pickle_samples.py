"""One object of every kind that users store, and what each can be asked with no training rows.

Run this file to store the installed version's sample. It uses only what every version offers.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import ahuber_cpp as ah
from ahuber_cpp.sklearn import AdaptiveHuberLasso, AdaptiveHuberLassoCV, AdaptiveHuberRegressor

SAMPLES = Path(__file__).parents[1] / "python" / "samples"
FORMULA = "y ~ center(a) * C(b > 0) + bs(c, df=3, lower_bound=-9, upper_bound=9) + np.tanh(b)"
REQUESTS = {
    "default": {},
    "HC1": {"cov_type": "HC1"},
    "huber": {"target": "huber"},
    "HAC": {"maxlags": 3},
    "bootstrap": {"cov_type": "bootstrap", "n_boot": 20},
    "labels": {"groups": np.arange(200) % 25},
    "column": {"groups": "school"},
}


def table(rows=200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((rows, 3)), columns=["a", "b", "c"])
    return X, 1 + 2 * X.a - X.b + rng.lognormal(0, 1, rows)


def _formula(formula, X, y, **options):
    rows = np.arange(len(y))
    data = X.assign(y=y.mask(rows == 7), z=y * y, firm=rows % 20, school=rows % 17)
    return ah.fit_formula(formula, data, **options)


MAKERS = {
    "fit": lambda X, y: ah.fit(X, y, truncate=2),
    "arrays": lambda X, y: ah.fit(X.to_numpy(), y.to_numpy(), tau="classical", weights=1 + X.a.abs()),
    "origin": lambda X, y: ah.fit(X, y, tau=2.0, fit_intercept=False),
    "responses": lambda X, y: ah.fit(X, pd.DataFrame({"y": y, "z": -y})),
    "formula": lambda X, y: _formula(FORMULA, X, y, groups="firm"),
    "formula responses": lambda X, y: _formula("y + z ~ a + C(b > 0)", X, y),
    "formula lasso": lambda X, y: _formula(FORMULA, X, y, penalty="l1", alphas=5),
    "penalized": lambda X, y: ah.fit_penalized(X, y, alphas=5, truncate="auto"),
    "one alpha": lambda X, y: ah.fit_penalized(X, y, alpha=0.1, penalty="mcp"),
    "path": lambda X, y: ah.fit_path(X, y, alphas=5),
    "regressor": lambda X, y: AdaptiveHuberRegressor().fit(X, y),
    "regressor responses": lambda X, y: AdaptiveHuberRegressor().fit(X, np.c_[y, -y]),
    "lasso": lambda X, y: AdaptiveHuberLasso(0.1).fit(X, y),
    "lasso cv": lambda X, y: AdaptiveHuberLassoCV(alphas=5, rule="min").fit(X, y),
    "inference": lambda X, y: ah.fit(X, y).inference(),
    "inferences": lambda X, y: ah.fit(X, np.c_[y, -y]).inference(),
    "estimates": lambda X, y: ah.fit(X, y).inference().predict(X.head(3)),
    "test": lambda X, y: ah.fit(X, y).inference().wald_test(["a", "c"]),
    "ladder": lambda X, y: ah.fit(X, y).ladder,
    "summary": lambda X, y: ah.fit(X, y).summary(),
}
_ASKED = {
    "fit": ["default", "HC1", "huber", "HAC", "bootstrap", "labels"],
    "arrays": ["default"],
    "origin": ["default"],
    "responses": ["default", "labels"],
    "formula": ["default", "column", "huber"],
    "formula responses": ["default"],
}
_ATTRIBUTES = """
    coef intercept huber_intercept tau tau_rule converged termination n_iter n_passes optimality rank aliased
    clipped_share n_samples bounds feature_names response_names formula n_dropped alpha penalty l1_ratio
    selected selection_frequency alphas coefs intercepts huber_intercepts taus chosen scores standard_errors
    best rule n_splits tau_scores truncations truncation_scores coef_ intercept_ tau_ alpha_ alphas_ n_iter_
    params bse tvalues pvalues cov names cov_type target df n_clusters maxlags replicates statistic pvalue
    df_num df_denom title labels notes
"""


def _readings(result, rows):
    readings = {name: getattr(result, name) for name in _ATTRIBUTES.split() if hasattr(result, name)}
    for part in ("cv", "path", "result_"):
        if type(getattr(result, part, None)).__module__.startswith("ahuber_cpp"):
            readings |= _within(part, _readings(getattr(result, part), rows))
    if "bse" in readings:
        readings["conf_int"] = result.conf_int(0.9)
    if "names" in readings and "cov" in readings and np.ndim(result.cov) == 2:
        readings["at rows"] = result.predict(rows).conf_int()
        readings["contrast"] = result.contrast(np.ones(len(result.names))).pvalues
        readings["wald"] = tuple(result.wald_test(result.names[-2:]))
    elif "coef" in readings or "coef_" in readings:
        readings["predict"] = result.predict(rows)
    return readings


def _within(prefix, readings):
    return {f"{prefix}.{name}": value for name, value in readings.items()}


def read(kind, result):
    """Ask for everything, which also fills the object's caches."""
    rows = table()[0].head(5)
    readings = _readings(result, rows)
    for name in _ASKED.get(kind, ()):
        readings |= _within(name, _readings(result.inference(**REQUESTS[name]), rows))
    if kind in ("fit", "formula"):
        readings |= _within("ladder", _readings(result.ladder, rows))
    if kind in _ASKED:
        readings["summary"] = result.summary().to_frame()[["coef", "std err", "p-value"]].to_numpy()
    return {name: np.asarray(value).tolist() for name, value in readings.items()}


if __name__ == "__main__":
    results = {kind: make(*table()) for kind, make in MAKERS.items()}
    sample = {kind: (read(kind, result), pickle.dumps(result, 5)) for kind, result in results.items()}
    version = results["fit"].__getstate__()["format"]
    (SAMPLES / f"format_{version}_every_class.pickle").write_bytes(pickle.dumps(sample, 5))
