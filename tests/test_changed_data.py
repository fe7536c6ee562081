"""Data that is changed in place after a feeder was made."""

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from support import assert_same

from tffeed import DataError, DataFeeder, make_feeder

N = 2000
MIX = np.random.default_rng(0).permutation(N)


def assert_refused(feeder):
    for call in (
        feeder.to_numpy,
        feeder.cache,
        lambda: list(feeder.batches("train")),
        lambda: feeder.split(0.5, 0.5),
        lambda: feeder.with_options(sample_weight=np.ones(N)),
    ):
        with pytest.raises(DataError, match="has changed since the feeder was made"):
            call()


@pytest.mark.parametrize("form", ["array", "list", "text", "records", "memmap", "masked", "torch"])
@pytest.mark.parametrize("beside", [np.asarray, da.from_array])
def test_rows_shuffled_in_place(form, beside, tmp_path):
    x = np.arange(2.0 * N).reshape(N, 2)
    np.save(tmp_path / "x.npy", x)
    x = {
        "array": lambda: x,
        "list": x.tolist,
        "text": lambda: x.astype(str).astype(object),
        "records": lambda: [{"a": a} for a in range(N)],
        "memmap": lambda: np.load(tmp_path / "x.npy", mmap_mode="r+"),
        "masked": lambda: np.ma.masked_less(x, 0),
        "torch": lambda: pytest.importorskip("torch").from_numpy(x),
    }[form]()
    feeder = make_feeder(x, beside(np.arange(N) % 3), n_classes=3)
    x[:] = [x[row] for row in MIX] if isinstance(x, list) else x[MIX]
    assert_refused(feeder)


@pytest.mark.parametrize("changed", ["x", "y", "sample_weight"])
def test_each_role_is_watched(changed):
    data = {"y": np.arange(N) % 3, "sample_weight": np.arange(N) / N}
    x = scipy.sparse.csr_matrix(np.arange(2.0 * N).reshape(N, 2))
    feeder = DataFeeder(x, **data, n_classes=3, balance=True)
    data.get(changed, x.data)[:] = 1
    assert_refused(feeder)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.sort_values("who", inplace=True),
        lambda frame: frame.drop(index=[7], inplace=True),
        lambda frame: frame.pop("ill"),
    ],
)
def test_a_frame_changed_in_place(change):
    frame = pd.DataFrame({"pulse": MIX / 2, "ill": MIX % 2, "who": (MIX % 7).astype(str)})
    feeder = DataFeeder(frame, target="ill", columns=["pulse"], n_classes=2)
    change(frame)
    assert_refused(feeder)
    for groups in ("who", frame.who, frame.who.to_numpy()):
        with pytest.raises(DataError, match="has changed|one value for each"):
            feeder.split(0.5, 0.5, groups=groups)


def test_a_polars_frame_changed_in_place():
    frame = pl.DataFrame({"a": MIX, "t": MIX % 2})
    feeder = DataFeeder(frame, target="t")
    frame.replace_column(0, frame["a"].sort())
    assert_refused(feeder)


def test_what_is_not_fed_may_change():
    frame = pd.DataFrame({"a": MIX, "note": "n", "t": MIX % 2})
    inputs = {"a": MIX}
    feeders = DataFeeder(frame, target="t", columns=["a"]), DataFeeder(inputs, MIX % 2)
    expected = [feeder.to_numpy()[:2] for feeder in feeders]
    frame["fold"], inputs["a"] = MIX % 5, -MIX
    del frame["note"]
    for feeder, old in zip(feeders, expected, strict=True):
        assert_same(feeder.with_options(sample_weight=np.ones(N)).to_numpy()[:2], old)
    assert len(list(feeders[0].kfold(5, groups="fold"))) == 5
    frame["fold"] = MIX % 4
    with pytest.raises(DataError, match=r"x\['fold'\] has changed"):
        feeders[0].kfold(2, groups="fold")


def test_stored_labels_that_were_learnt_from(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["y"] = np.arange(N) // 1500
        feeder = DataFeeder(MIX, file["y"], class_weight="balanced")
        next(feeder.batches("train"))
        file["y"][:] = 1 - file["y"][:]
        assert_refused(feeder)
