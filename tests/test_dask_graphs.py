"""Graphs whose steps are shared, work in place or are random, here and on a cluster."""

import collections
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from support import flat

from tffeed import DaskDataFeeder, DataError

N = 96
IDS = np.arange(N, dtype=float)
ROWS = np.stack([IDS, IDS + 1000, IDS + 1, IDS // 8], axis=1)
NAMES = ["a", "y", "w", "g"]
LOADS = collections.Counter()


@pytest.fixture(scope="module")
def cluster():
    options = {"protocol": "tcp", "processes": False, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, **options) as running:
        yield running


@pytest.fixture(params=["threads", "cluster"])
def _anywhere(request):
    if request.param == "threads":
        yield
    else:
        with Client(request.getfixturevalue("cluster")):
            yield


anywhere = pytest.mark.usefixtures("_anywhere")


def frame(size=24):
    return dd.from_pandas(pd.DataFrame(ROWS, columns=NAMES), chunksize=size)


def array(size=24):
    return da.from_array(ROWS, (size, 4))


def reordered(part):
    order = np.random.permutation(len(part))
    return part.iloc[order].set_axis(part.index) if hasattr(part, "iloc") else part[order]


def doubled(part):
    """In place."""
    if hasattr(part, "iloc"):
        part.loc[:, "a"] *= 2
    else:
        part[:, 0] *= 2
    return part


def noisy(part):
    part, noise = part.copy(), np.random.uniform(0, 0.25, len(part))
    if hasattr(part, "iloc"):
        part["a"] += noise
    else:
        part[:, 0] += noise
    return part


def apply(step, table):
    if hasattr(table, "iloc"):
        return table.map_partitions(step, meta=pd.DataFrame(ROWS[:0], columns=NAMES))
    return table.map_blocks(step, meta=ROWS[:0])


def recut(table, size):
    if hasattr(table, "divisions"):
        return table.repartition(npartitions=-(-N // size))
    return table.rechunk({0: size})


def from_delayed(step, size=24):
    parts = [dask.delayed(step)(ROWS[at : at + size].copy()) for at in range(0, N, size)]
    return da.concatenate([da.from_delayed(part, (size, 4), float) for part in parts])


def leaves(table):
    if hasattr(table, "iloc"):
        return table[["a"]], table["y"], table["w"]
    return table[:, :1], table[:, 1], table[:, 2]


def feeder_of(table, **options):
    x, y, weight = leaves(table)
    return DaskDataFeeder(x, y, sample_weight=weight, **{"batch_size": 4} | options)


def served(feeder, scale=1, **request):
    """The rows of a training pass, known by their labels, whose x and weights must be theirs."""
    batches = list(feeder.batches("train", **request))
    x, y, weight = (np.concatenate([batch[at] for batch in batches]).ravel() for at in range(3))
    assert (x // scale).tolist() == (y - 1000).tolist() == (weight - 1).tolist()
    return (y - 1000).astype(int).tolist()


def load(number, columns=None):
    LOADS[number] += 1
    part = reordered(pd.DataFrame(ROWS, columns=NAMES)[24 * number : 24 * number + 24])
    return part[columns or NAMES]


def load_pair(number):
    part = load(number).to_numpy()
    return part[:, :1], part[:, 1], part[:, 2]


@anywhere
@pytest.mark.parametrize("kind", ["blocks", "delayed", "columns"])
def test_x_y_and_weights_come_from_one_load(kind):
    if kind == "blocks":
        numbers = da.arange(4, chunks=1)[:, None]
        table = numbers.map_blocks(lambda n: load(n.item()).values, chunks=(24, 4), meta=ROWS[:0])
        x, y, weight = leaves(table)
    elif kind == "delayed":
        loads = [dask.delayed(load_pair)(number) for number in range(4)]
        x, y, weight = (
            da.concatenate([da.from_delayed(each[at], shape, float) for each in loads])
            for at, shape in enumerate([(24, 1), (24,), (24,)])
        )
    else:
        x, y, weight = leaves(dd.from_map(load, range(4), meta=load(0)[:0]))
    feeder = DaskDataFeeder(x, y, sample_weight=weight, shuffle_buffer=24)
    assert feeder.n_samples == N
    LOADS.clear()
    assert sorted(served(feeder)) == list(range(N))
    assert list(LOADS.values()) == [1] * 4


@anywhere
@pytest.mark.parametrize(
    "build",
    [
        lambda: apply(doubled, frame()),
        lambda: apply(doubled, recut(frame(N), 24)),
        lambda: apply(doubled, recut(apply(pd.DataFrame.copy, frame(N)), 24)),
        lambda: apply(doubled, frame().persist()),
        lambda: apply(doubled, array()),
        lambda: apply(doubled, recut(apply(np.copy, array(N)), 24)),
        lambda: apply(doubled, (array() + 0).persist()),
        lambda: from_delayed(doubled),
        lambda: da.from_delayed(
            dask.delayed(lambda d: doubled(d[0][0]))({0: [+ROWS]}), (N, 4), float
        ),
    ],
)
def test_steps_that_work_in_place_start_afresh(build):
    feeder = feeder_of(build(), shuffle_buffer=24)
    assert sorted(served(feeder, 2, epochs=2)) == sorted([*range(N)] * 2)


@anywhere
@pytest.mark.parametrize(
    "pair",
    [
        lambda: (apply(reordered, array()), IDS),
        lambda: (apply(reordered, array()), da.from_array(IDS, 24)),
        lambda: [leaf.values for leaf in leaves(apply(reordered, frame()))[:2]],
    ],
)
def test_rows_that_move_have_no_partner_from_another_computation(pair):
    with pytest.raises(DataError, match="another order each time.*cannot be paired"):
        DaskDataFeeder(*pair()).to_numpy()


def resampled(part):
    return part[np.random.randint(len(part), size=len(part))]


@anywhere
@pytest.mark.parametrize(
    "build",
    [
        lambda: apply(reordered, array()),
        lambda: apply(reordered, apply(noisy, frame())),
        lambda: apply(resampled, array()),
        lambda: recut(apply(reordered, array(N)), 24),
        lambda: recut(apply(reordered, array(48)), 24),
        lambda: da.concatenate([array()[:72], apply(reordered, array()[72:])]),
    ],
)
def test_rows_that_move_cannot_be_split(build):
    with pytest.raises(DataError, match="another order each time.*persist"):
        [served(part) for part in feeder_of(build()).split(0.5, 0.5)]
    parts = feeder_of(build()).cache().split(0.5, 0.5)
    assert sum(len(served(part)) for part in parts) == N


@pytest.mark.parametrize(
    "use",
    [
        lambda feeder: feeder.shard(1, 3).batches("train"),
        lambda feeder: feeder.batches("train", start_step=2),
        lambda feeder: feeder.subset(slice(5, 40)).batches("eval"),
        lambda feeder: feeder.windows(3).batches("train"),
    ],
)
def test_rows_that_move_are_noticed_before_the_first_batch(use):
    with pytest.raises(DataError, match="another order each time"):
        next(use(DaskDataFeeder(apply(reordered, array()), batch_size=4)))


def test_workers_cannot_share_files_that_each_puts_in_its_own_order():
    numbers = dask.delayed(np.random.permutation)(N // 4)
    parts = [dask.delayed(np.split(ROWS, N // 4))[numbers[at]] for at in range(N // 4)]
    feeder = feeder_of(da.concatenate([da.from_delayed(part, (4, 4), float) for part in parts]))
    assert sorted(served(feeder)) == list(range(N))
    with pytest.raises(DataError, match="another order each time"):
        served(feeder.shard(0, 2))


@pytest.mark.parametrize(
    "change",
    [
        noisy,
        lambda part: part + np.random.normal(size=part.shape),
        lambda part: part * np.random.randint(2, size=part.shape),
        lambda part: part[:, ::-1] if np.random.randint(2) else part,
    ],
)
@pytest.mark.parametrize("y", [None, IDS, da.from_array(IDS, 24)])
def test_random_changes_that_keep_the_order_can_be_split(change, y):
    parts = DaskDataFeeder(apply(change, array()), y).split(0.5, 0.5)
    rows = [row for part in parts for row in flat(part.batches("train", epochs=2))]
    assert sorted(rows) == sorted([*range(N)] * 2)


def test_each_epoch_has_its_own_noise():
    feeder = feeder_of(recut(apply(noisy, array(48)), 24), shuffle_buffer=24)
    assert (feeder.to_numpy().x != feeder.to_numpy().x).any()


SIZES = st.sampled_from([12, 16, 24, 48, N])
STEPS = st.lists(st.sampled_from([reordered, doubled, noisy, "centre"]) | SIZES, max_size=3)
USES = ["epochs", "shards", "resume", "split", "groups", "stratify", "windows"]
SOURCES = st.sampled_from([array, frame, from_delayed])


@given(SOURCES, SIZES, STEPS, st.none() | SIZES, SIZES, st.sampled_from(USES))
@settings(max_examples=2 * settings().max_examples)
def test_any_graph_gives_the_rows_of_compute(source, size, steps, y_size, buffer, use):
    def build(steps):
        table = source(np.asarray, size) if source is from_delayed else source(size)
        for step in steps:
            if step == "centre":  # It changes nothing, but needs all partitions.
                table = table + 0 * table.min(axis=None if source is not frame else 0).min()
            else:
                table = recut(table, step) if isinstance(step, int) else apply(step, table)
        return table

    scale = 2 ** steps.count(doubled)
    # dask itself would double the frame that it keeps for all equal calls of from_pandas.
    harmless = [(lambda part: doubled(part.copy())) if step is doubled else step for step in steps]
    x, y, _ = map(np.ravel, leaves(*dask.compute(build(harmless))))
    expected = (y - 1000).astype(int).tolist()
    assert (x // scale).tolist() == expected

    x, y, weight = leaves(build(steps))
    y = recut(y, y_size) if y_size else y
    feeder = DaskDataFeeder(x, y, sample_weight=weight, batch_size=4, shuffle_buffer=buffer)
    try:
        if use == "epochs":
            assert sorted(served(feeder, scale)) == sorted(expected)
            rows = served(feeder.with_options(shuffle=False), scale)
            assert rows == expected or reordered in steps
        elif use == "shards":
            rows = [row for at in range(3) for row in served(feeder.shard(at, 3), scale)]
        elif use == "resume":
            rows = served(feeder, scale)[:20] + served(feeder, scale, start_step=5)
        elif use == "windows":
            windows = feeder.windows(3, horizon=0).to_numpy()
            assert (windows.x[:, -1, 0] // scale).tolist() == (windows.y - 1000).tolist()
            assert (windows.x[1:, 0] // scale == windows.x[:-1, 1] // scale).all()
            rows = [*windows.x[0, :2, 0] // scale, *windows.y - 1000]
        else:
            by = {} if use == "split" else {use: (y - 1000) // 8}
            parts = [served(part, scale) for part in feeder.split(0.5, 0.5, **by)]
            groups = [{row // 8 for row in part} for part in parts]
            assert use != "groups" or not groups[0] & groups[1]
            assert use != "stratify" or groups[0] == groups[1]
            rows = parts[0] + parts[1]
    except DataError as error:
        assert reordered in steps and use != "epochs" and "another order" in str(error)
    else:
        assert sorted(rows) == sorted(expected)


def test_a_dask_without_the_parts_that_we_need():
    code = (
        "import dask.array as da, dask._task_spec as tasks, tffeed; x = da.ones(3)\n"
        "del tasks.convert_legacy_graph; tffeed.DaskDataFeeder(x)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"ImportError: dask {dask.__version__} lacks a part" in result.stderr
