import numpy as np
import pytest
import tensorflow as tf
from support import assert_dataset_equals_batches, assert_same, numbered

from tffeed import DataError, DataFeeder, StreamingDataFeeder, numpy_hook, per_row

keras = tf.keras
X, Y = numbered(10)


def feeder(**options):
    return DataFeeder(X, Y, **{"batch_size": 4, "shuffle": False} | options)


def column(batches, role="x"):
    return np.concatenate([getattr(batch, role) for batch in batches])


def test_which_hooks_run_in_which_mode():
    hooked = feeder(
        input_map=lambda x: x + 1, output_map=lambda y: y * 2, augment=lambda x, y: (x * 10, y + 1)
    )
    assert_same(column(hooked.batches("train")), (X + 1) * 10)
    assert_same(column(hooked.batches("train"), "y"), Y * 2 + 1)
    assert_same(hooked.to_numpy()[:2], (X + 1, Y * 2))
    assert_same(column(hooked.batches("predict")), X + 1)
    assert_dataset_equals_batches(hooked, "train")


def test_training_and_epoch():
    def hook(x, epoch, training):
        return tf.fill(tf.shape(x), epoch + (100 if training else 0))

    hooked = feeder(input_map=hook, batch_size=10)
    assert [batch.x[0, 0] for batch in hooked.batches("train", epochs=2)] == [100, 101]
    assert [batch.x[0, 0] for batch in hooked.batches("eval", epochs=2)] == [0, 0]


def test_seeds():
    def show(value, seed):
        return tf.tile(seed[None], [tf.shape(value)[0], 1])

    def seeds(feeder, mode, **request):
        batches = list(feeder.batches(mode, **request))
        assert_same([batch.x for batch in batches], [batch.y for batch in batches])
        return [tuple(batch.x[0]) for batch in batches]

    hooked = feeder(input_map=show, output_map=show, batch_size=2)
    run = seeds(hooked, "train", epochs=2)
    others = [hooked.shard(1, 2), hooked.with_options(random_state=1)]
    everything = run + [seed for other in others for seed in seeds(other, "train")]
    assert len(set(everything)) == len(everything)
    assert seeds(hooked, "train", start_step=7) == run[7:]
    assert seeds(hooked, "eval") == seeds(hooked, "eval")


def test_an_image_flips_with_its_mask():
    def flip(image, mask, seed):
        flip = tf.image.stateless_random_flip_left_right
        return flip(image, seed), flip(mask, seed)

    masks = np.tile(np.uint8([0, 1, 1]), (32, 2, 1))
    hooked = DataFeeder(masks[..., None] * 200, masks, n_classes=2, augment=flip)
    [batch] = hooked.batches("train")
    assert_same(batch.x[..., 0] == 200, batch.y[..., 1] == 1)
    assert 0 < batch.y[:, 0, 0, 1].sum() < 32


def test_augment_with_weights_and_without_labels():
    def mix(x, y, weight):
        return x, y, weight * 3

    assert_same(column(feeder(augment=mix).batches("train"), "weight"), np.full(10, 3, "f4"))
    assert feeder(augment=mix).to_numpy().weight is None
    weighed = feeder(augment=lambda x, y: (x, y), sample_weight=Y)
    assert_same(column(weighed.batches("train"), "weight"), Y.astype("f4"))
    assert_same(column(DataFeeder(X, augment=tf.negative, shuffle=False).batches("train")), -X)
    assert_same(column(feeder(augment=lambda x: -x).batches("train")), -X)


def test_keras_layers():
    for option in ("input_map", "augment"):
        hooked = DataFeeder(np.ones((8, 50)), range(8), **{option: keras.layers.Dropout(0.5)})
        assert set(column(hooked.batches("train")).ravel()) == {0, 2}
        assert set(hooked.to_numpy().x.ravel()) == {1}
        by_row = hooked.with_options(**{option: per_row(keras.layers.Dropout(0.5))})
        assert set(column(by_row.batches("train")).ravel()) == {0, 2}
        assert set(by_row.to_numpy().x.ravel()) == {1}
    model = keras.Sequential([keras.layers.Rescaling(2.0), keras.layers.Reshape((2, 1))])
    assert_same(feeder(input_map=model).to_numpy().x, 2 * X[..., None])


