"""A progress bar that stays out of short jobs and of logs."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

from ._optional import require

# Seconds that a job must have run before a bar appears unasked.
_DELAY = 2.0


def _someone_is_watching() -> bool:
    # Loggers and embedding programs replace stderr with objects that only write, or close it.
    with suppress(AttributeError, ValueError, OSError):
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    return False


class ProgressBar:
    """Counts finished steps, and opens a tqdm bar only once one is due, so short jobs never import tqdm."""

    def __init__(self, total: int, description: str, progress: bool | None) -> None:
        self._total = total
        self._description = description
        self._done = 0
        self._bar: Any = None
        self._lock = threading.Lock()
        self._due = time.monotonic() + _DELAY if progress is None else None
        if progress:
            self._open(leave=True)

    def _open(self, *, leave: bool) -> None:
        tqdm = require("tqdm.auto").tqdm
        self._bar = tqdm(total=self._total, initial=self._done, desc=self._description, leave=leave)

    def update(self, steps: int = 1) -> None:
        """Record `steps` more finished steps. Any thread may call this."""
        with self._lock:
            self._done += steps
            if self._bar is not None:
                self._bar.update(steps)
            elif self._due is not None and time.monotonic() >= self._due:
                self._due = None
                if _someone_is_watching() and find_spec("tqdm") is not None:
                    self._open(leave=False)

    def close(self) -> None:
        """Take the bar down, if there is one."""
        if self._bar is not None:
            self._bar.close()


@contextmanager
def progress_bar(total: int, description: str, progress: bool | None = None) -> Iterator[ProgressBar]:
    """Show a bar always (True), never (False), or for long jobs in a terminal or notebook (None)."""
    if progress not in (None, True, False):
        raise ValueError(f"progress must be True, False or None, not {progress!r}")
    bar = ProgressBar(total, description, progress)
    try:
        yield bar
    finally:
        bar.close()
