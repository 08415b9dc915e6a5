"""What importing the package loads, and how the SIMD level is chosen."""

import os
import platform
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from ahuber_cpp._native import available_levels


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})


def test_fitting_arrays_loads_no_package_but_numpy():
    done = python(
        "import sys, numpy; before = set(sys.modules); import ahuber_cpp as ah\n"
        "X = numpy.arange(40.0).reshape(20, 2) ** 2 % 7; y = numpy.arange(20.0) % 3\n"
        "ah.fit(X, y).predict(X); ah.fit_penalized(X, y)\n"
        "files = [name for name in set(sys.modules) - before if hasattr(sys.modules[name], '__file__')]\n"
        "loaded = {name.partition('.')[0] for name in files}\n"
        "print(*loaded - sys.stdlib_module_names - {'numpy'})"
    )
    assert done.stdout.split() == ["ahuber_cpp"], done.stderr


@pytest.mark.parametrize("level", ["", *available_levels()])
def test_the_environment_picks_the_level(level):
    done = python("import ahuber_cpp as ah; print(ah._native.core.__name__)", AHUBER_SIMD=level)
    assert done.stdout.strip() == f"ahuber_cpp._core_{level or available_levels()[0]}"


def test_an_unavailable_level_is_refused():
    assert "AHUBER_SIMD is 'v9'" in python("import ahuber_cpp", AHUBER_SIMD="v9").stderr


@pytest.mark.skipif(find_spec("ahuber_cpp._core_baseline") is None, reason="a one-level development build")
def test_a_cpu_without_avx_gets_the_baseline(monkeypatch):
    monkeypatch.setattr("ahuber_cpp._cpu.level", 1)
    assert available_levels() == ["baseline"]


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="reads /proc/cpuinfo")
def test_the_probe_agrees_with_the_kernel():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    v3 = flags >= {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"}
    v4 = v3 and flags >= {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
    assert sys.modules["ahuber_cpp._cpu"].level == (4 if v4 else 3 if v3 else 1)
