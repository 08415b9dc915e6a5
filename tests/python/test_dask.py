"""Fits on Dask collections equal fits in memory."""

import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from oracles import RULES, assert_same_fit, sample

import ahuber_cpp as ah

RAGGED = (700, 0, 1, 1299, 0, 1000)


@pytest.fixture(scope="module")
def data():
    X, y = sample(3000, 12, df=2)
    order = np.argsort(y)
    return X[order], y[order]


def chunked(values, rows=RAGGED):
    return da.from_array(values, chunks=(rows, 5)[: values.ndim])


def as_frame(X, y, **columns):
    return pd.DataFrame(X).add_prefix("x").assign(y=y, **columns)


@pytest.mark.parametrize("tau", [*RULES, np.inf])
def test_ragged_empty_and_sorted_partitions(data, tau):
    X, y = data
    fit, expected = ah.fit(chunked(X), chunked(y, 1000), tau=tau), ah.fit(X, y, tau=tau)
    assert_same_fit(fit, expected)
    assert_allclose(fit.conf_int(), expected.conf_int(), atol=1e-6)


@pytest.mark.parametrize("weight_type", ["sampling", "frequency"])
@pytest.mark.parametrize("truncate", [2, (-1, 2)])
def test_weights_truncation_and_clusters(data, weight_type, truncate):
    X, y = data
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 4, len(y)) * (np.arange(len(y)) > 700)
    groups = rng.choice([f"site {k}" for k in range(40)], len(y))
    options = {"weight_type": weight_type, "truncate": truncate}
    fit = ah.fit(chunked(X), y, weights=chunked(weights), **options)
    expected = ah.fit(X, y, weights=weights, **options)
    assert_same_fit(fit, expected)
    assert_allclose(fit.bounds, expected.bounds, rtol=1e-12)
    assert_allclose(fit.inference("HC1").bse, expected.inference("HC1").bse, rtol=1e-6)
    clustered = fit.inference("cluster", groups=chunked(groups))
    assert_allclose(clustered.bse, expected.inference("cluster", groups=groups).bse, rtol=1e-6)


def test_many_small_clusters(data):
    X, y = data
    groups = np.arange(len(y)) % 1100
    clustered = ah.fit(chunked(X), y).inference(groups=chunked(groups))
    assert_allclose(clustered.conf_int(), ah.fit(X, y).conf_int(groups=groups), atol=1e-6)


def test_frames_with_unknown_sizes_keep_names_and_predict_lazily(data):
    frame = as_frame(*data).astype({"x1": "float32", "x2": "int64"})
    frame.loc[::7, "y"] = np.nan
    lazy = dd.from_pandas(frame, npartitions=20)
    lazy, frame = lazy[~(lazy.y > -5) | (lazy.x0 > 0)], frame[~(frame.y > -5) | (frame.x0 > 0)]
    fit = ah.fit(lazy.drop(columns="y"), lazy.y, missing="drop")
    expected = ah.fit(frame.drop(columns="y"), frame.y, missing="drop")
    assert_same_fit(fit, expected)
    assert fit.feature_names == expected.feature_names
    predictions = pickle.loads(pickle.dumps(fit)).predict(lazy[lazy.columns[::-1].tolist()])
    assert isinstance(predictions, da.Array)
    assert_allclose(predictions.compute(), expected.predict(frame), atol=1e-5)
    with pytest.raises(ValueError, match="lacks columns"):
        fit.predict(lazy.drop(columns="x3"))


@pytest.mark.filterwarnings("ignore::ahuber_cpp.AliasedWarning")
def test_arrays_with_unknown_sizes_and_hard_columns(data):
    X, y = data
    year = 2000 + 10 * X[:, 0]
    X = np.column_stack([year, year**2, year**3, X[:, 1:], X[:, 1], np.full(len(y), 0.3)])
    keep = X[:, 4] > -1
    lazy_keep = chunked(keep)
    fit, expected = ah.fit(chunked(X)[lazy_keep], chunked(y)[lazy_keep]), ah.fit(X[keep], y[keep])
    assert fit.aliased == expected.aliased == [14, 15]
    assert_allclose(fit.predict(chunked(X)).compute(), expected.predict(X), atol=1e-5)


@pytest.mark.parametrize(("tau", "most"), [(3.0, 10), ("auto", 25)])
def test_few_rounds_and_answers_that_do_not_grow(tau, most, monkeypatch):
    from ahuber_cpp._data.dask import Partitions

    send, sizes = Partitions.send, []

    def counted(self, request):
        answer = send(self, request)
        sizes.append(len(answer))
        return answer

    monkeypatch.setattr(Partitions, "send", counted)
    X, y = sample(200000, 20, df=2)
    assert ah.fit(chunked(X, 50000), y, tau=tau).n_passes == len(sizes) <= most
    assert max(sizes) < 40000


def test_errors_name_the_partition(data):
    X, y = (values.copy() for values in data)
    X[705, 2] = np.nan
    with pytest.raises(ValueError, match="partition 3: X has NaN at row 4, column 2"):
        ah.fit(chunked(X), chunked(y))
    y[2001] = np.inf
    with pytest.raises(ValueError, match="partition 5: y has inf at row 1"):
        ah.fit(chunked(data[0]), chunked(y))
    with pytest.raises(ValueError, match="y has 2999 rows, but X has 3000"):
        ah.fit(chunked(X), y[1:])


