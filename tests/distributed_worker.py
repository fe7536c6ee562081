"""One process of test_distribute.py. It writes the row ids that it saw to a JSON file."""

import gc
import json
import sys
from pathlib import Path

import keras
import pytest
import tensorflow as tf
from support import Maker, numbered

job, source, output = sys.argv[1:]


def feeder(batch_size):
    return Maker(source, Path(output).parent)(*numbered(23), batch_size=batch_size)


def local_rows(strategy, dataset):
    parts = (part for _, y in dataset for part in strategy.experimental_local_results(y))
    return [row for part in parts for row in part.numpy().tolist()]


def from_function(strategy):
    def shard(context):
        own = feeder(2).shard(context.input_pipeline_id, context.num_input_pipelines)
        return own.dataset("train")

    return strategy.distribute_datasets_from_function(shard)


class Recorder(keras.callbacks.Callback):
    """Collects the ids that reach the loss, by step or by epoch."""

    def __init__(self, by_step):
        super().__init__()
        self.groups, self._open = [], []
        self._by_step = by_step

    def loss(self, y, predicted):
        def note(ids):
            self._open += ids.ravel().astype(int).tolist()
            return ids

        y = tf.reshape(tf.numpy_function(note, [y], y.dtype), [-1])
        return tf.square(tf.cast(y, tf.float32) - predicted[:, 0])

    def close(self, *_, **__):
        self.groups, self._open = [*self.groups, self._open], []

    def on_train_batch_end(self, batch, logs=None):
        if self._by_step:
            self.close()

    def on_epoch_end(self, epoch, logs=None):
        if not self._by_step:
            self.close()

    def on_test_end(self, logs=None):
        self.close()


def fit(strategy, feeder, dataset, by_step=False, **options):
    recorder = Recorder(by_step)
    with strategy.scope():
        first = keras.layers.Dense(1, None, False, keras.initializers.Constant([[1], [0]]))
        model = keras.Sequential([keras.Input((2,)), first])
        model.compile(keras.optimizers.SGD(0.0), recorder.loss)
    callbacks = [feeder.callback(), recorder]
    model.fit(dataset, epochs=2, callbacks=callbacks, shuffle=False, verbose=0, **options)
    return model, recorder


def mirrored():
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy, whole = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), feeder(4)
    model, recorder = fit(strategy, whole, whole.dataset("train"), by_step=True)
    result = {"fit": recorder.groups}
    recorder.groups = []
    model.evaluate(whole.dataset("eval"), callbacks=[recorder], verbose=0)
    iterator = iter(from_function(strategy))
    gc.collect()
    return result | {
        "evaluate": recorder.groups,
        "predict": model.predict(whole.dataset("predict"), verbose=0).ravel().tolist(),
        "from_function": local_rows(strategy, iterator),
    }


def workers():
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    shard = feeder(2).shard(strategy.cluster_resolver.task_id, 2)
    with pytest.raises(ValueError, match="random_state=None"):
        feeder(4).with_options(random_state=None).dataset("train")
    ways = {
        "automatic": strategy.experimental_distribute_dataset(feeder(4).dataset("train")),
        "from function": from_function(strategy),
        "shard": strategy.experimental_distribute_dataset(shard.dataset("train")),
    }
    result = {way: [local_rows(strategy, each) for _ in range(2)] for way, each in ways.items()}
    if keras.__version__.startswith("2"):  # Keras 3's fit fails under this strategy on any data.
        whole = feeder(4)
        result["fit"] = fit(strategy, whole, whole.dataset("train"))[1].groups
        part = feeder(2).shard(strategy.cluster_resolver.task_id, 2)
        result["fit a shard directly"] = fit(strategy, part, part.dataset("train"))[1].groups
        own = strategy.distribute_datasets_from_function(
            lambda _: shard.dataset("train", epochs=None)
        )
        result["fit a shard"] = fit(strategy, shard, own, steps_per_epoch=len(shard))[1].groups
    return result


Path(output).write_text(json.dumps({"mirrored": mirrored, "workers": workers}[job]()))
