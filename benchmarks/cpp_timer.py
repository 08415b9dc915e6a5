"""Time the C++ interface on NumPy arrays, built for the SIMD level that Python is using."""

from __future__ import annotations

import functools
import subprocess
import tempfile
from pathlib import Path

import _support
import numpy as np
from simulate import Array

import ahuber_cpp as ah

ROOT = Path(__file__).parents[1]
FOLDER = tempfile.TemporaryDirectory()


@functools.cache
def _program() -> Path:
    program = Path(FOLDER.name) / "speed"
    flags = ["-std=c++17", "-O3", "-DNDEBUG", "-pthread", "-w"]
    flags += [f"-march=x86-64-{ah.simd_level}"] * (ah.simd_level != "baseline")
    includes = ["-I", ROOT / "cpp/include", "-I", ROOT / "third_party/eigen"]
    subprocess.run(["c++", *flags, *includes, ROOT / "benchmarks/speed.cpp", "-o", program], check=True)
    return program


def cpp_milliseconds(job: str, X: Array, y: Array) -> float:
    """Return the least time of one of speed.cpp's jobs, with X in its own memory order."""
    order, data = "F" if X.flags.f_contiguous else "C", Path(FOLDER.name) / "data"
    np.concatenate([X.ravel(order), y.ravel("F")]).tofile(data)
    sizes = map(str, (*X.shape, y.size // len(y)))
    return float(subprocess.check_output([_program(), job, *sizes, order, data]))