@pytest.mark.parametrize(
    "call",
    [
        ah.fit_penalized,
        ah.fit_path,
        lambda X, y: ah.huber_mean(X),
        lambda X, y: ah.huber_covariance(X),
        lambda X, y: ah.fit(X, y, tau="lepski"),
        lambda X, y: ah.fit(X, y, truncate="auto"),
        lambda X, y: ah.fit(X, X),
        lambda X, y: ah.fit(np.zeros(X.shape), y),
    ],
)
def test_what_dask_cannot_do_is_refused_without_computing(data, call):
    def refuse(*args, **kwargs):
        raise AssertionError("the data were computed")

    with dask.config.set(scheduler=refuse), pytest.raises(ValueError, match="Dask"):
        call(chunked(data[0]), chunked(data[1]))


def exit_once(part, marker):
    """Ends the first worker that reads a partition after the marker appears."""
    try:
        marker.unlink()
    except FileNotFoundError:
        return part
    os._exit(1)


def test_a_cluster_fit_on_parquet_survives_losing_a_worker(data, tmp_path, monkeypatch):
    from ahuber_cpp._data.dask import Partitions

    dd.from_pandas(as_frame(*data), npartitions=4).to_parquet(tmp_path / "table")
    marker, send, rounds = tmp_path / "exit", Partitions.send, []

    def send_and_mark(self, request):
        rounds.append(request)
        if len(rounds) == 4:
            marker.touch()
        return send(self, request)

    monkeypatch.setattr(Partitions, "send", send_and_mark)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        frame = dd.read_parquet(tmp_path / "table")
        frame = frame.map_partitions(exit_once, marker, meta=frame._meta)
        fit = ah.fit(frame.drop(columns="y"), frame.y)
    assert len(rounds) > 4
    assert not marker.exists()
    assert_same_fit(fit, ah.fit(*data))


def test_columns_are_matched_by_name_in_each_partition(data, tmp_path):
    frame = as_frame(data[0][:, :2], data[1])
    frame[:1500].to_csv(tmp_path / "0.csv", index=False)
    frame[1500:][["x1", "x0", "y"]].to_csv(tmp_path / "1.csv", index=False)
    lazy = dd.read_csv(tmp_path / "*.csv").map_partitions(lambda part: part, enforce_metadata=False)
    assert_same_fit(ah.fit(lazy.drop(columns="y"), lazy.y), ah.fit(frame.drop(columns="y"), frame.y))


def test_groups_are_checked_in_each_partition(data):
    frame = as_frame(*data, site=[f"site {row % 30}" for row in range(3000)])
    lazy = dd.from_pandas(frame, npartitions=3)
    fit, expected = ah.fit(lazy[["x0", "x1"]], lazy.y), ah.fit(frame[["x0", "x1"]], frame.y)
    assert_allclose(fit.inference(groups=lazy.site).bse, expected.inference(groups=frame.site).bse, rtol=1e-6)
    with pytest.raises(ValueError, match="In partition .: X and groups have different indexes"):
        fit.inference(groups=lazy.site.map_partitions(lambda part: part[::-1]))
    with pytest.raises(ValueError, match="In partition 1: groups has a missing label at row 5"):
        fit.inference(groups=lazy.site.mask(lazy.y == frame.y[1005]))


def test_only_the_columns_used_are_read_from_parquet(data, tmp_path, monkeypatch):
    from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine

    frame = as_frame(*data, site=np.arange(3000) % 30)
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path)
    read, seen = ArrowDatasetEngine.read_partition.__func__, set()

    def watched(engine, *arguments, **options):
        part = read(engine, *arguments, **options)
        seen.update(part.columns)
        return part

    monkeypatch.setattr(ArrowDatasetEngine, "read_partition", classmethod(watched))
    lazy = dd.read_parquet(tmp_path)
    fit, expected = ah.fit(lazy[["x3", "x1"]], lazy.y), ah.fit(frame[["x3", "x1"]], frame.y)
    assert_allclose(fit.conf_int(groups=lazy.site), expected.conf_int(groups=frame.site), atol=1e-6)
    assert_allclose(fit.predict(lazy).compute(), expected.predict(frame), atol=1e-6)
    assert seen == {"x3", "x1", "y", "site"}


def test_x_and_y_share_a_shuffle(data):
    frame = as_frame(*data, key=np.arange(3000) % 97)
    lazy = dd.from_pandas(frame, npartitions=4).shuffle("key", ignore_index=True)
    assert_same_fit(ah.fit(lazy[["x0", "x1"]], lazy.y), ah.fit(frame[["x0", "x1"]], frame.y))


def test_rows_that_move_between_rounds_ask_for_persist(data):
    lazy = dd.from_pandas(as_frame(*data), npartitions=3).map_partitions(lambda part: part.sample(frac=1))
    with pytest.raises(ValueError, match=r"persist\(\)"):
        ah.fit(lazy[["x0", "x1"]], lazy.y).inference()
