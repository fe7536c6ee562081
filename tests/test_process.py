"""What a dataset does to the process around it, and what it cannot do outside it."""

import gc
import math
import platform

import numpy as np
import pytest
import tensorflow as tf
from support import eventually, run_python

from tffeed import DataFeeder
from tffeed.core import machine


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc's malloc is affected.")
def test_freed_memory_is_still_reused(monkeypatch):
    """After a `from_generator`, each of a model's activations is mapped and faulted in anew."""
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)  # A LocalCluster leaves it set.
    code = """
        import resource, tffeed
        list(tffeed.DataFeeder([1.0, 2.0]).dataset("train"))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for _ in range(100):
            b"1" * (16 << 20)
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        print(faults * resource.getpagesize() // (16 << 20))
    """
    assert int(run_python(code).stdout) < 10  # Of the 100, those that got fresh pages.


def test_an_iterator_cannot_be_restored_to_the_wrong_rows(tmp_path):
    options = tf.data.Options()
    options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    dataset = DataFeeder(np.arange(400_000), batch_size=1000).dataset("eval").with_options(options)
    saved, restored = iter(dataset), iter(dataset)
    next(saved)
    path = tf.train.Checkpoint(iterator=saved).save(str(tmp_path / "iterator"))
    tf.train.Checkpoint(iterator=restored).restore(path)
    with pytest.raises(tf.errors.UnknownError, match="start_step"):
        list(restored)


def test_a_dataset_whose_source_is_gone_never_looks_finished():
    dataset = DataFeeder(np.arange(4)).dataset("eval")
    variant, spec = tf.data.experimental.to_variant(dataset), dataset.element_spec
    del dataset
    gc.collect()
    iterator = iter(tf.data.experimental.from_variant(variant, spec))
    for _ in range(2):
        with pytest.raises(tf.errors.UnknownError, match="source is gone"):
            next(iterator)


def test_hooks_run_under_auto_jit_and_with_their_state_on_another_device():
    code = """
        import keras, numpy as np, tensorflow as tf
        from tffeed import DataFeeder, StreamingDataFeeder

        [cpu] = tf.config.list_physical_devices("CPU")
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, two)
        with tf.device("CPU:1"):
            flip, scale = keras.layers.RandomFlip(seed=1), tf.Variable(16.0)
        x, y = np.ones((64, 8, 8, 1), "f4"), np.ones(64)
        model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        feeder = DataFeeder(x, y, batch_size=4, augment=flip, input_map=lambda x: x / 16)
        model.fit(feeder.dataset("train"), epochs=3, shuffle=False, verbose=0)

        # Padded batches and one-shot streams take the bridge's other maps.
        rows, options = [[16.0], [16.0, 32.0]] * 4, {"pad_value": 0, "batch_size": 2}
        for device in "CPU:0", "CPU:1":
            for make, data in (DataFeeder, rows), (StreamingDataFeeder, iter(rows)):
                with tf.device(device):
                    dataset = make(data, input_map=lambda x: x / scale, **options).dataset("eval")
                    print([batch.tolist() for batch in dataset.as_numpy_iterator()])
    """
    printed = run_python(code, TF_XLA_FLAGS="--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit").stdout
    assert printed.splitlines() == [str([[[1.0, 0.0], [1.0, 2.0]]] * 4)] * 4


@pytest.mark.parametrize("enlarged", [False, True])
def test_hooks_read_ahead_a_bounded_number_of_bytes(enlarged, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(32), raising=False)
    calls, width = tf.Variable(0), 12 << 20  # 48 MiB a batch.

    def hook(x):
        calls.assign_add(1, use_locking=True)
        return tf.tile(x, [1, width]) if enlarged else x

    x = np.broadcast_to(np.float32(1), (40, 1 if enlarged else width))
    iterator = iter(DataFeeder(x, batch_size=1, input_map=hook).dataset("eval"))
    next(iterator)
    assert not eventually(lambda: calls > 4, seconds=0.7)


@pytest.mark.parametrize(
    ("groups", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "4096"}, 1.5, 4096),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, math.inf, math.inf),
        ("0::/a/b", {"a/cpu.max": "2 1", "a/b/memory.max": "7", "a/memory.max": "9"}, 2, 7),
        (
            "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1",
            {
                "cpu/cpu.cfs_quota_us": "300",
                "cpu/cpu.cfs_period_us": "100",
                "memory/memory.limit_in_bytes": "8",
            },
            3,
            8,
        ),
        (
            "1:cpu:/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1"},
            math.inf,
            math.inf,
        ),
    ],
)
def test_a_containers_limits(groups, files, cores, memory, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (machine.cpu_quota(tmp_path), machine.memory_limit(tmp_path)) == (cores, memory)
