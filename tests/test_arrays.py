"""DataFeeder over arrays and lists: layouts, dtypes, classes and bad input."""

import gc
import inspect
import os
import pydoc
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import tensorflow as tf
from support import assert_dataset_equals_batches, assert_same, flat, numbered, run_python

import tffeed
from tffeed import DaskDataFeeder, DataError, DataFeeder, StreamingDataFeeder, make_feeder

CLEAN = np.arange(24, dtype=np.float32).reshape(6, 4)
FORMS = {
    "float64": lambda a: a.astype(np.float64),
    "longdouble": lambda a: a.astype(np.longdouble),
    "fortran": np.asfortranarray,
    "big-endian": lambda a: a.astype(">f4"),
    "strided": lambda a: np.repeat(a, 2, axis=0)[::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "unaligned": lambda a: np.frombuffer(b"0" + a.tobytes(), "f4", offset=1).reshape(a.shape),
    "objects": lambda a: a.astype(object),
    "masked": np.ma.masked_invalid,
    "list": lambda a: a.tolist(),
    "tuples in a list": lambda a: list(map(tuple, a.tolist())),
    "arrays in a list": list,
    "tensors in a list": lambda a: list(tf.constant(a)),
    "tensor": tf.constant,
    "records": lambda a: np.rec.fromarrays(a.T, names="a,b,c,d"),
    **{
        f"{kind} {name}": getattr(sp, f"{name}_{kind}")
        for name in ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")
        for kind in ("matrix", "array")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_batches(form):
    feeder = DataFeeder(FORMS[form](CLEAN), np.arange(6), batch_size=4)
    for batch in feeder.batches("train"):
        assert_same(batch.x, CLEAN[batch.index])
    assert_dataset_equals_batches(feeder)


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int16", "uint32", "int64", "uint64", "float16", "complex64"]
)
def test_other_dtypes_are_kept(dtype):
    feeder = DataFeeder(CLEAN.astype(dtype), CLEAN[:, 0].astype(dtype))
    assert_same(feeder.to_numpy()[:2], (CLEAN.astype(dtype), CLEAN[:, 0].astype(dtype)))
    assert feeder.input_dtype == feeder.output_dtype == dtype
    assert_dataset_equals_batches(feeder)


@pytest.mark.parametrize("dtype", [np.float64, "int8", tf.float16, tf.bfloat16, "bfloat16"])
def test_asked_dtype(dtype):
    [(x, y)] = DataFeeder(CLEAN, CLEAN, dtype=dtype).dataset("eval")
    assert (x.dtype, y.dtype) == (tf.as_dtype(dtype), tf.float32)
    assert_same(tf.cast(x, tf.float32).numpy(), CLEAN)


def test_dtype_by_key():
    feeder = DataFeeder({"a": CLEAN, "b": CLEAN}, {"t": CLEAN}, dtype={"a": "i4", "t": "f8"})
    assert feeder.input_dtype == {"a": np.int32, "b": np.float32}
    assert feeder.output_dtype == {"t": np.float64}


@pytest.mark.parametrize(
    ("values", "dtype", "message"),
    [
        ([1, 300], "uint8", "uint8 cannot hold .* row 1: 300"),
        ([1, -1], "uint64", "uint64 cannot hold .* row 1: -1"),
        ([1.0, 2.0**63], "int64", "int64 cannot hold .* row 1"),
        ([1.0, np.inf], "int64", "infinite value .* row 1: inf"),
        ([1.0, 1.7], "int32", "fraction .* row 1: 1.7"),
        ([0, 2], "bool", "bool cannot hold .* row 1: 2"),
        ([0.5, 1e39], None, "float32 cannot hold .* row 1"),
        ([1, 70000], "float16", "float16 cannot hold .* row 1"),
        ([1, 2j], "float32", "complex .* row 1"),
    ],
)
def test_a_cast_never_changes_a_value(values, dtype, message):
    with pytest.raises(DataError, match=message):
        DataFeeder(np.array(values), dtype=dtype)


def test_shapes():
    feeder = DataFeeder({"n": [1, 2], "m": [[1], [2]], "t": ["a", "b"]}, ([1, 2], [[1], [2]]))
    assert feeder.input_shape == {"n": (None, 1), "m": (None, 1), "t": (None,)}
    assert feeder.output_shape == ((None,), (None, 1))


def test_records_in_a_list_are_rows():
    feeder = DataFeeder([{"a": 1, "t": "u"}, {"t": "v", "a": 2}], target="t", n_classes=2)
    assert_same(feeder.to_numpy()[:2], ({"a": np.array([[1], [2]])}, np.eye(2, dtype="f4")))


@pytest.mark.parametrize(
    ("shape", "expected"), [((6,), (6,)), ((6, 1), (6,)), ((6, 5), (6, 5)), ((6, 2, 3), (6, 2, 3))]
)
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float64"])
def test_class_labels_of_any_shape(shape, expected, dtype):
    ids = np.arange(np.prod(shape)).reshape(expected) % 4
    feeder = DataFeeder(CLEAN, ids.reshape(shape).astype(dtype), n_classes=4)
    assert_same(feeder.to_numpy().y, np.eye(4, dtype="f4")[ids])
    assert_same(feeder.with_options(one_hot=False).to_numpy().y, ids)


def test_more_classes_than_the_labels_dtype_holds():
    feeder = DataFeeder([0, 0], np.uint8([255, 3]), n_classes=70_000)
    assert feeder.to_numpy().y.argmax(1).tolist() == [255, 3]


@pytest.mark.parametrize("n_classes", [0, 1])
def test_regression(n_classes):
    assert_same(DataFeeder(CLEAN, range(6), n_classes).to_numpy().y, np.arange(6, dtype="f4"))


def test_the_whole_data_as_one_batch():
    feeder = DataFeeder(CLEAN, batch_size=None)
    assert (len(feeder), feeder.batch_size) == (1, 6)
    assert feeder.dataset("train").element_spec.shape == (6, 4)


def test_the_order_is_the_same_everywhere():
    assert flat(DataFeeder(range(10), random_state=7).batches("train")) == [
        7,
        9,
        2,
        3,
        1,
        5,
        8,
        4,
        6,
        0,
    ]


def test_permutations_are_uniform():
    feeder = DataFeeder(range(3))
    orders = [tuple(batch.index) for batch in feeder.batches("train", epochs=1200)]
    assert all(150 < orders.count(each) < 250 for each in set(orders))
    assert len(set(orders)) == 6


@pytest.mark.parametrize("state", [None, np.random.RandomState(1), np.random.default_rng(1)])
def test_a_random_state_is_drawn_from_once(state):
    feeder = DataFeeder(range(50), random_state=state)
    first = flat(feeder.batches("train"))
    assert flat(feeder.with_options(batch_size=7).batches("train")) == first
    assert flat(DataFeeder(range(50), random_state=state).batches("train")) != first


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((CLEAN, range(5)), {}, DataError, "x has 6 rows but y has 5"),
        (([],), {}, DataError, "empty"),
        (({},), {}, DataError, "x is an empty dict"),
        ((CLEAN, {}), {}, DataError, "y is an empty dict"),
        ((3,), {}, DataError, "single value"),
        (((1, 2, 3),), {}, DataError, r"x\[0\] is the single value"),
        ((iter([1]),), {}, TypeError, "StreamingDataFeeder"),
        (([1, 2], [0, 3], 3), {}, DataError, r"outside 0\.\.2 .* row 1: 3"),
        (([1, 2], [0, -1], 3), {}, DataError, "row 1: -1"),
        (([1, 2], [0, 0.5], 3), {}, DataError, "fractional .* row 1: 0.5"),
        (([1, 2], [0, np.nan], 3), {}, DataError, "missing label .* ignore_label"),
        (([1, 2], [0, np.nan]), {}, DataError, "y has a missing value .* ignore_label"),
        (([1], {"label": [0]}, {"lable": 3}), {}, ValueError, "Did you mean 'label'"),
        (([1], None, 3), {}, ValueError, "n_classes needs labels"),
        ((np.ma.masked_equal([1, 2], 2),), {}, DataError, "missing value .* row 1"),
        (([1, None],), {}, DataError, "missing value .* row 1"),
        (([1, 2, "3"],), {}, DataError, "other than numbers .* row 2: '3'"),
        (([[1, 2], [3, "x"]],), {}, DataError, "other than numbers .* row 1: 'x'"),
        (([[1, 2], [3, 4], [5]],), {}, DataError, r"row 2: shape \(1,\).*pad_value"),
        (([[1, 2], 3],), {}, DataError, r"row 1: shape \(\)"),
        (([[[1], [2]], [[3], [4, 5]]],), {}, DataError, "another shape .* row 1"),
        (([object()],), {}, DataError, "row 0: <object"),
        (([{"a": 1}, {"b": 1}],), {}, DataError, r"row 1 lacks x\['a'\] and has x\['b'\]"),
        (([np.ones(3), np.ones(3)], np.ones(3)), {}, DataError, "tuple .* np.stack"),
        (([np.ones(3), np.ones(3)],), {}, DataError, "tuple .* np.stack"),
        ((sp.csr_matrix([[0, 1], [0, np.nan]]),), {}, DataError, "missing value .* row 1"),
        ((CLEAN,), {"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ((CLEAN,), {"batch_size": 2.0}, TypeError, "batch_size must be an int"),
        ((CLEAN,), {"shufle": True}, TypeError, "Did you mean 'shuffle'"),
        ((CLEAN,), {"shuffle": "no"}, TypeError, "True or False"),
        ((CLEAN,), {"chunked": True}, TypeError, "Only streams"),
        ((CLEAN,), {"last_batch": "drop"}, ValueError, "'discard'"),
        ((CLEAN,), {"shuffle_buffer": "lots"}, ValueError, "256MiB"),
        ((CLEAN,), {"dtype": "floaty"}, TypeError, "dtype must be"),
        ((CLEAN,), {"input_map": 3}, TypeError, "input_map must be a function"),
        ((CLEAN, range(6), 10**12), {}, ValueError, "at most 2,147,483,647"),
        ((range(10**4), range(10**4), 2**31 - 1, None), {}, ValueError, "limit is .*one_hot"),
        ((CLEAN,), {"batch_size": 10**13, "last_batch": "pad"}, ValueError, "limit is"),
    ],
)
def test_bad_input(arguments, options, error, message):
    with pytest.raises(error, match=message):
        DataFeeder(*arguments, **options)


def test_labels_changed_after_construction_are_not_trusted():
    masks = np.zeros((4, 2, 2), np.uint8)
    feeder = DataFeeder(range(4), masks, n_classes=2)
    masks[3] = 9
    with pytest.raises(DataError, match="row 3: 9|has changed"):
        feeder.to_numpy()


def test_make_feeder():
    import dask.array as da

    assert type(make_feeder(CLEAN)) is type(make_feeder([[1]])) is DataFeeder
    assert type(make_feeder(iter(CLEAN))) is type(make_feeder(lambda: CLEAN)) is StreamingDataFeeder
    assert type(make_feeder(CLEAN, da.ones(6))) is DaskDataFeeder
    assert isinstance(make_feeder(CLEAN, range(6), 6, 2), tffeed.Feeder)


def test_the_data_is_not_copied():
    x, y = np.ones((400_000, 128)), np.zeros(400_000, int)
    tracemalloc.start()
    for _ in DataFeeder(x, y, n_classes=500, batch_size=256).batches("train"):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2


def test_dropping_a_feeder_frees_the_data():
    x, y = numbered(100)
    feeder, alive = DataFeeder(x, y, input_map=lambda x: x + 1), weakref.ref(x)
    dataset = feeder.dataset("train")
    list(dataset)
    next(iter(dataset))
    del x, feeder, dataset
    gc.collect()
    assert alive() is None


def test_a_dataset_keeps_its_feeder():
    iterator = iter(DataFeeder(np.arange(4), batch_size=2).dataset("eval").map(lambda x: x + 1))
    gc.collect()
    assert [x.numpy().ravel().tolist() for x in iterator] == [[1, 2], [3, 4]]


def test_neither_tensorflow_nor_dask_is_imported():
    code = """
        import sys, tffeed
        feeder = tffeed.DataFeeder([1.0, 2.0], ["a", "b"], n_classes=2)
        list(feeder.batches("train")), repr(feeder), feeder.input_shape, feeder.cache().stats()
        list(tffeed.StreamingDataFeeder(iter([1, 2])).batches("eval"))
        print({"tensorflow", "dask", "matplotlib"} & set(sys.modules))
    """
    assert run_python(code).stdout.strip() == "set()"


@pytest.mark.parametrize("feeder", [DataFeeder, StreamingDataFeeder, DaskDataFeeder])
def test_help_shows_every_option(feeder):
    parameters, text = inspect.signature(feeder).parameters, pydoc.render_doc(feeder.__init__)
    assert list(parameters)[:4] == ["x", "y", "n_classes", "batch_size"]
    assert parameters["shuffle"].default == (feeder is not StreamingDataFeeder)
    assert ("n_samples" in parameters) == (feeder is StreamingDataFeeder)
    assert "batch_size: int | None = 32" in text
    assert all(text.count(f"{name}: ") >= 2 for name in parameters)


def test_sparse_entries_are_summed_before_they_are_checked():
    x = sp.csr_matrix(([100, 100], [0, 0], [0, 2, 2]), (2, 2))
    assert DataFeeder(x).to_numpy().x.tolist() == [[200, 0], [0, 0]]
    with pytest.raises(DataError, match="int8 cannot hold"):
        DataFeeder(x, dtype="int8")
    assert x.nnz == 2


def test_a_dataset_of_datasets():
    import tensorflow as tf

    feeders = [DataFeeder([1, 2]), DataFeeder([3])]
    joined = tf.data.Dataset.from_tensor_slices([each.dataset("eval") for each in feeders])
    assert [x.numpy().tolist() for x in joined.flat_map(lambda own: own)] == [[[1], [2]], [[3]]]


@pytest.mark.parametrize("as_frame", [False, True])
def test_columns_too_large_to_pack_into_rows(as_frame):
    x = np.asfortranarray(np.random.default_rng(0).random((450_000, 40)))
    feeder = DataFeeder(pd.DataFrame(x) if as_frame else x, batch_size=50_000)
    for mode in ("train", "predict"):
        for batch in feeder.batches(mode):
            assert_same(batch.x, x[batch.index].astype("f4"))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_cores_that_may_be_used():
    code = """
        import os, threading, numpy, tffeed
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        batches = tffeed.DataFeeder(numpy.ones((200_000, 64))).batches("train")
        next(batches)
        print(threading.active_count())
    """
    assert int(run_python(code).stdout) == 3  # The caller, the loader and one that gathers.


def test_the_batches_before_a_bad_row_of_a_file_arrive(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([0, 1, 2, 3, np.nan]))
    batches = DataFeeder(np.load(tmp_path / "x.npy", mmap_mode="r"), batch_size=2).batches("eval")
    assert flat([next(batches), next(batches)]) == [0, 1, 2, 3]
    with pytest.raises(DataError, match="row 4"):
        next(batches)
