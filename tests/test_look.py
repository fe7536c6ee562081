"""repr, statistics and plots."""

import io

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from support import assert_same, flat, numbered

from tffeed import DataFeeder, StreamingDataFeeder

IMAGES = np.random.default_rng(0).integers(0, 255, (20, 8, 9, 3), np.uint8)
NAMES = ["cat", "$dog_{$"] * 10


def test_repr():
    frame = pd.DataFrame({"<b>a</b>": [1.0, 2, 3], "t": ["<i>", "v", "v"]})
    feeder = DataFeeder(frame, target="t", n_classes=2, batch_size=2)
    assert repr(feeder).splitlines() == [
        "DataFeeder: 3 rows, 2 steps, batch_size=2",
        "  key  shape      dtype    holds",
        "  x    (None, 1)  float32  columns '<b>a</b>'",
        "  y    (None, 2)  float32  2 classes: '<i>', 'v'",
    ]
    for html in (feeder._repr_html_(), feeder.stats()._repr_html_()):
        assert "&lt;b&gt;a" in html and "&lt;i&gt;" in html
        assert "<b>a" not in html and "<i>" not in html


def test_repr_reads_nothing_and_never_fails():
    rows = iter(range(5))
    assert repr(StreamingDataFeeder(rows)) == "StreamingDataFeeder: not read yet"
    assert next(rows) == 0
    _, small = DataFeeder(range(100), last_batch="discard").split(0.9, 0.1)
    assert "10 rows" in repr(small)


def test_stats(make):
    make.chunk = 700
    x = 1e9 + np.random.default_rng(0).normal(size=(5000, 40, 3))
    x[::5, :, 1] = np.nan
    y = {"c": np.arange(5000) % 4, "r": np.arange(5000)}
    options = {"fill": np.nan, "dtype": "float64", "ignore_label": {"c": 3}}
    feeder = make(x, y, n_classes={"c": 3}, input_map=tf.negative, **options)
    stats = feeder.stats()
    assert (stats.x.count.tolist(), stats.x.missing[1]) == ([200_000, 160_000, 200_000], 40_000)
    np.testing.assert_allclose(stats.x.mean - 1e9, np.nanmean(x - 1e9, (0, 1)), atol=1e-6)
    np.testing.assert_allclose(stats.x.variance, np.nanvar(x - 1e9, (0, 1)), rtol=1e-6)
    assert_same((stats.x.min, stats.x.max), (np.nanmin(x, (0, 1)), np.nanmax(x, (0, 1))))
    assert (stats.y["c"].class_counts, stats.y["c"].missing) == (
        dict.fromkeys(range(3), 1250),
        1250,
    )
    assert stats.y["r"].mean.tolist() == pytest.approx([2499.5])
    assert "y['c'] = 2  1,250" in repr(stats)
    assert feeder.epoch == 0


def test_stats_fit_normalization():
    feeder = DataFeeder(IMAGES)
    stats = feeder.stats().x
    normalised = np.asarray(
        tf.keras.layers.Normalization(mean=stats.mean, variance=stats.variance)(IMAGES)
    )
    np.testing.assert_allclose(
        [normalised.mean((0, 1, 2)), normalised.std((0, 1, 2))], [[0] * 3, [1] * 3], atol=1e-4
    )


def test_stats_skip_padding_and_spare_a_one_shot_stream():
    assert DataFeeder([[1], [2, 6]], pad_value=0).stats().x.mean.tolist() == [3]
    with pytest.raises(ValueError, match=r"cache\(\)"):
        StreamingDataFeeder(iter([1])).stats()


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png")
    return figure.axes


def test_images_after_hooks_with_predictions():
    feeder = DataFeeder(IMAGES, NAMES, n_classes=2, batch_size=3, input_map=lambda x: 255 - x)
    part = feeder.subset([5, 4, 3, 2, 1])
    axes = rendered(part.plot_samples(4, predictions=np.eye(2)[[0, 0, 1, 1, 1]]))
    assert_same(np.asarray(axes[3].images[0].get_array()), 255 - IMAGES[2])
    assert [axis.get_title() for axis in axes] == [
        "$dog_{$\npredicted $dog_{$",
        "cat\n✗ predicted $dog_{$",
        "$dog_{$\n✗ predicted cat",
        "cat\npredicted cat",
    ]
    with pytest.raises(ValueError, match="20 predictions for 5 rows"):
        part.plot_samples(predictions=np.ones((20, 2)))


def test_training_samples_are_the_next_epochs():
    feeder = DataFeeder(IMAGES, NAMES, n_classes=2)
    perfect = feeder.to_numpy().y
    axes = rendered(feeder.plot_samples(5, mode="train", predictions=perfect))
    assert feeder.epoch == 0
    assert_same(
        [np.asarray(a.images[0].get_array()) for a in axes],
        list(next(feeder.batches("train")).x[:5]),
    )
    assert not any("✗" in axis.get_title() for axis in axes)


def test_masks_stand_beside_their_images():
    masks = IMAGES[..., 0] % 3
    feeder = DataFeeder(IMAGES, masks, n_classes=3)
    axes = rendered(feeder.plot_samples(2, predictions=np.eye(3)[2 - masks]))
    assert [a.images[0].get_array().tolist() for a in axes[4:]] == [
        masks[1].tolist(),
        (2 - masks[1]).tolist(),
    ]


def test_rows_and_sequences_are_lines():
    x, y = numbered(30)
    assert rendered(DataFeeder(x, y).plot_samples(3))[2].lines[0].get_ydata().tolist() == [2, -2]
    windows = rendered(DataFeeder(np.tile(x, 5), y).windows(12).plot_samples(2))
    assert (len(windows[1].lines), windows[1].get_title()) == (10, "13")
    [text] = rendered(DataFeeder({"who": ["$a"], "age": [3]}).plot_samples())
    assert text.texts[0].get_text() == "who: $a\nage: 3"


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_looking_costs_a_one_shot_stream_no_row(mode):
    feeder = StreamingDataFeeder(iter(IMAGES), batch_size=3, input_map=tf.identity)
    batches = feeder.batches("train")
    seen = [next(batches)]
    assert len(feeder.plot_samples(7, mode=mode).axes) == 7
    assert len(feeder.plot_samples(99, mode=mode).axes) == 17
    assert flat([*seen, *batches]) == list(range(20))
