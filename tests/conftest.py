"""Command-line options, and fixtures for the tests that build the project from outside."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def pytest_configure():
    # A background job starts with Ctrl-C ignored, and the tests that send it would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--update-docs", action="store_true", help="rewrite the docs' outputs and pictures")
    parser.addoption(
        "--every-compiler", action="store_true", help="try each compiler with each Eigen and method"
    )


@pytest.fixture(scope="session")
def run():
    """Run a command and return what it printed, failing the test with that text if the command fails."""

    def run_command(*command, **options):
        done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
        return done.stdout

    return run_command


@pytest.fixture(scope="session")
def repository(tmp_path_factory, run):
    """A git repository of the sources as they stand, uncommitted changes included."""
    copy = tmp_path_factory.mktemp("sources") / "ahuber"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "dist", "*.so", "__pycache__"))
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Snapshot")
    return copy
