"""Decoding and augmenting real photographs: python -m benchmarks.images [job ...]

The photographs are random crops of Debian's `mate-backgrounds`, or of the JPEGs in the folder that
the variable PHOTOS names. Every peer keeps uint8 where it can, maps in parallel and prefetches.
"""

import math
import os
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from benchmarks.race import ROUNDS, drainer, medians
from tffeed import DataFeeder, images

PHOTOS = Path(os.environ.get("PHOTOS", "/usr/share/backgrounds/mate/nature"))
AUTO, BATCH, CLASSES, SIZE = tf.data.AUTOTUNE, 32, 4, (224, 224)
DEGREES, ZOOM, SHIFT = 15, 0.1, 0.1
ALL_FOUR = images.Augment(flip=True, rotate=DEGREES, zoom=ZOOM, shift=SHIFT)


def crops(count, width, height):
    rng = np.random.default_rng(0)
    photos = [Image.open(path).convert("RGB") for path in sorted(PHOTOS.glob("*.jpg"))]
    if not photos:
        sys.exit(f"No JPEGs in {PHOTOS}. Run apt-get install mate-backgrounds, or set PHOTOS.")
    for at in range(count):
        photo = photos[at % len(photos)]
        scale = min(photo.width / width, photo.height / height) * rng.uniform(0.6, 1)
        spare = np.array(photo.size) - scale * np.array([width, height])
        left, top = rng.uniform(0, 1, 2) * spare
        box = left, top, left + scale * width, top + scale * height
        yield photo.resize((width, height), box=box, reducing_gap=2)


def write_folder(folder, count, width, height):
    """Files repeat after 48, since making them is slow. No contestant can profit from that."""
    for at, crop in enumerate(crops(48, width, height)):
        crop.save(folder / "crop", "JPEG", quality=92)
        (folder / str(at % CLASSES)).mkdir(exist_ok=True)
        for copy in range(at, count, 48):
            (folder / str(at % CLASSES) / f"{copy}.jpg").write_bytes((folder / "crop").read_bytes())


# The peers' ways to decode.


def from_directory(folder, batch_size=BATCH):
    return keras.utils.image_dataset_from_directory(
        folder, label_mode="categorical", image_size=SIZE, batch_size=batch_size, verbose=False
    )


def decoded(folder, ratio=1):
    paths = sorted(folder.glob("*/*.jpg"))
    labels = np.eye(CLASSES, dtype=np.float32)[[int(path.parent.name) for path in paths]]

    def load(path, label):
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3, ratio=ratio)
        return tf.image.resize(image, SIZE), label

    rows = tf.data.Dataset.from_tensor_slices((list(map(str, paths)), labels))
    return rows.shuffle(len(paths)).map(load, AUTO)


# The peers' ways to augment a batch.


def keras_layers(all_four):
    turns = [keras.layers.RandomRotation(DEGREES / 360), keras.layers.RandomZoom(ZOOM)]
    layers = [keras.layers.RandomFlip("horizontal"), *(turns if all_four else [])]
    layers.append(keras.layers.RandomTranslation(SHIFT, SHIFT))
    pipeline = keras.layers.Pipeline(layers)
    return lambda x: pipeline(x, training=True)


def one_transform(x):
    """All four in one resampling, by the raw op beneath Keras's layers."""
    rows, side = tf.shape(x)[0], x.shape[1]
    flip, angle, zoom, across, down = tf.unstack(tf.random.uniform([5, rows], -1, 1))
    angle, zoom, centre = angle * math.radians(DEGREES), 1 + ZOOM * zoom, (side - 1) / 2
    cos, sin, sign = zoom * tf.cos(angle), zoom * tf.sin(angle), tf.sign(flip)
    left = centre * (1 - cos * sign + sin) + across * SHIFT * side
    top = centre * (1 - sin * sign - cos) + down * SHIFT * side
    transforms = tf.stack([cos * sign, -sin, left, sin * sign, cos, top, 0 * top, 0 * top], 1)
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=x,
        transforms=transforms,
        output_shape=x.shape[1:3],
        fill_value=0,
        interpolation="BILINEAR",
        fill_mode="REFLECT",
    )


def pad_crop_flip(image):
    """Pads with zeros, which is less work than reflecting."""
    margin = int(SHIFT * image.shape[0])
    padded = tf.pad(image, [[margin, margin], [margin, margin], [0, 0]])
    return tf.image.random_flip_left_right(tf.image.random_crop(padded, image.shape))


def mapped(dataset, function):
    return dataset.map(lambda x, y: (function(x), y), AUTO)


# The jobs. Each gives its rows and, by contestant, a function that makes its dataset.


def decode(folder, count, width, height):
    write_folder(folder, count, width, height)
    ways = {
        "tffeed": lambda: images.from_folder(folder, SIZE).dataset("train"),
        "image_dataset_from_directory": lambda: from_directory(folder),
        "tf.data": lambda: decoded(folder).batch(BATCH).prefetch(AUTO),
    }
    if ratio := next((by for by in (8, 4, 2) if by * SIZE[0] <= height), None):
        name = f"tf.data, told to decode at 1/{ratio}"
        ways[name] = lambda: decoded(folder, ratio).batch(BATCH).prefetch(AUTO)
    return count, ways


