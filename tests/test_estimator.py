"""A real tf.estimator, which left TensorFlow in 2.16. `make test-compat` requires it."""

import os

import numpy as np
import pytest
import tensorflow as tf
from support import flat, numbered

from tffeed import DataFeeder, StreamingDataFeeder, numpy_hook

needs_estimator = pytest.mark.skipif(
    not hasattr(tf, "estimator") and not os.environ.get("TFFEED_REQUIRE_ESTIMATOR"),
    reason="this TensorFlow has no Estimator",
)
X, Y = numbered(10)


def recorder(seen, folder):
    """An Estimator that notes the ids that it trains on, and predicts its input."""

    def model_fn(features, labels, mode):
        if mode == "infer":
            return tf.estimator.EstimatorSpec(mode, predictions=features)
        note = tf.numpy_function(lambda ids: seen.extend(ids.tolist()) or 0, [labels], tf.int64)
        step = tf.compat.v1.train.get_global_step().assign_add(1)
        metrics = {"mean": tf.compat.v1.metrics.mean(labels)}
        return tf.estimator.EstimatorSpec(
            mode, None, tf.constant(0.0), tf.group(note, step), eval_metric_ops=metrics
        )

    return tf.estimator.Estimator(model_fn, folder / "model")


@needs_estimator
def test_a_custom_model(make, tmp_path):
    feeder, seen = make(X, Y, batch_size=4, input_map=numpy_hook(np.negative)), []
    estimator, input_fn = recorder(seen, tmp_path), feeder.input_fn(epochs=2)
    estimator.train(input_fn).train(input_fn)
    assert seen == flat(feeder.batches("train", start_step=0, epochs=4))
    assert estimator.evaluate(input_fn)["mean"] == 4.5
    np.testing.assert_array_equal(list(estimator.predict(input_fn)), -X)


@needs_estimator
def test_a_canned_classifier(tmp_path):
    x = np.random.default_rng(0).normal(size=300)
    data = {"value": x, "side": np.where(x > 0, "right", "left")}
    feeder = DataFeeder(data, target="side", n_classes=2, one_hot=False, class_weight="balanced")
    columns = [tf.feature_column.numeric_column("value")]
    estimator = tf.estimator.LinearClassifier(columns, tmp_path, weight_column="w")
    input_fn = feeder.input_fn(weight_column="w")
    specs = tf.estimator.TrainSpec(input_fn, 100), tf.estimator.EvalSpec(input_fn, None)
    metrics, _ = tf.estimator.train_and_evaluate(estimator, *specs)
    assert metrics["accuracy"] > 0.95
    scores = [row["probabilities"] for row in estimator.predict(input_fn)]
    assert (feeder.decode(scores) == data["side"]).mean() > 0.95


@needs_estimator
def test_the_graph_holds_no_data(tmp_path):
    x, seen = np.zeros((3_000_000, 1000), np.uint8), []
    recorder(seen, tmp_path).train(DataFeeder(x, np.arange(len(x))).input_fn(), steps=3)
    assert len(set(seen)) == 96
    assert sum(file.stat().st_size for file in tmp_path.rglob("*")) < 2e6


@needs_estimator
def test_a_one_shot_stream(tmp_path):
    feeder, seen = StreamingDataFeeder(zip(X, Y, strict=True), batch_size=2), []
    recorder(seen, tmp_path).train(feeder.input_fn(), steps=2).train(feeder.input_fn(epochs=1))
    assert seen == Y.tolist()


def test_weights_are_never_dropped():
    feeder = DataFeeder(X, Y, sample_weight=Y)
    with pytest.raises(ValueError, match="weight_column"):
        feeder.input_fn()
    [(features, labels)] = feeder.input_fn(weight_column="w")("eval").as_numpy_iterator()
    assert (list(features), features["w"].tolist()) == (["x", "w"], labels.tolist())


def test_the_input_context_shards():
    feeder = DataFeeder(X, Y, batch_size=2)
    for worker in (0, 1):
        dataset = feeder.input_fn(epochs=1)("train", tf.distribute.InputContext(2, worker))
        expected = flat(feeder.shard(worker, 2).batches("train", start_step=3 * feeder.epoch))
        assert [row for _, y in dataset for row in y.numpy()] == expected
    assert feeder.epoch == 2


def test_a_few_rows_to_predict_need_make_no_training_batch():
    few = DataFeeder(X, Y, batch_size=4, last_batch="discard").with_data(X[:2])
    assert [x.shape for x in few.input_fn()("infer")] == [(2, 2)]
