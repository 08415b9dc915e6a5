"""Random formulas on random frames fit the space that their terms span, however the data are held.

Run this file with a count, such as 5000, to try more of them and to print how each ended.
"""

import itertools
import pickle
import sys
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import ahuber_cpp as ah

NAMES = [
    "y",
    "x",
    "z",
    "g",
    "h",
    "w",
    "t",
    "class",
    "lambda",
    "Intercept",
    "C",
    "I",
    "scale",
    "log",
    "df",
    "np",
    "Sum",
    "a.b",
    "a",
    "µ",
    "β",
    "2020",
    "1st",
    "x²",
    "a:b",
    "in",
]
NAMES += ["cost ($)", "cost (%)", "it's", 'a "b"', "y ~ x", "a|b", "^a$", "*", " x", "[0]", "{k}", "a\\b"]
DTYPES = {
    "whole": ["int16", "uint16", "int64", "float32", "Int32", "int32[pyarrow]", object, "Sparse[float]"],
    "real": ["float64", "Float64", "double[pyarrow]", object],
    "flag": [bool, "boolean", "int8", "float32", object, "bool[pyarrow]"],
    "text": [object, "string", "category", "string[pyarrow]"],
    "date": ["datetime64[s]", "datetime64[ns]", object, "timestamp[ms][pyarrow]"],
}
_COLUMNS = {"real": "yxw", "whole": "pk", "flag": "f", "text": "ghu", "date": "t"}
KINDS = {column: kind for kind, columns in _COLUMNS.items() for column in columns}


def dummies(labels):
    return 1.0 * pd.get_dummies(np.asarray(labels)).to_numpy()


def spline(x, known):
    knots = np.r_[[known.min()] * 4, np.median(known), [known.max()] * 4]
    return BSpline.design_matrix(x.clip(known.min(), known.max()), knots, 3).toarray()[:, 1:]


def days(rows):
    return (rows.t - pd.Timestamp(0)).dt.days


