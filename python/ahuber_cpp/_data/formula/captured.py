"""The functions and constants that a formula takes from its caller."""

from __future__ import annotations

import copy
import io
import pickle
from collections.abc import Collection, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from ..frames import is_table
from .factors import transforms


def usable(names: Collection[str], scope: Mapping[str, Any], rows: int) -> dict[str, Any]:
    """Return the caller's values for these names. Only a function may replace one of the formula's own.

    Row data outside the frame is left out: it could not be aligned, nor found again at prediction.
    """
    found = {name: scope[name] for name in names if name in scope and name not in ("C", "Q")}
    return {
        name: value
        for name, value in found.items()
        if callable(value) or (name not in transforms() and not _holds_rows(value, rows))
    }


def _holds_rows(value: Any, rows: int) -> bool:
    if isinstance(value, (list, tuple)):
        return len(value) == rows
    shape = getattr(value, "shape", None)
    return isinstance(shape, tuple) and shape[:1] == (rows,)


def capture(scope: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, Any]]:
    """Return the modules by name, and copies of the rest, so that later changes move no prediction."""
    modules, constants = {}, {}
    for name, value in scope.items():
        if isinstance(value, ModuleType):
            modules[name] = value.__name__
            continue
        try:
            constants[name] = copy.deepcopy(value)
        except TypeError:
            # What holds a lock or an open file cannot be copied.
            constants[name] = value
    return modules, constants


def restore(modules: Mapping[str, str], constants: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `capture`."""
    return {**{name: import_module(module) for name, module in modules.items()}, **constants}


class _WithoutTables(pickle.Pickler):
    def persistent_id(self, value: Any) -> None:
        if is_table(value):
            raise pickle.PicklingError("it holds a table, and none is ever stored")


def check_storable(constants: Mapping[str, Any], formula: str) -> None:
    """Name the constant that a pickle cannot, or must not, hold."""
    for name, value in constants.items():
        try:
            _WithoutTables(io.BytesIO()).dump(value)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise pickle.PicklingError(
                f"The formula {formula!r} uses {name!r}, which cannot be pickled ({error}). Make the term a "
                "column of data, or use a dict, or a function defined at the top level of a module."
            ) from None