def test_a_feature_space():
    space = keras.utils.FeatureSpace({"a": "float", "b": "float_rescaled"})
    x = {"a": np.float32([1, 2, 3]), "b": np.float32([4, 5, 6])}
    space.adapt(tf.data.Dataset.from_tensor_slices(x))
    assert DataFeeder(x, input_map=space).to_numpy().x.tolist() == [[1, 4], [2, 5], [3, 6]]


def test_dicts_of_hooks():
    hooked = DataFeeder({"a": X, "b": X}, (Y, Y), input_map={"b": tf.abs}, output_map={1: tf.sign})
    assert_same(hooked.to_numpy()[:2], ({"a": X, "b": abs(X)}, (Y, np.sign(Y))))
    with pytest.raises(ValueError, match="input_map has the key 'c'"):
        hooked.with_options(input_map={"c": tf.abs}).dataset("eval")


def test_python_control_flow_on_tensors():
    def hook(x):
        if x[0, 0] > 0:
            x = x * 0
        return x

    assert column(feeder(input_map=hook).batches("eval"))[:, 0].tolist() == [0, 1, 2, 3] + [0] * 6


@pytest.fixture
def image_paths(tmp_path):
    for number in range(7):
        png = tf.io.encode_png(np.full((5 + number, 6, 3), number, np.uint8))
        (tmp_path / f"bild-ü{number}.png").write_bytes(png.numpy())
    return sorted(map(str, tmp_path.iterdir()))


def decode_in_graph(path):
    return tf.image.resize(tf.io.decode_png(tf.io.read_file(path), 3), (4, 4))


def decode_in_python(path):
    from PIL import Image

    return np.asarray(Image.open(path.decode()).resize((4, 4))) / 1.0


@pytest.mark.parametrize("load", [decode_in_graph, numpy_hook(decode_in_python)])
def test_images_from_their_paths(image_paths, load):
    hooked = DataFeeder(image_paths, range(7), batch_size=3, input_map=per_row(load))
    assert (hooked.input_shape, hooked.input_dtype) == ((None, 4, 4, 3), np.float32)
    for x, y in hooked.dataset("train"):
        np.testing.assert_allclose(x.numpy().mean(axis=(1, 2, 3)), y, atol=1e-5)


@pytest.mark.parametrize("in_numpy", [False, True])
def test_each_row_has_its_own_seed(in_numpy):
    def noise(x, y, seed):
        if in_numpy:
            return np.random.default_rng(seed).random(2), y
        return tf.random.stateless_uniform([2], seed), y

    hooked = feeder(augment=per_row(numpy_hook(noise) if in_numpy else noise))
    first = column(hooked.batches("train"))
    assert len(np.unique(first)) == 20
    assert_same(column(hooked.batches("train", start_step=0)), first)


def test_numpy_hooks_keep_static_shapes():
    hooked = feeder(input_map=numpy_hook(lambda x: {"sum": x.sum(1), "wide": np.tile(x, 2)}))
    assert hooked.input_shape == {"sum": (None,), "wide": (None, 4)}
    assert_same(column(b._replace(x=b.x["wide"]) for b in hooked.batches("eval")), np.tile(X, 2))
    assert hooked.dataset("predict", last_batch="pad").element_spec["wide"].shape == (4, 4)
    assert_same(hooked.to_numpy().x["sum"], X.sum(1))
    nested = feeder(input_map=lambda x, absolute=numpy_hook(np.abs): absolute(x) + 1)  # noqa: B008
    assert_same(nested.to_numpy().x, abs(X) + 1)


def test_numpy_hooks_on_padded_rows():
    hooked = DataFeeder([[1], [1, 2, 3], [4, 5]], batch_size=2, pad_value=0)
    hooked = hooked.with_options(input_map=numpy_hook(lambda x: np.stack([x] * 5, -1)))
    assert hooked.input_shape == (None, None, 5)
    assert [batch.x.shape for batch in hooked.batches("eval")] == [(2, 3, 5), (1, 2, 5)]
    shifted = hooked.with_options(input_map=numpy_hook(lambda x: x[:, 1:]))
    assert [batch.x.tolist() for batch in shifted.batches("eval")] == [[[0, 0], [2, 3]], [[5]]]


