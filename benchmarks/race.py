"""Time contestants in turn, after checking that they deliver the same rows."""

import gc
import math
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import keras
import numpy as np
import tensorflow as tf

from tffeed import Batch

ROUNDS = int(os.environ.get("ROUNDS", "5"))


@dataclass
class Case:
    """One job, and the ways to do it. Each way is a function of the mode.

    `datasets` and `generators` are the peers, and every one counts. `usual` names the one that
    tutorials teach. `limit` does the least work that the job needs.
    """

    feeder: Callable
    datasets: dict[str, Callable]
    generators: dict[str, Callable] = field(default_factory=dict)
    usual: str | None = None
    limit: Callable | None = None
    fit_arrays: Callable | None = None
    fresh: bool = False  # Whether every pass starts from nothing, construction included.


@dataclass
class Result:
    rows: int
    seconds: dict[str, float]
    peers: list[str]
    usual: str | None = None

    @property
    def best_peer(self):
        return min(self.peers, key=self.seconds.get)

    @property
    def ratio(self):
        return self.seconds[self.best_peer] / self.seconds["tffeed"]


def cheap_hook(x):
    return tf.nest.map_structure(lambda leaf: leaf * 2 if leaf.dtype.is_numeric else leaf, x)


def heavy_hook(x):
    return tf.nn.avg_pool2d(tf.image.resize(x, (96, 96), "bicubic"), 3, 3, "VALID")


def race(case, interface="dataset", mode="train", hook=None, appended=None):
    """`hook` is our `input_map`, and for each peer both a plain and a parallel map."""

    def on_x(function):
        return lambda x, *rest: (function(x), *rest) if rest else function(x)

    def finish(dataset):
        return dataset.map(on_x(appended)) if appended else dataset

    def peer(make, calls):
        if hook:
            return finish(make(mode).map(on_x(hook), calls).prefetch(tf.data.AUTOTUNE))
        return finish(make(mode))

    def prepared(make):
        return make if case.fresh else (lambda made=make(): made)  # noqa: B008

    feeder = prepared(lambda: case.feeder(input_map=hook))
    if interface == "batches" and case.generators and not hook:
        ways = {name: lambda make=make: make(mode) for name, make in case.generators.items()}
    else:
        maps = {"": None, ", parallel map": tf.data.AUTOTUNE} if hook else {"": None}
        ways = {
            name + suffix: prepared(partial(peer, make, calls))
            for (name, make), (suffix, calls) in product(case.datasets.items(), maps.items())
        }
        if interface == "batches":
            ways = {name: lambda way=way: way().as_numpy_iterator() for name, way in ways.items()}
    peers = list(ways)
    if interface == "batches":
        ways = {"tffeed": lambda: feeder().batches(mode)} | ways
    else:
        ways = {"tffeed": prepared(lambda: finish(feeder().dataset(mode)))} | ways

    rows = _same_rows({name: way() for name, way in ways.items()})
    runs = {name: runner(interface, mode, way, case.fresh) for name, way in ways.items()}
    if interface == "fit" and case.fit_arrays and not hook:
        model = _model(ways["tffeed"]())
        runs["Keras on arrays"] = lambda: case.fit_arrays(model, mode)
        peers.append("Keras on arrays")
    if interface in ("dataset", "batches") and not (hook or appended) and case.limit:
        runs["bare work"] = lambda: case.limit(mode)
    if interface in ("dataset", "loop", "fit") and not appended:
        floor = _ready_made(ways["tffeed"](), rows)
        runs["TensorFlow alone"] = runner(interface, mode, lambda: floor, False)
    return Result(rows, medians(runs), peers, case.usual)


def medians(runs, rounds=ROUNDS):
    """Each run's median time. The first round warms up, and the order turns every round."""
    times = {name: [] for name in runs}
    gc.collect()
    gc.freeze()  # Otherwise each collection walks all of TensorFlow's objects.
    for turn in range(rounds + 1):
        names = list(runs)[turn % len(runs) :] + list(runs)[: turn % len(runs)]
        for name in names:
            if turn > 1 and min(times[name]) > max(1, 8 * min(map(min, times.values()))):
                continue  # Far behind and slow: more rounds would not change the verdict.
            gc.collect()
            start = time.perf_counter()
            runs[name]()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(own[1:]) for name, own in times.items()}


def drainer(dataset):
    return tf.function(lambda: dataset.reduce(0, lambda count, _: count + 1), autograph=False)


def _ready_made(dataset, rows):
    """One finished batch over and over: what the consumer costs when data costs nothing."""
    batch = next(iter(dataset))
    steps = -(-rows // len(tf.nest.flatten(batch)[0]))
    options = tf.data.Options()
    options.autotune.enabled = False
    return tf.data.Dataset.from_tensors(batch).repeat(steps).with_options(options)


def runner(interface, mode, way, fresh):
    if interface == "fit":
        model = _model(way())
        if mode == "predict":
            return lambda: model.predict(way(), verbose=0)
        return lambda: model.fit(way(), shuffle=False, verbose=0)
    if interface == "dataset":
        return (lambda: way().reduce(0, lambda count, _: count + 1)) if fresh else drainer(way())
    if interface == "first batch":
        return lambda: next(iter(way()))
    return lambda: sum(1 for _ in way())


def _model(dataset):
    """A small MLP over all the numbers of x, with ten classes. Images are convolved first."""
    spec = dataset.element_spec
    spec = spec[0] if isinstance(spec, tuple) else spec
    inputs = tf.nest.map_structure(lambda s: keras.Input(s.shape[1:], dtype=s.dtype.name), spec)
    numbers = [keras.ops.cast(i, "float32") for i in tf.nest.flatten(inputs) if i.dtype != "string"]
    numbers = [_convolved(i) if len(i.shape) == 4 else i for i in numbers]
    pooled = [keras.ops.mean(i, 1, True) if None in i.shape[1:] else i for i in numbers]
    joined = keras.layers.Concatenate()([keras.layers.Flatten()(i) for i in pooled])
    outputs = keras.layers.Dense(10, "softmax")(keras.layers.Dense(64, "relu")(joined))
    model = keras.Model(inputs, outputs)
    model.compile("sgd", "categorical_crossentropy")
    return model


def _convolved(images):
    for _ in range(2):
        images = keras.layers.MaxPool2D()(keras.layers.Conv2D(32, 3, activation="relu")(images))
    return images


def _same_rows(passes):
    """The number of rows, once every pass has shown the same count and the same checksum."""
    totals = {}
    for name, batches in passes.items():
        rows, checksum = 0, 0.0
        for batch in batches:
            batch = batch[:2] if isinstance(batch, Batch) else batch
            leaves = [np.asarray(leaf) for leaf in tf.nest.flatten(batch) if leaf is not None]
            rows += len(leaves[0])
            for leaf in leaves:
                checksum += (
                    sum(map(len, leaf.flat)) if leaf.dtype == object else leaf.sum(dtype="f8")
                )
        totals[name] = rows, checksum
    rows, checksum = totals["tffeed"]
    for name, (other_rows, other_checksum) in totals.items():
        if other_rows != rows or not math.isclose(other_checksum, checksum, rel_tol=1e-6):
            raise AssertionError(f"{name} delivers other rows than tffeed: {totals}")
    return rows
