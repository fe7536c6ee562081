"""Labels, masks and weights stay with their images through hooks."""

import numpy as np
import pytest
import tensorflow as tf
from support import ROOT, assert_same

from tffeed import DataFeeder, numpy_hook, per_row

keras, layers = tf.keras, tf.keras.layers
REFUSED = (ValueError, tf.errors.InvalidArgumentError)
needs_mixing = pytest.mark.skipif(not hasattr(layers, "MixUp"), reason="Keras 2 mixes no rows")

# Blocks of 6 by 6 pixels. An image's channels are its mask, one-hot, and class 3 is ignored.
IDS = np.random.default_rng(0).integers(0, 4, (6, 3, 4)).repeat(6, 1).repeat(6, 2)
IMAGES, MASKS = np.eye(4, dtype="f4")[IDS], np.where(IDS == 3, 255, IDS).astype("u1")
WEIGHED = {"n_classes": 3, "ignore_label": 255, "class_weight": {1: 2, 2: 5}, "shuffle": False}
WEIGHTS = np.float32([1, 2, 5, 0])


def first(x=IMAGES, y=MASKS, **options):
    return next(DataFeeder(x, y, **options).batches("train"))


def assert_follows(x, y, weight):
    """Pixels that interpolation has blended are not judged."""
    ids = y.argmax(-1) if y.ndim == 4 else y
    pure, shown, blank = x.max(-1) > 0.99, x.argmax(-1), x.max(-1) == 0
    assert pure.mean() > 0.3
    assert x.shape != IMAGES.shape or (shown != IDS).any()
    assert_same(weight[pure], WEIGHTS[shown[pure]])
    assert (ids == shown)[pure & (shown < 3)].all()
    assert not weight[blank].any()


MOVERS = {
    "RandomFlip": {"seed": 1},
    "RandomRotation": {"factor": 0.3, "fill_mode": "constant"},
    "RandomTranslation": {"height_factor": 0.3, "width_factor": 0.3, "fill_mode": "wrap"},
    "RandomZoom": {"height_factor": (0.2, 0.5)},
    "RandomCrop": {"height": 9, "width": 11},
    "CenterCrop": {"height": 9, "width": 11},
    "Resizing": {"height": 27, "width": 30},
    "RandomHeight": {"factor": (0.2, 0.5)},
    "RandomShear": {"x_factor": (0.2, 0.4)},
    "RandomPerspective": {"scale": 0.3},
    "RandomElasticTransform": {"value_range": (0, 1)},
    "CutMix": {"seed": 1},
    "Mosaic": {},
}


@pytest.mark.parametrize("name", [name for name in MOVERS if hasattr(layers, name)])
def test_masks_and_weights_follow_a_layer(name):
    layer = getattr(layers, name)(**MOVERS[name])
    assert_follows(*first(augment=layer, one_hot=len(name) % 2 == 0, **WEIGHED)[:3])


@pytest.mark.parametrize("way", ["nested", "per_row", "input_map", "by key"])
def test_ways_to_pass_a_layer(way):
    inner = getattr(layers, "Pipeline", keras.Sequential)([layers.RandomRotation(0.3)])
    model = keras.Sequential([layers.Rescaling(1.0), layers.RandomFlip(), inner])
    if way == "by key":
        x, y = {"a": IMAGES, "b": IMAGES, "n": range(6)}, MASKS
        x, y, weight = first(x, y, augment={"a": model}, **WEIGHED)[:3]
        assert_follows(x["a"], y, weight)
        assert_follows(x["b"], y, weight)
    else:
        hook = per_row(model) if way == "per_row" else model
        assert_follows(*first(**{way if way == "input_map" else "augment": hook}, **WEIGHED)[:3])


def test_images_without_channels_keep_their_rows():
    images = np.arange(8, dtype="f4")[:, None, None] * np.ones((8, 4, 4), "f4")
    feeder = DataFeeder(images, range(8), augment=layers.RandomFlip("vertical"))
    for batch in feeder.batches("train", epochs=8):
        assert batch.x[:, 0, 0].tolist() == batch.y.tolist()


def test_pixels_that_a_layer_makes_up_have_no_weight():
    shift = layers.RandomTranslation((0.5, 0.5), 0, fill_mode="constant", fill_value=7)
    batch = first(y=IDS, augment=shift, shuffle=False)
    assert_same(batch.y[:, 9:], IDS[:, :9])
    assert_same(batch.weight, np.float32(batch.x[..., 0] != 7))


