"""Run installed R packages on NumPy arrays, timing them inside R.

>>> results = run(ADAHUBER, [(X, y), ...])                                  # doctest: +SKIP
>>> results = run(HDHUBER_PATH, [(X, y)], tau=3.0, alphas=alphas)           # doctest: +SKIP
"""

from __future__ import annotations

import contextlib
import functools
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import _support
import numpy as np
from numpy.typing import ArrayLike
from simulate import Array


class Peer(NamedTuple):
    """An R call on `X`, `y` and the options, and how to read coefficients from its `fit`."""

    package: str
    call: str
    coefficients: str


class Result(NamedTuple):
    """Coefficients, intercept first (one row per alpha for a path), and the fastest time."""

    coefficients: Array
    seconds: float


ADAHUBER = Peer("adaHuber", 'adaHuber.reg(X, y, method = "adaptive")', "fit$coef")
ADAHUBER_STANDARD = Peer("adaHuber", 'adaHuber.reg(X, y, method = "standard")', "fit$coef")
ADAHUBER_CV = Peer("adaHuber", "adaHuber.cv.lasso(X, y)", "fit$coef")
ADAHUBER_COVARIANCE = Peer("adaHuber", "adaHuber.cov(X)", "fit$cov")
RLM = Peer("MASS", "rlm(cbind(1, X), y, maxit = 200)", "fit$coefficients")
HQREG_CV = Peer("hqreg", "cv.hqreg(X, y, nfolds = 5)", 'coef(fit, lambda = "lambda.min")')
ILAMM_SCAD = Peer("ILAMM", 'cvNcvxHuberReg(X, y, penalty = "SCAD", intercept = TRUE)', "fit$beta")
# The two paths take the options tau and alphas. hqreg's loss is ours divided by tau.
HQREG_PATH = Peer("hqreg", "hqreg(X, y, gamma = tau, lambda = alphas / tau, eps = 1e-10)", "fit$beta")
HDHUBER_PATH = Peer(
    "hdhuber", "hdhuber(X, y, lambda = alphas, delta = tau, standardize = FALSE)", "coef(fit)"
)

# Quick calls are timed in batches of at least 5 ms, far above the clock's resolution.
_SCRIPT = """
suppressMessages(library({package}))
take <- function(name) readBin(name, "double", file.size(name) / 8)
for (name in c({options})) assign(name, take(name))
for (i in seq_len({count}) - 1) try({{
  y <- take(paste0("y", i))
  X <- matrix(take(paste0("X", i)), nrow = length(y))
  set.seed(i)
  best <- Inf
  calls <- 1
  for (round in seq_len({repeats})) {{
    start <- as.numeric(Sys.time())
    for (call in seq_len(calls)) fit <- {call}
    seconds <- (as.numeric(Sys.time()) - start) / calls
    best <- min(best, seconds)
    calls <- ceiling(0.005 / max(seconds, 1e-6))
  }}
  values <- as.matrix({coefficients})
  writeBin(c(best, ncol(values), as.vector(values)), "partial")
  file.rename("partial", paste0("out", i))
}})
"""


@functools.cache
def installed(package: str) -> bool:
    """Tell whether R and the package are installed."""
    if shutil.which("Rscript") is None:
        return False
    check = ["Rscript", "-e", f"library({package})"]
    return subprocess.run(check, capture_output=True, check=False, timeout=60).returncode == 0


def run(
    peer: Peer,
    data: Sequence[Sequence[ArrayLike]],
    *,
    timeout: float = 120.0,
    repeats: int = 1,
    **options: ArrayLike,
) -> list[Result | None]:
    """Fit each (X, y, ...) in one R process.

    `options` become numeric variables in R. An entry is None where the package is not installed,
    the call failed, or the whole batch's `timeout` in seconds came first. Use `repeats` of 3 or
    more for timings: the first round includes R's lazy loading.
    """
    if not installed(peer.package):
        return [None] * len(data)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arrays = dict(options)
        for index, (X, y, *_) in enumerate(data):
            arrays |= {f"X{index}": X, f"y{index}": y}
        for key, values in arrays.items():
            np.asarray(values, dtype=np.float64).ravel(order="F").tofile(folder / key)
        names = ", ".join(f'"{key}"' for key in options)
        script = _SCRIPT.format(options=names, count=len(data), repeats=repeats, **peer._asdict())
        (folder / "run.R").write_text(script)
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(
                ["Rscript", "run.R"],
                cwd=folder,
                stdout=subprocess.DEVNULL,
                check=True,
                timeout=timeout,
            )
        return [_read(folder / f"out{index}") for index in range(len(data))]


def _read(path: Path) -> Result | None:
    if not path.exists():
        return None
    values = np.fromfile(path)
    fits = values[2:].reshape(int(values[1]), -1)
    return Result(fits[0] if len(fits) == 1 else fits, float(values[0]))
