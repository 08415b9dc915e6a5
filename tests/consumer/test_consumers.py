"""Outside CMake projects can use the library, whichever way they get it."""

import itertools
import re
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
COMPILERS = ["g++", "clang++"]
EIGENS = ["bundled", "installed"]
METHODS = ["find_package", "add_subdirectory", "FetchContent"]
# Each compiler meets each Eigen, and each method is used. The guide is g++ with an installed Eigen.
USUAL_BUILDS = [
    ("find_package", "clang++", "bundled"),
    ("add_subdirectory", "clang++", "installed"),
    ("FetchContent", "g++", "bundled"),
]


def pytest_generate_tests(metafunc):
    everything = metafunc.config.getoption("--every-compiler")
    if "method" in metafunc.fixturenames:
        builds = list(itertools.product(METHODS, COMPILERS, EIGENS)) if everything else USUAL_BUILDS
        metafunc.parametrize("method,compiler,eigen", builds)
    elif "compiler" in metafunc.fixturenames:
        builds = list(itertools.product(COMPILERS, EIGENS)) if everything else [("clang++", "installed")]
        metafunc.parametrize("compiler,eigen", builds)


@pytest.fixture(scope="session")
def prefix(tmp_path_factory, repository, run):
    """An installed package, configured with neither Python nor doctest, and moved after installing."""
    folder = tmp_path_factory.mktemp("install")
    without = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Python", "pybind11", "doctest")]
    run("cmake", "-S", repository, "-B", folder / "build", *without)
    run("cmake", "--install", folder / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def configure(tmp_path, repository, prefix, run):
    def configure_consumer(method, compiler, eigen):
        if shutil.which(compiler) is None:
            pytest.skip(f"{compiler} is not installed")
        run(
            *("cmake", "-S", HERE, "-B", tmp_path, "-GNinja", f"-DCMAKE_CXX_COMPILER={compiler}"),
            *(f"-DMETHOD={method}", f"-DAHUBER_SOURCE={repository}", f"-DCMAKE_PREFIX_PATH={prefix}"),
            f"-DCMAKE_DISABLE_FIND_PACKAGE_Eigen3={eigen == 'bundled'}",
        )
        if eigen == "installed" and "Eigen3_DIR-NOTFOUND" in (tmp_path / "CMakeCache.txt").read_text():
            pytest.skip("Eigen is not installed")
        return tmp_path

    return configure_consumer


def test_every_header_compiles_alone(configure, run, compiler, eigen):
    run("cmake", "--build", configure("find_package", compiler, eigen), "--target", "headers", "-j2")


def test_an_outside_project_builds_and_fits(configure, run, method, compiler, eigen):
    build = configure(method, compiler, eigen)
    run("cmake", "--build", build)
    assert "all fits are right" in run(build / "consumer")
    assert ("third_party/eigen" in (build / "build.ninja").read_text()) == (eigen == "bundled")


@pytest.mark.parametrize("version,bundled", [("3.3.9", True), ("3.4.0", False), ("5.0.0", False)])
def test_an_installed_eigen_is_used_unless_too_old(tmp_path, repository, prefix, run, version, bundled):
    (tmp_path / "Eigen3Config.cmake").write_text("add_library(Eigen3::Eigen INTERFACE IMPORTED)")
    (tmp_path / "Eigen3ConfigVersion.cmake").write_text(f"set(PACKAGE_VERSION {version})")
    run(
        *("cmake", "-S", HERE, "-B", tmp_path / "build", "-GNinja", f"-DEigen3_DIR={tmp_path}"),
        *("-DMETHOD=find_package", f"-DAHUBER_SOURCE={repository}", f"-DCMAKE_PREFIX_PATH={prefix}"),
    )
    assert ("third_party/eigen" in (tmp_path / "build" / "build.ninja").read_text()) == bundled


def test_the_guide_builds_and_prints_what_it_shows(tmp_path, repository, prefix, run):
    guide = (repository / "docs" / "cpp.md").read_text(encoding="utf-8")

    def blocks(language):
        return re.findall(rf"^```{language}\n(.*?)^```$", guide, re.DOTALL | re.MULTILINE)

    # The later snippets go on from the end of the first program's `main`.
    program, *snippets = blocks("cpp")
    (tmp_path / "main.cpp").write_text(program.rstrip().removesuffix("}") + "".join(snippets) + "}\n")
    (tmp_path / "CMakeLists.txt").write_text(blocks("cmake")[0])
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build" / "demo").startswith(blocks("text")[0])
