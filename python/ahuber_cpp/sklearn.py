"""Estimators for scikit-learn: thin layers over `fit` and `fit_penalized`."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from . import _errors
from ._data.frames import is_frame, take_columns
from ._data.inputs import as_vector, is_dask
from ._data.sparse import is_sparse
from ._fit import fit
from ._optional import require
from ._options import WEIGHT_TYPES, choose
from ._penalized import fit_penalized
from ._results.penalized import PenalizedFit

require("sklearn")

from sklearn import exceptions  # noqa: E402
from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402

__all__ = ["AdaptiveHuberLasso", "AdaptiveHuberLassoCV", "AdaptiveHuberRegressor", "ConvergenceWarning"]

# Whole weights that average more than this are taken for a survey's, each row standing for many people.
_LARGEST_MEAN_COUNT = 10
_DEFAULT_FOLDS = 5


class ConvergenceWarning(_errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """What the estimators warn with, so that a filter for either package's class catches it."""


# Pipelines make aliased columns as a matter of course, as a default OneHotEncoder does.
_WARNINGS: _errors.Substitutes = {
    _errors.ConvergenceWarning: ConvergenceWarning,
    _errors.AliasedWarning: None,
}


def _weight_options(sample_weight: Any, weight_type: Any, X: Any) -> dict[str, Any]:
    """Return the weights and their type, as the functions take them."""
    choose("weight_type", weight_type, dict.fromkeys(["auto", *WEIGHT_TYPES]))
    if sample_weight is None:
        return {"weights": None, "weight_type": "sampling"}
    if isinstance(sample_weight, numbers.Real) or getattr(sample_weight, "shape", None) == ():
        sample_weight = np.full(len(X) if is_dask(X) else _shape(X)[0], sample_weight)
    if weight_type == "auto":
        weights = as_vector(
            sample_weight.compute() if is_dask(sample_weight) else sample_weight, "sample_weight"
        )
        most = _LARGEST_MEAN_COUNT * np.count_nonzero(weights)
        counts = (weights == weights.round()).all() and weights.clip(max=most + 1).sum() <= most
        weight_type = "frequency" if counts else "sampling"
    return {"weights": sample_weight, "weight_type": weight_type}


def _shape(values: Any) -> tuple[int, ...]:
    return tuple(values.shape if hasattr(values, "shape") else np.asarray(values).shape)


def _for_each_target(y: Any, solve: Callable[[Any], Any]) -> Any:
    """Return ``solve(y)``, or for several targets a list of one for each."""
    shape = _shape(y)
    if len(shape) != 2 or shape[1] < 2:
        return solve(y)
    y = y.toarray() if is_sparse(y) else y if hasattr(y, "shape") else np.asarray(y)
    return [solve(take_columns(y, [k]) if is_frame(y) else y[:, [k]]) for k in range(shape[1])]


def _choose_l1_ratio(X: Any, y: Any, options: dict[str, Any]) -> tuple[PenalizedFit, float]:
    """Cross-validate the fit, at whichever of the listed ratios has the least held-out loss."""

    def solve(ratio: float, **changes: Any) -> Any:
        changes["l1_ratio"] = ratio
        return fit_penalized(X, y, **options | changes)

    given = options["l1_ratio"]
    ratios = [given] if np.ndim(given) == 0 else sorted(set(as_vector(given, "l1_ratio").tolist()))[::-1]
    if not ratios:
        raise ValueError("l1_ratio must hold at least one number")
    first, best = solve(ratios[0]), 0
    if len(ratios) > 1:
        # Losses compare only at one threshold.
        best = int(np.argmin([solve(ratio, tau=first.tau).cv.scores.min() for ratio in ratios]))
    return solve(ratios[best]) if best else first, ratios[best]


def _store_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    vars(estimator).update((name, value) for name, value in arguments.items() if name != "self")


