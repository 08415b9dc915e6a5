"""Intervals for single columns of a penalised fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data.labels import encode_labels
from .._errors import AliasedWarning, InferenceError, MeanShiftWarning, substituting
from .._native import core
from .._progress import progress_bar
from .estimates import Estimates, stacked
from .labeled import positions
from .summary import column_labels


class DoubleSelection:
    """Gives `PenalizedFit` its `inference`."""

    def inference(
        self: Any,
        columns: Any = None,
        cov_type: str | None = None,
        groups: Any = None,
        *,
        n_jobs: int | None = None,
        progress: bool | None = None,
        **options: Any,
    ) -> Estimates:
        """Estimate some columns' coefficients in the model of all columns, with intervals.

        For each column, y is refitted with no penalty on that column, this fit's clear picks, and
        those that a lasso of the column on the others selects. This assumes that few columns matter. An
        interval holds its level for a column named in advance, selected or not. For columns named because
        they were selected, allow for the search: use the level ``1 - 0.05 / d``.

        Parameters
        ----------
        columns : list of int or str, optional
            Positions, names, or a formula's terms. By default, the selected columns.
        cov_type, groups, n_jobs, progress, **options
            As in `Fit.inference`. The groups are by default those of the fit.

        Returns
        -------
        Estimates
            One for each column, in the order given. They are not shrunk, so they differ from `coef`. Results
            are cached and survive pickling, unless labels for the rows were passed.

        Raises
        ------
        InferenceError
            If the fit was unpickled before they were computed.
        ValueError
            For unknown columns or bad options, or if the arrays have changed since the fit.
        """
        names = column_labels(self.feature_names, len(self.coef))
        wanted = positions(self.selected if columns is None else columns, "columns", names, self.terms)
        options |= {"cov_type": cov_type, "groups": groups}
        cached = all(value is None or np.isscalar(value) for value in options.values())
        key = repr((wanted, sorted(options.items()))) if cached else None
        if key in self._inferences:
            return self._inferences[key]
        training = self._training
        if training is None:
            raise InferenceError(
                "intervals need the training rows, which pickles leave out; ask before pickling"
            )
        data = training.data
        if core.fingerprint(data.X, data.y, data.weights, training.options.threads) != training.fingerprint:
            raise ValueError("X, y or the weights have changed since the fit: fit again")

        from .._tuning.controls import Refits

        if not wanted:
            raise InferenceError("no columns were selected: name those that you want in columns")
        for name in ("groups", "time"):
            options[name] = self._row_labels(options.get(name), name)
        if groups is not None:
            options["groups"] = encode_labels(options["groups"], "groups", len(data.y), data.index).codes
        parts = []
        # The fit has given these warnings already, and controls may well be aliased with each other.
        quiet = substituting({AliasedWarning: None, MeanShiftWarning: None})
        with quiet, progress_bar(len(wanted), "columns", progress) as bar:
            refits = Refits(self, training.groups if groups is None else options["groups"], n_jobs)
            for column in wanted:
                parts.append(refits.refit(column).inference(**options)._take(slice(-1, None)))
                bar.update()
        result = stacked(parts, [names[column] for column in wanted])
        if cached:
            self._inferences[key] = result
        return result
