"""Plots of fits, on matplotlib. Each draws on the axes given, or on a new figure, and returns the axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._optional import require
from ._results.summary import column_labels

__all__ = ["cv", "intervals", "ladder", "path", "residuals"]

# More curves than this cannot be told apart by colour, so the rest are grey and unnamed.
_MOST_NAMED = 10
_GUIDE = {"color": "0.35", "linestyle": "--", "linewidth": 1}


def _axes(ax: Any, height: float = 4.2) -> Any:
    pyplot = require("matplotlib.pyplot")
    return pyplot.subplots(figsize=(7, height), layout="constrained")[1] if ax is None else ax


def _part(result: Any, name: str, needed: str) -> Any:
    if hasattr(result, "fits"):
        raise ValueError("Plot one response at a time: pass fit[0] or fit['name']")
    part = getattr(result, name, None)
    if part is None:
        raise ValueError(f"This plot needs {needed}")
    return part


def _legend(ax: Any, handles: list[Any], labels: list[str]) -> None:
    legend = ax.legend(handles, [" "] * len(labels), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    # Set afterwards, since matplotlib drops names that start with "_" and reads "$" as mathematics.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)


def _legend_above(ax: Any) -> None:
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def _curves(ax: Any, x: np.ndarray, coefs: np.ndarray, result: Any, size: np.ndarray, **style: Any) -> None:
    """Draw each column of `coefs` against falling `x`, naming those of greatest `size`."""
    drawn = np.flatnonzero(coefs.any(axis=0))
    drawn = drawn[np.argsort(-size[drawn], kind="stable")]
    named, others = np.split(drawn, [min(_MOST_NAMED, int(np.count_nonzero(size[drawn])))])
    if len(named):
        names = column_labels(result.feature_names, coefs.shape[1])
        _legend(ax, ax.plot(x, coefs[:, named], **style), [names[column] for column in named])
    if result.coef.ndim == 1 and len(others):
        # Scale to the named curves and the fit itself: the rest can be far larger near saturation.
        ax.update_datalim([(x[0], result.coef.min()), (x[0], result.coef.max())])
        ax.set_ylim(ax.get_ylim())
    if len(others):
        ax.plot(x, coefs[:, others], color="0.8", linewidth=0.7, zorder=1)
    _falling_log_axis(ax)
    ax.set_ylabel("coefficient")


def _falling_log_axis(ax: Any) -> None:
    ticker = require("matplotlib.ticker")
    ax.set_xscale("log")
    # The default labels run into each other when the range is short.
    low, high = sorted(ax.get_xlim())
    if high < 100 * low:
        ax.xaxis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5)) if high > 10 * low else ticker.MaxNLocator(5)
        )
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    ax.xaxis.set_inverted(True)


def path(result: Any, *, ax: Any = None) -> Any:
    """Plot the coefficients against the penalty, naming up to ten of the columns that enter first.

    Parameters
    ----------
    result : PathFit or PenalizedFit
        For a cross-validated fit, a dashed line marks the chosen penalty.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    chosen = not hasattr(result, "coefs")
    fits = (
        _part(result, "path", "a result of fit_path, or of fit_penalized with alpha='cv'")
        if chosen
        else result
    )
    ax = _axes(ax)
    # How long a column stays in the model does not depend on its units, as its coefficient's size does.
    stay = np.count_nonzero(fits.coefs, axis=0)
    _curves(ax, fits.alphas, fits.coefs, result, stay * (result.coef != 0) if chosen else stay)
    if chosen:
        ax.axvline(result.alpha, **_GUIDE)
    ax.set_xlabel("penalty alpha")
    return ax


