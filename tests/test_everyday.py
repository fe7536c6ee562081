"""Files as people save them, and calls that they expect to work."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from tffeed import DataError, DataFeeder, make_feeder

READERS = {
    "pandas": pd.read_csv,
    "chunks": lambda file: pd.read_csv(file, chunksize=8),
    "dask": dd.read_csv,
}
USES = [{}, {"by_column": True}, {"target": "b", "n_classes": 0}, {"dtype": {"b": "float32"}}]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(("row", "cell"), [(3, "?"), (9, "#DIV/0!"), (5, "1,200.5"), (0, "kg")])
def test_a_stray_among_numbers_is_named(reader, row, cell, tmp_path):
    frame = pd.DataFrame({"a": range(12), "b": [cell if at == row else at / 2 for at in range(12)]})
    frame.to_csv(file := tmp_path / "rows.csv", index=False)
    for options in USES:
        with pytest.raises(DataError) as error:
            make_feeder(READERS[reader](file), **options).to_numpy()
        assert f"in row {row}: {cell!r}" in str(error.value)
        assert "na_values" in str(error.value) and "by_column" not in str(error.value)


def test_names_that_look_like_numbers_stay_text():
    for cells in (["007", "12", "3"], ["1", "2", "3+"], ["10.200.100.200", "1", "2", "A7"]):
        assert DataFeeder(cells).to_numpy().x.tolist() == [cell.encode() for cell in cells]
    assert DataFeeder(["1", "?"], dtype="string").to_numpy().x.tolist() == [b"1", b"?"]


FRAME = pd.DataFrame({"u": np.arange(24) // 3, "v": [None, 1.5] * 12, "k": list("abc") * 8})


def test_decode_takes_class_ids():
    feeder = DataFeeder(FRAME, target="k", n_classes=3, one_hot=False, fill=0)
    assert feeder.decode(feeder.to_numpy().y).tolist() == FRAME.k.tolist()
    tags = DataFeeder(
        [[1, 2], [3]], [["b", "c"], ["a"]], 3, one_hot=False, pad_value={"x": 0, "y": -100}
    )
    assert tags.decode(tags.to_numpy().y).tolist() == [["b", "c"], ["a", "a"]]
    with pytest.raises(ValueError, match="no id 3"):
        feeder.decode([3])


def test_stratify_by_a_column():
    for frame in (FRAME, dd.from_pandas(FRAME, 2)):
        part = make_feeder(frame, columns=["u"]).split(0.75, 0.25, stratify="k")[1]
        assert sorted(FRAME.k[part.to_numpy().index]) == list("aabbcc")


def test_options_may_name_columns_that_are_no_longer_fed():
    feeder = DataFeeder(FRAME, columns=["u", "v"], fill={"v": 0}, dtype={"v": "float32"})
    assert feeder.with_options(columns=["u"]).to_numpy().x[:, 0].tolist() == FRAME.u.tolist()
    with pytest.raises(ValueError, match="'w'"):
        feeder.with_options(fill={"w": 0})


def test_a_cache_is_split_by_a_column_that_has_a_fill():
    feeder = DataFeeder(FRAME, columns=["u", "v"], fill=0)
    one, other = (each.split(0.5, 0.5, groups="u")[0] for each in (feeder, feeder.cache()))
    assert one.to_numpy().index.tolist() == other.to_numpy().index.tolist()


@pytest.mark.parametrize("balance", [{"a": 2}, [0.5, 0.5], 0.5])
def test_balance_says_what_it_takes(balance):
    with pytest.raises(TypeError, match="True, False or the name of one key"):
        DataFeeder(FRAME, target="k", n_classes=3, fill=0, balance=balance)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;y\n1;2", "sep="),
        ("Report,,\na,b,y\n1,2,3", "skiprows="),
        ("a,y\n" + "1.5,0\n" * 5 + "about 2,1", "row 5: 'about 2'"),
    ],
)
def test_a_misread_file_names_the_cause(text, message):
    with pytest.raises(DataError, match=message):
        DataFeeder(pd.read_csv(io.StringIO(text)), target="y", by_column=True)
