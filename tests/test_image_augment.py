"""`Augment`, and lists of augmentations."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from tffeed import DataFeeder
from tffeed.images import Augment

EVERYTHING = Augment("both", rotate=40, zoom=0.3, shift=0.2, brightness=0.3, contrast=0.3)
MOVES = {
    "flip": Augment(flip="both"),
    "rotate": Augment(rotate=180),
    "zoom": Augment(zoom=0.6),
    "shift": Augment(flip=True, shift=0.9),
    "tiny shift": Augment(shift=0.04),
    "all": Augment("both", 40, 0.3, 0.2),
}
HEIGHT, WIDTH = 21, 30
PLACES = np.dstack(np.indices((HEIGHT, WIDTH))).astype(np.float32)


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 100, shape).astype(dtype)


def epoch(x, y=None, **options):
    [batch] = DataFeeder(x, y, **{"batch_size": None, "shuffle": False} | options).batches("train")
    return batch


def maps(augment, rows=400):
    """Each row's linear map and shift, read off the middle of an image of its own coordinates."""
    x = epoch(
        np.tile(np.dstack(np.indices((41, 41))).astype(float), (rows, 1, 1, 1)), augment=augment
    ).x
    linear = np.stack([x[:, 24, 20] - x[:, 16, 20], x[:, 20, 24] - x[:, 20, 16]], axis=2) / 8
    return linear, x[:, 20, 20] - 20


def spans(values, low, high):
    margin = (high - low) / 30
    return abs(values.min() - low) < margin and abs(values.max() - high) < margin


def test_each_setting_covers_its_range_and_changes_nothing_else():
    linear, shifts = maps(Augment(rotate=30))
    assert spans(np.degrees(np.arctan2(linear[:, 1, 0], linear[:, 0, 0])), -30, 30)
    assert np.allclose(np.linalg.det(linear), 1, atol=0.02) and np.allclose(shifts, 0, atol=0.02)
    linear, shifts = maps(Augment(zoom=0.4))
    assert spans(linear[:, 0, 0], 0.6, 1.4)
    assert np.allclose(linear, linear[:, :1, :1] * np.eye(2), atol=0.01)
    linear, shifts = maps(Augment(shift=0.1))
    assert (linear == np.eye(2)).all() and set(shifts.flat) == set(range(-4, 5))
    assert spans(maps(Augment(shift=0.02))[1], -0.82, 0.82)
    for flip, count in [(True, 2), ("vertical", 2), ("both", 4)]:
        signs = maps(Augment(flip))[0].diagonal(0, 1, 2)
        assert len(np.unique(signs, axis=0)) == count
        assert (signs[:, 0] < 0).mean() == pytest.approx(0 if flip is True else 0.5, abs=0.08)


def test_brightness_scales_values_and_contrast_their_spread():
    x = np.tile(noise(1, 8, 8, 3, dtype=np.float32) - 20, (400, 1, 1, 1))
    bright, spread = (
        epoch(x, augment=own).x for own in (Augment(brightness=0.5), Augment(contrast=0.2))
    )
    assert spans(bright.mean(axis=(1, 2, 3)) / x.mean(), 0.5, 1.5) and bright.min() < 0
    assert spans(spread.std(axis=(1, 2, 3)) / x.std(), 0.8, 1.2)
    assert np.allclose(spread.mean(axis=(1, 2, 3)), x.mean(), atol=0.01)
    x[:, 0, 0] = np.nan
    gaps = np.isnan(epoch(x, fill=np.nan, augment=Augment(contrast=0.2)).x)
    assert (gaps == np.isnan(x)).all()
    white = epoch(np.full((50, 8, 8), 250, np.uint8), augment=Augment(brightness=0.2)).x
    assert white.min() >= 200 and white.max() == 255


@pytest.mark.parametrize("name", MOVES)
def test_images_are_resampled_once_and_masks_and_weights_move_along(name):
    texture = ndimage.gaussian_filter(noise(HEIGHT, WIDTH, dtype=np.float32), 1)
    ids = np.arange(HEIGHT * WIDTH).reshape(HEIGHT, WIDTH)
    x, y = np.tile(np.dstack([PLACES, texture]), (40, 1, 1, 1)), np.tile(ids + 2**40, (40, 1, 1))
    x.flags.writeable = y.flags.writeable = False
    batch = epoch(x, y, sample_weight=y - 2**40, augment=MOVES[name])
    assert (batch.x != x).any() and (batch.weight == batch.y - 2**40).all()
    shown = np.moveaxis(batch.x[..., :2], -1, 0)
    assert np.abs(shown - np.divmod(batch.y - 2**40, WIDTH)).max() < 0.54
    assert np.allclose(batch.x[..., 2], ndimage.map_coordinates(texture, shown, order=1), atol=0.01)