# Each factor with what it spans, worked out from the complete rows `d` and those of them with weight, `s`.
FACTORS = {
    "{x}": lambda d, s: d.x,
    "{p}": lambda d, s: d.p,
    "{f}": lambda d, s: d.f,
    "{t}": lambda d, s: days(d),
    "{g}": lambda d, s: dummies(d.g),
    "{h}": lambda d, s: dummies(d.h),
    "C({k})": lambda d, s: dummies(d.k),
    "C({f})": lambda d, s: dummies(d.f),
    "C({g}, contr.sum)": lambda d, s: dummies(d.g),
    "C({h}, contr.helmert)": lambda d, s: dummies(d.h),
    "C({p} // 10000)": lambda d, s: dummies(d.p // 10000),
    "C({x} > 0)": lambda d, s: dummies(d.x > 0),
    "C({t}.dt.year)": lambda d, s: dummies(d.t.dt.year),
    "I({p}**5)": lambda d, s: d.p**5,
    "I({p} * {p} - {k})": lambda d, s: d.p**2 - d.k,
    "I({x}^2)": lambda d, s: d.x**2,
    "I({f} + {f} - {k})": lambda d, s: 2 * d.f - d.k,
    "I({x} > 0.5)": lambda d, s: d.x > 0.5,
    "I({g} == 'b')": lambda d, s: d.g == "b",
    "I({x} - {x}.mean())": lambda d, s: d.x - s.x.mean(),
    "log({p})": lambda d, s: np.log(d.p),
    "exp10({x})": lambda d, s: 10**d.x,
    "np.maximum({x} - knot, 0)": lambda d, s: np.maximum(d.x - 0.25, 0),
    "center({t})": lambda d, s: days(d) - days(s).mean(),
    "scale({p})": lambda d, s: d.p - s.p.mean(),
    "poly({p}, 2, raw=True)": lambda d, s: np.c_[d.p, d.p**2],
    "bs({x}, df=4)": lambda d, s: spline(d.x, s.x),
}
RESPONSES = {
    "{y}": lambda d: d.y,
    "I({y} - {x})": lambda d: d.y - d.x,
    "np.arcsinh({y})": lambda d: np.arcsinh(d.y),
}
EFFECTS = {"{k}": lambda d: d.k, "{g}": lambda d: d.g, "{h}:{f}": lambda d: d.h + d.f.astype(str)}
FAULTS = [*"()[]{}`'\"~|^*/:+-.,%$ 0", "offset(", "nothing", "np.", "C(", " + 2", "I()", "[0]"]


class Case(NamedTuple):
    """A formula, and its data under plain names, in floats, text and dates."""

    response: str
    terms: list[list[str]]
    intercept: bool
    weighted: bool
    absorbed: list[str]
    data: pd.DataFrame

    def formula(self, spelling):
        terms = " + ".join(map(":".join, self.terms))
        effects = f" | {' + '.join(self.absorbed)}" if self.absorbed else ""
        return f"{self.response} ~ {'' if self.intercept else '0 + '}{terms}{effects}".format(**spelling)


def draw_case(rng):
    rows = int(rng.choice([40, 120, 400]))
    data = pd.DataFrame(
        {
            "y": rng.standard_t(3, rows),
            "x": rng.normal(size=rows),
            "p": 1.0 * rng.integers(1, 30_000, rows),
            "k": 1.0 * rng.integers(0, rng.choice([2, 4, 70]), rows),
            "f": 1.0 * (rng.random(rows) < 0.4),
            "g": rng.choice(["a", "b", "c d"], rows, p=[0.6, 0.3, 0.1]),
            "h": rng.choice(["no", "yes"], rows),
            "t": pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(0, 1000, rows), "D"),
            "w": rng.choice([0, 0.5, 1, 3], rows, p=[0.1, 0.3, 0.3, 0.3]),
            "u": [f"unused {row}" for row in range(rows)],
        }
    )
    for column in rng.choice(data.columns, rng.integers(8)):
        data[column] = data[column].mask(rng.random(rows) < 0.05)
    factors = list(FACTORS)
    terms = [
        rng.choice(factors, rng.choice([1, 1, 2]), replace=False).tolist() for _ in range(rng.integers(1, 5))
    ]
    absorbed = rng.choice(list(EFFECTS), rng.choice([0, 0, 0, 1, 2]), replace=False).tolist()
    return Case(
        str(rng.choice(list(RESPONSES))), terms, rng.random() < 0.8, rng.random() < 0.3, absorbed, data
    )


def held_somehow(data, names, rng):
    """Return the rows under other names and dtypes, in some library's table."""
    library = rng.choice(["pandas", "pandas", "dict", "polars", "arrow"])
    columns = {}
    for column in rng.permutation(data.columns):
        values, dtypes = data[column], DTYPES[KINDS[column]]
        dtype = dtypes[rng.integers(len(dtypes))]
        holds_no_gaps = dtype in (bool, "int8", "int16", "uint16", "int64")
        if not (
            (holds_no_gaps and values.hasnans)
            or (dtype == "Sparse[float]" and library in ("polars", "arrow"))
        ):
            values = values.astype("boolean" if dtype == "bool[pyarrow]" else dtype).astype(dtype)
        columns[names[column]] = values
    frame = pd.DataFrame(columns).set_axis(rng.integers(0, 50, len(data)))
    if library == "dict":
        return frame.to_dict("list")
    arrow = None if library == "pandas" else pa.Table.from_pandas(frame, preserve_index=False)
    return frame if library == "pandas" else arrow if library == "arrow" else pl.from_arrow(arrow)


def spelt(name, rng):
    bare = name.replace(".", "").isidentifier() and name != "np" and rng.random() < 0.7
    return name if bare else f"`{name}`"


