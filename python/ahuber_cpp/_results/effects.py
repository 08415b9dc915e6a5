"""The absorbed effects of a fit."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from .._data.labels import Labels
from .._native import core


def absorbed_effects(fields: core.EffectsFields | None, labels: Labels | None) -> SimpleNamespace | None:
    """Return what `predict` needs: each factor's name, levels, effects and connected components."""
    if fields is None or labels is None:
        return None
    return SimpleNamespace(names=labels.names, levels=labels.levels, **fields)


def _values(absorbed: Any, huber: bool) -> Any:
    return absorbed.huber_values if huber else absorbed.values


def sum_of_effects(absorbed: Any, labels: Labels, huber: bool) -> np.ndarray | int:
    """Return the sum of each training row's effects, or 0 if nothing was absorbed."""
    if absorbed is None:
        return 0
    return sum(values[codes] for values, codes in zip(_values(absorbed, huber), labels.codes.T, strict=True))


def effects_by_label(absorbed: Any, huber: bool) -> dict[str, dict[Any, float]]:
    """Return ``{factor: {level: effect}}``, which is empty if nothing was absorbed."""
    if absorbed is None:
        return {}
    return {
        name: dict(
            zip(levels if levels.dtype.kind in "mM" else levels.tolist(), values.tolist(), strict=True)
        )
        for name, levels, values in zip(
            absorbed.names, absorbed.levels, _values(absorbed, huber), strict=True
        )
    }
