"""Evaluate a formula on data frames, through formulaic."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from .._optional import require
from .._results.stored import Stored
from .frames import library_of
from .inputs import is_dask, shared_index


def as_frame(data: Any, name: str) -> Any:
    """Return a table as a pandas frame, without copying one that already is."""
    pandas = require("pandas")
    if isinstance(data, pandas.DataFrame):
        return data
    if is_dask(data):
        raise ValueError(
            f"{name} is a Dask collection, which formulas do not accept: use `fit` on numeric columns"
        )
    if library_of(data) == "pyarrow":
        return data.to_pandas()
    if library_of(data) == "polars" and type(data).__name__ == "DataFrame":
        # Column by column, since polars' own conversion needs pyarrow.
        return pandas.DataFrame({series.name: _from_polars(series) for series in data})
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        return pandas.DataFrame(data)
    raise ValueError(f"{name} must be a data frame or a dictionary of columns, not {type(data).__name__}")


def _from_polars(series: Any) -> Any:
    if series.dtype == require("polars").Enum:
        return require("pandas").Categorical(series.to_numpy(), categories=series.dtype.categories.to_list())
    return series.to_numpy()


def _plain_column(series: Any) -> Any:
    """Widen numbers, which could overflow in a product, and give text the dtype that formulaic expects."""
    kind = require("pandas").api.types.infer_dtype(series, skipna=True)
    if kind in ("integer", "boolean") and not series.isna().any():
        return series.astype(np.int64 if kind == "integer" else bool)
    if kind in ("integer", "boolean", "floating", "mixed-integer-float", "decimal"):
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    return series.astype(object) if kind == "string" else series


def _used_columns(frame: Any, text: str) -> Any:
    """Return the columns that `text` mentions, with rows numbered from 0: formulaic drops rows by label."""
    frame = frame.loc[:, [str(column) in text for column in frame.columns]].rename(columns=str)
    if frame.columns.has_duplicates:
        raise ValueError(f"data has several columns named {frame.columns[frame.columns.duplicated()][0]!r}")
    frame = frame.reset_index(drop=True)
    return require("pandas").DataFrame(
        {name: _plain_column(frame[name]) for name in frame}, index=frame.index
    )


@functools.cache
def _transforms() -> dict[str, Any]:
    """Return formulaic's scaling transforms, changed so that one missing value does not spoil every row."""
    transforms = require("formulaic.transforms")

    def skipping_missing(transform: Any) -> Any:
        def apply(values: Any, *args: Any, _state: Any = None, **kwargs: Any) -> Any:
            values = np.asarray(values, dtype=np.float64)
            if not _state:
                transform(values[~np.isnan(values)], *args, _state=_state, **kwargs)
            return transform(values, *args, _state=_state, **kwargs)

        return transforms.stateful_transform(apply)

    return {
        name: skipping_missing(transforms.TRANSFORMS[name]) for name in ("center", "scale", "standardize")
    }


@contextmanager
def _value_errors(formula: str) -> Iterator[None]:
    """Report formulaic's errors as ValueError, along with the unseen categories that it only warns about."""
    errors = require("formulaic.errors")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", errors.DataMismatchWarning)
            yield
    except errors.DataMismatchWarning as warning:
        found = str(warning).partition(": ")[2].partition(". They are")[0]
        raise ValueError(
            f"The data have a category that is unseen by the formula {formula!r}: {found}"
        ) from None
    except (errors.FormulaicError, TypeError) as error:
        raise ValueError(f"Cannot evaluate the formula {formula!r}: {error}") from error


