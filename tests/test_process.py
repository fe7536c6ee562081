"""What a dataset does to the process around it, and what it cannot do outside it."""

import gc
import platform

import numpy as np
import pytest
import tensorflow as tf
from support import run_python

from tffeed import DataFeeder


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
