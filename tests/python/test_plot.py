"""Each plot draws the result's own numbers, on the axes given."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import ahuber_cpp as ah

RNG = np.random.default_rng(0)
# Names that matplotlib would read as mathematics, or leave out of a legend.
X = pd.DataFrame(RNG.standard_normal((200, 3)), columns=[r"$\broken$", "_private", "c"])
Y = X.to_numpy() @ [5, -2, 1] + RNG.standard_t(1.5, 200)


def draw(plot, result, **options):
    ax = Figure().subplots()
    assert plot(result, ax=ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_path():
    path = ah.fit_path(X, Y, alphas=20)
    ax = draw(ah.plot.path, path)
    assert legend(ax) == list(X.columns)
    assert_array_equal(np.transpose([line.get_ydata() for line in ax.lines]), path.coefs)
    assert_array_equal(ax.lines[0].get_xdata(), path.alphas)


def test_a_wide_path_names_only_the_first_to_enter():
    wide = np.random.default_rng(1).standard_normal((60, 300))
    path = ah.fit_path(wide, 20 * wide[:, 7] + Y[:60])
    ax = draw(ah.plot.path, path)
    assert len(legend(ax)) == 10 and legend(ax)[0] == "x7"
    assert len(ax.lines) == path.coefs.any(axis=0).sum()


def test_cross_validation_marks_the_choice():
    fit = ah.fit_penalized(X, Y)
    curve = draw(ah.plot.cv, fit)
    assert_array_equal(curve.lines[0].get_xydata().T, [fit.cv.alphas, fit.cv.scores])
    for ax in (curve, draw(ah.plot.path, fit)):
        assert ax.lines[-1].get_xdata()[0] == fit.alpha


def test_residuals_separate_the_clipped_rows():
    fit = ah.fit(X, Y, tau=2.0)
    residuals = Y - fit.predict(X)
    inside, clipped = draw(ah.plot.residuals, fit).lines[:2]
    assert_allclose(clipped.get_ydata(), residuals[abs(residuals) > 2])
    assert_allclose(inside.get_xdata(), fit.predict(X)[abs(residuals) <= 2])


@pytest.mark.parametrize("tau", ["auto", "classical", np.inf])
def test_ladder(tau):
    fit = ah.fit(X, Y, tau=tau)
    assert_array_equal(draw(ah.plot.ladder, fit).lines[1].get_ydata(), fit.ladder.coefs[:, 1])


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_intervals(fit_intercept):
    fit = ah.fit(X, Y, fit_intercept=fit_intercept)
    ax = draw(ah.plot.intervals, fit, level=0.9)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(X.columns)
    assert_array_equal(np.array(ax.collections[0].get_segments())[:, :, 0], fit.conf_int(0.9)[-3:])
    assert (
        len(draw(ah.plot.intervals, fit.inference("HC1"), intercept=True).get_yticks()) == 3 + fit_intercept
    )


def test_the_wrong_kind_of_result_is_named():
    with pytest.raises(ValueError, match="fit_penalized"):
        ah.plot.cv(ah.fit(X, Y))
    with pytest.raises(ValueError, match="for penalised fits that of inference"):
        ah.plot.intervals(ah.fit_penalized(X, Y, alpha=0.1))
    with pytest.raises(ValueError, match="one response at a time"):
        ah.plot.residuals(ah.fit(X, np.column_stack([Y, -Y])))