class Encoder(Stored):
    """A formula with what it learnt from the training rows, such as levels, centres and knots.

    The stored state is plain, so that a pickle does not depend on formulaic's classes.
    """

    _transient = ("frame", "kept", "groups")

    def __init__(self, formula: str, frame: Any, reserved: list[str], scope: Mapping[str, Any]) -> None:
        self.formula = formula
        # What "." stands for.
        self.available = [str(name) for name in frame.columns if name not in reserved and "." in formula]
        self.modules: dict[str, str] = {}
        self.constants = dict(scope)
        self.transform_state: dict[str, Any] = {}
        self.levels: dict[str, list[Any]] = {}
        self.flags: list[str] = []
        self.n_dropped = 0
        # A shallow copy, so that later changes to the caller's frame cannot misalign groups named later.
        self.frame = frame.copy(deep=False)
        self.kept: Any = None
        self.groups: Any = None

    def _parse(self) -> Any:
        context = {"__formulaic_variables_available__": self.available}
        parsed = require("formulaic").Formula.from_spec(self.formula, context=context)
        if not all(
            isinstance(getattr(parsed, side, None), require("formulaic").SimpleFormula)
            for side in ("lhs", "rhs")
        ):
            raise ValueError(f"formula must have the form 'response ~ terms'; got {self.formula!r}")
        return parsed

    def _evaluate(self, spec: Any, frame: Any, dropped: set[int]) -> Any:
        modules = {name: import_module(module) for name, module in self.modules.items()}
        context = {**_transforms(), **modules, **self.constants}
        materializer = require("formulaic.materializers").PandasMaterializer(frame, context=context)
        return materializer.get_model_matrix(spec, drop_rows=dropped, output="pandas")

    def learn(self, incomplete: np.ndarray) -> tuple[Any, Any, bool]:
        """Return X and y for the complete training rows, and whether the formula has an intercept."""
        dropped = set(np.flatnonzero(incomplete).tolist())
        with _value_errors(self.formula):
            parsed = self._parse()
            frame = _used_columns(self.frame, f"{self.formula} {parsed.rhs}")
            y, X = self._evaluate(parsed, frame, dropped)
            self.kept = np.delete(np.arange(len(frame)), list(dropped))
            if self._remove_empty_levels(frame):
                y, X = self._evaluate(parsed, frame, dropped)
        self.n_dropped = len(dropped)
        self.flags = list(frame.select_dtypes(bool))
        if not len(self.kept):
            raise ValueError(f"data has no complete rows for the formula {self.formula!r}")
        if self._levels_of(y.model_spec):
            raise ValueError(f"The response of {self.formula!r} must hold numbers, not categories")

        spec = X.model_spec
        self.transform_state, self.levels = spec.transform_state, self._levels_of(spec)
        used = {name.partition(".")[0] for name in spec.variables}
        scope = {name: value for name, value in self.constants.items() if name in used}
        self.modules = {
            name: value.__name__ for name, value in scope.items() if isinstance(value, ModuleType)
        }
        self.constants = {name: value for name, value in scope.items() if name not in self.modules}

        index = self.frame.index[self.kept]
        X, has_intercept = self._without_intercept(X)
        return X.set_axis(index), y.set_axis(index), has_intercept

    def _remove_empty_levels(self, frame: Any) -> bool:
        """Drop the levels that no kept row has: nothing can be predicted for them."""
        changed = False
        for name in frame.select_dtypes("category"):
            levels = frame[name].iloc[self.kept].cat.remove_unused_categories().cat.categories
            if 0 < len(levels) < len(frame[name].cat.categories):
                frame[name] = frame[name].cat.set_categories(levels)
                changed = True
        return changed

    @staticmethod
    def _levels_of(spec: Any) -> dict[str, list[Any]]:
        states = {factor: state for factor, (_, state) in spec.encoder_state.items()}
        return {
            factor: list(state["categories"]) for factor, state in states.items() if "categories" in state
        }

    @staticmethod
    def _without_intercept(matrix: Any) -> tuple[Any, bool]:
        has_intercept = any(str(term) == "1" for term in matrix.model_spec.terms)
        return matrix.iloc[:, int(has_intercept) :], has_intercept

    def _match_dtypes(self, frame: Any) -> None:
        """Spell flags as in training: formulaic accepts True for the level 1, then encodes it as no level."""
        for name, values in frame.items():
            if values.dtype == "category":
                frame[name] = values.cat.remove_unused_categories()
            elif name in self.flags and values.isin([0, 1]).all():
                frame[name] = values.astype(bool)
            elif values.dtype == bool:
                frame[name] = values.astype(np.int64)

    def encode(self, data: Any) -> Any:
        """Return the design's columns at new rows."""
        formulaic = require("formulaic")
        categorical = require("formulaic.parser.types").Factor.Kind.CATEGORICAL
        incomplete: set[int] = set()
        with _value_errors(self.formula):
            terms = self._parse().rhs
            spec = formulaic.ModelSpec(
                terms,
                transform_state=dict(self.transform_state),
                encoder_state={
                    name: (categorical, {"categories": each}) for name, each in self.levels.items()
                },
            )
            frame = _used_columns(as_frame(data, "X"), f"{self.formula} {terms}")
            self._match_dtypes(frame)
            matrix = self._evaluate(spec, frame, incomplete)
        if incomplete:
            raise ValueError(
                f"X has a missing value at row {min(incomplete)}, so nothing can be predicted there"
            )
        return self._without_intercept(matrix)[0]

    def column(self, value: Any, name: str) -> np.ndarray:
        """Return a column of the training data given by name, or the values given for its rows."""
        if isinstance(value, str):
            if value not in self.frame.columns:
                raise ValueError(f"{name} is {value!r}, which is not a column of data")
            return self.frame[value].to_numpy()
        shared_index(self.frame.index, **{name: value})
        if isinstance(value, (list, tuple, np.ma.MaskedArray)):
            value = np.ma.asarray(value, dtype=object).filled(np.nan)
        values = np.asarray(value)
        if values.shape != (len(self.frame),):
            raise ValueError(
                f"{name} must name a column or have {len(self.frame)} entries, one per row of data"
            )
        return values

    def row_groups(self, groups: Any) -> Any:
        """Return the groups of the kept rows; None stands for those given with the formula."""
        if groups is None:
            return self.groups
        if self.frame is None or (not isinstance(groups, str) and np.shape(groups) == self.kept.shape):
            return groups
        return self.column(groups, "groups")[self.kept]