def augment(count, side, all_four):
    x = np.resize(np.stack(list(crops(48, side, side))), (count, side, side, 3))
    labels = np.arange(count) % CLASSES
    tensors = tf.constant(x), tf.one_hot(labels, CLASSES)
    ours = ALL_FOUR if all_four else images.Augment(flip=True, shift=SHIFT)

    def batches(function):
        def make(rows):
            return function(tf.gather(tensors[0], rows)), tf.gather(tensors[1], rows)

        order = tf.data.Dataset.range(count).shuffle(count).batch(BATCH)
        return order.map(make, AUTO).prefetch(AUTO)

    def by_row():
        def make(row):
            return pad_crop_flip(tensors[0][row]), tensors[1][row]

        order = tf.data.Dataset.range(count).shuffle(count)
        return order.map(make, AUTO).batch(BATCH).prefetch(AUTO)

    ways = {
        "tffeed": lambda: DataFeeder(x, labels, CLASSES, augment=ours).dataset("train"),
        "Keras layers": lambda: batches(keras_layers(all_four)),
    }
    if all_four:
        return count, ways | {"tf.data, one raw transform": lambda: batches(one_transform)}
    return count, ways | {"tf.image": by_row}


def ten_epochs(folder, count):
    write_folder(folder, count, 500, 375)

    def ours():
        photos = images.from_folder(folder, SIZE, augment=ALL_FOUR).cache()
        return photos.dataset("train", epochs=10)

    def epochs(rows, function):
        batches = rows.cache().shuffle(count).batch(BATCH).repeat(10)
        return mapped(batches, function).prefetch(AUTO)

    def as_bytes():
        return mapped(decoded(folder), lambda image: tf.cast(image + 0.5, tf.uint8))

    return 10 * count, {
        "tffeed": ours,
        "Keras layers": lambda: epochs(from_directory(folder, None), keras_layers(True)),
        "tf.data, one raw transform": lambda: epochs(as_bytes(), one_transform),
    }


JOBS = {
    "decode": ("decode 500×375 to 224²", 1, lambda folder: decode(folder, 1920, 500, 375)),
    "large": ("decode 1600×1200 to 224²", 1.3, lambda folder: decode(folder, 384, 1600, 1200)),
    "warp": ("flip, rotate, zoom, shift at 224²", 8, lambda _: augment(768, 224, True)),
    "small": ("flip, rotate, zoom, shift at 32²", 3, lambda _: augment(16384, 32, True)),
    "shift": ("flip and shift at 224²", 1.8, lambda _: augment(1536, 224, False)),
    "epochs": ("ten augmented epochs from a folder", 5, lambda folder: ten_epochs(folder, 384)),
}


def check_alike(rows, datasets):
    """The draws differ, so compare an epoch's rows of each class, and their mean pixel."""
    found = {}
    for name, dataset in datasets.items():
        counts, total = np.zeros(CLASSES), 0.0
        for x, y in dataset.take(rows // BATCH).as_numpy_iterator():
            counts, total = counts + y.sum(axis=0), total + x[:, 12:-12, 12:-12].mean() * len(x)
        found[name] = counts.tolist(), x.shape[1:], total / rows
    counts, shape, mean = found["tffeed"]
    for name, own in found.items():
        if own[:2] != (counts, shape) or sum(counts) != rows or abs(own[2] - mean) > 0.03 * mean:
            raise AssertionError(f"{name} delivers other rows than tffeed: {found}")


def measure(job):
    """Images a second, by contestant. Only the job that fills a cache is timed from nothing."""
    with tempfile.TemporaryDirectory() as folder:
        rows, ways = JOBS[job][2](Path(folder))
        datasets = {name: make() for name, make in ways.items()}
        epochs = 10 if job == "epochs" else 1
        check_alike(rows // epochs, datasets)
        if epochs > 1:
            runs = {name: lambda make=make: drainer(make())() for name, make in ways.items()}
        else:
            runs = {name: drainer(dataset) for name, dataset in datasets.items()}
        return {
            name: rows / seconds
            for name, seconds in medians(runs, 3 if epochs > 1 else ROUNDS).items()
        }


def main(jobs):
    print("| job, in images a second | tffeed | fastest peer | ratio | goal | others |")
    print("|---|---|---|---|---|---|")
    for job in jobs:
        (title, goal, _), rates = JOBS[job], measure(job)
        ours = rates.pop("tffeed")
        best, *others = sorted(rates, key=rates.get, reverse=True)
        rest = "; ".join(
            f"{name} {rates[name]:,.0f} ({ours / rates[name]:.1f}×)" for name in others
        )
        print(
            f"| {title} | {ours:,.0f} | {best} {rates[best]:,.0f} | {ours / rates[best]:.2f}× "
            f"| {goal}× | {rest} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:] or JOBS)
