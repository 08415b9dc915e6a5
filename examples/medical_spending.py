"""Yearly medical spending in the RAND Health Insurance Experiment: a dense fit beside OLS, and a sparse fit.

The data are in the public domain and come with statsmodels: ``pip install ".[examples]"``.
"""

from importlib.resources import files

import numpy as np
import pandas as pd

import ahuber_cpp as ah

COLUMNS = {
    "logc": "log coinsurance",
    "xage": "age",
    "female": "female",
    "child": "child",
    "physlm": "physical limitation",
    "disea": "chronic diseases",
    "hlthf": "fair health",
    "hlthp": "poor health",
    "linc": "log income",
    "lfam": "log family size",
}


def load() -> tuple[pd.DataFrame, pd.Series]:
    data = pd.read_csv(files("statsmodels.datasets.randhie") / "src" / "randhie.csv")
    return data[list(COLUMNS)].rename(columns=COLUMNS), data["meddol"]


def least_squares(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y, rcond=None)[0]


def show_dense_fit(X: pd.DataFrame, y: pd.Series) -> None:
    fit = ah.fit(X, y)
    table = {"adaptive Huber": [fit.intercept, *fit.coef], "OLS": least_squares(X.to_numpy(), y.to_numpy())}
    print(f"Dense fit, in dollars (tau = {fit.tau:,.0f}):")
    print(pd.DataFrame(table, index=["intercept", *X.columns]).round(1))


def show_sample_errors(X: pd.DataFrame, y: pd.Series, size: int = 1000, repeats: int = 100) -> None:
    """Fit small samples, and measure how far they predict from the least-squares fit of all rows."""
    design, spending = X.to_numpy(), y.to_numpy()
    truth = least_squares(design, spending)
    rng = np.random.default_rng(0)
    errors = []
    for rows in rng.integers(len(y), size=(repeats, size)):
        fit = ah.fit(design[rows], spending[rows])
        gaps = np.array([[fit.intercept, *fit.coef], least_squares(design[rows], spending[rows])]) - truth
        errors.append(np.sqrt(np.mean((gaps[:, 0] + design @ gaps[:, 1:].T) ** 2, axis=0)))
    print(f"\nFrom {size:,} rows, dollars between the predictions and those of OLS on all rows:")
    table = [np.mean(errors, axis=0), np.percentile(errors, 95, axis=0)]
    print(pd.DataFrame(table, ["mean", "95th percentile"], ["adaptive Huber", "OLS"]).round(1))


def show_sparse_fit(X: pd.DataFrame, y: pd.Series, decoys: int = 50) -> None:
    noise = pd.DataFrame(np.random.default_rng(0).standard_normal((len(y), decoys))).add_prefix("noise ")
    print(f"\nSparse fit, with {decoys} columns of noise added:")
    print(ah.fit_penalized(X.join(noise), y, penalty="mcp").summary())


if __name__ == "__main__":
    X, y = load()
    print(f"{len(y):,} person-years: mean ${y.mean():.0f}, median ${y.median():.0f}, most ${y.max():,.0f}\n")
    show_dense_fit(X, y)
    show_sample_errors(X, y)
    show_sparse_fit(X, y)