@needs_mixing
@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_mixed_rows_mix_labels_and_weights_but_not_filler(name):
    images = np.eye(5, dtype="f4")[:, None, None] * np.ones((5, 64, 64, 5), "f4")
    weights = np.float32([1, 2, 3, 4, 5])
    options = {"n_classes": 5, "batch_size": 8, "last_batch": "pad", "sample_weight": weights}
    mix = getattr(layers, name)(seed=1)
    batches = list(DataFeeder(images, range(5), augment=mix, **options).batches("train", epochs=4))
    for x, y, weight, *_ in batches:
        # Keras measures a patch before it rounds its corners to pixels.
        np.testing.assert_allclose(y, x.mean((1, 2), "f8"), atol=1e-5 if name == "MixUp" else 0.04)
        np.testing.assert_allclose(weight, [*y[:5] @ weights, 0, 0, 0], atol=1e-5)
    assert min(batch.y.max(1).min() for batch in batches) < 0.95
    with pytest.raises(ValueError, match="cannot be blended.*one_hot=True"):
        first(images, range(5), augment=mix, one_hot=False, **options)


@needs_mixing
def test_an_ignored_pixel_is_not_blended_in():
    x, y, weight = first(augment=layers.MixUp(alpha=5.0), **WEIGHED)[:3]
    np.testing.assert_allclose(weight, x @ WEIGHTS, atol=1e-5)
    np.testing.assert_allclose(y * x[..., :3].sum(-1, keepdims=True), x[..., :3], atol=1e-5)


def test_layers_that_labels_cannot_follow():
    flip, image = layers.RandomFlip(), keras.Input(IMAGES.shape[1:])
    model = keras.Model(image, flip(image))
    for options, message in [
        ({"y": np.ones((6, 2, 4)), "augment": flip}, "no mask of their height and width"),
        ({"y": IDS.reshape(6, -1), "augment": flip}, "no mask of their height and width"),
        ({"augment": model}, "inside another layer or model"),
        ({"y": IMAGES, "output_map": flip}, "Pass the layer as augment"),
        ({"augment": lambda x: flip(x, training=True)}, "of x but not of y"),
        ({"augment": tf.image.random_flip_left_right}, "axis 2 of x but not of y"),
        ({"input_map": tf.image.random_flip_left_right}, "axis 2 of x but not of y"),
        ({"input_map": per_row(tf.image.random_flip_left_right)}, "axis 2 of x but not of y"),
        ({"input_map": random_crop((9, 11))}, "moves x but not its mask"),
        ({"y": range(6), "augment": lambda x: x + tf.roll(x, 1, 0)}, "never sees y"),
        ({"x": IDS, "y": range(6), "augment": tf.image.random_flip_up_down}, "axis 0 of x"),
    ]:
        with pytest.raises(ValueError, match=message):
            first(**options)
    assert first(y=range(6), augment=model, shuffle=False).y.tolist() == list(range(6))


def padded(x):
    return tf.pad(x, [[0, 0], [2, 2], [2, 2], [0, 0]])


def zoomed(x):
    return tf.image.resize(x[:, 2:-2, 2:-2], (18, 24))


def random_crop(size):
    return per_row(lambda x: tf.image.random_crop(x, (*size, 4)))


def rolled_at_random(x):
    coins = tf.random.uniform(tf.shape(x)[:1])[:, None, None, None]
    return tf.where(coins < 0.5, tf.roll(x, 3, 1), x)


def boxed(x):
    boxes = tf.random.uniform((len(x), 4))
    return tf.image.crop_and_resize(x, boxes, tf.range(len(x)), (18, 24))


@pytest.mark.parametrize(
    "augment",
    [
        lambda x, y: (tf.roll(x, 3, 2) / 2, y),
        rolled_at_random,
        zoomed,
        boxed,
        random_crop((9, 11)),
        lambda x: random_crop((18, 24))(padded(x)),
        numpy_hook(lambda x: x[:, :, ::-1] / 2 + 1),
        numpy_hook(lambda x, y: (np.roll(x, (3, 5), (1, 2)), y)),
        per_row(numpy_hook(np.flipud)),
    ],
)
def test_an_image_cannot_move_off_its_mask(augment):
    with pytest.raises(REFUSED, match="moves x but not its mask y"):
        first(y=IDS, augment=augment, shuffle=False)


@pytest.mark.parametrize(
    "augment",
    [
        lambda x: x - tf.roll(x, 1, 2),
        lambda x: tf.roll(2 * tf.roll(x, 3, 1), -3, 1),
        lambda x: tf.roll(x, 1, 3)[..., :3],
        lambda x: tf.slice(x, [0, 0, 0, tf.size(x) % 2], [tf.size(x[:, 0, 0, 0]), -1, -1, 3]),
        lambda x: padded(x[:, 2:-2, 2:-2]),
        lambda x: padded(x)[:, 2:-2, 2:-2],
        lambda x: padded(x)[:, 2:-2, 1:-3] + padded(x)[:, 2:-2, 3:-1],
        lambda x: tf.image.resize(x[:, ::2, ::2], (18, 24)),
        lambda x, y: (x[:, 2:, 2:], y[:, 2:, 2:]),
        numpy_hook(lambda x: 1 - x[..., ::-1]),
        numpy_hook(lambda x: 0 * x),
        numpy_hook(lambda x, y: (x[:, :, ::-1], y[:, :, ::-1])),
    ],
)
def test_an_image_that_stays_on_its_mask_is_let_through(augment):
    masks = np.concatenate([0 * IDS[:1], IDS[1:]])  # A flip does not change the first.
    assert len(first(y=masks, augment=augment, shuffle=False).x) == 6