def cv(result: Any, *, ax: Any = None) -> Any:
    """Plot the held-out loss against the penalty, with a band of one standard error.

    Parameters
    ----------
    result : PenalizedFit
        A cross-validated fit. The curve is the one at its chosen threshold.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    curve = _part(result, "cv", "a result of fit_penalized with alpha='cv'")
    ax = _axes(ax)
    (line,) = ax.plot(curve.alphas, curve.scores, marker=".", markersize=4)
    low, high = curve.scores - curve.standard_errors, curve.scores + curve.standard_errors
    ax.fill_between(curve.alphas, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    label = f"alpha = {result.alpha:.3g}: {np.count_nonzero(result.coef)} of {len(result.coef)} columns"
    ax.axvline(result.alpha, label=label, **_GUIDE)
    _falling_log_axis(ax)
    ax.set(xlabel="penalty alpha", ylabel="held-out loss")
    _legend_above(ax)
    return ax


def residuals(result: Any, *, ax: Any = None) -> Any:
    """Plot the residuals against the fitted values, marking the rows that the threshold clipped.

    If some residuals are over 20 thresholds, the vertical scale turns logarithmic away from zero.

    Parameters
    ----------
    result : Fit
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    values = np.asarray(_part(result, "residuals", "a result of fit or fit_formula"))
    fitted, clipped = np.asarray(result.fitted), np.asarray(result.clipped)
    ax = _axes(ax)
    for rows, word, color in ((~clipped & ~np.isnan(values), "inside τ", "C0"), (clipped, "clipped", "C3")):
        many = rows.sum() > 2000
        style = {"markersize": 2.5 if many else 5, "alpha": 0.5 if many else 0.8, "markeredgewidth": 0}
        label = f"{word}: {rows.sum():,} rows"
        ax.plot(fitted[rows], values[rows], "o", color=color, label=label, rasterized=many, **style)
    if clipped.any():
        # Rows are clipped about the Huber fit. If the mean step moved slopes too, this is its usual place.
        centre = float(np.median(result._fitted(huber=True) - fitted))
        reach = abs(centre) + result.tau
        if np.nanmax(np.abs(values)) > 20 * reach:
            ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(reach)))
        for side in np.unique(np.sign(values[clipped] - centre)):
            ax.axhline(centre + side * result.tau, **_GUIDE)
    ax.set(xlabel="fitted value", ylabel="residual")
    _legend_above(ax)
    return ax


def ladder(result: Any, *, ax: Any = None) -> Any:
    """Plot the coefficients against the threshold, from near least squares down to the bulk of the data.

    A coefficient that drifts steadily acts on the tail differently than on the bulk. A dashed line marks
    the chosen threshold.

    Parameters
    ----------
    result : Fit
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    rungs = _part(result, "ladder", "a result of fit or fit_formula")
    ax = _axes(ax)
    _curves(ax, rungs.taus, rungs.coefs, result, np.abs(rungs.coefs).max(axis=0), marker=".")
    ax.axvline(result.tau, **_GUIDE)
    ax.set_xlabel("threshold τ")
    return ax


def intervals(result: Any, *, level: float = 0.95, intercept: bool = False, ax: Any = None) -> Any:
    """Plot each coefficient with its confidence interval.

    Parameters
    ----------
    result : Fit, Inference or Estimates
        Pass ``fit.inference(...)`` for other than the default intervals.
    level : float, default 0.95
    intercept : bool, default False
        Whether to show the intercept, whose size often hides the rest.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    _part(result, "conf_int", "a result of fit or fit_formula, or for penalised fits that of inference()")
    inference = result.inference() if hasattr(result, "inference") else result
    has_intercept = hasattr(inference, "_model") and inference._model.fit_intercept
    shown = slice(int(has_intercept and not intercept), None)
    limits = np.asarray(inference.conf_int(level=level))[shown]
    rows = np.arange(len(limits))
    ax = _axes(ax, height=min(1.2 + 0.3 * len(rows), 20))
    ax.axvline(0, **_GUIDE)
    (points,) = ax.plot(np.asarray(inference.params)[shown], rows, "o")
    ax.hlines(rows, limits[:, 0], limits[:, 1], color=points.get_color())
    ax.set_yticks(rows, inference.names[shown], parse_math=False)
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"coefficient, with {100 * level:g}% interval")
    return ax