def test_borders_are_reflected():
    image = noise(10, 20)
    framed = np.pad(image, [(3, 3), (6, 6)], "symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(framed, image.shape)
    for moved in epoch(np.tile(image, (30, 1, 1)), augment=Augment(shift=0.3)).x:
        assert (windows == moved).all(axis=(2, 3)).any()
    assert (
        epoch(np.full((30, 9, 40), 7, np.uint8), augment=Augment(False, 180, 1, 1)).x == 7
    ).all()


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("channels", [(), (1,), (3,), (7,)], ids=str)
def test_dtypes_and_channels_are_kept(dtype, channels):
    x = (noise(5, 9, 12, *channels) // (50 if dtype == "?" else 2)).astype(dtype)
    for augment in [EVERYTHING, MOVES["shift"]]:
        moved = epoch(x, dtype=dtype, augment=augment).x
        exact = epoch(x.astype(np.float32), augment=augment).x
        assert moved.dtype == dtype and moved.shape == x.shape
        assert np.abs(moved - (exact if dtype[0] in "if" else exact.clip(0))).max() < 1.5


def test_labels_are_finished_after_they_move():
    masks = noise(5, 8, 8) % 3
    masks[:, :2] = 255
    options = {"n_classes": 3, "ignore_label": 255, "class_weight": {0: 1, 1: 2, 2: 3}}
    options |= {"batch_size": 8, "last_batch": "pad", "sample_weight": np.arange(5.0)}
    x, y, weight, *_ = epoch(masks, masks, augment=Augment("both", shift=0.3), **options)
    assert (x[:5] != masks).any() and (y == (x[..., None] == np.arange(3))).all()
    rows = np.array([0, 1, 2, 3, 4, 0, 0, 0])[:, None, None]
    assert (weight == np.where(x == 255, 0, x + 1.0) * rows).all()


def test_several_inputs():
    image, ids, table = noise(9, 8, 8, 3), noise(9, 8, 8), noise(9, 4)
    x = {"left": image, "right": image, "ids": ids, "age": table}
    batch = epoch(x, {"mask": ids, "kind": table}, augment=EVERYTHING)
    assert (batch.x["left"] == batch.x["right"]).all() and (batch.x["ids"] == batch.y["mask"]).all()
    assert (batch.x["age"] == table).all() and (batch.y["kind"] == table).all()

    x = {"one": image, "two": image, "series": noise(9, 5, 2)}
    with pytest.raises(ValueError, match=r"Name the images: augment=\{'one': Augment"):
        epoch(x, augment=EVERYTHING)
    views = epoch(x, augment={"one": EVERYTHING, "two": EVERYTHING, "series": lambda x: x + 1}).x
    assert (views["one"] != views["two"]).any() and (views["series"] == x["series"] + 1).all()
    assert (epoch(x, augment={"one": EVERYTHING}).x["two"] == image).all()
    with pytest.raises(ValueError, match="both move"):
        epoch(x, ids, augment={"one": EVERYTHING, "two": EVERYTHING})


def test_draws_differ_by_row_epoch_seed_and_shard_and_repeat_otherwise():
    def pixels(feeder, **arguments):
        return np.concatenate([batch.x for batch in feeder.batches("train", **arguments)])

    x = np.tile(noise(1, 32, 32, 3), (300, 1, 1, 1))
    feeder = DataFeeder(x, augment=EVERYTHING, batch_size=10)
    both = pixels(feeder, epochs=2)
    assert (pixels(feeder, start_step=37) == both[370:]).all()
    assert (pixels(feeder.cache(), start_step=0) == both[:300]).all()
    drawn = [both, pixels(feeder.with_options(random_state=1)), pixels(feeder.shard(1, 2))]
    assert len({image.tobytes() for own in drawn for image in own}) == 1050
    assert (feeder.to_numpy().x == x).all()


def test_every_source_and_consumer_gets_the_same_batches(make):
    x, y = noise(14, 8, 8, 3), noise(14, 8, 8) % 2
    options = {"n_classes": 2, "batch_size": 4, "shuffle": False, "augment": EVERYTHING}
    expected = list(DataFeeder(x, y, **options).batches("train"))
    fed = make(x, y, **options).dataset("train").as_numpy_iterator()
    for batch, (images, masks) in zip(expected, fed, strict=True):
        assert (batch.x == images).all() and (batch.y == masks).all()


def test_a_list_is_applied_in_order_around_input_map():
    x, y = noise(6, 8, 8, dtype=np.float32), np.arange(6.0)
    alone = epoch(x, y, augment=EVERYTHING).x
    steps = [EVERYTHING, lambda x: x + 1, lambda x, y, weight: (x * 2, y + 1, weight / 2)]
    batch = epoch(x, y, input_map=lambda x: x * 4, augment=steps)
    assert (batch.x == (alone * 4 + 1) * 2).all()
    assert (batch.y == y + 1).all() and (batch.weight == 0.5).all()
    assert (epoch(x, y, augment=steps[:0:-1]).x == x * 2 + 1).all()
    assert (epoch(x, y, augment=[]).x == x).all()


def test_each_hook_in_a_list_has_its_own_seed():
    def add(x, seed):
        return x + tf.random.stateless_normal([], seed)

    once, twice = (epoch(np.zeros((1, 1)), augment=[add] * n).x for n in (1, 2))
    assert once == epoch(np.zeros((1, 1)), augment=add).x and twice != 2 * once


@pytest.mark.skipif(not hasattr(keras.layers, "MixUp"), reason="Keras 2 has no MixUp")
def test_mixup_follows_augment_with_the_labels():
    x = np.arange(8, dtype=np.uint8)[:, None, None, None] * np.ones((8, 8, 3), np.uint8)
    batch = epoch(x, np.arange(8), n_classes=8, augment=[MOVES["all"], keras.layers.MixUp(5.0)])
    assert batch.y.max(axis=1).min() < 1
    assert np.allclose(batch.x[:, 0, 0, 0], batch.y @ np.arange(8), atol=1e-4)


IMAGES = noise(4, 8, 8, 3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": noise(4, 5, 4)}, r"cannot move y, of shape \(5, 4\)"),
        ({"y": noise(4, 4, 4)}, "only masks of their height and width"),
        ({"y": noise(4, 64)}, "only masks of their height and width"),
        ({"y": [noise(n, 4) for n in (1, 2, 3, 2)], "pad_value": {"y": 0}}, "cannot move y"),
        ({"y": noise(4, 8, 8), "sample_weight": noise(4, 8)}, "one for each pixel"),
        ({"x": noise(4, 64)}, r"rows of shape \(64,\)"),
        ({"x": noise(4, 3, 8, 8)}, "channels come first"),
        ({"x": ["a.png"] * 4}, r"read=Read\(size\)"),
        ({"x": [noise(n, 8, 3) for n in (7, 8)], "pad_value": 0}, "all of one size"),
        ({"x": {"image": IMAGES}, "augment": {"imge": EVERYTHING}}, "Did you mean 'image'"),
        ({"augment": [abs, EVERYTHING]}, "must be the first"),
        ({"augment": [EVERYTHING, EVERYTHING]}, "must be the first"),
        ({"augment": [EVERYTHING, 3]}, "must be a function"),
        ({"augment": Augment}, r"Augment\(...\)"),
        ({"input_map": EVERYTHING}, "must be a function"),
    ],
)
def test_refusals_come_at_the_call(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DataFeeder(**{"x": IMAGES, "augment": EVERYTHING} | data).batches("train")


def test_prepared_images_can_move_but_have_no_brightness():
    feeder = DataFeeder(IMAGES, prepare="auto", shuffle=False, augment=Augment(flip=True)).learn()
    plain, flipped = feeder.to_numpy().x, next(feeder.batches("train")).x
    assert ((flipped == plain) | (flipped == plain[:, :, ::-1])).all()
    with pytest.raises(ValueError, match="prepare has moved their zero"):
        feeder.with_options(augment=EVERYTHING).batches("train")


def test_windows_are_no_images():
    with pytest.raises(ValueError, match="windows"):
        DataFeeder(noise(20, 8, 8), augment=EVERYTHING).windows(6).batches("train")


@pytest.mark.parametrize(
    "setting",
    [{"flip": "yes"}, {"rotate": -1}, {"zoom": 20}, {"shift": (0, 1)}, {"contrast": np.nan}],
)
def test_bad_settings(setting):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(setting))}.* must be"):
        Augment(**setting)
