"""Estimators for scikit-learn: thin layers over `fit` and `fit_penalized`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ._data.inputs import as_vector, shared_index
from ._fit import fit
from ._optional import require
from ._penalized import fit_penalized

require("sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["AdaptiveHuberLasso", "AdaptiveHuberLassoCV", "AdaptiveHuberRegressor"]


def _as_frequencies(sample_weight: Any) -> np.ndarray:
    """Scale up weights that total less than the rows they weigh, since tau depends on the total."""
    weights = as_vector(sample_weight, "sample_weight")
    total, rows = weights.sum(), np.count_nonzero(weights)
    return weights / total * rows if 0 < total < rows else weights


def _store_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    vars(estimator).update((name, value) for name, value in arguments.items() if name != "self")


class _HuberEstimator(RegressorMixin, BaseEstimator):
    """Every constructor parameter is an option of the same name in the function that is wrapped."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_conventions(self, X: Any, **options: Any) -> None:
        """Apply scikit-learn's rules on shapes and names, but convert nothing.

        Its conversion would drop a mask, gather a Dask array and trust sparse indices.
        """
        usable = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
        if not usable and isinstance(X, (np.ndarray, list, tuple)):
            check_array(X, ensure_all_finite=False, estimator=self, input_name="X")
        validate_data(self, X, skip_check_array=True, **options)

    def _fit(self, function: Callable[..., Any], X: Any, y: Any, sample_weight: Any, **options: Any) -> Any:
        self._check_conventions(X, y=y)
        if type(y) is np.ndarray and not self.__sklearn_tags__().target_tags.multi_output:
            y = column_or_1d(y, warn=True)
        if sample_weight is not None:
            shared_index(X=X, y=y, sample_weight=sample_weight)
            options.update(weights=_as_frequencies(sample_weight), weight_type="frequency")
        self.result_ = result = function(X, y, **self.get_params(deep=False), **options)
        self.coef_, self.intercept_ = result.coef, result.intercept
        # scikit-learn counts the pass that finds the start already optimal.
        self.tau_, self.n_iter_ = result.tau, np.maximum(result.n_iter, 1)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Fit the model.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame of shape (n_samples, n_features)
            The covariates.
        y : array_like of shape (n_samples,)
            The response. `AdaptiveHuberRegressor` also takes (n_samples, n_targets).
        sample_weight : array_like of shape (n_samples,), optional
            A weight of 2 counts as two rows. Weights that average under 1 are scaled up to average 1.

        Returns
        -------
        self
        """
        return self._fit(self._function, X, y, sample_weight)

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
        return self.result_.predict(X)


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
    solver, tol, max_iter, n_jobs
        As in `ahuber_cpp.fit`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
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

    _function = staticmethod(fit)

    def __init__(
        self,
        *,
        tau: Any = "auto",
        truncate: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        _store_parameters(self, locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class AdaptiveHuberLasso(_HuberEstimator):
    """Sparse Huber regression at a given penalty.

    With ``tau=np.inf`` and ``standardize=False`` it is scikit-learn's `Lasso` or `ElasticNet`.

    Parameters
    ----------
    alpha : float, default 1.0
        The strength of the penalty, in the units of y.
    tau : str or float, default "auto"
        The rule for the Huber threshold, or the threshold in the units of y.
    penalty : {"l1", "scad", "mcp"}, default "l1"
        SCAD and MCP shrink large coefficients less than the lasso does.
    l1_ratio : float, default 1.0
        Below 1, an elastic net.
    penalty_factor, gamma, standardize, truncate, fit_intercept, solver, tol, max_iter, n_jobs
        As in `ahuber_cpp.fit_penalized`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_, tau_, n_iter_ : number
    result_ : PenalizedFit
        The full result.
    n_features_in_, feature_names_in_
        As in every scikit-learn estimator.
    """

    _function = staticmethod(fit_penalized)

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
        truncate: Any = None,
        fit_intercept: bool = True,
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
    cv : int, splitter or iterable of (train, test) indices, default 5
        The folds.
    rule : {"min", "1se"}, default "min"
        Take the best score, or the sparsest fit within one standard error of it.
    random_state : int, default 0
        Seeds the folds when `cv` is a count.
    tau, penalty, l1_ratio, penalty_factor, gamma, standardize, truncate, fit_intercept
        As in `ahuber_cpp.fit_penalized`.
    solver, tol, max_iter, n_jobs, progress
        Likewise.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_, alpha_, tau_, n_iter_ : number
    alphas_ : ndarray
        The penalties tried at the chosen threshold, falling.
    result_ : PenalizedFit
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
        rule: str = "min",
        random_state: Any = 0,
        tau: Any = "auto",
        penalty: str = "l1",
        l1_ratio: float = 1.0,
        penalty_factor: Any = None,
        gamma: float | None = None,
        standardize: bool = True,
        truncate: Any = None,
        fit_intercept: bool = True,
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
        y : array_like of shape (n_samples,)
            The response.
        sample_weight : array_like of shape (n_samples,), optional
            A weight of 2 counts as two rows. Weights that average under 1 are scaled up to average 1.
        groups : array_like of shape (n_samples,), optional
            Labels for the splitter. When `cv` is a count, rows of one group stay in one fold.

        Returns
        -------
        self
        """
        self._fit(fit_penalized, X, y, sample_weight, groups=groups)
        self.alpha_, self.alphas_ = self.result_.alpha, self.result_.cv.alphas
        return self
