"""`fit` on a local Dask cluster: its time beside a fit in memory, and on large or wide Parquet tables."""

from __future__ import annotations

import argparse
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import _support
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, wait
from measure import fastest
from simulate import Array, generator, linear, markdown_table, paper_coefficients

import ahuber_cpp as ah
from ahuber_cpp._data.dask import Partitions

COLUMNS = 50


def partition(number: int, rows: int) -> tuple[Array, Array]:
    return linear(generator("dask", number), rows, COLUMNS, "t2", correlation=0.5)[:2]


@contextmanager
def two_workers(memory_limit: str) -> Iterator[Client]:
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": memory_limit}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def after_each_round(observe: Callable[[bytes, bytes], None]) -> Any:
    send = Partitions.send

    def observed(self: Partitions, request: bytes) -> bytes:
        answer = send(self, request)
        observe(request, answer)
        return answer

    return mock.patch.object(Partitions, "send", observed)


def beside_memory(count: int = 20, rows: int = 500_000) -> None:
    X, y = np.empty((count * rows, COLUMNS)), np.empty(count * rows)
    for number in range(count):
        X[number * rows :][:rows], y[number * rows :][:rows] = partition(number, rows)
    in_memory = {tau: fastest(partial(ah.fit, X, y, tau=tau)) for tau in (3.0, "auto")}
    del X, y
    table = []
    with two_workers("8GB"):
        parts = [dask.delayed(partition, nout=2)(number, rows) for number in range(count)]
        X = da.concatenate([da.from_delayed(part[0], (rows, COLUMNS), float) for part in parts])
        y = da.concatenate([da.from_delayed(part[1], (rows,), float) for part in parts])
        X, y = dask.persist(X, y)
        wait([X, y])
        for tau, (local_seconds, local) in in_memory.items():
            sizes: list[int] = []
            with after_each_round(lambda request, answer, sizes=sizes: sizes.append(len(request + answer))):
                seconds, fit = fastest(partial(ah.fit, X, y, tau=tau))
            gap = f"{np.abs(np.r_[fit.coef - local.coef, fit.intercept - local.intercept]).max():.0e}"
            sizes_kb = [float(np.median(sizes)) / 1e3, max(sizes) / 1e3]
            table.append(
                [str(tau), local_seconds, seconds, seconds / local_seconds, fit.n_passes, *sizes_kb, gap]
            )
    header = [
        "tau",
        "in memory, s",
        "Dask, s",
        "ratio",
        "rounds",
        "median kB",
        "most kB",
        "largest difference",
    ]
    print(markdown_table(header, table))


def larger_than_memory(folder: Path, count: int = 200, rows: int = 80_000) -> None:
    for number in range(count):
        X, y = partition(number, rows)
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
        frame.to_parquet(folder / f"part{number:03}.parquet", compression=None, use_dictionary=False)
    gigabytes = sum(path.stat().st_size for path in folder.iterdir()) / 1e9
    with two_workers("800MB") as client:
        first_workers = set(client.run(os.getpid).values())
        rounds: list[bytes] = []

        def lose_a_worker(request: bytes, _: bytes) -> None:
            rounds.append(request)
            if len(rounds) == 3:
                # A second into the next round, so that unfinished tasks and their answers are lost.
                client.loop.add_callback(
                    client.loop.call_later, 1, os.kill, min(first_workers), signal.SIGKILL
                )

        frame = dd.read_parquet(folder)
        start = time.perf_counter()
        with after_each_round(lose_a_worker):
            fit = ah.fit(frame.drop(columns="y"), frame.y)
        seconds = time.perf_counter() - start
        lost = len(first_workers - set(client.run(os.getpid).values()))
    error = float(np.linalg.norm(fit.coef - paper_coefficients(COLUMNS)))
    header = ["Parquet, GB", "workers' limit, GB", "workers lost", "s", "rounds", "converged", "slope error"]
    print(markdown_table(header, [[gigabytes, 1.6, lost, seconds, fit.n_passes, fit.converged, error]]))


def few_of_many_columns(folder: Path, count: int = 8, rows: int = 100_000, width: int = 200) -> None:
    """Fit 3 columns of a wide Parquet table, beside the same call on a table that has no others."""
    used = ["x0", "x1", "x2"]
    for name in ("wide", "narrow"):
        (folder / name).mkdir()
    for number in range(count):
        X, y = linear(generator("dask", number), rows, width, "t2")[:2]
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
        for name, part in (("wide", frame), ("narrow", frame[[*used, "y"]])):
            part.to_parquet(folder / name / f"part{number}.parquet", use_dictionary=False)
    seconds = {}
    for name in ("wide", "narrow"):
        frame = dd.read_parquet(folder / name)
        seconds[name], fit = fastest(partial(ah.fit, frame[used], frame.y))
    header = ["rows", f"3 of {width} columns, s", "3 of 3 columns, s", "ratio", "rounds"]
    ratio = seconds["wide"] / seconds["narrow"]
    print(
        markdown_table(
            header, [[f"{count * rows:,}", seconds["wide"], seconds["narrow"], ratio, fit.n_passes]]
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parquet", action="store_true", help="also write and fit 6.5 GB of Parquet")
    arguments = parser.parse_args()
    beside_memory()
    with tempfile.TemporaryDirectory() as name:
        few_of_many_columns(Path(name))
    if arguments.parquet:
        with tempfile.TemporaryDirectory() as name:
            larger_than_memory(Path(name))
