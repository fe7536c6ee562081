"""Where rows and labels stand in the data first given."""

import numpy as np
import pytest
from support import SOURCES, TABLES, Maker, flat, numbered

from tffeed import DataFeeder, StreamingDataFeeder


@pytest.mark.parametrize("source", SOURCES)
def test_index_is_that_of_eval(source, tmp_path):
    feeder = Maker(source, tmp_path)(*numbered(23), batch_size=3)
    for each in (feeder, feeder.shard(0, 3), feeder.shard(2, 3)):
        assert each.index.tolist() == each.label_index.tolist() == flat(each.batches("eval"))


@pytest.mark.parametrize("source", TABLES)
def test_parts_and_windows(source, tmp_path):
    feeder = Maker(source, tmp_path)(*numbered(30), batch_size=4)
    part = feeder.subset([9, 2, 2, 20])
    assert part.index.tolist() == part.cache().index.tolist() == [9, 2, 2, 20]
    part.index[:] = 0
    assert part.index[0] == 9
    for horizon in (2, [1, 3]):
        windows = feeder.subset(slice(4, None)).windows(
            3, horizon=horizon, groups=np.arange(30) % 2
        )
        for each in (windows, windows.shard(1, 2)):
            np.testing.assert_array_equal(each.index, each.to_numpy().index)
            np.testing.assert_array_equal(each.label_index, each.to_numpy().y)


def test_what_is_not_known_is_refused():
    x, y = numbered(9)
    with pytest.raises(ValueError, match="not known without reading"):
        _ = StreamingDataFeeder(lambda: iter(x)).index
    with pytest.raises(ValueError, match="no labels"):
        _ = DataFeeder(x).label_index
    with pytest.raises(ValueError, match="cache before calling windows"):
        _ = DataFeeder(x, y).windows(2).cache().label_index