def test_tensorflows_stateful_ops_keep_their_own_seed():
    images = np.tile(np.uint8([[[0], [1]]]), (32, 1, 1, 1))
    [batch] = DataFeeder(images, range(32), augment=tf.image.random_flip_left_right).batches(
        "train"
    )
    assert 0 < batch.x[:, 0, 0].sum() < 32


def test_to_numpy_runs_hooks_batch_by_batch():
    centred = feeder(input_map=lambda x: x - tf.reduce_mean(x, axis=0))
    assert_same(centred.to_numpy().x, column(centred.batches("eval")))


def test_trying_a_numpy_hook_costs_no_row_and_no_epoch():
    stream = StreamingDataFeeder(iter(X), batch_size=4, input_map=numpy_hook(np.abs))
    batches = stream.batches("train")
    assert stream.epoch == 0
    assert_same(column(batches), abs(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_map": lambda x: tf.numpy_function(abs, [x], x.dtype)}, "input_map lost .* rank"),
        ({"output_map": tf.reduce_sum}, "output_map lost .* rank"),
        ({"input_map": lambda x: None}, "input_map returned None"),
        ({"augment": lambda x, y: x}, r"augment takes \(x, y\)"),
        ({"input_map": lambda x, mode: x}, "'mode'. It may take x, .* training, epoch, seed"),
        ({"output_map": lambda y, *, step: y}, "output_map cannot be called: .*'step'"),
        ({"augment": lambda x, y, rng: (x, y, rng)}, r"'rng'. It may take .*\(x, y, weight\)"),
        ({"augment": per_row(lambda x, rng: x)}, "It may take .* training, epoch, seed"),
        ({"input_map": lambda x: x[:2]}, "input_map changed the number of rows"),
        ({"input_map": lambda x: x[:2], "batch_size": 5}, "input_map changed the number of rows"),
    ],
)
def test_bad_hooks_are_named(options, message):
    with pytest.raises((TypeError, ValueError, tf.errors.InvalidArgumentError), match=message):
        list(feeder(**options).dataset("train"))


@pytest.mark.parametrize("short", ["a", "b", "c"])
def test_the_rows_of_every_leaf_are_checked(short):
    def hook(x):
        leaves = {"a": x[:, 0], "b": tf.strings.as_string(x)[..., None], "c": x + 1}
        return leaves | {short: leaves[short][1:]}

    with pytest.raises(tf.errors.InvalidArgumentError, match="changed the number of rows"):
        list(feeder(input_map=hook).dataset("eval"))


def test_stop_iteration_in_a_hook_is_an_error():
    values = iter([X[:4], X[:4]])
    with pytest.raises(tf.errors.OpError, match="raised StopIteration"):
        list(feeder(input_map=numpy_hook(lambda x: next(values)[: len(x)])).dataset("eval"))


def test_batches_raise_the_original_error_through_hooks():
    stream = StreamingDataFeeder(lambda: [1, 2, None], batch_size=2, input_map=tf.abs)
    with pytest.raises(DataError, match="row 2"):
        list(stream.batches("eval"))


def test_a_users_own_steps_keep_their_autotuning():
    dataset = feeder().dataset("train").map(lambda x, y: x)
    assert dataset.options().autotune.enabled is None


@pytest.mark.parametrize("width", [2, 50_000])
def test_light_and_heavy_hooks_see_their_variables_change(width):
    """A light hook runs on the consumer's thread, and a heavy one in a parallel map."""
    scale = tf.Variable(2.0)
    dataset = feeder(input_map=lambda x: tf.tile(x * scale, [1, width])[:, :2]).dataset("predict")
    for factor in (2, 3):
        scale.assign(factor)
        assert_same(np.concatenate(list(dataset)), X * factor)


def test_a_hook_that_runs_out_of_data_does_not_end_the_pass():
    offsets = iter(tf.data.Dataset.from_tensors(1.0))
    stream = StreamingDataFeeder(list(X), batch_size=4, input_map=lambda x: x + offsets.get_next())
    with pytest.raises(tf.errors.InvalidArgumentError):
        list(stream.dataset("predict"))
