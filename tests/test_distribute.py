"""tf.distribute, in processes of their own: devices and clusters are set up once per process."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import keras
import pytest
import tensorflow as tf
from support import ROOT, Maker, flat, numbered

SCRIPT = str(ROOT / "tests" / "distributed_worker.py")
EVERY_ROW = list(range(23))


def run_workers(job, source, folder, count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
    workers = []
    for index in range(count):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        environment = os.environ | ({"TF_CONFIG": config} if count > 1 else {})
        with (folder / f"{index}.log").open("w") as log:
            command = [sys.executable, SCRIPT, job, source, folder / f"{index}.json"]
            workers.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
    try:
        for index, worker in enumerate(workers):
            assert worker.wait(240) == 0, (folder / f"{index}.log").read_text()[-4000:]
    finally:
        for worker in workers:
            worker.kill()
    return [json.loads((folder / f"{index}.json").read_text()) for index in range(count)]


@pytest.mark.parametrize("source", ["arrays", "dask", "rows"])
def test_mirrored_strategy(source, tmp_path):
    [result] = run_workers("mirrored", source, tmp_path, 1)
    feeder = Maker(source, tmp_path)(*numbered(23), batch_size=4)
    for seen, batch in zip(result["fit"], feeder.batches("train", epochs=2), strict=True):
        assert sorted(seen) == sorted(batch.index)
    assert sorted(row for step in result["evaluate"] for row in step) == EVERY_ROW
    assert result["predict"] == sorted(result["from_function"]) == EVERY_ROW


@pytest.mark.parametrize("source", ["arrays", "dask", "rows"])
def test_two_workers(source, tmp_path):
    first, second = run_workers("workers", source, tmp_path, 2)
    assert ("fit" in first) == keras.__version__.startswith("2")
    for way in first:
        epochs = [own + other for own, other in zip(first[way], second[way], strict=True)]
        assert [sorted(epoch) for epoch in epochs] == [EVERY_ROW] * 2, way
        assert epochs[0] != epochs[1]


def test_a_custom_loop_resumes_on_another_number_of_workers(tmp_path):
    feeder = Maker("arrays", tmp_path)(*numbered(50), batch_size=6)
    step = tf.Variable(0, dtype=tf.int64)
    seen = []
    for parts in zip(*(feeder.shard(i, 2).dataset("train").take(3) for i in (0, 1)), strict=True):
        seen += [row for _, y in parts for row in y.numpy()]
        step.assign_add(1)
    path = tf.train.Checkpoint(step=step).save(tmp_path / "checkpoint")

    restored = tf.Variable(0, dtype=tf.int64)
    tf.train.Checkpoint(step=restored).restore(path)
    shards = [feeder.with_options(batch_size=4).shard(i, 3) for i in range(3)]
    for parts in zip(*(s.dataset("train", start_step=int(restored)) for s in shards), strict=True):
        seen += [row for _, y in parts for row in y.numpy()]
    whole = flat(feeder.with_options(batch_size=12).batches("train"))
    assert (seen[:36], sorted(seen[36:])) == (whole[:36], sorted(whole[36:]))
