"""Each kind of distribution installs outside the checkout, into a clean environment, and does the main job.

`./check` leaves an sdist in build/check/dist, with the wheel that it built from that sdist.
"""

import os
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
DIST = HERE.parents[1] / "build" / "check" / "dist"
# What is tested here is that the sources are complete, so the quickest build will do.
QUICK_BUILD = ["-Ccmake.define.AHUBER_SIMD_LEVELS=baseline", "-Ccmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0"]


def built(pattern):
    found = list(DIST.glob(pattern))
    assert len(found) == 1, f"expected one {pattern} in {DIST}: run ./check build"
    return found[0]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_does_the_main_job(source, tmp_path, repository, run):
    environment = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "AHUBER_SIMD")
    }
    python = tmp_path / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    what = [built("*.whl")] if source == "wheel" else [f"git+{repository.as_uri()}", *QUICK_BUILD]
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *what, env=environment)
    assert "the core works" in run(python, HERE / "main_job.py", cwd=tmp_path, env=environment)


def test_the_wheel_holds_the_type_marker_and_notices_and_no_headers():
    with zipfile.ZipFile(built("*.whl")) as wheel:
        names = {Path(name).name for name in wheel.namelist()}
    assert names >= {"py.typed", "LICENSE", "COPYING.MPL2", "COPYING.APACHE", "COPYING.NOTICES"}
    assert not [name for name in names if name.endswith((".h", ".hpp", ".cmake"))]


def test_the_sdist_holds_eigen_and_nothing_compiled():
    with tarfile.open(built("*.tar.gz")) as sdist:
        names = [name.partition("/")[2] for name in sdist.getnames()]
    assert "third_party/eigen/Eigen/Core" in names
    assert not [name for name in names if name.endswith((".so", ".o", ".pyc")) or name.startswith("build/")]


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF symbols")
def test_modules_export_their_entry_point_alone(tmp_path, run):
    """Shared symbols would let code for one SIMD level stand in for another's."""
    with zipfile.ZipFile(built("*.whl")) as wheel:
        modules = [Path(wheel.extract(name, tmp_path)) for name in wheel.namelist() if name.endswith(".so")]
    assert len(modules) >= 2
    for module in modules:
        symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", module).split()
        assert symbols == ["PyInit_" + module.name.partition(".")[0]]
