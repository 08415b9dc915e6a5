"""Time and memory of a call."""

from __future__ import annotations

import ctypes
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import _support
from simulate import markdown_table


def fastest(call: Callable[[], Any], budget: float = 0.5) -> tuple[float, Any]:
    """Return the least time in seconds over repeats that fill the budget, and the call's result."""
    # BLAS threads spin for a while after a call, and would take a core from the next contender.
    time.sleep(0.15)
    least, total, repeats = float("inf"), 0.0, 0
    while total < budget or (repeats < 3 and total < 10 * budget):
        start = time.perf_counter()
        result = call()
        elapsed = time.perf_counter() - start
        least, total, repeats = min(least, elapsed), total + elapsed, repeats + 1
    return least, result


def _status_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def peak_megabytes(call: Callable[[], Any]) -> float:
    """Return how far the call raises resident memory, on Linux; elsewhere NaN."""
    if sys.platform != "linux":
        return float("nan")
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_megabytes("VmRSS")
    call()
    return _status_megabytes("VmHWM") - before


def ratio_table(columns: list[dict[str, float]], shapes: list[tuple[int, int]], plain: str) -> str:
    """Lay out each feature's milliseconds at each shape, and their ratio to those of the `plain` one."""
    header = ["Feature", *(cell for n, d in shapes for cell in (f"{n:,} × {d:,}, ms", f"÷ {plain}"))]
    rows = [
        [name, *(cell for times in columns for cell in (times[name], times[name] / times[plain]))]
        for name in columns[0]
    ]
    return markdown_table(header, rows)
