"""Every feeder against a plain reference, over random data and options."""

import itertools
import tempfile

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import SOURCES, Maker, assert_same, flat, leaves, small_blocks, tree_map

POLICIES = st.sampled_from(["keep", "discard", "pad", "roll_over"])
LEAF = st.tuples(
    st.sampled_from(["f8", "f4", ">f4", "i8", "u1", "?"]),
    st.sampled_from([(), (1,), (3,), (2, 2)]),
).map(list)
STRUCTURE = st.recursive(
    LEAF,
    lambda inner: (
        st.tuples(inner, inner) | st.dictionaries(st.sampled_from("ba/ "), inner, min_size=1)
    ),
    max_leaves=3,
)


def reference_steps(n, size, policy, epoch):
    """The rows of each step of an epoch that is not shuffled."""
    steps = n // size if policy in ("discard", "roll_over") else -(-n // size)
    start = epoch * steps * size if policy == "roll_over" else 0
    run = [(start + at) % n for at in range(n if policy == "keep" else steps * size)]
    return [run[step * size : (step + 1) * size] for step in range(steps)]


def reference_values(array, rows, is_x):
    dtype = "f4" if array.dtype.kind == "f" else array.dtype
    return (
        array[rows].astype(dtype)[..., None]
        if is_x and array.ndim == 1
        else array[rows].astype(dtype)
    )


@given(
    source=st.sampled_from(SOURCES),
    n=st.integers(1, 30),
    chunk=st.integers(1, 12),
    size=st.integers(1, 8),
    policy=POLICIES,
    structures=st.tuples(STRUCTURE, st.none() | STRUCTURE),
    start=st.integers(0, 40),
    threaded=st.booleans(),
)
def test_values_and_order(source, n, chunk, size, policy, structures, start, threaded):
    assume(n >= size or policy in ("keep", "pad"))
    rng = np.random.default_rng(0)
    x, y = tree_map(lambda leaf: (rng.random((n, *leaf[1])) * 99 // 33).astype(leaf[0]), structures)
    with tempfile.TemporaryDirectory() as folder, small_blocks(threaded):
        feeder = Maker(source, folder, chunk)(
            x, y, batch_size=size, last_batch=policy, shuffle=False
        )
        epoch, step = divmod(start, len(feeder))
        expected = [
            rows for e in (epoch, epoch + 1) for rows in reference_steps(n, size, policy, e)
        ]
        batches = feeder.batches("train", start_step=start, epochs=2)
        for batch, rows in zip(batches, expected[step:], strict=True):
            assert batch.index.tolist() == rows
            assert_same(batch.x, tree_map(lambda a, rows=rows: reference_values(a, rows, True), x))
            assert_same(batch.y, tree_map(lambda a, rows=rows: reference_values(a, rows, False), y))


@given(
    source=st.sampled_from(SOURCES),
    n=st.integers(4, 50),
    chunk=st.integers(1, 12),
    size=st.integers(2, 5),
    workers=st.integers(1, 4),
    buffer=st.integers(1, 40),
    policy=POLICIES,
    start=st.integers(0, 30),
    threaded=st.booleans(),
)
def test_shuffled_shards_and_resume(
    source, n, chunk, size, workers, buffer, policy, start, threaded
):
    assume(n >= size * workers or policy in ("keep", "pad"))
    with tempfile.TemporaryDirectory() as folder, small_blocks(threaded):
        options = {"batch_size": size, "last_batch": policy, "shuffle_buffer": buffer}
        feeder = Maker(source, folder, chunk)(np.arange(n), np.arange(n), **options)
        steps = len(reference_steps(n, size * workers, policy, 0))
        epochs = start // steps + 1
        whole = feeder.with_options(batch_size=size * workers).batches("train", epochs=epochs)
        expected = [(b.epoch, row) for b in whole for row in b.y[: len(b.y) - b.pad]]
        seen = []
        for worker in range(workers):
            shard = feeder.shard(worker, workers)
            run = list(shard.batches("train", epochs=epochs))
            assert len(run) == epochs * steps
            assert_same(list(shard.batches("train", start_step=start)), run[start:])
            seen += [(b.epoch, row) for b in run for row in b.y[: len(b.y) - b.pad]]
    assert sorted(seen) == sorted(expected)
    counts = np.bincount([row for _, row in seen], minlength=n)
    assert counts.max() <= epochs
    assert policy == "discard" or counts.max() - counts.min() <= (policy == "roll_over")


OPTIONS = {
    "n_classes": 3,
    "batch_size": None,
    "shuffle": False,
    "random_state": None,
    "shuffle_buffer": 5,
    "last_batch": "roll_over",
    "last_batch ": "pad",
    "last_batch  ": "discard",
    "balance": True,
    "bucket": True,
    "columns": ["id"],
    "by_column": True,
    "dtype": "float64",
    "fill": 0,
    "pad_value": {"v": 0},
    "classes": [2, 1, 0],
    "one_hot": False,
    "ignore_label": 7,
    "sample_weight": "id",
    "class_weight": "balanced",
    "class_weight ": {1: 2},
}


@pytest.mark.parametrize("source", ["arrays", "hdf5", "dask", "chunks"])
def test_every_pair_of_options_works_or_is_refused_with_a_reason(source, tmp_path):
    ids = np.arange(12)
    x = {"id": ids, "copy": ids, "v": np.ones((12, 2)), "t": ids % 3}
    for pair in itertools.combinations(OPTIONS, 2):
        options = {"batch_size": 4, "target": "t"} | {name.strip(): OPTIONS[name] for name in pair}
        try:
            batches = Maker(source, tmp_path)(x, **options).batches("train")
        except ValueError as error:
            assert any(name.strip() in str(error) for name in pair), (pair, error)
            continue
        batches = list(batches)
        assert sorted(flat(batches)) == ids.tolist(), pair
        for batch in batches:
            assert leaves(batch.x)[0].ravel().tolist() == batch.index.tolist(), pair
