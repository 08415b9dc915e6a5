"""Versioned pickles."""

from __future__ import annotations

import copy
from typing import Any, ClassVar

# Raise this when stored state changes meaning, and convert the older formats in each class's `_upgrade`.
FORMAT_VERSION = 2


class Stored:
    """Pickles as a plain dictionary with a format version.

    Attributes named in `_transient` (training rows, caches) are left out, and are None after loading.
    """

    _transient: ClassVar[tuple[str, ...]] = ()

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._transient}
        return {"format": FORMAT_VERSION, "state": state}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if stored["format"] > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {stored['format']}, and this version of "
                f"ahuber_cpp reads up to format {FORMAT_VERSION}: upgrade ahuber_cpp"
            )
        state = stored["state"]
        if stored["format"] < FORMAT_VERSION:
            state = self._upgrade(state, stored["format"])
        vars(self).update(dict.fromkeys(self._transient), **state)

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Return the attributes, stored in an older format, as today's code expects them.

        Overrides start from ``super()._upgrade(state, version)``. `self` is still empty.
        """
        return state

    # Copies would otherwise go through `__getstate__` and lose the transient attributes.
    def __copy__(self) -> Any:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        twin = memo[id(self)] = self.__copy__()
        vars(twin).update(copy.deepcopy(Stored.__getstate__(self)["state"], memo))
        return twin
