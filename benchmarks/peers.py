"""The other ways to get batches, each as well tuned as we know how."""

import importlib.util

import numpy as np
import tensorflow as tf
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter

AUTO = tf.data.AUTOTUNE


def wanted(data, mode):
    """(x, y) for training, x for prediction."""
    return data if mode == "train" else data[0]


def order(n, mode):
    return np.random.permutation(n) if mode == "train" else np.arange(n)


def keras_adapter(x, y, batch_size, mode):
    """The pipeline that `model.fit(x, y)` builds."""
    training = mode == "train"
    adapter = ArrayDataAdapter(x, y if training else None, batch_size=batch_size, shuffle=training)
    return adapter.get_tf_dataset()


def by_positions(n, batch_size, mode, take, order=None):
    """One permutation a pass, cut into batches of positions, which a parallel map takes."""
    order = order or (tf.random.shuffle if mode == "train" else tf.identity)
    positions = tf.data.Dataset.range(1).map(lambda _: order(tf.range(n))).rebatch(batch_size)
    batches = positions.map(take, AUTO).prefetch(AUTO)
    return batches.apply(tf.data.experimental.assert_cardinality(-(-n // batch_size)))


def by_length(lengths, batch_size, positions):
    """Sorted by length with random ties, and then whole batches in random order."""
    positions, rest = tf.random.shuffle(positions), len(lengths) % batch_size
    positions = tf.gather(positions, tf.argsort(tf.gather(lengths, positions), stable=True))
    full, short = tf.split(positions, [len(lengths) - rest, rest])
    batches = tf.random.shuffle(tf.reshape(full, [-1, batch_size]))
    return tf.concat([tf.reshape(batches, [-1]), short], 0)


def tuned_gather(data, batch_size, mode):
    n = len(tf.nest.flatten(data)[0])
    tensors = tf.nest.map_structure(tf.constant, wanted(data, mode))

    def take(at):
        if mode == "train":
            return tf.nest.map_structure(lambda leaf: tf.gather(leaf, at), tensors)
        return tf.nest.map_structure(lambda leaf: leaf[at : at + batch_size], tensors)

    if mode == "train":
        return by_positions(n, batch_size, mode, take)
    batches = tf.data.Dataset.range(0, n, batch_size).map(take, AUTO).prefetch(AUTO)
    return batches.apply(tf.data.experimental.assert_cardinality(-(-n // batch_size)))


def numpy_gather(data, batch_size, mode):
    """For data that cannot be a tensor: NumPy takes each batch, inside a parallel map."""
    x, y = data

    def rows(at):
        return x[at].toarray() if hasattr(x, "toarray") else x[at], y[at]

    def take(at):
        batch = tf.numpy_function(rows, [at], [x.dtype, y.dtype], stateful=False)
        shapes = [None, *x.shape[1:]], [None, *y.shape[1:]]
        return wanted(tuple(map(tf.ensure_shape, batch, shapes)), mode)

    return by_positions(len(y), batch_size, mode, take)


def rebatched(pieces, batch_size):
    """`from_generator` over large pieces, which the graph cuts into batches."""
    whole = from_batches(pieces)
    return lambda mode: whole(mode).rebatch(batch_size).prefetch(AUTO)


def tensor_slices(data, batch_size, mode):
    rows = tf.data.Dataset.from_tensor_slices(wanted(data, mode))
    return (rows.shuffle(len(rows)) if mode == "train" else rows).batch(batch_size).prefetch(AUTO)


def numpy_batches(data, batch_size, mode):
    """Batches that are the caller's to change, as tffeed's are: so slices are copied."""
    x, y = data
    n = len(y)
    positions = order(n, mode)
    for start in range(0, n, batch_size):
        if mode == "train":
            at = positions[start : start + batch_size]
            yield ({k: v[at] for k, v in x.items()} if isinstance(x, dict) else x[at]), y[at]
        elif isinstance(x, dict):
            yield {key: leaf[start : start + batch_size].copy() for key, leaf in x.items()}
        else:
            yield x[start : start + batch_size].copy()


def from_batches(make):
    """`from_generator` over a function of the mode that yields whole batches."""

    def dataset(mode):
        def spec(leaf):
            dtype = tf.string if leaf.dtype.kind in "OSU" else leaf.dtype
            return tf.TensorSpec([None, *leaf.shape[1:]], dtype)

        signature = tf.nest.map_structure(spec, next(iter(make(mode))))
        return tf.data.Dataset.from_generator(
            lambda: make(mode), output_signature=signature
        ).prefetch(AUTO)

    return dataset


def bare_take(data, batch_size, mode):
    """Only the copying: np.take into one buffer, on one thread, with no batches made."""
    n = len(data[1])
    positions = order(n, mode)
    for leaf in tf.nest.flatten(wanted(data, mode)):
        step = max(1, (4 << 20) // leaf[:1].nbytes)
        out = np.empty((step, *leaf.shape[1:]), leaf.dtype)
        for start in range(0, n, step):
            at = positions[start : start + step]
            leaf.take(at, 0, out[: len(at)], "clip")


def optional(data, batch_size):
    """Grain and Hugging Face's datasets, where they are installed."""
    found = {}
    if importlib.util.find_spec("grain"):

        def grain_batches(mode):
            import grain

            x, y = data
            rows = grain.MapDataset.range(len(x))
            rows = (rows.shuffle(0) if mode == "train" else rows).batch(batch_size)
            rows = rows.map(lambda at: (x[at], y[at]) if mode == "train" else x[at])
            return rows.to_iter_dataset(grain.ReadOptions(num_threads=0))

        found["Grain"] = from_batches(grain_batches)
    if importlib.util.find_spec("datasets"):

        def hugging_face(mode):
            import datasets

            table = datasets.Dataset.from_dict(dict(zip("xy", data, strict=True)))
            training = mode == "train"
            return table.to_tf_dataset(
                batch_size, "x", training, label_cols="y" if training else None
            )

        found["Hugging Face"] = hugging_face
    return found