def expected_fit(case):
    """Return the rows that have weight, and least squares' fitted values there, from every dummy."""
    text = case.formula({column: f"<{column}>" for column in KINDS}) + "<w>" * case.weighted
    rows = case.data.dropna(subset=[column for column in KINDS if f"<{column}>" in text])
    weights = rows.w.to_numpy() if case.weighted else np.ones(len(rows))
    blocks = [
        np.ones((len(rows), int(case.intercept))),
        *(dummies(EFFECTS[one](rows)) for one in case.absorbed),
    ]
    for term in case.terms:
        block = np.ones((len(rows), 1))
        for factor in term:
            values = np.asarray(FACTORS[factor](rows, rows[weights > 0]), dtype=float).reshape(len(rows), -1)
            block = (block[:, :, None] * values[:, None]).reshape(len(rows), -1)
        blocks.append(block)
    roots = np.sqrt(weights[weights > 0])
    X = np.hstack(blocks)[weights > 0] * roots[:, None]
    basis, sizes, _ = np.linalg.svd(X / np.maximum(np.linalg.norm(X, axis=0), 1e-300), full_matrices=False)
    basis = basis[:, sizes > 1e-13]
    y = np.asarray(RESPONSES[case.response](rows))[weights > 0] * roots
    clear_rank = not ((sizes > 1e-14) & (sizes < 1e-8)).any()
    return rows.index[weights > 0].to_numpy(), basis @ (basis.T @ y) / roots, clear_rank


def check_valid(seed):
    rng = np.random.default_rng(seed)
    case = draw_case(rng)
    positions, expected, clear_rank = expected_fit(case)
    if not clear_rank:
        return "no oracle: the rank is a matter of rounding"
    names = dict(zip(KINDS, rng.choice(NAMES, len(KINDS), replace=False).tolist(), strict=True))
    formula = case.formula({column: spelt(name, rng) for column, name in names.items()})
    order = rng.permutation(len(case.data))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ah.AliasedWarning)
        fit = ah.fit_formula(
            formula,
            held_somehow(case.data.iloc[order], names, rng),
            weights=names["w"] if case.weighted else None,
            context={"knot": 0.25},
            tau=np.inf,
            n_jobs=1,
        )
        fitted = pd.Series(np.asarray(fit.fitted), order[fit.kept_rows])
        assert_allclose(fitted[positions], expected, atol=1e-5, err_msg=formula)
        if not case.weighted:
            assert_array_equal(np.sort(fitted.index), positions)

        stored = pickle.dumps(fit)
        assert b"unused" not in stored
        for column in "xy":
            assert case.data[column].to_numpy()[fitted.index[:2]].tobytes() not in stored
        some = rng.choice(len(positions), rng.choice([1, 2, 10]))
        new = held_somehow(case.data.iloc[positions[some]], names, rng)
        assert_allclose(pickle.loads(stored).predict(new), expected[some], atol=1e-5, err_msg=formula)
    return "right"


def check_mistyped(seed):
    """A formula with a slip in it either fits and predicts its own rows, or says what is wrong."""
    rng = np.random.default_rng([seed, 1])
    case = draw_case(rng)
    formula = case.formula({column: column for column in KINDS})
    place = rng.integers(len(formula))
    formula = formula[:place] + str(rng.choice(FAULTS)) + formula[place + rng.integers(3) :]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            fit = ah.fit_formula(formula, case.data, context={"knot": 0.25}, tau=np.inf, n_jobs=1)
            predictions = fit.predict(case.data.iloc[fit.kept_rows[:5]])
        except ValueError as error:
            assert "\x1b" not in str(error)
            return f"mistyped, and refused: {error}"
    assert_allclose(predictions, fit.fitted[:5], atol=1e-6, err_msg=formula)
    return "mistyped, but still a formula"


@pytest.mark.parametrize("seed", range(50))
def test_a_formula_fits_and_predicts_what_its_terms_span(seed):
    assert check_valid(seed) == "right"


@pytest.mark.parametrize("seed", range(40))
def test_a_slip_gives_a_fit_or_a_message(seed):
    assert check_mistyped(seed).startswith("mistyped")


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]))
    outcomes = Counter()
    for seed, check in itertools.product(seeds, (check_valid, check_mistyped)):
        try:
            outcomes[check(seed).partition(":")[0]] += 1
        except Exception as error:
            outcomes[f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"] += 1
    print(*(f"{count:6} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