def flip_both(x, y, seed):
    flip = tf.image.stateless_random_flip_left_right
    return flip(x, seed), flip(y, seed)


def test_a_batch_of_ids_is_not_flipped_as_one_image():
    with pytest.raises(ValueError, match="three axes for one image"):
        first(y=IDS, n_classes=4, one_hot=False, augment=flip_both)


@pytest.mark.parametrize("one_hot", [True, False])
def test_the_documented_flip(one_hot):
    text = (ROOT / "docs" / "hooks.md").read_text()
    scope = {"tf": tf}
    exec(text[text.index("def flip") :].split("\n\n\n")[0], scope)
    assert_follows(*first(augment=scope["flip"], one_hot=one_hot, random_state=1, **WEIGHED)[:3])


def mix(x, y):
    return 0.7 * x + 0.3 * x[::-1], 0.7 * y + 0.3 * y[::-1]


ROWS = {"y": [0, 1, 2, 2, 1, 1], "n_classes": 3, "shuffle": False}
BY_CLASS = ROWS | {"class_weight": {1: 2}}


@pytest.mark.parametrize(
    "options",
    [
        WEIGHED | {"augment": flip_both},
        WEIGHED | {"augment": per_row(flip_both)},
        WEIGHED | {"augment": lambda x, y, weight: (x[:, ::-1], y[:, ::-1], weight)},
        WEIGHED | {"augment": numpy_hook(lambda x, y: (x[:, ::-1], y[:, ::-1]))},
        WEIGHED | {"output_map": lambda y: y[:, 2:]},
        WEIGHED | {"output_map": numpy_hook(np.fliplr), "class_weight": None, "one_hot": False},
        BY_CLASS | {"output_map": lambda y: 2 - y, "one_hot": False},
        BY_CLASS | {"augment": lambda x, y: (x, tf.roll(y, 1, -1))},
        BY_CLASS | {"augment": numpy_hook(mix)},
        ROWS | {"augment": mix, "sample_weight": range(6)},
        {"y": IMAGES, "sample_weight": range(6), "augment": numpy_hook(mix)},
        ROWS | {"augment": mix, "last_batch": "pad"},
        {"y": [[1.0], [2.0, 3.0]] * 3, "pad_value": 0, "output_map": lambda y: y[:, ::-1]},
    ],
)
def test_a_function_that_leaves_the_weights_behind_is_refused(options):
    with pytest.raises(REFUSED, match=r"would stay as they were. Let it take \(.*weight\)"):
        first(**options)


@pytest.mark.parametrize(
    "options",
    [
        WEIGHED | {"output_map": lambda y: tf.cast(y[..., None], "float32"), "one_hot": False},
        WEIGHED | {"output_map": lambda y: tf.one_hot(y, 3), "one_hot": False},
        WEIGHED | {"output_map": per_row(lambda y: 0.9 * y + 0.1 / 3)},
        WEIGHED | {"augment": numpy_hook(lambda x, y: (x + 1, 0.9 * y + 0.1 / 3))},
        WEIGHED | {"augment": lambda x, y: (x[..., ::-1], y)},
        BY_CLASS | {"output_map": lambda y: 2 * y - 1, "one_hot": False},
        BY_CLASS | {"output_map": lambda y: tf.argmax(y, -1)},
        {"y": IMAGES, "sample_weight": range(6), "augment": flip_both},
        {
            "sample_weight": range(6),
            "augment": numpy_hook(lambda *both: tuple(map(np.fliplr, both))),
        },
        {"y": IMAGES, "sample_weight": range(6), "augment": layers.GaussianNoise(0.1)},
        {"y": IDS / 2, "ignore_label": 1.5, "output_map": lambda y: y - tf.reduce_mean(y)},
    ],
)
def test_harmless_functions_keep_the_weights(options):
    plain = {key: value for key, value in options.items() if key not in ("augment", "output_map")}
    assert_same(first(**options).weight, first(**plain).weight)


def test_output_map_can_take_the_weights():
    def crop(y, weight):
        return y[:, 2:], weight[:, 2:]

    assert_same(first(output_map=crop, **WEIGHED).weight, WEIGHTS[IDS][:, 2:])
    batch = first(y={"a": IDS, "b": IDS}, output_map={"a": lambda y, weight: (y, 2 * weight)})
    assert [batch.weight[key].max() for key in "ab"] == [2, 1]


def test_an_estimator_does_not_drop_the_weights_that_a_layer_adds():
    turn = layers.RandomRotation(0.1, fill_mode="constant")
    with pytest.raises(ValueError, match="weight_column"):
        DataFeeder(IMAGES, IDS, augment=turn).input_fn()