class _HuberEstimator(RegressorMixin, BaseEstimator):
    """Every constructor parameter is an option of the same name in the function that is wrapped."""

    # Whether an (n, 1) y keeps its second axis.
    _keeps_one_target = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An older pickle lacks the parameters that were added since.
        _store_parameters(self, type(self)().get_params())
        super().__setstate__(state)

    def _check_conventions(self, X: Any, **options: Any) -> None:
        """Apply scikit-learn's rules on shapes and names, but convert nothing.

        Its conversion would drop a mask, gather a Dask array and trust sparse indices.
        """
        usable = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
        if not usable and isinstance(X, (np.ndarray, list, tuple)):
            check_array(X, ensure_all_finite=False, estimator=self, input_name="X")
        validate_data(self, X, skip_check_array=True, **options)

    def _solve(self, X: Any, y: Any, options: dict[str, Any]) -> Any:
        return _for_each_target(y, lambda target: fit_penalized(X, target, **options))

    def _each(self, read: Any) -> Any:
        """Read a value from the result, or one from each target's."""
        return [read(one) for one in self.result_] if isinstance(self.result_, list) else read(self.result_)

    def _attribute(self, name: str) -> Any:
        values = self._each(lambda result: getattr(result, name))
        return values if np.isscalar(values) else np.asarray(values)

    def _fit(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> Any:
        self._check_conventions(X, y=y)
        options = self.get_params(deep=False) | _weight_options(sample_weight, self.weight_type, X) | options
        with _errors.substituting(_WARNINGS):
            self.result_ = self._solve(X, y, options)
        self.coef_, self.intercept_, self.tau_ = map(self._attribute, ("coef", "intercept", "tau"))
        # scikit-learn counts the pass that finds the start already optimal.
        self.n_iter_ = np.maximum(self._attribute("n_iter"), 1)
        if self._keeps_one_target and self.coef_.ndim == 1 and len(_shape(y)) == 2:
            self.coef_, self.intercept_ = self.coef_[np.newaxis], np.array([self.intercept_])
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Fit the model.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame of shape (n_samples, n_features)
            The covariates.
        y : array_like of shape (n_samples,) or (n_samples, n_targets)
            Each target is fitted on its own.
        sample_weight : number or array_like of shape (n_samples,), optional
            Read as `weight_type` says.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the response, truncating the covariates as in the fit.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame of shape (n_samples, n_features)
            The covariates.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        check_is_fitted(self)
        self._check_conventions(X, reset=False)
        predictions = self._each(lambda result: result.predict(X, n_jobs=self.n_jobs))
        if isinstance(predictions, list):
            return np.stack(predictions, axis=1)
        return predictions[:, np.newaxis] if predictions.ndim < self.coef_.ndim else predictions


class AdaptiveHuberRegressor(_HuberEstimator):
    """Linear regression for the mean under heavy-tailed noise, with the Huber threshold chosen from the data.

    Parameters
    ----------
    tau : {"auto", "tuning-free", "classical", "paper", "lepski"} or float, default "auto"
        The rule for the Huber threshold, or the threshold in the units of y.
    truncate : float, "auto" or (lower, upper), optional
        Clip each column at this many robust scales about its median, or at these bounds.
    fit_intercept : bool, default True
        Whether to fit an intercept.
    weight_type : {"auto", "frequency", "sampling"}, default "auto"
        Whether `sample_weight` counts repeated rows or is relative, which matters since the threshold grows
        with the rows. "auto" reads whole numbers that average at most 10, zeros aside, as counts.
    solver, tol, max_iter, n_jobs
        As in `ahuber_cpp.fit`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        As in `LinearRegression`, an (n_samples, 1) y keeps its axis here, in `intercept_` and in `predict`.
    intercept_, tau_, n_iter_ : number, or ndarray of shape (n_targets,)
    result_ : Fit or MultiFit
        The full result, with `summary()`, `conf_int()` and the diagnostics.
    n_features_in_, feature_names_in_
        As in every scikit-learn estimator.

    Examples
    --------
    >>> AdaptiveHuberRegressor().fit([[0], [1], [2], [3]], [1, 3, 5, 7]).predict([[10]]).round(6)
    array([21.])
    """

    _keeps_one_target = True

    def __init__(
        self,
        *,
        tau: Any = "auto",
        truncate: Any = None,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        _store_parameters(self, locals())

    def _solve(self, X: Any, y: Any, options: dict[str, Any]) -> Any:
        return fit(X, y, **options)


class AdaptiveHuberLasso(_HuberEstimator):
    """Sparse Huber regression at a given penalty.

    With ``tau=np.inf`` and ``standardize=False`` it is scikit-learn's `Lasso` or `ElasticNet`.

    Parameters
    ----------
    alpha : float, default 1.0
        The strength of the penalty, in the units of y.
    tau : str or float, default "auto"
        The rule for the Huber threshold, or the threshold in the units of y.
    penalty : {"l1", "adaptive", "scad", "mcp"}, default "l1"
        The last three shrink large coefficients less than the lasso does.
    l1_ratio : float, default 1.0
        Below 1, an elastic net.
    penalty_factor, gamma, standardize, positive, truncate, fit_intercept, solver, tol, max_iter, n_jobs
        As in `ahuber_cpp.fit_penalized`.
    weight_type : {"auto", "frequency", "sampling"}, default "auto"
        As in `AdaptiveHuberRegressor`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        As in `Lasso`, an (n_samples, 1) y counts as a vector.
    intercept_, tau_, n_iter_ : number, or ndarray of shape (n_targets,)
    result_ : PenalizedFit, or a list of one for each target
        The full result.
    n_features_in_, feature_names_in_
        As in every scikit-learn estimator.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        tau: Any = "auto",
        penalty: str = "l1",
        l1_ratio: float = 1.0,
        penalty_factor: Any = None,
        gamma: float | None = None,
        standardize: bool = True,
        positive: Any = False,
        truncate: Any = None,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        _store_parameters(self, locals())


class AdaptiveHuberLassoCV(_HuberEstimator):
    """Sparse Huber regression, with the penalty and the Huber threshold chosen by cross-validation.

    Parameters
    ----------
    alphas : int or array_like, default 100
        How many penalties to try, or which.
    cv : int, splitter, iterable of (train, test) indices or None, default 5
        The folds; None means 5.
    l1_ratio : float or list of float, default 1.0
        Below 1, an elastic net. From a list, the one of least held-out loss is taken. With a count of
        `alphas` the ridge term scales with y's spread, so `alpha_` goes with ``result_.l1_ratio``.
    repeats : int, default 1
        How many times to draw counted folds.
    rule : {"min", "1se"}, optional
        Take the best score, or the sparsest fit within one standard error of it. By default "1se" for the
        adaptive lasso, and otherwise "min".
    random_state : int, default 0
        Seeds the folds when `cv` is a count.
    tau, penalty, penalty_factor, gamma, standardize, positive, truncate, fit_intercept
        As in `ahuber_cpp.fit_penalized`.
    solver, tol, max_iter, n_jobs, progress
        Likewise.
    weight_type : {"auto", "frequency", "sampling"}, default "auto"
        As in `AdaptiveHuberRegressor`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_, alpha_, l1_ratio_, tau_, n_iter_ : number, or ndarray of shape (n_targets,)
    alphas_ : ndarray of shape (n_alphas,), or a list of one for each target
        The penalties tried at the chosen threshold and `l1_ratio_`, falling.
    loss_path_ : ndarray of shape (n_alphas, n_folds), or a list of one for each target
        Each fold's mean held-out Huber loss along `alphas_`. At ``tau=np.inf`` it is half of
        `LassoCV`'s ``mse_path_``.
    result_ : PenalizedFit, or a list of one for each target
        The full result, with the cross-validation curve and the path.
    n_features_in_, feature_names_in_
        As in every scikit-learn estimator.
    """

    # Like scikit-learn's group splitters, take routed groups without being asked.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        *,
        alphas: Any = 100,
        cv: Any = 5,
        repeats: int = 1,
        rule: str | None = None,
        random_state: Any = 0,
        tau: Any = "auto",
        penalty: str = "l1",
        l1_ratio: Any = 1.0,
        penalty_factor: Any = None,
        gamma: float | None = None,
        standardize: bool = True,
        positive: Any = False,
        truncate: Any = None,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        _store_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Any:
        """Choose the penalty and the threshold, then fit all rows.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame of shape (n_samples, n_features)
            The covariates.
        y : array_like of shape (n_samples,) or (n_samples, n_targets)
            Each target is fitted on its own, on the same folds.
        sample_weight : number or array_like of shape (n_samples,), optional
            Read as `weight_type` says.
        groups : array_like of shape (n_samples,), optional
            Labels for the splitter. When `cv` is a count, rows of one group stay in one fold.

        Returns
        -------
        self
        """
        # Every target and l1_ratio must meet the same folds, and a generator can be read only once.
        cv, seed = _DEFAULT_FOLDS if self.cv is None else self.cv, self.random_state
        if isinstance(cv, Iterator):
            cv = list(cv)
        elif hasattr(cv, "split") and not isinstance(cv, str):
            cv = list(cv.split(X, y, groups))
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)
        elif isinstance(seed, np.random.Generator):
            seed = seed.integers(2**31 - 1)
        self._fit(X, y, sample_weight, groups=groups, cv=cv, random_state=seed)
        self.alpha_, self.alphas_ = self._attribute("alpha"), self._each(lambda result: result.cv.alphas)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Format 1 took one l1_ratio, and so stored no choice.
        super().__setstate__({"l1_ratio_": state["l1_ratio"], **state} if "result_" in state else state)

    @property
    def loss_path_(self) -> Any:
        """Each fold's held-out loss along `alphas_`."""
        return self._each(lambda result: result.cv.fold_scores)

    def _solve(self, X: Any, y: Any, options: dict[str, Any]) -> Any:
        pairs = _for_each_target(y, lambda target: _choose_l1_ratio(X, target, options))
        if not isinstance(pairs, list):
            result, self.l1_ratio_ = pairs
            return result
        self.l1_ratio_ = np.array([ratio for _, ratio in pairs])
        return [result for result, _ in pairs]
