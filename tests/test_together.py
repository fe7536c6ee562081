"""Features that each work alone, used in pairs."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tffeed import DataError, DataFeeder, load
from tffeed.prepare import Number

TABLE = pd.DataFrame({"a": [1.0, 3, 1, 3], "town": list("xxxy"), "late": [0, 1, 0, 1]})


@pytest.mark.parametrize(
    "change", [{"prepare": None}, {"n_classes": None}, {"prepare": {"a": Number("minmax")}}]
)
def test_what_was_learnt_cannot_be_changed_or_unset(change):
    learnt = DataFeeder(TABLE, target="late", n_classes=2, prepare="auto").learn()
    for feeder in (learnt, learnt.cache(), learnt.with_data(TABLE)):
        with pytest.raises(ValueError, match=r"learnt already.*before learn\(\)"):
            feeder.with_options(**change)


def test_records_may_leave_out_a_key_beside_a_read():
    learnt = DataFeeder(TABLE, target="late", read={"town": str.upper}, prepare="auto").learn()
    batch = learnt.with_data([{"a": 3, "town": "x", "late": None}, {"town": "y"}]).to_numpy()
    assert batch.x["numbers"].tolist() == [[1], [0]]
    assert batch.x["categories"].tolist() == [[2], [3]]
    assert batch.y is None
    with pytest.raises(DataError, match="lacks 'a', and has 'A'"):
        learnt.with_data([{"A": 3, "town": "x"}])


def test_windows_name_the_skipped_rows_that_they_would_hide():
    feeder = DataFeeder(np.arange(-3, 3), read=lambda row: 1 / int(row), on_error="skip")
    with pytest.warns(UserWarning, match="skipped"):
        cached = feeder.cache()
    with pytest.raises(ValueError, match=r"Skipped rows.*feeder\.errors"):
        cached.windows(2)


@pytest.mark.parametrize("read", [np.sqrt, {"x": np.sqrt}])
def test_a_cache_does_not_hide_a_read_from_export(read, tmp_path):
    cached = DataFeeder(np.ones((4, 2)), np.ones(4), read=read).cache()
    with pytest.raises(ValueError, match="cannot put read"):
        cached.export(lambda x, training: x, tmp_path)


def test_a_read_of_labels_alone_can_be_exported(tmp_path):
    feeder = DataFeeder(TABLE, target="late", columns=["a"], read={"late": float}, prepare="auto")
    feeder.cache().learn().export(lambda x, training: x["numbers"], tmp_path)
    loaded = tf.saved_model.load(str(tmp_path))
    answer = loaded.signatures["serving_default"](a=tf.constant([3, np.nan], tf.float64))
    assert answer["scores"].numpy().tolist() == [[1], [0]]


def test_an_encoding_refuses_rows_that_have_not_been_through_its_read(tmp_path):
    read = {"a": lambda a: a * 2}
    learnt = DataFeeder(TABLE, target="late", read=read, prepare="auto").learn()
    learnt.cache(tmp_path)
    with pytest.raises(ValueError, match="same read"):
        DataFeeder(TABLE, encoding=learnt.encoding)
    with pytest.raises(ValueError, match="same read"):
        load(tmp_path).with_data(TABLE)
    served = DataFeeder(TABLE, encoding=load(tmp_path).encoding, read=read)
    assert served.to_numpy().x["numbers"].ravel().tolist() == [-1, 1, -1, 1]


def test_rows_that_cannot_be_taken_for_unread_ones_need_no_read():
    lengths = DataFeeder(["a", "bb"], read=len)
    assert DataFeeder([7], encoding=lengths.encoding).to_numpy().x.tolist() == [[7]]
    doubled = DataFeeder([1, 2], read=lambda row: 2 * row)
    served = DataFeeder([7], encoding=doubled.encoding, read=lambda row: row)
    assert served.to_numpy().x.tolist() == [[7]]
